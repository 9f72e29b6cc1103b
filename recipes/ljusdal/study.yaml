# Ljusdal fires 2018, from raw Sentinel-2 bands. With no red band, pre-fire NBR stands for
# vegetation. RBR is computed from that very NBR, so this is a hard case for the shuffled-image
# control. With no perimeter, unburnt land is learnt from too.
catalog: ../../data_catalog.yaml

images:
  pre:
    bands: {nir: {source: ljusdal_before_nir}, swir2: {source: ljusdal_before_swir}}
    date: 2018-07-02
  post:
    bands: {nir: {source: ljusdal_after_nir}, swir2: {source: ljusdal_after_swir}}
    date: 2018-09-02

treatment:
  nbr: {derive: nbr, image: pre}
outcome:
  severity: {derive: rbr, before: pre, after: post}
goal: minimize
position: true

nudge:
  choices: [-0.03, -0.06, -0.09]
  bounds: [0, 1]
budget: {share: 10%}
