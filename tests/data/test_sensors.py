import json
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
import rasterio
from affine import Affine

from geonudge.errors import InputError
from tests.data.made_rasters import TRANSFORM, Files, noise, read, scene_of, serving, write

SHAPE = (8, 12)


def band(path, value, transform=TRANSFORM, shape=SHAPE):
    return write(path, np.broadcast_to(np.uint16(value), shape), transform)


def safe(folder, baseline="05.00", day="2020-06-01", red=2000, nir=5000, swir=2000, classes=4):
    pictures = folder / "GRANULE" / "L2A_T10" / "IMG_DATA"
    for code, value in {"B02": 1500, "B04": red, "B08": nir}.items():
        band(pictures / "R10m" / f"T10_20200601_{code}_10m.jp2", value)
    for code, value in {"B04": 9000, "B11": 3000, "B12": swir, "SCL": classes}.items():
        path = pictures / "R20m" / f"T10_20200601_{code}_20m.jp2"
        band(path, value, TRANSFORM @ Affine.scale(2), (4, 6))
    (folder / "MTD_MSIL2A.xml").write_text(
        f'<n1:Product xmlns:n1="urn:test"><PRODUCT_START_TIME>{day}T10:00:00Z</PRODUCT_START_TIME>'
        f"<PROCESSING_BASELINE>{baseline}</PROCESSING_BASELINE></n1:Product>"
    )
    return folder


def item(folder, name, nir, day="2020-06-01", classes=4, **properties):
    values = {"red": 2000, "nir": nir, "scl": classes}
    for key, value in values.items():
        band(folder / f"{name}_{key}.tif", value)
    document = {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "collection": "sentinel-2-l2a",
        "bbox": [-123.1, 38.8, -122.9, 38.9],
        "properties": {"datetime": f"{day}T10:00:00Z", "s2:processing_baseline": "05.00"}
        | properties,
        "assets": {key: {"href": f"./{name}_{key}.tif"} for key in values},
    }
    (folder / f"{name}.json").write_text(json.dumps(document))
    return document


def ndvi(image):
    return read({"derive": "ndvi", "image": image})


@pytest.mark.parametrize(("baseline", "expected"), [("05.00", 0.6), ("02.14", 3 / 7)])
def test_the_baseline_decides_the_offset_not_the_date(baseline, expected, tmp_path):
    np.testing.assert_allclose(ndvi(safe(tmp_path, baseline)), np.full(SHAPE, expected), rtol=1e-5)


def test_indices_and_masks_of_a_product_folder(tmp_path):
    image = safe(tmp_path, classes=[4, 5, 3, 6, 9, 12])
    for derive, expected in {"nbr": 0.6, "ndmi": 1 / 3, "evi": 0.75 / 1.625}.items():
        row = read({"derive": derive, "image": image})[0]
        np.testing.assert_allclose(row, [expected] * 4 + [np.nan] * 8, rtol=1e-5)
    assert np.isfinite(ndvi({"path": image, "water": True})[0]).sum() == 6
    assert np.isfinite(ndvi({"path": image, "clouds": False})).all()


def test_landsat_collection_2(tmp_path):
    name = "LC09_L2SP_044033_20220701_20220703_02_T1"
    clear = 1 << 6
    quality = [clear] * 6 + [1, 1 << 1, 1 << 2, 1 << 3, clear | 1 << 4, clear | 1 << 7]
    for code, value in {
        "SR_B4": 10000,
        "SR_B5": 20000,
        "ST_B10": 44000,
        "QA_PIXEL": quality,
    }.items():
        band(tmp_path / f"{name}_{code}.TIF", value)
    np.testing.assert_allclose(ndvi(tmp_path)[0], [0.647] * 6 + [np.nan] * 6, atol=1e-3)
    celsius = read({"derive": "surface_temperature", "image": tmp_path})
    assert celsius[0, 0] == pytest.approx(26.243, abs=1e-3)
    with pytest.raises(InputError, match="needs the swir2 band"):
        read({"derive": "nbr", "image": tmp_path})
    (tmp_path / f"{name}_QA_PIXEL.TIF").unlink()
    with pytest.raises(InputError, match="no quality band"):
        ndvi(tmp_path)


