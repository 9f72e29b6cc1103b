# Data sets that studies name with `source:`. Each is looked for under the folder that
# GEONUDGE_DATA names, and otherwise downloaded from its url. See docs/inputs.md.

american_fire:
  description: American Fire 2013, Sierra Nevada. Severity, Landsat composites, terrain, weather.
  path: fire-american-2013/american_2013_stack.tif
  url: https://raw.githubusercontent.com/mikoontz/remote-sensing-resistance/70610bb6b38c20f22f278157ef52b31713a49a81/figures/american-fire_2013_visualize_med-res.tif
  sha256: 15e74dc53b81784c50106cb4883e955026aa06db8aaa90ea15c699717506066f
  licence: Public domain (USGS Landsat, NASA SRTM, USFS, gridMET)
  citation: Koontz et al. (2020), Ecology Letters
  # Dates only put the composites in order, before and after the fire of August 2013.
  bands:
    preFire_ndvi: {scale: 0.001, units: NDVI, date: 2013-08-01, made_from: [B3_pre, B4_pre]}
    preFire_nbr: {scale: 0.001, units: NBR, date: 2013-08-01, made_from: [B4_pre, B7_pre]}
    preFire_evi: {units: EVI, date: 2013-08-01, made_from: [B1_pre, B3_pre, B4_pre]}
    postFire_ndvi: {scale: 0.001, units: NDVI, date: 2014-08-01}
    postFire_nbr: {scale: 0.001, units: NBR, date: 2014-08-01}
    postFire_evi: {units: EVI, date: 2014-08-01}
    RBR: {scale: 0.001, units: RBR, date: 2014-08-01, made_from: [B4_pre, B7_pre]}
    dNBR: {scale: 0.001, units: dNBR, date: 2014-08-01, made_from: [B4_pre, B7_pre]}
    RdNBR: {scale: 0.001, units: RdNBR, date: 2014-08-01, made_from: [B4_pre, B7_pre]}
    dNBR2: {scale: 0.001, units: dNBR2, date: 2014-08-01, made_from: [B5_pre, B7_pre]}
    RdNBR2: {scale: 0.001, units: RdNBR2, date: 2014-08-01, made_from: [B5_pre, B7_pre]}
    dNDVI: {scale: 0.001, units: dNDVI, date: 2014-08-01, made_from: [B3_pre, B4_pre]}
    RdNDVI: {scale: 0.001, units: RdNDVI, date: 2014-08-01, made_from: [B3_pre, B4_pre]}
    dEVI: {units: dEVI, date: 2014-08-01, made_from: [B1_pre, B3_pre, B4_pre]}
    B1_pre: {scale: 0.0001, units: reflectance, date: 2013-08-01, made_from: B1_pre}
    B2_pre: {scale: 0.0001, units: reflectance, date: 2013-08-01, made_from: B2_pre}
    B3_pre: {scale: 0.0001, units: reflectance, date: 2013-08-01, made_from: B3_pre}
    B4_pre: {scale: 0.0001, units: reflectance, date: 2013-08-01, made_from: B4_pre}
    B5_pre: {scale: 0.0001, units: reflectance, date: 2013-08-01, made_from: B5_pre}
    B7_pre: {scale: 0.0001, units: reflectance, date: 2013-08-01, made_from: B7_pre}
    B6_pre: {scale: 0.1, units: K, date: 2013-08-01}
    B1_post: {scale: 0.0001, units: reflectance, date: 2014-08-01}
    B2_post: {scale: 0.0001, units: reflectance, date: 2014-08-01}
    B3_post: {scale: 0.0001, units: reflectance, date: 2014-08-01}
    B4_post: {scale: 0.0001, units: reflectance, date: 2014-08-01}
    B5_post: {scale: 0.0001, units: reflectance, date: 2014-08-01}
    B7_post: {scale: 0.0001, units: reflectance, date: 2014-08-01}
    B6_post: {scale: 0.1, units: K, date: 2014-08-01}
    het_ndvi_1: {made_from: [B3_pre, B4_pre]}
    focal_mean_ndvi_1: {made_from: [B3_pre, B4_pre]}
    het_ndvi_2: {made_from: [B3_pre, B4_pre]}
    focal_mean_ndvi_2: {made_from: [B3_pre, B4_pre]}
    het_ndvi_3: {made_from: [B3_pre, B4_pre]}
    focal_mean_ndvi_3: {made_from: [B3_pre, B4_pre]}
    het_ndvi_4: {made_from: [B3_pre, B4_pre]}
    focal_mean_ndvi_4: {made_from: [B3_pre, B4_pre]}
    elev: {units: m}
    slope: {units: degrees}
    aspect: {circular: true}
    fm100: {units: "%"}

