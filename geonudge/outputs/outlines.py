"""Polygons from a map of ranks, traced block by block and joined across blocks."""

from collections.abc import Iterable
from functools import partial
from itertools import chain

import numpy as np
import shapely
from affine import Affine
from rasterio.features import shapes

from geonudge.data.grid import Grid, Window
from geonudge.outputs.survey import thin

_BATCH = 10_000  # outlines that exist twice at any moment


def trace(
    ranks: Iterable[tuple[Window, np.ndarray]], grid: Grid, wanted: np.ndarray, step: int = 1
) -> np.ndarray:
    """The outline of each of the `wanted` ranks in the grid's CRS; None for one with no pixel.

    `ranks` yields each block's window and int32 ranks, 0 for none. Only every `step`-th row and
    column is traced.
    """
    pieces: dict[int, list] = {}
    for window, values in ranks:
        in_window, (rows, columns) = thin(window, step)
        corner = Affine(step, 0, columns.start * step, 0, step, rows.start * step)
        for rank, piece in zip(*_trace_block(values[in_window], corner), strict=True):
            pieces.setdefault(rank, []).append(piece)
    outlines = np.full(len(wanted), None)
    for position, rank in enumerate(wanted.tolist()):
        # Pixel coordinates are whole numbers, so pieces meet exactly, whatever the CRS.
        if parts := pieces.pop(rank, None):
            outlines[position] = parts[0] if len(parts) == 1 else shapely.union_all(parts)
    for batch in np.array_split(outlines, len(outlines) // _BATCH + 1):
        batch[:] = shapely.transform(batch, partial(_to_crs, grid))
    return outlines


def _to_crs(grid: Grid, pixels: np.ndarray) -> np.ndarray:
    inside = np.minimum(pixels, grid.shape[::-1])  # the last step can pass the grid's edge
    return inside * (grid.transform.a, grid.transform.e) + (grid.transform.c, grid.transform.f)


def _trace_block(values: np.ndarray, corner: Affine) -> tuple[list[int], np.ndarray]:
    """The ranks in a block, and a multipolygon for each."""
    if not values.any():
        return [], np.empty(0)
    polygons, ranks = zip(*shapes(values, values > 0, transform=corner), strict=True)
    rings = [ring for polygon in polygons for ring in polygon["coordinates"]]
    offsets = (
        np.cumsum([0, *map(len, rings)]),
        np.cumsum([0, *(len(polygon["coordinates"]) for polygon in polygons)]),
    )
    points = np.fromiter(chain.from_iterable(chain.from_iterable(rings)), float).reshape(-1, 2)
    parts = shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, offsets)
    found, owner = np.unique(np.array(ranks, int), return_inverse=True)
    order = np.argsort(owner, kind="stable")
    return found.tolist(), shapely.multipolygons(parts[order], indices=owner[order])
