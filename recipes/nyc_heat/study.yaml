# New York, 14 July 2011: greening against surface heat, with a quota for every borough.
catalog: ../../data_catalog.yaml

images:
  # The clip comes with no quality band.
  summer: {source: new_york_landsat, clouds: false}

treatment:
  # Water has a negative NDVI.
  ndvi: {derive: ndvi, image: summer, valid: [0, 1]}
outcome:
  temperature: {derive: surface_temperature, image: summer}
goal: minimize
position: true

nudge:
  choices: [0.03, 0.06, 0.1]
  bounds: [0, 0.8]
eligible: {source: new_york_boroughs, values: [Bronx, Brooklyn, Manhattan, Queens, Staten Island]}
budget: {share: 10%}
zones: {source: new_york_boroughs, min_share: 5%, max_share: 15%}
