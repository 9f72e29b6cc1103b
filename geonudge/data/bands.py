"""A raster band on its own pixels, whichever file or array holds it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError

from geonudge.data.grid import Window, overlap, window_shape
from geonudge.errors import InputError

Reader = Callable[[Window], np.ndarray]
"""Gives a window's values as a fresh float array, NaN for no data. It must be picklable."""
Range = tuple[float | None, float | None]
"""Low and high, with None for an open end."""

# Grids whose pixels lie within this share of a pixel of each other differ only by rounding.
ROUNDING_PIXELS = 0.03
# No measurement takes these values: they mark missing data whether or not a file says so.
_FILL_VALUES = (-9999, -32768, -99999, -999999, -2147483648, -2147483647, 2147483647, 4294967295)
_FILL_MAGNITUDE = 1e20


@dataclass(frozen=True)
class Band:
    """`inside` reads windows that lie within `shape`; value = read × scale + offset."""

    name: str
    shape: tuple[int, int]
    transform: Affine
    crs: CRS
    inside: Reader
    scale: float = 1.0
    offset: float = 0.0
    units: str | None = None
    declares_nodata: bool = False
    identity: tuple[str, ...] = ()
    """The file and band behind it, the same however a study spells them."""
    files: tuple[str, ...] = ()

    @property
    def window(self) -> Window:
        return slice(0, self.shape[0]), slice(0, self.shape[1])

    def read(self, window: Window) -> np.ndarray:
        return read_padded(self.inside, self.shape, window)

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Band":
        """The band with `function` applied to each of its values."""
        return replace(self, inside=partial(_apply, function, self.inside))


def _apply(
    function: Callable[[np.ndarray], np.ndarray], read: Reader, window: Window
) -> np.ndarray:
    return function(read(window))


def read_padded(read: Reader, shape: tuple[int, int], window: Window) -> np.ndarray:
    """Reads what lies within `shape`, and gives NaN for the rest of the window."""
    parts = overlap(window, shape)
    if parts is None:
        return np.full(window_shape(window), np.nan, np.float32)
    values = read(parts[0])
    if values.shape == window_shape(window):
        return values
    padded = np.full(window_shape(window), np.nan, values.dtype)
    padded[parts[1]] = values
    return padded


def decode(stored: np.ndarray, nodata: Sequence[float]) -> np.ndarray:
    """Stored values as floats wide enough to hold them, with NaN for no data."""
    values = stored.astype(np.promote_types(stored.dtype, np.float32))
    with np.errstate(over="ignore"):
        marks = np.array([*nodata, *_FILL_VALUES], values.dtype)
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    for mark in marks[(marks >= low) & (marks <= high)]:
        values[values == mark] = np.nan
    if low <= -_FILL_MAGNITUDE or high >= _FILL_MAGNITUDE:
        values[np.abs(values) >= _FILL_MAGNITUDE] = np.nan
    return values


def within(valid: Range, values: np.ndarray) -> np.ndarray:
    """The values, with no data outside the range."""
    low, high = valid
    outside = (values < (-np.inf if low is None else low)) | (
        values > (np.inf if high is None else high)
    )
    return np.where(outside, np.nan, values)


def choose_crs(name: str, given: str | None, stated: object) -> CRS:
    """The CRS that the study gives for an input, or else the one that the input states."""
    if not given and not stated:
        raise InputError(
            f"{name} states no CRS, so its place on the ground is unknown. "
            "Add it to the layer, like `crs: EPSG:32610`."
        )
    try:
        crs = CRS.from_user_input(given or stated)
    except (CRSError, ValueError):
        raise InputError(
            f"{given or stated} is not a known CRS. Write it like EPSG:32610."
        ) from None
    if not (crs.is_geographic or crs.is_projected):
        raise InputError(f"{name} has a local CRS, with no place on Earth. Give the real `crs`.")
    return crs


def check_degrees(name: str, crs: CRS, bounds: Sequence[float]) -> None:
    """Refuses coordinates that cannot be the longitudes and latitudes they claim to be."""
    if crs.is_geographic and (max(np.abs(bounds[1::2])) > 95 or max(np.abs(bounds[::2])) > 365):
        extent = ", ".join(f"{edge:g}" for edge in bounds)
        raise InputError(
            f"{name} has a CRS in degrees but the extent {extent}. "
            "Give its real `crs`, or check whether x and y are swapped."
        )


def corners(band: Band) -> np.ndarray:
    """(2, 4) x and y of the band's corners."""
    height, width = band.shape
    return np.array(band.transform @ np.array([[0, width, 0, width], [0, 0, height, height]]))