def test_loose_bands_need_their_scale(tmp_path):
    bands = {"red": band(tmp_path / "r.tif", 10000), "nir": band(tmp_path / "n.tif", 20000)}
    assert ndvi({"bands": bands, "sensor": "landsat"})[0, 0] == pytest.approx(0.647, abs=1e-3)
    assert ndvi({"bands": bands, "scale": 1e-5})[0, 0] == pytest.approx(1 / 3)
    with pytest.raises(InputError, match="not reflectance"):
        ndvi({"bands": bands})
    with pytest.raises(InputError, match="no processing baseline"):
        ndvi({"bands": bands, "sensor": "sentinel2"})


def test_the_median_of_a_static_catalog(tmp_path):
    item(tmp_path, "a", 3000)
    item(tmp_path, "b", 4000, classes=[9] + [4] * 11)
    item(tmp_path, "c", 5000, **{"earthsearch:boa_offset_applied": False})
    item(tmp_path, "late", 9000, "2021-01-01")
    item(tmp_path, "cloudy", 9000, **{"eo:cloud_cover": 80})
    links = [{"rel": "item", "href": path.name} for path in tmp_path.glob("*.json")]
    links.append({"rel": "child", "href": "catalog.json"})
    (tmp_path / "catalog.json").write_text(json.dumps({"type": "Catalog", "links": links}))
    search = {"dates": ["2020-05-01", "2020-09-01"], "max_cloud": 30}
    found = ndvi({"path": tmp_path / "catalog.json", "search": search})
    np.testing.assert_allclose(found[0, :2], [(1 / 3 + 0.6) / 2, 0.5], rtol=1e-5)
    with pytest.raises(InputError, match="matches the search"):
        ndvi({"path": tmp_path / "catalog.json", "search": {"collection": "other"}})


def test_a_search_of_an_api_follows_its_pages(tmp_path, monkeypatch):
    monkeypatch.setenv("GEONUDGE_CACHE", str(tmp_path / "cache"))
    documents = {
        "api": {"type": "Catalog", "links": [{"rel": "search", "href": "search"}]},
        "search": {
            "features": [item(tmp_path, "a", 3000)],
            "links": [{"rel": "next", "href": "two"}],
        },
        "two": {"features": [item(tmp_path, "b", 5000)]},
    }
    for name, document in documents.items():
        (tmp_path / name).write_text(json.dumps(document))
    asked = {}

    class Api(Files):
        def do_GET(self):
            asked.update(parse_qs(urlsplit(self.path).query))
            super().do_GET()

    search = {"collection": "sentinel-2-l2a", "dates": ["2020-05-01", "2020-09-01"]}
    with serving(tmp_path, Api) as address:
        found = ndvi(
            {"path": f"{address}/api", "search": search | {"bbox": [-123, 38.84, -122.99, 38.85]}}
        )
    assert np.nanmedian(found) == pytest.approx((1 / 3 + 0.6) / 2)
    assert asked["datetime"] == ["2020-05-01T00:00:00Z/2020-09-01T23:59:59Z"]


@pytest.fixture
def fire(tmp_path):
    """Keys of a study whose later NBR equals the earlier one, pixel by pixel."""
    nir = (3000 + 4000 * noise(SHAPE)).astype(np.uint16)
    images = {
        "pre": safe(tmp_path / "pre", nir=nir),
        "post": safe(tmp_path / "post", day="2020-09-01", nir=nir + 1),
        "older": safe(tmp_path / "older", day="2019-06-01", nir=nir),
        "later": safe(tmp_path / "later", day="2020-07-01"),
    }
    return {
        "images": images,
        "outcome": {"y": {"derive": "dnbr", "before": "pre", "after": "post"}},
    }


