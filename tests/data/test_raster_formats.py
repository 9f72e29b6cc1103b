"""However a layer is stored, it reads the same, or is refused with the cause."""

import numpy as np
import pytest
import rasterio.shutil
import rioxarray
from affine import Affine

from geonudge.data.rasters import RasterSampler
from geonudge.errors import InputError
from geonudge.study import Layer, Study
from tests.data.made_rasters import (
    NORTH,
    TRANSFORM,
    WEST,
    noise,
    read,
    read_beside,
    scene_of,
    serving,
    serving_ranges,
    write,
)

STORED = np.random.default_rng(0).integers(1000, 9000, (40, 50)).astype(np.int16)
GAP = np.zeros(STORED.shape, bool)
GAP[:2], GAP[:, -3:] = True, True
CLEAN = np.where(GAP, np.nan, STORED * 1e-4).astype(np.float32)


def filled(value, dtype=np.float32):
    return np.where(GAP, value, CLEAN.astype(dtype))


def as_array(folder):
    return rioxarray.open_rasterio(write(folder / "plain.tif", CLEAN)).load()


def as_vrt(folder):
    rasterio.shutil.copy(write(folder / "a.tif", CLEAN), folder / "a.vrt", driver="VRT")
    return folder / "a.vrt"


def as_tiles(folder):
    write(folder / "tiles" / "west.tif", CLEAN[:, :30])
    write(folder / "tiles" / "east.tif", CLEAN[:, 25:], TRANSFORM @ Affine.translation(25, 0))
    return folder / "tiles" / "*.tif"


def as_netcdf(folder):
    packing = {"dtype": "int16", "scale_factor": 1e-4, "_FillValue": -1}
    array = as_array(folder).drop_attrs(deep=False).sortby("y")
    array.to_dataset(name="v").to_netcdf(folder / "a.nc", encoding={"v": packing})
    return folder / "a.nc"


def as_zarr(folder):
    as_array(folder).squeeze().to_dataset(name="v").to_zarr(folder / "a.zarr", consolidated=False)
    return {"path": folder / "a.zarr", "band": "v"}


def as_jpeg2000(folder):
    stored = np.where(GAP, 0, STORED).astype(np.uint16)
    path = write(folder / "a.jp2", stored, driver="JP2OpenJPEG", reversible="YES", quality=100)
    return {"path": path, "scale": "1e-4", "nodata": 0}


