"""The fast paths give what the plain ones do, and doubtful layers get a word."""

import os
import pickle

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import shapely
from affine import Affine
from scipy.ndimage import map_coordinates

from geonudge.data import alignment
from geonudge.data.rows import open_rows
from geonudge.errors import InputError
from geonudge.study import Study
from tests.data.made_rasters import TRANSFORM, UTM, boxes, noise, read, read_beside, scene_of, write


@pytest.fixture
def treatment(tmp_path):
    return write(tmp_path / "t.tif", noise((300, 280)))


@pytest.mark.parametrize("seed", range(3))
def test_distances_agree_with_shapely(treatment, seed):
    places = np.random.default_rng(seed).uniform(-50, 350, (2, 18))
    points = np.column_stack(TRANSFORM @ tuple(places))
    shapes = [*shapely.linestrings(points[:6].reshape(3, 2, 2)), *shapely.points(points[6:])]
    layer = {"data": gpd.GeoSeries(shapes, crs=UTM), "derive": "distance"}
    scene = scene_of(treatment, covariates={"x": layer})
    pixels = shapely.points(*scene.grid.centres(scene.grid.window))
    # On its central meridian, UTM shortens the ground by 0.9996.
    expected = shapely.distance(pixels, shapely.GeometryCollection(shapes)) / 0.9996
    found = pickle.loads(pickle.dumps(scene)).covariates(scene.grid.window)[0]
    assert (found > expected * 0.9999 - 0.01).all()
    assert (found < np.hypot(expected, 30 / 8 + 0.01) * 1.0101).all()


@pytest.mark.parametrize("gap", [False, True])
def test_a_coarser_layer_is_bilinear_with_or_without_gaps(treatment, tmp_path, gap):
    coarse = noise((50, 60), 1)
    coarse[40, 50] = np.nan if gap else 0.5
    found = read_beside(treatment, write(tmp_path / "x.tif", coarse, TRANSFORM @ Affine.scale(3)))[
        0
    ]
    expected = map_coordinates(coarse, (np.mgrid[:150, :180] - 1) / 3, order=1, mode="nearest")
    known = ~np.isnan(expected)
    np.testing.assert_allclose(found[:150, :180][known], expected[known], atol=1e-6)
    assert np.isnan(found).sum() == found.size - 150 * 180 + 9 * gap


def test_a_dem_is_warped_once_for_all_that_is_derived_from_it(treatment, tmp_path, monkeypatch):
    warped, reproject = [], alignment.reproject

    def counting(*arrays, **keys):
        warped.append(keys["dst_transform"])
        reproject(*arrays, **keys)

    monkeypatch.setattr(alignment, "reproject", counting)
    dem = write(tmp_path / "dem.tif", noise((100, 100), 1), TRANSFORM @ Affine.scale(3))
    derived = {kind: {"path": dem, "derive": kind} for kind in ("slope", "northness")}
    scene = scene_of(treatment, covariates={"dem": dem, **derived})
    scene.covariates(scene.grid.window)
    assert len(warped) == len(set(warped)) > 0
    twice = read_beside(treatment, dem), read_beside(treatment, {"path": dem, "scale": 2})
    both = scene_of(treatment, covariates={"a": dem, "b": {"path": dem, "scale": 2}})
    np.testing.assert_array_equal(both.covariates(both.grid.window), np.concatenate(twice))


def test_a_scene_pickles_small_and_bounds_gdals_cache(treatment, tmp_path):
    slope = {"path": write(tmp_path / "dem.tif", noise((300, 280), 1)), "derive": "slope"}
    zones = boxes((0, 0, 99, 99), (99, 0, 200, 99)).segmentize(1)
    zones.to_file(tmp_path / "zones.gpkg")
    scene = scene_of(treatment, covariates={"slope": slope}, zones=tmp_path / "zones.gpkg")
    scene.covariates(scene.grid.window)
    assert len(pickle.dumps(scene)) < 16 * zones.count_coordinates().sum() + 10_000
    assert "GDAL_CACHEMAX" in os.environ or rasterio.env.get_gdal_config("GDAL_CACHEMAX") < 2**29


def test_layers_that_would_be_misread_are_refused(treatment, tmp_path):
    classes = write(tmp_path / "classes.tif", (noise() * 5).astype(np.uint8))
    with pytest.raises(InputError, match=r"outcome.y: .* holds classes"):
        scene_of(treatment, outcome={"y": {"path": classes, "categorical": True}})
    with pytest.raises(InputError, match="ndarray has no place on the ground"):
        scene_of(noise())
    dem = write(tmp_path / "dem.tif", np.tile(np.arange(50.0) * 30 / 0.3048, (40, 1)))
    with rasterio.open(dem, "r+") as file:
        file.units = ["ft"]
    with pytest.raises(InputError, match=r"is in ft. Add `scale: 0.3048`"):
        read_beside(treatment, {"path": dem, "derive": "slope"})
    slope = read_beside(treatment, {"path": dem, "derive": "slope", "scale": 0.3048})
    assert slope[0, 5, 5] == pytest.approx(45, abs=0.1)


