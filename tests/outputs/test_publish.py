import csv
import json
import shutil
import subprocess
from xml.etree import ElementTree

import fsspec
import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod, Transformer
from rasterio.crs import CRS
from rasterio.features import rasterize

import geonudge
from geonudge.data.grid import Grid
from geonudge.maps.store import Status
from geonudge.outputs import publish as module
from geonudge.outputs.publish import publish
from geonudge.outputs.vectors import short_names
from tests.outputs.made_up import (
    EXPORTS,
    UTM,
    ZONE_NAMES,
    raster_plan,
    summary_for,
    table_plan,
    write_raster,
)


def test_every_plan_leaves_every_file(any_plan):
    names = {path.name for path in any_plan.out.iterdir()}
    assert names >= {"plan.gpkg", "plan.csv", "zones.csv", "report.html", "summary.json"}
    assert not any(name.startswith(".") for name in names)
    assert {"rank", "effect", "units_of_effect"} <= set(pd.read_csv(any_plan.out / "plan.csv"))
    moves = any_plan.extras.get("moves")
    if moves is None or "lon" in moves:
        nudges = [name for name in any_plan.arrays if name.startswith("nudge_")]
        for stem in [*nudges, "effect", "priority"]:
            assert f"{stem}.tif" in names
            assert ElementTree.parse(any_plan.out / f"{stem}.qml").getroot().tag == "qgis"
        assert names >= {"plan.geojson", "plan.parquet", "plan.kml", "plan.shp", "plan.prj"}


@pytest.mark.skipif(not shutil.which("ogrinfo"), reason="needs ogrinfo (Debian's gdal-bin)")
@pytest.mark.parametrize("name", ["projects", "no patches", "moves", "rows"])
def test_the_systems_gdal_opens_everything_without_a_warning(published, name):
    tools = {".tif": ["gdalinfo", "-checksum"]}
    tools |= dict.fromkeys([".gpkg", ".geojson", ".kml", ".shp"], ("ogrinfo", "-ro", "-al"))
    for path in published(name).out.iterdir():
        if path.suffix in tools:
            done = subprocess.run([*tools[path.suffix], path], capture_output=True, text=True)
            assert (done.returncode, done.stderr) == (0, ""), path


def test_cogs_hold_the_store_exactly_and_overviews_hold_only_atoms(tmp_path):
    grid = Grid((600, 2100), UTM.transform, UTM.crs)
    arrays, summary, extras = raster_plan(tmp_path, grid)
    publish(tmp_path, summary, **extras)
    for name, units in {"effect": "RBR", "nudge_ndvi": "index"}.items():
        with rasterio.open(tmp_path / f"{name}.tif") as raster:
            assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
            assert (raster.crs, raster.transform) == (grid.crs, grid.transform)
            assert raster.units == (units,)
            assert np.isnan(raster.nodata)
            np.testing.assert_array_equal(raster.read(1), arrays[name])
    with rasterio.open(tmp_path / "nudge_ndvi.tif", overview_level=1) as overview:
        np.testing.assert_array_equal(
            np.unique(overview.read(1)), np.float32([-0.1, -0.05, 0, np.nan])
        )


def test_projects_cover_exactly_their_pixels(published):
    plan = published("projects")
    projects = gpd.read_file(plan.out / "plan.gpkg", layer="projects")
    pairs = zip(projects.geometry, projects["rank"], strict=True)
    burned = rasterize(pairs, UTM.shape, transform=UTM.transform)
    np.testing.assert_array_equal(burned, plan.arrays["project"])
    np.testing.assert_allclose(projects["cost"], plan.extras["projects"]["cost"])
    assert set(projects["units_of_effect"]) == {"RBR"}


@pytest.mark.parametrize(
    ("epsg", "size", "lonlat", "hectares"),
    [
        (3857, 100, (10, 60), 0.25),
        (4326, 0.001, (10, 60), 0.6217),
        (2263, 100, (-74, 40.7), 0.0929),
    ],
)
def test_a_marked_corner_has_its_true_area_and_place_in_every_export(
    tmp_path, epsg, size, lonlat, hectares
):
    x, y = Transformer.from_crs(4326, epsg, always_xy=True).transform(*lonlat)
    corner = Affine(size, 0, x - size / 2, 0, -size, y + size / 2)
    status = np.full((5, 7), Status.NO_ACTION)
    status[0, 0] = Status.TREAT
    write_raster(tmp_path, Grid((5, 7), corner, CRS.from_epsg(epsg)), status, np.ones((5, 7)))
    publish(tmp_path, summary_for(status), exports=EXPORTS)
    assert pd.read_csv(tmp_path / "plan.csv")["area_ha"].item() == pytest.approx(hectares, 0.005)
    tables = [gpd.read_file(tmp_path / f"plan.{end}") for end in ("geojson", "kml", "shp")]
    tables += [geonudge.open(tmp_path).projects, gpd.read_parquet(tmp_path / "plan.parquet")]
    for table in tables:
        centre = table.to_crs(4326).geometry[0].centroid
        assert (centre.x, centre.y) == pytest.approx(lonlat, abs=1e-6)
    with rasterio.open(tmp_path / "nudge_ndvi.tif") as raster:
        assert next(raster.sample([(x, y)])) == np.float32(-0.1)


