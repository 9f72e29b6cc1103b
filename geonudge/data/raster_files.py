"""Bands of the files that GDAL reads: GeoTIFF, JPEG 2000, VRT and others, local or remote."""

import os
import threading
import uuid
import warnings
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from geonudge.data.bands import Band, choose_crs, decode
from geonudge.data.files import TIMEOUT_S, is_url, reachable, suffix
from geonudge.data.grid import Window
from geonudge.data.limits import MAX_NESTING
from geonudge.errors import InputError
from geonudge.study.layers import Raster
from geonudge.study.section import suggest

_GDAL_DEFAULTS = {
    # Enough to keep a row of tiles of a dozen Sentinel-2-sized layers, so each is decoded once.
    "GDAL_CACHEMAX": 384 * 2**20,
    # A stalled or briefly failing server must neither hang nor end a long run.
    "GDAL_HTTP_LOW_SPEED_TIME": TIMEOUT_S,
    "GDAL_HTTP_LOW_SPEED_LIMIT": 1,
    "GDAL_HTTP_MAX_RETRY": 3,
    "GDAL_HTTP_RETRY_DELAY": 1,
}

# Such a file is refused below, and rasterio's own scratch datasets warn when threads race.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


def _handle(path: str, opening: str) -> tuple[rasterio.DatasetReader, threading.Lock]:
    """One handle a file, shared by threads: a handle each would decode every block again."""
    return _open(path, opening, os.getpid())


@lru_cache(maxsize=128)
def _open(path: str, opening: str, process: int) -> tuple[rasterio.DatasetReader, threading.Lock]:
    for key in _GDAL_DEFAULTS.keys() - os.environ.keys():
        rasterio.env.set_gdal_config(key, _GDAL_DEFAULTS[key])
    try:
        return rasterio.open(path), threading.Lock()
    except RasterioError as error:
        raise InputError(
            f"{path} cannot be read as a raster ({error}). "
            "Give a GeoTIFF, JPEG 2000, VRT, NetCDF or Zarr file."
        ) from None


def new_opening() -> str:
    """A key under which files share handles. A later opening sees a file that was replaced."""
    return uuid.uuid4().hex


def close_files() -> None:
    """Lets go of every open raster. Those still in use are reopened when next read."""
    _open.cache_clear()


@dataclass(frozen=True)
class _FileReader:
    path: str
    opening: str
    number: int
    nodata: tuple[float, ...]
    masked: bool

    def __call__(self, window: Window) -> np.ndarray:
        dataset, lock = _handle(self.path, self.opening)
        spans = tuple((span.start, span.stop) for span in window)
        try:
            with lock:
                stored = dataset.read(self.number, window=spans)
                shown = dataset.read_masks(self.number, window=spans) if self.masked else None
        except RasterioError as error:
            raise InputError(
                f"{self.path} is damaged or incomplete ({error.__cause__ or error}). "
                "Download or export it again."
            ) from None
        values = decode(stored, self.nodata)
        if shown is not None:
            values[shown == 0] = np.nan
        return values


def open_file_band(path: str, keys: Raster, opening: str) -> Band:
    readable = reachable(path, in_ranges=True)
    files = _files_behind(readable, opening)
    dataset, _ = _handle(readable, opening)
    index = _band_index(dataset, keys.band, path)
    if dataset.transform.is_identity or dataset.transform.is_degenerate:
        raise InputError(
            f"{path} is not georeferenced. Put its .aux.xml or world file beside it, "
            "or warp it to a map grid with gdalwarp."
        )
    if "complex" in dataset.dtypes[index]:
        raise InputError(f"{path} holds complex numbers. Export their amplitude instead.")
    declared = [value for value in [dataset.nodatavals[index]] if value is not None]
    masked = MaskFlags.per_dataset in dataset.mask_flag_enums[index]
    return Band(
        name=path,
        shape=dataset.shape,
        transform=dataset.transform,
        crs=choose_crs(path, keys.crs, dataset.crs),
        inside=_FileReader(readable, opening, index + 1, (*declared, *keys.nodata), masked),
        scale=dataset.scales[index],
        offset=dataset.offsets[index],
        units=dataset.units[index] or None,
        declares_nodata=bool(declared) or masked,
        identity=(f"{path} band {index + 1}",),
        files=files,
    )


def _files_behind(path: str, opening: str) -> tuple[str, ...]:
    """The file, its sidecars, and whatever a VRT draws on."""
    if is_url(path):
        return (path,)
    found, level = {path: None}, [path]
    for _ in range(MAX_NESTING):
        members = {
            os.path.normpath(member) if not is_url(member) else member: None
            for parent in level
            for member in _handle(parent, opening)[0].files[1:]
        }
        found |= members
        level = [member for member in members if suffix(member) == ".vrt"]
        if not level:
            return tuple(found)
    raise InputError(f"{path} nests VRTs over the limit of {MAX_NESTING} deep. Flatten it.")


def _band_index(dataset: rasterio.DatasetReader, band: int | str | None, path: str) -> int:
    if not dataset.count:
        raise InputError(f"{path} holds several rasters. Export the one you need as a GeoTIFF.")
    names = [name or str(index + 1) for index, name in enumerate(dataset.descriptions)]
    shown = [role for role in dataset.colorinterp if role != ColorInterp.alpha]
    return 0 if band is None and len(shown) == 1 else find_band(band, names, path)


def find_band(band: int | str | None, names: list[str], holder: str) -> int:
    """The position of a band given by name, or by number from 1."""
    if band is None:
        if len(names) == 1:
            return 0
        raise InputError(f"{holder} has {len(names)} bands: add `band`. {suggest('', names)}")
    for spell in (str, str.lower):
        matches = [index for index, name in enumerate(names) if spell(name) == spell(str(band))]
        if len(matches) == 1 and isinstance(band, str):
            return matches[0]
    if not str(band).isdecimal():
        raise InputError(f"{holder} has no single band {band!r}. {suggest(band, names)}")
    if not 1 <= int(band) <= len(names):
        raise InputError(f"{holder} has no band {band}. Give a number from 1 to {len(names)}.")
    return int(band) - 1
