import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod, Transformer

from geonudge.data.inspection import inspect_scene, thumbnails
from geonudge.data.scene import open_scene, training_scenes
from geonudge.errors import InputError
from geonudge.study import Study
from tests.data.made_rasters import TRANSFORM, UTM, boxes, noise, read_beside, scene_of, write

DEGREES = Affine(0.0004, 0, -123.01, 0, -0.0004, 38.86)
TO_DEGREES = Transformer.from_crs(UTM, 4326, always_xy=True)


@pytest.fixture
def treatment(tmp_path):
    return write(tmp_path / "t.tif", noise())


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    """A scene with every kind of layer, and all its covariates."""
    folder = tmp_path_factory.mktemp("rich")
    warped = write(folder / "warped.tif", noise((300, 350), 1), DEGREES, "EPSG:4326")
    classes = (noise((900, 900)) * 5).astype(np.uint8)
    fine = write(folder / "fine.tif", classes, TRANSFORM @ Affine.scale(1 / 3))
    triangle = shapely.Polygon([TRANSFORM @ at for at in [(0, 0), (290, 290), (0, 290)]])
    shapes = gpd.GeoDataFrame({"v": [2.0]}, geometry=[triangle], crs=UTM)
    covariates = {
        "warped": warped,
        "classes": {"path": fine, "categorical": True},
        "slope": {"path": warped, "derive": "slope"},
        "ridge": {"path": warped, "derive": "topographic_position"},
        "burnt": {"data": shapes, "field": "v"},
    }
    scene = scene_of(
        write(folder / "t.tif", noise((280, 300))), covariates=covariates, position=True
    )
    return scene, scene.covariates((slice(-20, 400), slice(-20, 400)))


@given(top=st.integers(-20, 300), left=st.integers(-20, 300), side=st.integers(1, 100))
def test_values_do_not_depend_on_the_window(rich, top, left, side):
    scene, whole = rich
    part = scene.covariates((slice(top, top + side), slice(left, left + side)))
    np.testing.assert_array_equal(part, whole[:, top + 20 :, left + 20 :][:, :side, :side])


def test_a_pickled_scene_reads_the_same_from_threads(rich):
    scene, whole = rich
    copy = pickle.loads(pickle.dumps(scene))
    with ThreadPoolExecutor(4) as pool:
        windows = [(slice(top, top + 40), slice(0, 300)) for top in range(0, 280, 40)]
        strips = np.concatenate(list(pool.map(copy.covariates, windows)), axis=1)
    np.testing.assert_array_equal(strips, whole[:, 20:300, 20:320])
    assert np.isnan(whole[:, :20]).all()


def test_the_dataset_is_lazy_and_georeferenced(rich):
    scene, whole = rich
    dataset = scene.dataset(128)
    assert dataset.warped.chunks == ((128, 128, 24), (128, 128, 44))
    assert (dataset.rio.crs, dataset.rio.transform()) == (UTM, TRANSFORM)
    np.testing.assert_array_equal(dataset.warped[5::3, 7].values, whole[0, 25:300:3, 27])


def test_a_warped_plane_is_where_it_should_be(treatment, tmp_path):
    rows, columns = np.mgrid[:300, :350]
    longitudes = (DEGREES @ (columns + 0.5, rows + 0.5))[0]
    path = write(tmp_path / "lon.tif", longitudes + 123, DEGREES, "EPSG:4326")
    expected, _ = TO_DEGREES.transform(*scene_of(treatment).grid.centres(np.s_[0:40, 0:50]))
    np.testing.assert_allclose(read_beside(treatment, path)[0], expected + 123, atol=2e-6)


def test_finer_layers_are_averaged_or_summed(treatment, tmp_path):
    fine = noise((120, 150))
    path = write(tmp_path / "fine.tif", fine, TRANSFORM @ Affine.scale(1 / 3))
    totals = fine.reshape(40, 3, 50, 3).sum(axis=(1, 3))
    np.testing.assert_allclose(read_beside(treatment, path)[0], totals / 9, rtol=1e-5)
    summed = read_beside(treatment, {"path": path, "resampling": "sum"})
    np.testing.assert_allclose(summed[0], totals, rtol=1e-5)


def test_directions_average_across_north(treatment, tmp_path):
    degrees = np.tile(np.float32([350, 10]), (80, 50))
    path = write(tmp_path / "aspect.tif", degrees, TRANSFORM @ Affine.scale(0.5))
    sine, cosine = read_beside(treatment, {"path": path, "circular": True})
    np.testing.assert_allclose([sine, cosine - 1], 0, atol=1e-5)


