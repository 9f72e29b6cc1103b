import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import rasterio
import xarray as xr
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS

from geonudge.data.grid import Grid
from geonudge.maps.store import (
    Status,
    Store,
    Variable,
    create_store,
    create_table,
    nudge_names,
    open_store,
)

ALBERS = CRS.from_proj4("+proj=aea +lat_0=31 +lon_0=-101 +lat_1=33 +lat_2=44 +datum=WGS84")
GRID = Grid((11, 13), Affine(30, 0, 1000, 0, -30, 9000), ALBERS)
VARIABLES = [Variable("nudge_t", "nudge", "NDVI"), Variable("status", "status", "", "uint8")]
RANDOM = np.random.default_rng(0)
VALUES = {
    "nudge_t": RANDOM.choice(np.float32([0, -0.05, -0.1, np.nan]), GRID.shape),
    "status": RANDOM.integers(0, 5, GRID.shape, dtype="uint8"),
}


def write(url, window):
    Store(url).write(window, {name: values[window] for name, values in VALUES.items()})


def filled(url, tile=4, grid=GRID):
    create_store(url, grid, VARIABLES, tile)
    write(url, grid.window)
    return url


def test_parallel_windows_of_several_tiles_equal_the_serial_write(tmp_path):
    create_store(tmp_path / "parallel", GRID, VARIABLES, 3)
    windows = [np.s_[r : r + 6, c : c + 9] for r in (0, 6) for c in (0, 9)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda window: write(tmp_path / "parallel", window), windows))
    maps = open_store(tmp_path / "parallel")
    xr.testing.assert_identical(maps, open_store(filled(tmp_path / "serial", 3)))
    np.testing.assert_array_equal(maps.nudge_t, VALUES["nudge_t"])


def test_part_of_a_tile_is_refused(tmp_path):
    create_store(tmp_path, GRID, VARIABLES, 4)
    with pytest.raises(ValueError, match="whole tiles"):
        write(tmp_path, np.s_[0:5, 0:4])


def test_unwritten_chunks_are_missing_and_a_real_zero_stays_zero(tmp_path):
    create_store(tmp_path, GRID, VARIABLES, 8)
    done = {"nudge_t": np.zeros((8, 8)), "status": np.full((8, 8), Status.NO_ACTION)}
    Store(tmp_path).write(np.s_[0:8, 0:8], done)
    maps = xr.open_zarr(tmp_path)
    assert (maps.nudge_t[:8, :8] == 0).all()
    assert maps.nudge_t.count() == 64
    assert maps.status.dtype == np.uint8
    assert (maps.status == Status.NO_DATA).sum() == 11 * 13 - 64
    assert maps.status.flag_meanings == "no_data ineligible unsupported no_action treat"


def test_a_failed_write_leaves_the_old_chunk_whole(tmp_path, monkeypatch):
    def fill_the_disk(path, content):
        with path.open("wb") as file:
            file.write(content[:5])
        raise OSError("No space left on device")

    filled(tmp_path)
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        Store(tmp_path).write(np.s_[0:4, 0:4], {"nudge_t": np.ones((4, 4))})
    np.testing.assert_array_equal(open_store(tmp_path).nudge_t, VALUES["nudge_t"])
    assert not list(tmp_path.rglob("*.partial"))


def test_creating_again_keeps_the_chunks_only_of_the_same_store(tmp_path):
    create_store(filled(tmp_path), GRID, VARIABLES, 4)
    np.testing.assert_array_equal(open_store(tmp_path).nudge_t, VALUES["nudge_t"])
    create_store(tmp_path, GRID, VARIABLES[:1], 5)
    assert open_store(tmp_path).nudge_t.count() == 0
    assert not (tmp_path / "status").exists()


@pytest.mark.parametrize(
    "grid", [GRID, Grid((11, 13), Affine(0.01, 0, 5, 0, -0.01, 60), CRS.from_epsg(4326))]
)
def test_xarray_and_gdal_find_the_same_place(tmp_path, grid):
    url = filled(tmp_path / "plan.zarr", grid=grid)
    for maps in (open_store(url), xr.open_zarr(url), xr.open_zarr(url, decode_coords="all")):
        assert maps.nudge_t.rio.crs == grid.crs
        assert maps.nudge_t.rio.transform().almost_equals(grid.transform)
    for name, values in VALUES.items():
        with rasterio.open(f'ZARR:"{url}":/{name}') as raster:
            assert raster.crs == grid.crs
            assert raster.transform.almost_equals(grid.transform)
            np.testing.assert_array_equal(raster.read(1), values)


@pytest.mark.skipif(not shutil.which("gdalinfo"), reason="needs gdalinfo (Debian's gdal-bin)")
def test_the_systems_gdal_opens_it_without_a_warning(tmp_path):
    command = ["gdalinfo", "-json", "-mm", f'ZARR:"{filled(tmp_path / "a.zarr")}":/nudge_t']
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    info = json.loads(done.stdout)
    assert done.stderr == ""
    assert CRS.from_wkt(info["coordinateSystem"]["wkt"]) == ALBERS
    assert info["geoTransform"] == list(GRID.transform.to_gdal())
    assert info["bands"][0]["computedMin"] == pytest.approx(-0.1)


@given(st.integers(1, 15), st.tuples(*[st.integers(-5, 15)] * 2), st.integers(0, 15))
def test_any_window_reads_as_the_padded_array(tile, corner, side):
    url = filled("memory://windows/plan.zarr", tile)
    window = tuple(slice(start, start + side) for start in corner)
    padded = np.pad(VALUES["nudge_t"], 20, constant_values=np.nan)
    expected = padded[tuple(slice(span.start + 20, span.stop + 20) for span in window)]
    np.testing.assert_array_equal(Store(url).read(window, ["nudge_t"])["nudge_t"], expected)


def test_a_table_keeps_its_row_order_and_places(tmp_path):
    columns = {name: values.ravel() for name, values in VALUES.items()}
    lonlat = RANDOM.uniform(-50, 50, (143, 2))
    create_table(tmp_path, len(lonlat), VARIABLES, 2**15, lonlat)
    Store(tmp_path).write((slice(0, len(lonlat)),), columns)
    maps = open_store(tmp_path)
    assert maps.nudge_t.dims == ("unit",)
    np.testing.assert_array_equal(maps.nudge_t, columns["nudge_t"])
    np.testing.assert_array_equal(maps.nudge_t.lat, lonlat[:, 1])


@given(st.lists(st.text("aA/\\:. _2é", max_size=3), max_size=6))
def test_nudge_names_are_distinct_file_names(treatments):
    names = nudge_names(treatments)
    assert len({name.lower() for name in names}) == len(treatments)
    assert not any(set(name) & set("/\\:") or name[-1] in ". " for name in names)
