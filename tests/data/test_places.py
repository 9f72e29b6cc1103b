import pickle
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from geonudge.data.locations import cartesian, move
from geonudge.data.rows import open_rows
from geonudge.errors import InputError
from geonudge.study import Study

SHOPS = pd.DataFrame(
    {"lon": [10.5, 11.5, 10.2, 0], "lat": [50.5, 50.4, 50.3, 0], "rent": [5, 7, 5, 9]}
)
ZIPS = gpd.GeoDataFrame(
    {"zip": [2134, 10001, 99999], "rent": [5, 7, 9], "use": ["homes", "shops", None]},
    geometry=[shapely.box(west, 50, west + 1, 51) for west in (10, 11, 12)],
    crs=4326,
)
PROBES = np.array([[10.5, 50.5], [11.5, 50.5], [12.5, 50.5], [30, 50.5], [np.nan, np.nan]])
CATALOG = Path(__file__).parents[2] / "data_catalog.yaml"


def open_moves(**keys):
    usual = {"table": SHOPS, "location": {"x": "lon", "y": "lat"}}
    return open_rows(Study(treatment="location", goal="maximize", **usual | keys))


@given(st.floats(-180, 180), st.floats(-85, 85), st.floats(-2e5, 2e5), st.floats(-2e5, 2e5))
def test_moves_are_ground_metres_anywhere(lon, lat, east, north):
    start = np.array([[lon, lat]])
    end = move(start, np.array([[east, north]]))
    local = pyproj.Proj(proj="aeqd", lon_0=lon, lat_0=lat, ellps="WGS84")
    assert_allclose(local(*end[0]), [east, north], atol=0.01)
    chord = np.linalg.norm(cartesian(end) - cartesian(start))
    assert chord == pytest.approx(np.hypot(east, north), rel=1e-4, abs=1e-6)


def test_polygons_describe_places_and_survive_pickling():
    rows = open_moves(
        surroundings={name: {"data": ZIPS, "field": name} for name in ("rent", "use")}
    )
    places = pickle.loads(pickle.dumps(rows.places))
    assert rows.treatment_names == ("east", "north") and np.isnan(rows.treatment[3]).all()
    assert places.names == ("rent", "use=homes", "use=shops")
    expected = [[5, 1, 0], [7, 0, 1], [9, np.nan, np.nan], [np.nan] * 3, [np.nan] * 3]
    assert_array_equal(places.describe(PROBES), expected)


def test_a_joined_table_is_reported():
    table = pd.DataFrame({"ZIP": ["02134-0001", "10001", "99999"], "income": [50, 70, 1]})
    keys = {"data": ZIPS, "key": "zip", "table": table, "field": "income"}
    rows = open_moves(surroundings={"income": keys})
    assert_array_equal(rows.places.describe(PROBES)[:3, 0], [50, 70, np.nan])
    assert rows.joins[0].unmatched_keys == ("99999",)
    assert any("2 of 3" in note for note in rows.notes)


def test_a_gazetteer_reaches_only_so_far(tmp_path):
    (tmp_path / "towns.csv").write_text("x;y;rent\n10,4;50,5;5\n11,6;50,5;7\n12,6;50,5;9\n")
    keys = {"path": tmp_path / "towns.csv", "location": {"x": "x", "y": "y"}, "field": "rent"}
    described = open_moves(surroundings={"rent": keys}).places.describe(PROBES)
    assert_array_equal(described[:, 0], [5, 7, 9, np.nan, np.nan])


def test_rasters_and_distances(tmp_path):
    grid = {"crs": "EPSG:4326", "transform": rasterio.Affine(1, 0, 10, 0, -1, 51), "nodata": -1}
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 3, 1, 1, dtype="int16", **grid) as file:
        file.write(np.array([[[50, 70, -1]]], dtype="int16"))
    surroundings = {
        "a": {"path": tmp_path / "a.tif", "scale": 0.1},
        "b": {"data": ZIPS[:1], "derive": "distance"},
    }
    rows = open_moves(surroundings=surroundings, eligible=tmp_path / "a.tif")
    places = pickle.loads(pickle.dumps(rows.places))
    value, distance = places.describe(PROBES).T
    assert_allclose(value, [5, 7, np.nan, np.nan, np.nan])
    assert_allclose(distance[[0, 1, 4]], [0, 35_475, np.nan], rtol=1e-3)
    assert places.allowed(PROBES).tolist() == [True, True, False, False, False]
    assert len(rows.inputs()) == 4


def test_map_masks_apply_to_destinations_and_columns_to_rows():
    bow_tie = shapely.Polygon([(10, 50), (10, 51), (11.8, 50), (11.8, 51)])
    rows = open_moves(
        eligible=[ZIPS, {"column": "rent", "below": 6}],
        exclude=gpd.GeoDataFrame(geometry=[bow_tie], crs=4326),
    )
    assert rows.eligible.tolist() == [True, False, True, False]
    assert rows.places.allowed(PROBES).tolist() == [False, False, True, False, False]


def test_a_distance_makes_a_mask():
    near = {"data": ZIPS, "field": "use", "values": "homes", "derive": "distance", "below": 50_000}
    allowed = open_moves(exclude=near).places.allowed(PROBES[:4])
    assert allowed.tolist() == [False, False, True, True]


def test_an_empty_lake_is_not_taken_for_a_swap():
    shops = pd.DataFrame({"lon": [30.1, 30.3, 30.6], "lat": [30.5, 30.1, 30.2]})
    lake = gpd.GeoDataFrame(geometry=[shapely.box(30.45, 30.05, 30.55, 30.15)], crs=4326)
    rows = open_moves(table=shops, exclude=lake)
    assert rows.places.allowed(rows.lonlat).all()


def test_a_vector_table_has_its_own_places():
    rows = open_moves(
        table=ZIPS.assign(geometry=ZIPS.representative_point()).to_crs(32632), location=None
    )
    assert_allclose(rows.lonlat, PROBES[:3])


@pytest.mark.parametrize("covariates", [["lon"], ["rent"], {"z": {"data": ZIPS, "field": "use"}}])
def test_a_covariate_of_the_place_is_refused(covariates):
    with pytest.raises(InputError, match="describes the place"):
        open_moves(covariates=covariates, surroundings={"r": {"data": ZIPS, "field": "rent"}})


def test_new_york_stores(real_data, monkeypatch):
    monkeypatch.setenv("GEONUDGE_DATA", str(real_data))
    income = {"table": {"source": "irs_ny_2016"}, "table_key": "zip", "field": "people_6"}
    keys = {
        "catalog": CATALOG,
        "table": {"source": "ny_food_stores"},
        "surroundings": {
            "a": {"source": "nyc_zips", "field": "MODZCTA"},
            "b": {"source": "nyc_zips", **income},
            "c": {"source": "zip_gazetteer", **income},
        },
    }
    with pytest.raises(InputError, match="Latitude and longitude look swapped"):
        open_moves(location={"x": "longitude", "y": "latitude"}, **keys)
    rows = open_moves(location={"x": "latitude", "y": "longitude"}, **keys)
    code, by_polygon, by_point = rows.places.describe(rows.lonlat).T
    stated = pd.read_csv(real_data / "points-ny-food-stores/retail_food_stores.csv.gz")["Zip Code"]
    assert (len(rows), np.isnan(rows.lonlat[:, 0]).sum()) == (28_472, 1120)
    assert np.isfinite(code).sum() == 13_263
    assert (code == stated).sum() == 12_571  # as geopandas' spatial join finds
    assert set(by_polygon[code == 10001]) == {4150}
    assert (by_point == by_polygon).sum() > 0.7 * 13_263