def test_classes_keep_their_channels_on_new_layers(treatment, tmp_path):
    def study(classes):
        path = write(tmp_path / "fuel.tif", np.resize(np.uint8(classes), (40, 50)))
        fuel = {"path": path, "categorical": True}
        return Study(treatment={"t": treatment}, covariates={"fuel": fuel}, goal="maximize")

    fitted = open_scene(study([1, 5]))
    scene = open_scene(study([5, 7]), fitted.encoding)
    assert [channel.name for channel in scene.channels] == ["fuel=1", "fuel=5"]
    assert scene.covariates(np.s_[0:1, 0:2]).tolist() == [[[0, 0]], [[1, 0]]]
    assert "7" in scene.notes[0]
    with pytest.raises(InputError, match=r"fitted with the covariates \[fuel\]"):
        open_scene(Study(treatment={"t": treatment}, goal="maximize"), fitted.encoding)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:3857", Affine(100, 0, 0, 0, -100, 8_399_738)),
        ("EPSG:4326", Affine(0.001, 0, 10, 0, -0.001, 60)),
        ("EPSG:3413", Affine(50, 0, 2_000_000, 0, -50, 0)),
        ("ESRI:54008", Affine(50, 0, -8_000_000, 0, -50, 5_000_000)),
    ],
)
def test_terrain_and_distance_are_measured_on_the_ground(crs, transform, tmp_path):
    treatment = write(tmp_path / "t.tif", noise(), transform, crs)
    x, y = scene_of(treatment).grid.centres(np.s_[0:40, 0:50])
    lon, lat = Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y)
    earth, south = Geod(ellps="WGS84"), np.full_like(lat, lat.min() - 0.01)
    heights = 0.2 * earth.inv(lon, south, lon, lat)[2]
    heights[20, 20] = np.nan
    dem = write(tmp_path / "dem.tif", heights, transform, crs)
    for derive, expected in [
        ("slope", np.degrees(np.arctan(0.2))),
        ("northness", -1),
        ("eastness", 0),
    ]:
        found = read_beside(treatment, {"path": dem, "derive": derive})[0]
        np.testing.assert_allclose(found, expected + 0 * heights, atol=0.02)
    point = gpd.GeoSeries([shapely.Point(lon[0, 0], south[0, 0])], crs=4326)
    found = read_beside(treatment, {"data": point, "derive": "distance"})[0]
    np.testing.assert_allclose(found, earth.inv(lon, lat, lon * 0 + lon[0, 0], south)[2], atol=0.1)


def test_distance_to_a_polygon_and_topographic_position(treatment, tmp_path):
    metres = read_beside(treatment, {"data": boxes((0, 0, 10, 40)), "derive": "distance"})[0]
    np.testing.assert_allclose(metres[20], np.maximum(np.arange(50) - 9.5, 0) * 30.012, atol=0.6)
    peak = np.full((40, 50), 100.0)
    peak[20, 20] = 109
    keys = {"path": write(tmp_path / "dem.tif", peak), "derive": "topographic_position"}
    position = read_beside(treatment, keys | {"radius": "30 m"})[0]
    np.testing.assert_allclose(position[20, 18:23], [0, -1, 8, -1, 0], atol=1e-5)


def test_masks_costs_and_the_ledger(treatment, tmp_path):
    heights = np.tile(np.arange(50.0), (40, 1))
    heights[0] = np.nan
    dem = write(tmp_path / "dem.tif", heights)
    owners = boxes((0, 0, 50, 30), (0, 30, 50, 40), owner=["state", "private"])
    owners.to_crs(4326).to_file(tmp_path / "owners.gpkg")
    scene = scene_of(
        treatment,
        outcome={"y": write(tmp_path / "y.tif", noise((20, 50), 1))},
        covariates={"dem": dem},
        eligible={"path": tmp_path / "owners.gpkg", "field": "Owner", "values": "state"},
        exclude=[{"path": dem, "above": 39}, boxes((0, 0, 5, 40))],
        train_within=boxes((0, 0, 25, 40)),
        budget={"total": 10, "cost": "2e3"},
        compare={"data": boxes((1, 1, 3, 3)), "nudge": -0.1},
    )
    window = scene.grid.window
    assert scene.eligible(np.s_[-5:60, -5:60]).sum() == 30 * 35 + 10
    assert np.isfinite(scene.outcome(window)).sum() == 20 * 25
    assert (scene.cost(window) == 2000).all()
    assert scene.compare(window).sum() == pytest.approx(-0.4)
    report = inspect_scene(scene)
    assert [entry["units"] for entry in report["ledger"]] == [50, 500, 290, 145]
    assert (report["eligible"], report["trainable"]) == (29 * 35, 19 * 25)
    np.testing.assert_array_equal(thumbnails(scene, 25)["dem"], heights[::2, ::2])


