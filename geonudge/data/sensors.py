"""Sentinel-2 and Landsat products: which file is which band, its scale, and its cloud mask."""

import datetime
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from geonudge.errors import InputError
from geonudge.study.layers import Clouds, Raster, Sensor

SENTINEL2_SCALE = 0.0001
SENTINEL2_NODATA = (0, 65535)
SENTINEL2_BANDS = {
    **{"blue": ("B02",), "green": ("B03",), "red": ("B04",)},
    **{"nir": ("B08", "B8A"), "swir1": ("B11",), "swir2": ("B12",)},
}
_OLI_BANDS = {"blue": 2, "green": 3, "red": 4, "nir": 5, "swir1": 6, "swir2": 7, "thermal": 10}
_TM_BANDS = {"blue": 1, "green": 2, "red": 3, "nir": 4, "swir1": 5, "swir2": 7, "thermal": 6}
_LANDSAT_NAME = re.compile(r"L[CETO]0([4-9])_L([12])\w\w_\d{6}_(\d{8})_\d{8}_(\d\d)_\w\w")

_SCL_LAND, _SCL_WATER = (4, 5), 6
# Fill, dilated cloud, cirrus, cloud, shadow and snow; then water.
_QA_OBSCURED, _QA_WATER = 0b0011_1111, 0b1000_0000


@dataclass(frozen=True)
class Product:
    """One acquisition. Its bands scale to reflectance, and `thermal` to kelvin or radiance."""

    name: str
    sensor: Sensor | None
    date: datetime.date | None
    bands: Mapping[str, Raster]
    clouds: Clouds | None
    metadata: tuple[str, ...] = ()
    planck: tuple[float, float] | None = None
    """K1 and K2 of a Level-1 product, whose thermal band scales to radiance."""


def obscured(
    sensor: Sensor | None, keep: tuple[int, ...] | None, water: bool, quality: np.ndarray
) -> np.ndarray:
    """1 where a quality band shows anything but clear land (or water, if wanted), else 0."""
    codes = np.nan_to_num(quality, nan=-1).astype(np.int32)
    if keep is not None:
        clear = np.isin(codes, keep)
    elif sensor == "sentinel2":
        clear = np.isin(codes, (*_SCL_LAND, _SCL_WATER) if water else _SCL_LAND)
    else:
        clear = codes & (_QA_OBSCURED if water else _QA_OBSCURED | _QA_WATER) == 0
    return (~clear).astype(np.float32)


def landsat_factors(band: str) -> tuple[float, float]:
    """The scale and offset of a Collection 2 Level-2 band."""
    return (0.00341802, 149.0) if band == "thermal" else (0.0000275, -0.2)


def sentinel2_offset(baseline: str) -> float:
    """The baseline decides, not the date: old scenes get reprocessed."""
    return -0.1 if float(baseline) >= 4 else 0.0


def read_safe(metadata: Path) -> Product:
    """A Sentinel-2 Level-2A product, from its MTD_MSIL2A.xml."""
    try:
        root = ElementTree.parse(metadata).getroot()
        texts = {item.tag.rpartition("}")[2]: (item.text or "").strip() for item in root.iter()}
        quantum = float(texts.get("BOA_QUANTIFICATION_VALUE", 1 / SENTINEL2_SCALE))
        stated = texts.get("BOA_ADD_OFFSET")
        offset = (
            float(stated) / quantum if stated else sentinel2_offset(texts["PROCESSING_BASELINE"])
        )
        start = texts.get("PRODUCT_START_TIME")
        date = datetime.date.fromisoformat(start[:10]) if start else None
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise InputError(f"{metadata} is damaged ({error}). Download the product again.") from None
    # The 10 m files sort before their 20 m and 60 m copies.
    pictures = sorted(metadata.parent.rglob("*_[126]0m.*"), key=lambda path: path.stem[-3:])

    def finest(*codes: str) -> str | None:
        found = (
            str(path)
            for code in codes
            for path in pictures
            if path.stem.split("_")[-2] == code and path.suffix.lower() in (".jp2", ".tif")
        )
        return next(found, None)

    bands = {
        name: Raster(path=path, scale=1 / quantum, offset=offset, nodata=SENTINEL2_NODATA)
        for name, codes in SENTINEL2_BANDS.items()
        if (path := finest(*codes))
    }
    clouds = Clouds(path=path) if (path := finest("SCL")) else None
    return Product(str(metadata.parent), "sentinel2", date, bands, clouds, (str(metadata),))


def read_landsat(files: list[Path]) -> list[Product]:
    """The Landsat products among `files`, known by their names."""
    groups: dict[str, dict[str, str]] = {}
    for path in files:
        if match := _LANDSAT_NAME.search(path.name):
            groups.setdefault(match[0], {})[path.name[match.end() + 1 :].upper()] = str(path)
    return [_landsat_product(name, members) for name, members in groups.items()]


def _landsat_product(name: str, members: dict[str, str]) -> Product:
    satellite, level, day, collection = _LANDSAT_NAME.findall(name)[0]
    numbers = _OLI_BANDS if int(satellite) >= 8 else _TM_BANDS
    date = datetime.datetime.strptime(day, "%Y%m%d").date()
    clouds = Clouds(path=members["QA_PIXEL.TIF"]) if "QA_PIXEL.TIF" in members else None
    if level == "1":
        return _level1_product(Product(name, "landsat", date, {}, clouds), members, numbers)
    if collection != "02":
        raise InputError(f"{name} is not from Collection 2. List its `bands` with their `scale`.")
    # The factors are the same for every Level-2 product. Its MTL also holds Level-1 factors
    # under the same names, which are wrong for these files.
    bands = {}
    for band, number in numbers.items():
        kind = "ST" if band == "thermal" else "SR"
        scale, offset = landsat_factors(band)
        if path := members.get(f"{kind}_B{number}.TIF"):
            bands[band] = Raster(path=path, scale=scale, offset=offset)
    return Product(name, "landsat", date, bands, clouds)


def _level1_product(bare: Product, members: dict[str, str], numbers: dict[str, int]) -> Product:
    """Top-of-atmosphere reflectance and radiance, by the factors of the MTL file."""
    if "MTL.TXT" not in members:
        raise InputError(f"{bare.name} is a Level-1 product: put its _MTL.txt beside its bands.")
    text = Path(members["MTL.TXT"]).read_text(encoding="latin-1")
    stated = dict(re.findall(r"(\w+) = (\S+)", text))
    bands, planck = {}, None
    try:
        for band, number in numbers.items():
            # Landsat 7 records its thermal band twice; VCID_1 is the one that does not saturate.
            code = f"{number}_VCID_1" if f"B{number}_VCID_1.TIF" in members else number
            if (path := members.get(f"B{code}.TIF")) is None:
                continue
            kind, sun = "REFLECTANCE", math.sin(math.radians(float(stated["SUN_ELEVATION"])))
            if band == "thermal":
                kind, sun = "RADIANCE", 1.0
                first, second = (float(stated[f"K{k}_CONSTANT_BAND_{code}"]) for k in (1, 2))
                planck = first, second
            scale, offset = (float(stated[f"{kind}_{key}_BAND_{code}"]) for key in ("MULT", "ADD"))
            bands[band] = Raster(path=path, scale=scale / sun, offset=offset / sun)
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{members['MTL.TXT']} lacks a number ({error}). Download it again."
        ) from None
    return Product(
        bare.name, "landsat", bare.date, bands, bare.clouds, (members["MTL.TXT"],), planck
    )
