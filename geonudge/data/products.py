"""Finding the products that an image's keys stand for."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

from geonudge.data import sensors
from geonudge.data.catalog import resolve
from geonudge.data.files import is_url, suffix
from geonudge.data.limits import MAX_PRODUCTS
from geonudge.data.sensors import Product
from geonudge.data.stac import read_stac
from geonudge.errors import InputError
from geonudge.study import Study
from geonudge.study.layers import Clouds, Image, Raster, Search
from geonudge.study.section import as_tuple

AnyBand = TypeVar("AnyBand", bound=Raster)
NOT_REFLECTANCE = ("thermal", "ndvi", "nbr")
_FOLDER_DEPTH = 3


def find_products(image: Image, study: Study) -> list[Product]:
    """The products of a resolved image, with the study's own keys in place of theirs."""
    if image.bands:
        products = [_loose(image, study)]
    elif image.path is None:
        raise InputError("an image needs the `path` of a product, or its `bands`.")
    else:
        found = (product for path in as_tuple(image.path) for product in _read(path, image.search))
        products = list({item.name: item for item in islice(found, MAX_PRODUCTS + 1)}.values())
    if len(products) > MAX_PRODUCTS:
        raise InputError(f"the products are over the limit of {MAX_PRODUCTS}. Narrow the dates.")
    if not products:
        raise InputError(
            f"no Sentinel-2 L2A or Landsat product in {image.path}"
            + (" matches the search. Widen it." if image.search else "")
            + ("" if image.search else ". For loose files, list the image's `bands`.")
        )
    return [_overridden(product, image, study) for product in products]


def _read(path: str, search: Search | None) -> Iterator[Product]:
    if is_url(path) or (suffix(path) == ".json" and not path.endswith("_MTL.json")):
        yield from read_stac(path, search)
    elif Path(path).is_dir():
        yield from _read_folder(Path(path), search, _FOLDER_DEPTH)
    elif suffix(path) in (".zip", ".tar", ".gz"):
        raise InputError(f"{path} is an archive. Unpack it, and give the folder.")
    elif Path(path).name == "MTD_MSIL2A.xml":
        yield sensors.read_safe(Path(path))
    elif "_MTL." in Path(path).name:
        name = Path(path).name.partition("_MTL.")[0]
        files = sorted(item for item in Path(path).parent.iterdir() if item.name.startswith(name))
        yield from sensors.read_landsat(files)


def _read_folder(folder: Path, search: Search | None, depth: int) -> Iterator[Product]:
    members = sorted(folder.iterdir())
    if (folder / "MTD_MSIL1C.xml").exists():
        raise InputError(f"{folder} is a Level-1C product. Download the Level-2A one.")
    safe = folder / "MTD_MSIL2A.xml"
    if products := [sensors.read_safe(safe)] if safe.exists() else sensors.read_landsat(members):
        first, last = search.dates if search and search.dates else (None, None)
        yield from (
            item
            for item in products
            if not (first and last and item.date) or first <= item.date <= last
        )
    elif documents := [item for item in members if item.suffix == ".json" and _is_stac(item)]:
        for document in documents:
            yield from read_stac(str(document), search)
    elif depth:
        for member in filter(Path.is_dir, members):
            yield from _read_folder(member, search, depth - 1)


def _is_stac(path: Path) -> bool:
    return b'"stac_version"' in path.read_bytes()


def _loose(image: Image, study: Study) -> Product:
    """A product from files that come with no metadata. A band's own keys come first."""
    bands: dict[str, Raster] = {}
    for name, listed in image.bands.items():
        keys = _located(listed, image, study)
        shared = _factors(image, name)
        own = {key: getattr(keys, key) for key in ("scale", "offset")}
        own = {key: value for key, value in own.items() if value is not None}
        bands[name] = keys.model_copy(update=own if "scale" in own else shared | own)
    return Product(str(image.path or "the image"), image.sensor, None, bands, None)


def _factors(image: Image, band: str) -> dict[str, float]:
    """The scale and offset of a loose band: the image's, or else its sensor's."""
    given = _given_factors(image, band)
    if "scale" in given or band in ("ndvi", "nbr") or image.sensor is None:
        return given
    if image.sensor == "sentinel2":
        return {"scale": sensors.SENTINEL2_SCALE} | given
    scale, offset = sensors.landsat_factors(band)
    return {"scale": scale, "offset": offset} | given


def _given_factors(image: Image, band: str) -> dict[str, float]:
    given = {} if band in NOT_REFLECTANCE else {"scale": image.scale, "offset": image.offset}
    return {key: value for key, value in given.items() if value is not None}


def _located(keys: AnyBand, image: Image, study: Study) -> AnyBand:
    """A band that names no file of its own is in the image's."""
    if keys.path is None and keys.source is None and keys.data is None:
        if image.path is None and image.data is None:
            raise InputError(f"band {keys.band} is in no file: give the image a `path`.")
        keys = keys.model_copy(update={"path": image.path, "data": image.data})
    return resolve(keys, study)


def _overridden(product: Product, image: Image, study: Study) -> Product:
    marks = () if image.nodata is None else (image.nodata,)
    bands = {}
    for name, keys in product.bands.items():
        update: dict[str, object] = {"crs": keys.crs or image.crs}
        update |= {} if image.bands else _given_factors(image, name)
        # Every sensor marks its gaps with a stored 0, but 0 is a fine value for an index.
        zero = () if name in ("ndvi", "nbr") else (0.0,)
        bands[name] = keys.model_copy(update=update | {"nodata": (*keys.nodata, *marks, *zero)})
    return replace(
        product, bands=bands, date=image.date or product.date, clouds=_clouds(product, image, study)
    )


def _clouds(product: Product, image: Image, study: Study) -> Clouds | None:
    if image.clouds is False:
        return None
    if image.clouds is None:
        if product.clouds is None and not image.bands:
            raise InputError(
                f"{product.name} has no quality band (SCL or QA_PIXEL) to mask clouds with. "
                "Download it too, or add `clouds: false` to the image if the sky is clear."
            )
        return product.clouds
    if image.clouds.model_fields_set == {"keep"} and product.clouds is not None:
        return product.clouds.model_copy(update={"keep": image.clouds.keep})
    if image.clouds.keep is None and product.sensor is None:
        raise InputError("`clouds` needs `keep`, the clear classes, or the image's `sensor`.")
    return _located(image.clouds, image, study)