def upright(band: Band) -> Band:
    """The band with north up, east to the right, and longitudes from -180 to 180."""
    (west, south), (east, north) = corners(band).min(axis=1), corners(band).max(axis=1)
    check_degrees(band.name, band.crs, (west, south, east, north))
    if not band.transform.is_rectilinear or band.transform.a == 0:
        return band
    axes = tuple(np.flatnonzero([band.transform.e > 0, band.transform.a < 0]).tolist())
    if axes:
        band = replace(
            band,
            transform=Affine(abs(band.transform.a), 0, west, 0, -abs(band.transform.e), north),
            inside=partial(_read_flipped, band.inside, band.shape, axes),
        )
    step = band.transform.a
    if not band.crs.is_geographic or east <= 180 + step:
        return band
    turned = replace(band, transform=Affine.translation(-360, 0) @ band.transform)
    if east - west < 360 - step / 2:
        return turned if west >= 180 - step else band
    start = band.transform @ Affine.translation(round((-180 - west) / step), 0)
    return _pasted([band, turned], band.shape, start)


def _read_flipped(
    read: Reader, shape: tuple[int, int], axes: tuple[int, ...], window: Window
) -> np.ndarray:
    rows, columns = (
        slice(size - span.stop, size - span.start) if axis in axes else span
        for axis, (span, size) in enumerate(zip(window, shape, strict=True))
    )
    return np.ascontiguousarray(np.flip(read((rows, columns)), axes))


def join(bands: Sequence[Band]) -> list[Band]:
    """Joins neighbours in the list that share a lattice, so that resampling leaves no seam."""
    groups = [[bands[0]]]
    for band in bands[1:]:
        if _same_lattice(groups[-1][0], band):
            groups[-1].append(band)
        else:
            groups.append([band])
    return [group[0] if len(group) == 1 else _mosaic(group) for group in groups]


def _same_lattice(first: Band, band: Band) -> bool:
    if (first.crs, first.scale, first.offset) != (band.crs, band.scale, band.offset):
        return False
    shifts = np.array(~first.transform @ corners(band)) - ~band.transform @ corners(band)
    return bool(np.abs(shifts - shifts[:, :1].round()).max() < ROUNDING_PIXELS)


def _mosaic(bands: Sequence[Band]) -> Band:
    pixels = np.hstack([~bands[0].transform @ corners(band) for band in bands]).round().astype(int)
    (left, top), (right, bottom) = pixels.min(axis=1).tolist(), pixels.max(axis=1).tolist()
    return replace(
        _pasted(
            bands, (bottom - top, right - left), bands[0].transform @ Affine.translation(left, top)
        ),
        name=f"{bands[0].name} and {len(bands) - 1} more",
        identity=tuple(item for band in bands for item in band.identity),
        files=tuple(path for band in bands for path in band.files),
    )


def _pasted(bands: Sequence[Band], shape: tuple[int, int], transform: Affine) -> Band:
    starts = np.round([(~transform @ band.transform @ (0, 0))[::-1] for band in bands]).astype(int)
    boxes = np.hstack([starts, starts + [band.shape for band in bands]])
    readers = [
        partial(read_shifted, band.inside, -top, -left)
        for band, (top, left) in zip(bands, starts.tolist(), strict=True)
    ]
    read = partial(read_pasted, readers, boxes)
    return replace(bands[0], shape=shape, transform=transform, inside=read)


def read_pasted(readers: Sequence[Reader], boxes: np.ndarray, window: Window) -> np.ndarray:
    """Reads each within its box: top, left, bottom, right. The first with data wins."""
    rows, columns = window
    corner = np.array([rows.start, columns.start])
    starts = np.maximum(boxes[:, :2], corner)
    stops = np.minimum(boxes[:, 2:], (rows.stop, columns.stop))
    values = np.full(window_shape(window), np.nan, np.float32)
    for index in np.flatnonzero((starts < stops).all(axis=1)).tolist():
        down, across = map(slice, starts[index].tolist(), stops[index].tolist())
        part = readers[index]((down, across))
        values = values.astype(np.result_type(values, part), copy=False)
        target = values[tuple(map(slice, starts[index] - corner, stops[index] - corner))]
        np.copyto(target, part, where=np.isnan(target))
    return values


def read_shifted(read: Reader, down: int, across: int, window: Window) -> np.ndarray:
    rows, columns = window
    return read(
        (
            slice(rows.start + down, rows.stop + down),
            slice(columns.start + across, columns.stop + across),
        )
    )
