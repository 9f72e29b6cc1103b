import hashlib
from pathlib import Path

import numpy as np
import pytest
import yaml

from geonudge.data.catalog import read_catalog
from geonudge.errors import InputError
from tests.data.made_rasters import noise, read, scene_of, serving, write

CATALOG = Path(__file__).parents[2] / "data_catalog.yaml"


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A file to serve, and a function that writes a catalog for it."""
    monkeypatch.setenv("GEONUDGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("GEONUDGE_DATA", raising=False)
    path = write(tmp_path / "web" / "rain.tif", [noise(), noise(seed=1)], names=["a", "b"])

    def catalog(**keys):
        entry = {"sha256": hashlib.sha256(path.read_bytes()).hexdigest(), "band": "a"} | keys
        (tmp_path / "catalog.yaml").write_text(yaml.safe_dump({"rain": entry}))
        return tmp_path / "catalog.yaml"

    return path, catalog


def test_a_download_is_cached(published):
    path, catalog = published
    with serving(path.parent) as address:
        file = catalog(url=f"{address}/rain.tif", scale=2, bands={"wet": {"band": 2, "scale": 3}})
        np.testing.assert_allclose(read({"source": "rain"}, catalog=file), noise() * 2)
    wet = {"source": "rain", "band": "wet"}
    np.testing.assert_allclose(read(wet, catalog=file), noise(seed=1) * 3)
    np.testing.assert_allclose(read(wet | {"scale": 1}, catalog=file), noise(seed=1))


def test_failed_downloads_leave_nothing(published, tmp_path):
    path, catalog = published
    with serving(path.parent) as address:
        with pytest.raises(InputError, match=r"checksum"):
            read({"source": "rain"}, catalog=catalog(url=f"{address}/rain.tif", sha256="a" * 64))
        with pytest.raises(InputError, match=r"GEONUDGE_DATA"):
            read({"source": "rain"}, catalog=catalog(url=f"{address}/gone.tif"))
    assert not [item for item in (tmp_path / "cache").rglob("*") if item.is_file()]


def test_a_local_folder_is_used_and_verified(published, monkeypatch):
    path, catalog = published
    file = catalog(path="rain.tif")
    with pytest.raises(InputError, match=r"GEONUDGE_DATA"):
        read({"source": "rain"}, catalog=file)
    monkeypatch.setenv("GEONUDGE_DATA", str(path.parent))
    np.testing.assert_array_equal(read({"source": "rain"}, catalog=file), noise())
    with pytest.raises(InputError, match=r"Did you mean 'rain'"):
        read({"source": "rian"}, catalog=file)
    write(path, noise(seed=2))
    with pytest.raises(InputError, match=r"checksum"):
        read({"source": "rain"}, catalog=file)


def test_a_misspelt_key_of_an_entry(published):
    with pytest.raises(InputError, match=r"rain: unknown key 'scael'. Did you mean 'scale'"):
        read_catalog(published[1](path="rain.tif", scael=2))


def test_every_shipped_entry_is_credited():
    assert all(entry.licence and entry.citation for entry in read_catalog(CATALOG).values())


@pytest.mark.parametrize("band", ["postFire_nbr", "dNBR", "B4_pre", "B5_post"])
def test_the_catalog_knows_which_bands_cannot_be_covariates(real_data, monkeypatch, band):
    monkeypatch.setenv("GEONUDGE_DATA", str(real_data))
    ndvi, other = ({"source": "american_fire", "band": name} for name in ("preFire_ndvi", band))
    with pytest.raises(InputError, match=r"covariates.x .*earlier"):
        scene_of(ndvi, covariates={"x": other}, catalog=CATALOG)
