"""Looking at a raster of any size at a bounded cost."""

import math
from collections.abc import Iterator

import numpy as np

from geonudge.data.bands import Reader
from geonudge.data.grid import Window

WHOLE_PIXELS = 4_000_000
_PATCHES, _PATCH = 8, 128


def tiles(window: Window, size: int = 1024) -> Iterator[Window]:
    """Windows that cover `window`, row by row."""
    rows, columns = window
    for top in range(rows.start, rows.stop, size):
        for left in range(columns.start, columns.stop, size):
            yield (
                slice(top, min(top + size, rows.stop)),
                slice(left, min(left + size, columns.stop)),
            )


def patches(window: Window, most: int = WHOLE_PIXELS) -> list[list[Window]]:
    """Rows of windows: all of a small `window`, or an even lattice that reaches its edges."""
    rows, columns = window
    if (rows.stop - rows.start) * (columns.stop - columns.start) <= most:
        return [[window]]
    count = min(_PATCHES, math.isqrt(most) // _PATCH)
    return [[(down, across) for across in _spans(columns, count)] for down in _spans(rows, count)]


def _spans(span: slice, count: int) -> list[slice]:
    if span.stop - span.start <= count * _PATCH:
        return [span]
    starts = np.linspace(span.start, span.stop - _PATCH, count).astype(int).tolist()
    return [slice(start, start + _PATCH) for start in starts]


def sample(read: Reader, window: Window, most: int = WHOLE_PIXELS) -> np.ndarray:
    """The patches of `window`, side by side in one array."""
    return np.block([[read(patch) for patch in row] for row in patches(window, most)])


def search(read: Reader, window: Window) -> Iterator[np.ndarray]:
    """The values with data of a sample, and then of every tile, for searches that end early."""
    parts = [patch for row in patches(window) for patch in row]
    if len(parts) > 1:
        yield from (_with_data(read(patch)) for patch in parts)
    yield from (_with_data(read(tile)) for tile in tiles(window, 512))


def is_yes_no(read: Reader, window: Window) -> bool:
    """Whether a sample holds only 0, 1 and gaps."""
    return bool(np.isin(_with_data(sample(read, window)), (0, 1)).all())


def _with_data(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]
