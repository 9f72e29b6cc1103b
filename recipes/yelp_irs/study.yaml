# Where should each shop move? Make shops.csv first: python recipes/yelp_irs/shops.py
# Its revenue is made up. The places and the incomes are real.
catalog: ../../data_catalog.yaml

table: shops.csv
location: {x: longitude, y: latitude}
treatment: location
outcome: revenue
goal: maximize
covariates: [kind_1, kind_2, kind_3, kind_4, kind_5, review_count, stars, is_open]

# People in the top two income brackets of the nearest ZIP code.
surroundings:
  rich: {source: zip_gazetteer, table: {source: irs_ny_2016}, table_key: zip, field: people_6}
  well_off: {source: zip_gazetteer, table: {source: irs_ny_2016}, table_key: zip, field: people_5}

nudge: {normal: 2 km}
budget: {share: 10%}