def test_names_stay_text(published):
    out = published("projects").out
    with (out / "zones.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows] == ["'=1+1", *ZONE_NAMES[1:]]
    assert rows[0]["effect"] == "-0.1"
    assert list(gpd.read_file(out / "plan.gpkg", layer="zones")["name"]) == ZONE_NAMES
    assert list(gpd.read_file(out / "zones.shp")["name"]) == ZONE_NAMES
    assert list(gpd.read_file(out / "zones.kml")["Name"]) == ZONE_NAMES


def test_styles_are_where_qgis_looks_for_them(published):
    styles = pyogrio.read_dataframe(published("projects").out / "plan.gpkg", layer="layer_styles")
    assert list(styles["f_table_name"]) == ["projects", "zones"]
    for style in styles.itertuples():
        assert (style.f_table_schema, style.f_geometry_column) == ("", "geom")
        assert ElementTree.fromstring(style.styleQML).find(".//symbol").get("type") == "fill"


@given(st.lists(st.text("aAé ", max_size=4).map("nudge_can{}".format), unique=True, max_size=30))
def test_shapefile_fields_are_short_and_distinct(names):
    fields = short_names(names).values()
    assert len({field.lower() for field in fields}) == len(names)
    assert all(len(field.encode()) <= 10 for field in fields)


@pytest.mark.parametrize("centre", [(-74, 40.7), (180, -17)])
def test_arrows_have_the_length_of_their_move_and_cells_their_mean(tmp_path, centre):
    _, summary, extras = table_plan(tmp_path, centre=centre)
    publish(tmp_path, summary, **extras)
    moves = geonudge.open(tmp_path).projects
    assert list(moves["rank"]) == list(range(1, len(extras["moves"]) + 1))
    lengths = [Geod(ellps="WGS84").geometry_length(line) for line in moves.geometry]
    np.testing.assert_allclose(lengths, np.hypot(moves["nudge_east"], moves["nudge_north"]), 1e-6)
    assert shapely.length(moves.geometry.to_numpy()).max() < 0.1
    with rasterio.open(tmp_path / "nudge_east.tif") as raster:
        project = Transformer.from_crs(4326, raster.crs.to_wkt(), always_xy=True).transform
        cell = rasterio.transform.rowcol(raster.transform, *project(moves["lon"], moves["lat"]))
        means = moves.groupby(list(cell))["nudge_east"].transform("mean")
        np.testing.assert_allclose(raster.read(1)[cell], means, 1e-5)
        assert raster.res[0] < 2000


def test_the_summary_is_strict_json(published):
    text = (published("rows").out / "summary.json").read_text()
    summary = json.loads(text, parse_constant=pytest.fail)
    assert summary["effect_predicted"] is None
    assert summary["prescribed"] is True
    assert "not exported" in summary["notes"][0]


def test_a_failure_leaves_no_summary_or_torn_file_and_keep_finishes_it(tmp_path, monkeypatch):
    def fill_the_disk(path, table):
        path.write_text("rank,ar")
        raise OSError("No space left on device")

    _, summary, extras = raster_plan(tmp_path)
    (tmp_path / "summary.json").write_text("{}")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(module, "write_csv", fill_the_disk)
        publish(tmp_path, summary, **extras)
    left = {path: path.stat().st_ino for path in tmp_path.iterdir()}
    assert not {"summary.json", "plan.csv"} & {path.name for path in left}
    assert tmp_path / "plan.gpkg" in left
    publish(tmp_path, summary, keep=True, **extras)
    assert all(path.stat().st_ino == inode for path, inode in left.items())
    assert len(pd.read_csv(tmp_path / "plan.csv")) == len(geonudge.open(tmp_path).projects)


def test_a_url_gets_the_same_files_as_a_folder(published):
    url, local = "memory://bucket/run", published("projects").out
    arrays, summary, extras = raster_plan(url)
    publish(url, summary, exports=EXPORTS, **extras)
    files = fsspec.filesystem("memory")
    assert {name.split("/")[-1] for name in files.ls(url, detail=False)} == {
        path.name for path in local.iterdir()
    }
    assert files.cat_file(f"{url}/effect.tif") == (local / "effect.tif").read_bytes()
    result = geonudge.open(url)
    np.testing.assert_array_equal(result.maps.effect, arrays["effect"])
    pd.testing.assert_frame_equal(result.projects, geonudge.open(local).projects)
