# A geonudge study. Paths are relative to this file.
# `geonudge check` reads the inputs and says what would be run; `geonudge run` makes the plan.

# What you can change. The first layer's grid is the study's grid.
treatment:
  ndvi: ndvi.tif

# What should improve, and in which direction. It may cover only part of the grid.
outcome:
  severity: severity.tif
goal: minimize                      # or maximize

# Whatever drives both the treatment and the outcome, measured before the treatment.
# Any CRS and resolution. Leaving out such a driver biases the plan.
covariates:
  elevation: dem.tif
  slope: {derive: slope, path: dem.tif}
  # fuel: {path: fuel.tif, categorical: true}
  # wind: {path: weather.nc, band: vs}
  # to_road: {derive: distance, path: roads.gpkg}

# The changes on offer, in the treatment's units.
nudge:
  choices: [-0.05, -0.1, -0.15]     # or normal: 0.1, half_normal: -0.1, uniform: [-0.2, 0]
  bounds: [0.1, 1]                  # the nudged treatment stays inside

# Every limit given holds.
budget:
  share: 15%                        # of the eligible land
  # area: 500 ha
  # total: 2e6                      # money, with a cost per hectare: a number or a layer
  # cost: 2500

# train_within: perimeter.gpkg      # learn only from here
# eligible: public_land.gpkg        # treat only here
# exclude: [wilderness.gpkg, {derive: slope, path: dem.tif, above: 35}]
# zones: {path: districts.gpkg, field: name, max_share: 20%}
# projects: {min_area: 2 ha}        # or stands: stands.gpkg
# spillover: {radius: 90 m}

# To start from Sentinel-2 or Landsat products, replace treatment and outcome with:
# images: {pre: products/before, post: products/after}
# treatment: {ndvi: {derive: ndvi, image: pre}}
# outcome: {severity: {derive: rbr, before: pre, after: post}}

seed: 0
