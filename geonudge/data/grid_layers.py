"""A layer once it is on the study's grid."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from geonudge.data.alignment import align, covered, describe_place
from geonudge.data.bands import Band, Reader, read_pasted
from geonudge.data.grid import Grid, Window, grow
from geonudge.data.limits import MAX_RADIUS_PIXELS
from geonudge.data.provenance import Origin, combine
from geonudge.errors import InputError

SMOOTH = ("bilinear", "average")
CLASSES = ("nearest", "mode")


@dataclass(frozen=True)
class GridLayer:
    read: Reader
    window: Window
    """The part of the grid that may hold data."""
    origin: Origin
    inputs: tuple[Any, ...] = ()
    """The paths and in-memory objects that it reads."""
    units: str | None = None
    labels: tuple[str, ...] | None = None
    """For a text field: what each value, from 0, stands for."""
    parts: tuple["GridLayer", ...] = ()
    """For a change: the index before and after."""


def around(windows: Iterable[Window]) -> Window:
    """The smallest window that holds all of `windows`."""
    rows, columns = (
        slice(min(span.start for span in spans), max(span.stop for span in spans))
        for spans in zip(*windows, strict=True)
    )
    return rows, columns


def merged(read: Reader, parts: Sequence[GridLayer], units: str | None) -> GridLayer:
    """The layer that `read` computes from `parts`."""
    return GridLayer(
        read,
        around(part.window for part in parts),
        combine(part.origin for part in parts),
        tuple(item for part in parts for item in part.inputs),
        units,
    )


def off_grid(name: str, place: str, grid: Grid) -> InputError:
    return InputError(
        f"{name} does not overlap the study's grid: it lies around {place}, and the grid around "
        f"{describe_place(grid)}. Check that it is the right file, with the right `crs`."
    )


def place_bands(
    bands: Sequence[Band], data: Any, grid: Grid, resampling: tuple[str, str]
) -> GridLayer:
    """A band, or a mosaic's bands, on the grid. `data` is the in-memory object behind them."""
    met = [(band, window) for band in bands if (window := covered(band, grid))]
    if not met:
        raise off_grid(bands[0].name, describe_place(bands[0]), grid)
    readers = [align(band, grid, *resampling) for band, _ in met]
    # Terrain looks beyond the grid's edge.
    reach = [grow(window, MAX_RADIUS_PIXELS, MAX_RADIUS_PIXELS) for _, window in met]
    boxes = np.array([(down.start, across.start, down.stop, across.stop) for down, across in reach])
    files = tuple(path for band, _ in met for path in band.files)
    return GridLayer(
        readers[0] if len(readers) == 1 else partial(read_pasted, readers, boxes),
        around(window for _, window in met),
        Origin(frozenset(item for band in bands for item in band.identity), frozenset(files)),
        files if data is None else (data,),
        bands[0].units,
    )
