# Los Angeles, summer 2023: where would more vegetation cool the surface the most?
catalog: ../../data_catalog.yaml

treatment:
  # Land only. The ocean is cool and has a negative NDVI, which would flip the effect's sign.
  ndvi: {source: los_angeles_ndvi, valid: [0.001, 1]}
outcome:
  temperature: {source: los_angeles_temperature}
goal: minimize
# There are no covariate layers, so position stands in for the coast, the hills and the desert.
position: true

nudge:
  choices: [0.03, 0.06, 0.1]
  bounds: [0, 0.9]
budget: {share: 10%}