def test_the_shuffled_image_keeps_the_arithmetic_and_nothing_else(fire):
    scene = scene_of({"derive": "nbr", "image": "pre"}, **fire)
    before = scene.treatment(scene.grid.window)[0]
    shuffled = scene.shuffled_outcome(scene.grid.window)
    np.testing.assert_allclose(scene.outcome(scene.grid.window), 0, atol=1e-3)
    np.testing.assert_allclose(shuffled, before - np.roll(before, (4, 6), (0, 1)), atol=1e-3)
    np.testing.assert_array_equal(scene.shuffled_outcome(np.s_[3:6, 2:9]), shuffled[3:6, 2:9])
    assert not scene_of({"derive": "nbr", "image": "older"}, **fire).has("shuffled_outcome")


def test_a_ready_made_treatment_can_name_its_image(fire, tmp_path):
    ready = {"path": write(tmp_path / "ndvi.tif", noise(SHAPE)), "made_from": "pre"}
    assert scene_of(ready, **fire).has("shuffled_outcome")


def test_misleading_layers_are_refused(fire):
    treatment = {"derive": "ndvi", "image": "pre"}
    for covariate, cause in [
        ({"derive": "ndmi", "image": "pre"}, "B08_10m.* as the treatment t is.*earlier image"),
        ({"band": "blue", "image": "later"}, "2020-07-01, later than the treatment"),
        ({"band": "blue", "image": "prre"}, "Did you mean 'pre'"),
    ]:
        with pytest.raises(InputError, match=cause):
            scene_of(treatment, covariates={"x": covariate}, **fire)
    assert scene_of(
        treatment, covariates={"x": {"derive": "ndmi", "image": "older"}}, **fire
    ).channels
    with pytest.raises(InputError, match=r"treatment.t is made from"):
        scene_of({"derive": "ndvi", "image": "post"}, **fire)
    swapped = {"y": {"derive": "rbr", "before": "post", "after": "pre"}}
    with pytest.raises(InputError, match="not later"):
        scene_of(treatment, **fire | {"outcome": swapped})


def stored(path):
    with rasterio.open(path) as file:
        return file.read(1).astype(float)


def test_an_offset_already_applied_is_not_applied_again(real_data):
    folder = real_data / "sentinel2-l2a-sample"
    red, nir, classes = (stored(folder / f"{name}.tif") for name in ("B04", "B08", "SCL"))
    clear = np.isin(classes, (4, 5)) & (red > 0) & (nir > 0)
    found = ndvi(folder)
    np.testing.assert_array_equal(np.isfinite(found), clear)
    np.testing.assert_allclose(found[clear], (nir - red)[clear] / (nir + red)[clear], atol=1e-6)
    with pytest.raises(InputError, match="applied already"):
        ndvi({"path": folder, "offset": -0.1})


def test_a_real_landsat_product(real_data):
    folder = real_data / "landsat-c2-l2-sample"
    celsius = read({"derive": "surface_temperature", "image": folder})
    known = np.isfinite(celsius)
    expected = stored(next(folder.glob("*ST_B10.TIF"))) * 0.00341802 + 149 - 273.15
    np.testing.assert_allclose(celsius[known], expected[known], atol=1e-4)
    assert 0.05 < known.mean() < 0.16
    assert np.nanmedian(ndvi(next(folder.glob("*MTL.txt")))) > 0.6


def test_real_loose_bands(real_data):
    creek = real_data / "fire-eagle-creek-2017"
    bands = {"red": creek / "2017-06-05_B4.tif", "nir": creek / "2017-06-05_B5.tif"}
    assert np.nanmax(np.abs(ndvi({"bands": bands, "sensor": "landsat"}))) <= 1
    stem = f"{real_data}/fire-cold-springs-2016/LC80340322016189LGN00"
    bands = {"red": f"{stem}_sr_band4_crop.tif", "nir": f"{stem}_sr_band5_crop.tif"}
    clouds = {"path": f"{stem}_cfmask_crop.tif", "keep": [0]}
    found = ndvi({"bands": bands, "scale": 1e-4, "clouds": clouds})
    assert np.isnan(found[(stored(clouds["path"]) != 0) | (stored(bands["nir"]) == 0)]).all()
    assert np.isfinite(found).mean() > 0.7