def test_zones_from_polygons_and_from_labels_agree(treatment, tmp_path):
    parts = [(0, 0, 10, 40), (10, 0, 20, 40), (30, 0, 40, 40), (900, 0, 910, 40)]
    polygons = scene_of(treatment, zones={"data": boxes(*parts, n=[3, 8, 3, 9]), "field": "n"})
    labels = np.tile(np.repeat(np.uint8([3, 8, 0, 3, 0]), 10), (40, 1))
    raster = scene_of(treatment, zones=write(tmp_path / "z.tif", labels, nodata=0))
    for scene in (polygons, raster):
        assert scene.zone_names == ("3", "8")
        assert scene.zones(np.s_[0:1, 0:50])[0, ::10].tolist() == [0, 1, -1, 0, -1]
        assert scene.zone_shapes().area.tolist() == [800 * 900, 400 * 900]


def test_unusable_layers_are_refused_with_the_remedy(treatment, tmp_path):
    outcome = {"y": write(tmp_path / "y.tif", noise(seed=1))}
    far = write(tmp_path / "far.tif", noise(), Affine.translation(9000, 0) @ TRANSFORM)
    top = write(tmp_path / "top.tif", noise((10, 50)))
    zones = {"data": boxes((0, 0, 9, 9), (9, 0, 20, 9), name=["Bronx", "b"]), "field": "name"}
    for keys, cause in [
        ({"covariates": {"x": far}}, "covariates.x: .*far.tif does not overlap"),
        ({"eligible": boxes((900, 0, 910, 9))}, "does not overlap"),
        ({"eligible": zones}, "holds text"),
        ({"covariates": {"x": top}, "train_within": boxes((0, 20, 50, 40))}, "y and in x at once"),
        ({"covariates": {"x": treatment}}, "as the treatment t is"),
        ({"covariates": {"x": outcome["y"]}}, "same band or later image"),
        ({"zones": zones | {"max_share": {"Bronks": 0.1}}}, "Did you mean 'Bronx'"),
        ({"zones": zones | {"field": "nam"}}, "Did you mean 'name'"),
        ({"zones": boxes((0, 0, 9, 9), (5, 0, 20, 9))}, "overlap"),
        ({"benefit": write(tmp_path / "b.tif", -noise())}, "below 0"),
        ({"spillover": {"radius": "90 km"}}, "limit of 128"),
        ({"grid": {"resolution": "0.001 m"}}, "over the limit"),
    ]:
        with pytest.raises(InputError, match=cause):
            scene_of(treatment, outcome=outcome, **keys)
    with pytest.raises(InputError, match=r"treatment.t: .*is constant \(0.5\)"):
        scene_of(write(tmp_path / "flat.tif", np.full((40, 50), 0.5)), outcome=outcome)


def test_the_grid_keys(treatment):
    coarse = scene_of(treatment, grid={"resolution": "60 m"})
    assert (coarse.grid.shape, coarse.grid.transform) == ((20, 25), TRANSFORM @ Affine.scale(2))
    cropped = scene_of(treatment, grid={"extent": boxes((5, 2, 15, 9))})
    np.testing.assert_array_equal(cropped.treatment(cropped.grid.window)[0], noise()[2:9, 5:15])
    for crs in (4326, 2226):
        moved = scene_of(treatment, grid={"crs": crs, "resolution": 50})
        assert moved.grid.pixel_size == pytest.approx((50, 50), rel=0.01)
        assert np.nanmean(moved.treatment(moved.grid.window)) == pytest.approx(0.5, abs=0.02)