def test_a_raster_read_at_points_keeps_its_notes(tmp_path):
    values = noise()
    values[0] = -999
    x, y = TRANSFORM @ (np.arange(9) + 0.5, np.arange(9) + 0.5)
    study = Study(
        table=pd.DataFrame({"x": x, "y": y, "dose": range(9)}),
        location={"x": "x", "y": "y", "crs": UTM},
        treatment="dose",
        covariates={"soil": {"path": write(tmp_path / "soil.tif", values)}},
        goal="maximize",
    )
    assert any("-999 lies far" in note for note in open_rows(study).notes)


def test_quirks_of_real_files_get_a_note(real_data):
    def notes(treatment, **keys):
        return " ".join(scene_of(treatment, **keys).notes)

    ocean = {"path": real_data / "heat-los-angeles-2023/ndvi.tif", "units": "NDVI"}
    assert "as water is" in notes(ocean)
    assert not notes(ocean | {"valid": [0, 1]})

    mtbs = f"{real_data}/fire-woolsey-2018-mtbs/mtbs_woolsey_fire"
    classes = {"path": f"{mtbs}_classified_dnbr.tif"}
    assert "read as amounts" in notes(f"{mtbs}_dnbr.tif", outcome={"y": classes})
    assert not notes(f"{mtbs}_dnbr.tif", outcome={"y": classes | {"valid": [1, 4]}})

    stack = {"path": real_data / "fire-american-2013/american_2013_stack.tif"}
    for band, note in [("postFire_ndvi", "after the treatment"), ("aspect", "circular: true")]:
        assert note in notes(stack | {"band": 11}, covariates={"x": stack | {"band": band}})
    assert not notes(stack | {"band": 11}, covariates={"x": stack | {"band": "elev"}})

    folder = real_data / "fire-ljusdal-2018"
    image = {
        "bands": {"nir": folder / "pre_nir.tif", "swir2": folder / "pre_swir.tif"},
        "scale": 1e-4,
    }
    assert "`offset` is missing" in notes({"derive": "nbr", "image": image})
    assert not notes({"derive": "nbr", "image": image | {"offset": -0.1}})


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({"valid_range": np.int16([0, 100])}, [np.nan, 0.5, np.nan]),
        ({"valid_max": np.int16(100)}, [-0.07, 0.5, np.nan]),
        ({"valid_range": [-1.0, 3.0]}, [-0.07, 0.5, 2.5]),
    ],
)
def test_a_netcdf_files_valid_range(tmp_path, stated, expected):
    stored = np.tile(np.int16([-7, 50, 250]), (2, 1))
    array = rioxarray.open_rasterio(write(tmp_path / "a.tif", stored)).drop_attrs(deep=False)
    array.assign_attrs(stated, scale_factor=0.01).rename("v").to_netcdf(tmp_path / "a.nc")
    np.testing.assert_allclose(read(tmp_path / "a.nc")[0], expected, rtol=1e-6)


def test_numbers_kept_as_text_in_a_field(treatment):
    def first_pixels(*cells):
        shapes = boxes(*((at, 0, at + 1, 9) for at in range(len(cells))), cost=cells)
        return read_beside(treatment, {"data": shapes, "field": "cost"})[:, 0, : len(cells)]

    np.testing.assert_array_equal(first_pixels("1,5", None, "7,25"), [[1.5, np.nan, 7.25]])
    np.testing.assert_array_equal(first_pixels("oak", "fir", "oak"), [[0, 1, 0], [1, 0, 1]])
    with pytest.raises(InputError, match="about 12"):
        first_pixels(*map(str, range(30)), "about 12")


def test_a_mosaic_of_files_on_different_lattices(treatment, tmp_path):
    west = write(tmp_path / "west.tif", np.full((300, 100), 1.0))
    east = write(
        tmp_path / "east.tif", np.full((100, 60), 2.0), TRANSFORM @ Affine(3, 0, 70, 0, 3, 0)
    )
    found = read_beside(treatment, [west, east])[0]
    np.testing.assert_array_equal(
        found, np.tile(np.repeat([1, 2, np.nan], [100, 150, 30]), (300, 1))
    )
