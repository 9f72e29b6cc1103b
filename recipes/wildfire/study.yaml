# American Fire 2013: where would sparser vegetation have lowered burn severity the most?
catalog: ../../data_catalog.yaml

# RBR is derived here, not read from its ready-made band, so that the shuffled-image control can
# measure how much of the effect is arithmetic: RBR and NDVI share the pre-fire image.
images:
  pre: {bands: {nbr: {source: american_fire, band: preFire_nbr}}}
  post: {bands: {nbr: {source: american_fire, band: postFire_nbr}}}

treatment:
  ndvi: {source: american_fire, band: preFire_ndvi}
outcome:
  severity: {derive: rbr, before: pre, after: post}
goal: minimize
covariates:
  elevation: {source: american_fire, band: elev}
  slope: {source: american_fire, band: slope}
  aspect: {source: american_fire, band: aspect}

nudge:
  choices: [-0.03, -0.06, -0.09]
  bounds: [0.2, 1]
budget: {share: 15%}

# The verdict here is inconclusive: arithmetic explains the whole apparent effect. This line draws
# the best guess all the same, labelled as one. Leave it out of a study that will guide spending.
require_evidence: false