def test_scenes_on_different_grids_share_channels(treatment, tmp_path):
    def layers(name, transform, crs, fuel):
        def path(role, values):
            return write(tmp_path / f"{name}_{role}.tif", values, transform, crs)

        fuel = {"path": path("x", np.full((40, 50), fuel, np.uint8)), "categorical": True}
        return {
            "treatment": {"t": path("t", noise())},
            "outcome": {"y": path("y", noise(seed=1))},
            "covariates": {"fuel": fuel},
        }

    scenes = {"a": layers("a", TRANSFORM, UTM, 1), "b": layers("b", DEGREES, "EPSG:4326", 2)}
    plan = {"treatment": {"t": treatment}, "covariates": scenes["a"]["covariates"]}
    study = Study(**plan, scenes=scenes, goal="maximize")
    first, second = training_scenes(study)
    assert first.grid.crs != second.grid.crs
    assert first.channels == second.channels == open_scene(study).channels
    assert second.covariates(np.s_[0:1, 0:1]).ravel().tolist() == [0, 1]
    with pytest.raises(InputError, match="same outcome as a"):
        training_scenes(Study(**plan, scenes={"a": scenes["a"], "b": scenes["a"]}, goal="maximize"))


def test_a_huge_grid_is_judged_from_a_sample(treatment):
    scene = scene_of(treatment, grid={"resolution": "0.02 m"})
    assert scene.grid.shape == (60_000, 75_000)
    report = inspect_scene(scene)
    assert report["sampled"]
    assert report["eligible"] == 60_000 * 75_000


def test_checksums_follow_objects_in_memory(treatment):
    def digest(right):
        return scene_of(treatment, eligible=boxes((0, 0, right, 9))).inputs()[0]["sha256"]

    assert digest(5) == digest(5) != digest(6)


def test_plain_rasters_import_nothing_heavy(treatment):
    script = (
        "import sys; from geonudge.data.scene import Study, open_scene;"
        "open_scene(Study(treatment=sys.argv[1], goal='maximize')).inputs();"
        "print(*{'geopandas', 'xarray', 'dask', 'pandas', 'torch'} & sys.modules.keys())"
    )
    found = subprocess.check_output([sys.executable, "-c", script, treatment], text=True)
    assert found.strip() == ""


def test_real_vectors(real_data):
    band = {"path": next((real_data / "heat-nyc-2011").glob("*B6.TIF"))}
    with pytest.raises(InputError, match="border of zeros"):
        scene_of(band)
    band, coarse = band | {"nodata": 0}, {"resolution": 120}
    boroughs = {"path": real_data / "boundaries/nyc-boroughs/nybb.shp", "field": "BoroName"}
    scene = scene_of(band, zones=boroughs, grid=coarse)
    manhattan = scene.zones(scene.grid.window) == scene.zone_names.index("Manhattan")
    assert scene.grid.pixel_area(scene.grid.window)[manhattan].sum() == pytest.approx(
        5913, rel=0.01
    )
    zips = {"path": real_data / "boundaries/MODZCTA_2010_WGS1984.geo.json", "field": "MODZCTA"}
    assert len(scene_of(band, zones=zips, grid=coarse).zone_shapes()) == 178
    two = {"path": real_data / "formats/two_layers.gpkg"}
    with pytest.raises(InputError, match="2 layers: add `layer`"):
        scene_of(band, eligible=two, grid=coarse)
    island = scene_of(band, eligible=two | {"layer": "staten_island_zips"}, grid=coarse)
    assert island.eligible(island.grid.window).sum() * 1.44 == pytest.approx(15_000, rel=0.1)
    with pytest.raises(InputError, match="does not overlap"):
        scene_of(band, eligible=real_data / "formats/pyogrio/test_gpkg_nulls.gpkg", grid=coarse)


@pytest.mark.parametrize(
    ("recipe", "correlation", "shuffled"),
    [
        ("wildfire/study", 0.22, True),
        ("wildfire/projects", 0.22, True),
        ("urban_heat/study", -0.59, False),
        ("nyc_heat/study", -0.58, False),
        ("station_fire/study", 0.50, True),
        ("ljusdal/study", -0.04, True),
    ],
)
def test_recipes_open(real_data, monkeypatch, recipe, correlation, shuffled):
    monkeypatch.setenv("GEONUDGE_DATA", str(real_data))
    scene = open_scene(Study.load(Path(__file__).parents[2] / "recipes" / f"{recipe}.yaml"))
    window = scene.grid.window
    values = np.stack(
        [scene.treatment(window)[0], scene.outcome(window), scene.covariates(window)[0]]
    )
    found = np.corrcoef(values[:2, np.isfinite(values).all(axis=0)])[0, 1]
    assert found == pytest.approx(correlation, abs=0.01)
    assert scene.has("shuffled_outcome") == shuffled
