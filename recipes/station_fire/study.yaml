# Station Fire 2009, from raw Landsat bands and a DEM in another projection.
catalog: ../../data_catalog.yaml

images:
  pre: {source: station_fire_before}
  post: {source: station_fire_after}

treatment:
  ndvi: {derive: ndvi, image: pre}
outcome:
  severity: {derive: rbr, before: pre, after: post}
goal: minimize
covariates:
  elevation: {source: station_fire_elevation}
  slope: {derive: slope, source: station_fire_elevation}
  northness: {derive: northness, source: station_fire_elevation}
  eastness: {derive: eastness, source: station_fire_elevation}
  ridge: {derive: topographic_position, source: station_fire_elevation, radius: 300 m}

nudge:
  choices: [-0.03, -0.06, -0.09]
  bounds: [0.1, 1]
budget: {share: 15%}