SOUTH_UP = Affine(30, 0, WEST, 0, 30, NORTH - 1200)
WAYS = {
    "south-up": lambda at: write(at / "a.tif", CLEAN[::-1], SOUTH_UP),
    "packed": lambda at: write(at / "a.tif", np.where(GAP, -1, STORED), nodata=-1, scale=1e-4),
    "declared": lambda at: write(at / "a.tif", filled(-5), nodata=-5),
    "undeclared -9999": lambda at: write(at / "a.tif", filled(-9999)),
    "undeclared -999": lambda at: write(at / "a.tif", filled(-999)),
    "undeclared 3.4e38": lambda at: write(at / "a.tif", filled(3.4e38)),
    "undeclared -3.4e38": lambda at: write(at / "a.tif", filled(-3.4e38)),
    "beyond float32": lambda at: write(at / "a.tif", filled(-1.7e308, float), nodata=-1.7e308),
    "off by rounding": lambda at: write(
        at / "a.tif", CLEAN, Affine.translation(1e-9, 0) @ TRANSFORM
    ),
    "named band": lambda at: {
        "path": write(at / "a.tif", [CLEAN * 2, CLEAN], names=["other", "Mine"]),
        "band": "mine",
    },
    "xarray": as_array,
    "xarray, x first": lambda at: as_array(at).squeeze().T.chunk(16),
    "vrt": as_vrt,
    "mosaic": as_tiles,
    "netcdf": as_netcdf,
    "zarr": as_zarr,
    "jpeg 2000": as_jpeg2000,
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_storing_reads_the_same(way, tmp_path):
    layer = WAYS[way](tmp_path)
    scene = scene_of(layer)
    assert scene.grid.transform.almost_equals(TRANSFORM)
    np.testing.assert_array_equal(scene.treatment(scene.grid.window)[0], CLEAN)
    np.testing.assert_array_equal(read_beside(write(tmp_path / "t.tif", noise()), layer)[0], CLEAN)
    assert all(len(entry["sha256"]) == 64 for entry in scene.inputs())


def test_packed_integers(tmp_path):
    path = write(tmp_path / "a.tif", np.int16([[-9999, 0, 5000]]), nodata=-9999, scale=1e-4)
    np.testing.assert_array_equal(read(path), [[np.nan, 0, 0.5]])


def test_a_mask_of_0_and_255_keeps_both(tmp_path):
    mask = np.where(GAP, 0, 255).astype(np.uint8)
    np.testing.assert_array_equal(read(write(tmp_path / "a.tif", mask)), mask)


def test_an_ambiguous_border_of_zeros_is_left_to_the_user(tmp_path):
    path = write(tmp_path / "a.tif", np.pad(STORED, 2))
    with pytest.raises(InputError, match=r"border of zeros.*nodata: 0"):
        read(path)
    assert np.isnan(read({"path": path, "nodata": 0})[0]).all()
    assert (read({"path": path, "nodata": []})[0] == 0).all()


@pytest.mark.parametrize("serve", [serving, serving_ranges])
def test_urls(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("GEONUDGE_CACHE", str(tmp_path / "cache"))
    write(tmp_path / "a.tif", CLEAN)
    with serve(tmp_path) as address:
        np.testing.assert_array_equal(read(f"{address}/a.tif"), CLEAN)
        with pytest.raises(InputError, match="404"):
            read(f"{address}/b.tif")
    assert (tmp_path / "cache").exists() == (serve is serving)


def test_bad_files_name_the_cause(tmp_path):
    path = write(tmp_path / "ndvi.tif", [noise(), noise()], names=["red", "nir"])
    (tmp_path / "text.tif").write_text("not a raster")
    whole = write(tmp_path / "cut.tif", noise((300, 300))).read_bytes()
    (tmp_path / "cut.tif").write_bytes(whole[: len(whole) // 2])
    for layer, cause in [
        (tmp_path / "nvdi.tif", "treatment.t: .*does not exist.*'ndvi.tif'"),
        ("C:\\data\\a.tif", "Windows path"),
        (path, "2 bands: add `band`.*red, nir"),
        ({"path": path, "band": 3}, "from 1 to 2"),
        ({"path": path, "band": "nri"}, "Did you mean 'nir'"),
        (tmp_path / "text.tif", "cannot be read as a raster"),
        (tmp_path / "cut.tif", "damaged"),
        (write(tmp_path / "bare.tif", noise(), crs=None), "states no CRS"),
        (write(tmp_path / "metres.tif", noise(), crs="EPSG:4326"), "CRS in degrees"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(layer)


def test_vrts_nested_too_deep_are_refused(tmp_path):
    inner = as_vrt(tmp_path)
    text = inner.read_text()
    for level in range(12):
        outer = tmp_path / f"{level}.vrt"
        outer.write_text(text.replace("a.tif", inner.name))
        inner = outer
    with pytest.raises(InputError, match="limit of 8"):
        read(inner)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("rasterio/float_nan.tif", "no CRS"),
        ("rasterio/rotated.tif", "no CRS"),
        ("rasterio/all-nodata.tif", "no data"),
        ("xarray-data/basin_mask.nc", "33 maps along 'Z'"),
    ],
)
def test_real_files_that_are_refused(real_data, name, cause):
    band = {} if name.endswith(".nc") else {"band": 1}
    with pytest.raises(InputError, match=cause):
        read({"path": real_data / "formats" / name, **band})


@pytest.mark.parametrize(
    "name",
    [
        "formats/rasterio/float_raster_with_nodata.tif",
        "formats/rasterio/alpha.tif",
        "formats/rasterio/RGBA.uint16.tif",
        "formats/rasterio/test_esri_wkt.tif",
        "formats/rasterio/goes.tif",
        "formats/rioxarray/tmmx_20190121.nc",
        "formats/rioxarray/MODIS_ARRAY.nc",
        "fire-woolsey-2018-mtbs/mtbs_woolsey_fire_dnbr.tif",
        "fire-cold-springs-2016/LC80340322016205LGN00_sr_band4_crop.tif",
    ],
)
def test_real_files_read_as_gdal_reads_them(real_data, name):
    scene = scene_of({"path": real_data / name, "band": 1})
    with rasterio.open(real_data / name) as file:
        stored = file.read(1, masked=True).astype(float).filled(np.nan)
        expected = stored * file.scales[0] + file.offsets[0]
        assert scene.grid.bounds() == pytest.approx(file.bounds, abs=file.res[0] / 100)
        assert scene.grid.crs.to_dict()["proj"] == file.crs.to_dict()["proj"]
    np.testing.assert_allclose(scene.treatment(scene.grid.window)[0], expected, rtol=1e-6)
    assert np.isfinite(scene.grid.pixel_area(scene.grid.window)).all()


def test_a_rotated_raster_lands_in_its_place(real_data):
    path = real_data / "formats/rasterio/rotated.tif"
    scene = scene_of({"path": path, "crs": "EPSG:32610"}, grid={"resolution": 1})
    with rasterio.open(path) as file:
        rows, columns = np.mgrid[1:14, 1:9]
        x, y = file.transform @ (columns + 0.5, rows + 0.5)
        expected = file.read(1)[rows, columns]
    across, down = np.array(~scene.grid.transform @ (x, y)).astype(int)
    found = scene.treatment(scene.grid.window)[0][down, across]
    np.testing.assert_allclose(found, expected, atol=np.ptp(expected) * 0.15)


def test_longitudes_from_0_to_360(real_data):
    layer = Layer(path=real_data / "formats/xarray-data/basin_mask.nc", select={"Z": 0})
    study = Study(treatment={"t": layer}, goal="maximize")
    atlantic, pacific, indian, sahara = RasterSampler(layer, study)(
        np.array([-40, -150, 75, 10]), np.array([30, 10, -20, 25])
    )
    assert (atlantic, pacific, indian) == (1, 2, 3)
    assert np.isnan(sahara)


def test_global_layers_reach_a_local_grid(real_data):
    formats, grid = real_data / "formats", real_data / "fire-woolsey-2018-mtbs"
    treatment = grid / "mtbs_woolsey_fire_dnbr.tif"
    coarse = {"resolution": "1 km"}
    kelvin = read_beside(treatment, formats / "rioxarray/tmmx_20190121.nc", grid=coarse)
    assert 280 < np.nanmin(kelvin) < np.nanmax(kelvin) < 300
    disc = read_beside(treatment, {"path": formats / "rasterio/goes.tif", "band": 1}, grid=coarse)
    assert np.isfinite(disc).all()
    countries = {"path": formats / "no-prj/naturalearth_lowres.shp", "field": "name"}
    with pytest.raises(InputError, match="no CRS"):
        scene_of(treatment, zones=countries)
    scene = scene_of(treatment, zones=countries | {"crs": 4326}, grid=coarse)
    assert scene.zone_names == ("United States of America",)