los_angeles_ndvi:
  description: Sentinel-2 NDVI, median of 1 June to 15 September 2023. The ocean is not masked.
  path: heat-los-angeles-2023/ndvi.tif
  url: https://raw.githubusercontent.com/advikar/coolequity/6a4647dffe8d34785fce5c7fd9ed9d523e4fc12e/data/ndvi.tif
  sha256: 1cca8c5c83ad39f52f6bcc9ec44c5054e4e87b84d7de1e238478dab052c5d2cd
  units: NDVI
  licence: Copernicus free and open licence
  citation: Contains modified Copernicus Sentinel data 2023

los_angeles_temperature:
  description: Landsat 8 and 9 surface temperature, median of 1 June to 15 September 2023.
  path: heat-los-angeles-2023/lst.tif
  url: https://raw.githubusercontent.com/advikar/coolequity/6a4647dffe8d34785fce5c7fd9ed9d523e4fc12e/data/lst.tif
  sha256: 72729c17bc33653331368dad894c662093af075f781094a10e025f36b866302a
  units: °C
  licence: Public domain
  citation: USGS Landsat

# The files below were mosaicked, renamed or recompressed from their homepages' files, so they
# have no url. Make or copy them into the folder that GEONUDGE_DATA names.

new_york_landsat:
  description: Landsat 5 Level-1 red, NIR and thermal bands of 14 July 2011, clipped to the city.
  path: heat-nyc-2011
  homepage: https://github.com/aderras/nyc-lst-ndvi/tree/e63b9e837fa10d388a87238205f4c36d2959a1a4/02-data/landsat_clipped_nyc
  licence: Public domain
  citation: USGS Landsat

new_york_boroughs:
  description: The five boroughs, in US feet.
  path: boundaries/nyc-boroughs/nybb.shp
  homepage: https://github.com/aderras/nyc-lst-ndvi/tree/e63b9e837fa10d388a87238205f4c36d2959a1a4/02-data/boundaries/nyc_boroughs
  field: BoroName
  licence: NYC Open Data
  citation: New York City Department of City Planning

station_fire_before: &station_image
  description: Station Fire 2009. Landsat 7 Collection 2, median of the 120 days before.
  path: fire-station-2009/pre.tif
  homepage: &station https://github.com/GSIL-UCalgary/hackathon16_pwfdf/tree/21890940bc36f18555092d4dbe68302d1e10c767/data/fire_data/stn
  sensor: landsat
  bands: {blue: 1, green: 2, red: 3, nir: 4, swir1: 5, swir2: 6}
  licence: Public domain
  citation: USGS Landsat

station_fire_after:
  <<: *station_image
  description: Station Fire 2009. Landsat 7 Collection 2, median of the 120 days after.
  path: fire-station-2009/post.tif

station_fire_elevation:
  description: Elevations of the drainage basins burnt by the Station Fire.
  path: fire-station-2009/dem.tif
  homepage: *station
  units: m
  licence: Public domain
  citation: USGS 3D Elevation Program

ljusdal_before_nir: &ljusdal
  description: Ljusdal fires 2018. Sentinel-2 L2A B8A of 2 July; cloud and water are masked.
  path: fire-ljusdal-2018/pre_nir.tif
  homepage: https://github.com/JeppesS1423/ljusdal-2018-nbr/tree/f6da8d5764621c149f4acad29aeda709e3a2a7f5/data/processed
  # Reprocessed, so they carry the offset of baseline 04.00 despite their date.
  scale: 0.0001
  offset: -0.1
  licence: Copernicus free and open licence
  citation: Contains modified Copernicus Sentinel data 2018

ljusdal_before_swir:
  <<: *ljusdal
  description: Ljusdal fires 2018. Sentinel-2 L2A B12 of 2 July.
  path: fire-ljusdal-2018/pre_swir.tif

ljusdal_after_nir:
  <<: *ljusdal
  description: Ljusdal fires 2018. Sentinel-2 L2A B8A of 2 September.
  path: fire-ljusdal-2018/post_nir.tif

ljusdal_after_swir:
  <<: *ljusdal
  description: Ljusdal fires 2018. Sentinel-2 L2A B12 of 2 September.
  path: fire-ljusdal-2018/post_swir.tif

# Tables and ZIP codes

