"""Which polygon holds each of millions of points, exactly."""

import threading

import numpy as np
import shapely
from scipy import ndimage

OUTSIDE = -1
_NEAR_EDGE = -2
_CELLS_PER_VERTEX = 256
_CELL_RANGE = (256**2, 2048**2)
_BATCH = 500_000
# GEOS fills in a prepared geometry's index at first use, which two threads must not do at once.
_PREPARED = threading.Lock()


class PolygonIndex:
    """A grid that answers for cells away from every edge, and exact tests for the rest.

    Where polygons overlap or touch, the smallest one holds the point.

    >>> PolygonIndex([shapely.box(0, 0, 9, 9), shapely.box(1, 1, 2, 2)]).locate([1.5, 5, 10], 1.5)
    array([ 1,  0, -1], dtype=int32)
    """

    def __init__(self, polygons: np.ndarray) -> None:
        polygons = np.asarray(polygons)
        self._order = np.argsort(shapely.area(polygons), kind="stable")
        self._polygons = polygons[self._order]
        self._tree = shapely.STRtree(self._polygons)
        self._bounds = shapely.bounds(self._polygons).T.copy()
        west, south, east, north = shapely.total_bounds(polygons)
        width, height = east - west, north - south
        cells = np.clip(_CELLS_PER_VERTEX * shapely.count_coordinates(polygons), *_CELL_RANGE)
        self._step = max(np.sqrt(width * height / cells), max(width, height) / cells * 64)
        # A margin of three cells leaves a rim that is outside everything, for far points.
        self._origin = (west - 3 * self._step, south - 3 * self._step)
        self._shape = (int(height / self._step) + 7, int(width / self._step) + 7)
        # Over a continent the grid's cells are wider than a city's polygons.
        small = np.sqrt(np.nanquantile(shapely.area(polygons), 0.1))
        self._search_step = float(np.clip(small / 2, self._step / 16, self._step * 4))
        self._grid = self._paint()

    def locate(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """(n,) int32 position of each point's polygon, or -1 outside all and for NaN."""
        x, y = np.broadcast_arrays(np.asarray(x, dtype=float), np.asarray(y, dtype=float))
        found = self._grid[self._cells(x, y)].astype(np.int32)
        doubtful = np.flatnonzero(found == _NEAR_EDGE)
        for start in range(0, len(doubtful), _BATCH):
            batch = doubtful[start : start + _BATCH]
            found[batch] = self._test(x[batch], y[batch])
        return found

    def _cells(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        rows, columns = self._shape
        # Unlike clip, fmax also sends NaN to the rim.
        row = np.fmin(np.fmax((y - self._origin[1]) / self._step, 0), rows - 1)
        column = np.fmin(np.fmax((x - self._origin[0]) / self._step, 0), columns - 1)
        return row.astype(np.intp) * columns + column.astype(np.intp)

    def _paint(self) -> np.ndarray:
        """Each cell's polygon. No edge crosses a patch of cells, so one test serves the patch."""
        near = np.zeros(self._shape, dtype=bool)
        for some in np.array_split(self._polygons, 1 + len(self._polygons) // 500):
            parts = shapely.get_parts(shapely.get_parts(some))  # A repair can nest collections.
            edges = shapely.segmentize(shapely.get_rings(parts), self._step)
            near.ravel()[self._cells(*shapely.get_coordinates(edges).T)] = True
        # Between two vertices at most a cell apart, an edge stays among their cells' neighbours.
        patches, count = ndimage.label(~ndimage.maximum_filter(near, size=3))
        member = np.zeros(count + 1, dtype=np.intp)
        member[patches.ravel()] = np.arange(patches.size)
        row, column = np.divmod(member, self._shape[1])
        x, y = (
            o + (i + 0.5) * self._step for o, i in zip(self._origin, (column, row), strict=True)
        )
        owners = self._test(x, y).astype(np.min_scalar_type(-len(self._polygons) - 2))
        owners[0] = _NEAR_EDGE
        return owners[patches.ravel()]

    def _test(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        point, polygon = self._candidates(x, y)
        x, y, found = x[point], y[point], np.full(len(x), len(self._polygons))
        west, south, east, north = self._bounds
        boxed = np.flatnonzero(
            (west[polygon] <= x)
            & (x <= east[polygon])
            & (south[polygon] <= y)
            & (y <= north[polygon])
        )
        boxed = boxed[np.argsort(polygon[boxed])]  # One polygon at a time stays in the cache.
        with _PREPARED:
            shapely.prepare(self._polygons)
            hits = boxed[shapely.intersects_xy(self._polygons[polygon[boxed]], x[boxed], y[boxed])]
        np.minimum.at(found, point[hits], polygon[hits])
        return np.append(self._order, OUTSIDE)[found]

    def _candidates(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a point and a polygon nearby. Points in one square share a search."""
        step, (west, south) = self._search_step, self._origin
        column, row = ((x - west) // step).astype(np.int64), ((y - south) // step).astype(np.int64)
        squares, square_of = np.unique(row << 32 | column, return_inverse=True)
        left, bottom = west + (squares & 0xFFFFFFFF) * step, south + (squares >> 32) * step
        slack = step * 1e-6
        boxes = shapely.box(
            left - slack, bottom - slack, left + step + slack, bottom + step + slack
        )
        square, polygon = self._tree.query(boxes)
        starts = np.searchsorted(square, np.arange(len(squares) + 1))
        counts = np.diff(starts)[square_of]
        shift = np.repeat(starts[square_of] - (np.cumsum(counts) - counts), counts)
        return np.repeat(np.arange(len(x)), counts), polygon[shift + np.arange(len(shift))]