irs_vt_2016:
  description: Income tax returns by ZIP code, Vermont, 2016, in the national file's layout.
  path: irs-soi-zip/vt_2016_zpallagi.csv
  url: https://raw.githubusercontent.com/asmaur/DataScience/2119b82552c5f82f813150b701ccf3f3b052480c/vt_tax_data_2016.csv
  sha256: 80d7a01aeb6ca92bbdca1edc233fb8c4fcd4f07a693e1bf6d6728dee91af5e2f
  reader: irs_soi
  homepage: https://www.irs.gov/statistics/soi-tax-stats-individual-income-tax-statistics-2016-zip-code-data-soi
  licence: Public domain
  citation: IRS Statistics of Income

irs_ny_2016:
  description: Income tax returns by ZIP code, New York, 2016, from the state's sheet. No amounts.
  path: irs-soi-zip/ny_2016_state_sheet.csv
  url: https://raw.githubusercontent.com/Shaddyjr/predicting_affluence_using_yelp/2c2d33919aacc74cd1f30a04ceb01bc21b4e6242/data/irs.csv
  sha256: 3c38a95f016ac8537004f84e0d4511b43d820daae96d8ce9e3f041070cbf5f90
  reader: irs_soi
  homepage: https://www.irs.gov/statistics/soi-tax-stats-individual-income-tax-statistics-2016-zip-code-data-soi
  licence: Public domain
  citation: IRS Statistics of Income

irs_2020:
  description: Income tax returns by ZIP code, United States, 2020. Download it yourself.
  path: 20zpallagi.csv
  reader: irs_soi
  homepage: https://www.irs.gov/statistics/soi-tax-stats-individual-income-tax-statistics-2020-zip-code-data-soi
  licence: Public domain
  citation: IRS Statistics of Income

nyc_zips:
  description: New York City's 178 modified ZIP code areas. 99999 gathers land without a code.
  path: boundaries/MODZCTA_2010_WGS1984.geo.json
  url: https://raw.githubusercontent.com/nychealth/coronavirus-data/573389380ad527357ac5e25c223c6a38c978da7d/Geography-resources/MODZCTA_2010_WGS1984.geo.json
  sha256: 53f3ee41103008cbc6b48c436aef4435b16735e9b858b89095db2fd372708e69
  field: MODZCTA
  key: MODZCTA
  homepage: https://opendata.cityofnewyork.us
  licence: NYC Open Data, unrestricted
  citation: NYC Health, from the Census Bureau's ZCTAs

zip_gazetteer:
  description: A point inside each of the 33,791 ZIP code areas of the United States, 2023.
  path: boundaries/2023_Gaz_zcta_national.zip
  url: https://raw.githubusercontent.com/ev-grid-analytics/ev-charging-analysis/a471454e41dee59d62069d08b54f2a0f871ef96f/data/raw/2023_Gaz_zcta_national.zip
  sha256: 75191ab2d3df4b668fb511d2726d97c521d6d1ff555725704a5d9bb3bc2077ce
  reader: gazetteer
  key: zip
  homepage: https://www.census.gov/geographies/reference-files/time-series/geo/gazetteer-files.html
  licence: Public domain
  citation: US Census Bureau, Gazetteer Files

ny_food_stores:
  description: >-
    28,472 retail food stores in New York State, January 2022, without names and streets. Its
    coordinates are swapped: use `location: {x: latitude, y: longitude}`. A Square Footage of 0
    means unknown.
  path: points-ny-food-stores/retail_food_stores.csv.gz
  sha256: a9266831bbb78d303d1386b2f469174db6697267267b92307a2eb3be0af8c753
  homepage: https://data.ny.gov/Economic-Development/Retail-Food-Stores/9a8c-vfzj
  licence: OPEN-NY terms of use
  citation: New York State Department of Agriculture and Markets

nhefs:
  description: 1,629 smokers of the NHANES I Epidemiologic Follow-up Study, 1971 to 1982.
  path: tabular/nhefs/NHEFS.csv
  url: https://raw.githubusercontent.com/BiomedSciAI/causallib/803a4d34eaf09980258b498631d6af15017528dc/causallib/datasets/data/nhefs/NHEFS.csv
  sha256: 2144b9c257213c92106703c7630a13f081408291a80d9afae262db6988ecfe75
  licence: CDLA-Permissive-1.0
  citation: Hernán and Robins

yelp:
  description: The Yelp Open Dataset's businesses. Download it yourself.
  path: yelp_academic_dataset_business.json
  reader: yelp
  homepage: https://www.yelp.com/dataset
  licence: Yelp's terms of use, which forbid redistribution
  citation: Yelp Open Dataset
