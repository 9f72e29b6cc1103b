"""Ground distances to the nearest vector feature."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from scipy.spatial import KDTree

from geonudge.data.alignment import transformer
from geonudge.data.bands import Reader
from geonudge.data.burning import burn, project
from geonudge.data.grid import Grid, Window, through
from geonudge.data.locations import cartesian
from geonudge.data.readers import Blocked, Formula

_MOST_POINTS = 4_000_000
# The tree is searched at every this many pixels, and between them only where it has to be.
_STEP = 4
# The most by which a distance may exceed that to the nearest of the outlines' points.
_TOLERANCE = 0.01


def outline_tree(shapes: gpd.GeoSeries, spacing_m: float) -> KDTree:
    """Geocentric points along the features, `spacing_m` apart or as close as memory allows.

    Over 100 km, a chord between such points is a metre shorter than the way over the ground.
    """
    unit_m = 111_320 if shapes.crs.is_geographic else shapes.crs.axis_info[0].unit_conversion_factor
    spacing = max(spacing_m / unit_m, shapely.length(shapes.to_numpy()).sum() / _MOST_POINTS)
    lonlat = shapely.get_coordinates(shapes.segmentize(spacing).to_crs(4326).to_numpy())
    points = cartesian(lonlat[np.isfinite(lonlat).all(axis=1)])
    # Midpoint splits keep queries fast where the points lie along lines.
    return KDTree(points, leafsize=32, balanced_tree=False)


def distance(frame: gpd.GeoDataFrame, grid: Grid) -> Reader:
    """Ground metres from each pixel's centre to the nearest feature, on or off the grid."""
    nearest = Blocked(_Nearest(frame.geometry, grid))
    polygons = project(frame[shapely.get_dimensions(frame.geometry.to_numpy()) == 2], grid)
    return Formula(np.fmin, [burn(polygons, np.zeros(len(polygons)), grid), nearest])


@dataclass(frozen=True)
class _Nearest:
    shapes: gpd.GeoSeries
    grid: Grid

    @cached_property
    def _tree(self) -> KDTree:
        return outline_tree(self.shapes, min(self.grid.pixel_size) / 4)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.shapes, self.grid)

    def __call__(self, window: Window) -> np.ndarray:
        """`window` is a whole block, so its sides are multiples of the step."""
        nodes = self._nodes(window)
        metres, index = np.full(nodes.shape[1:], np.nan), np.zeros(nodes.shape[1:], int)
        placed = ~np.isnan(nodes[0])
        metres[placed], index[placed] = self._tree.query(nodes[:, placed].T)
        # From a nearby origin, squares keep their precision.
        origin = self._tree.data[index.max()][:, None, None]
        nodes, found = nodes - origin, np.moveaxis(self._tree.data[index], -1, 0) - origin
        pixels = _between(nodes)
        # A pixel is at most as far as the points found for its cell's corners. And a squared
        # distance less |p|² is concave in p, so interpolating that gives a lower bound.
        most = reduce(np.minimum, (_square(pixels - corner) for corner in _corners(found)))
        least = _between(metres**2 - _square(nodes)) + _square(pixels)
        doubtful = most > least * (1 + _TOLERANCE) ** 2
        result = np.sqrt(most)
        result[doubtful] = self._tree.query(pixels[:, doubtful].T + origin.ravel())[0]
        return _as_map(result).astype(np.float32)

    def _nodes(self, window: Window) -> np.ndarray:
        """(3, rows, columns) geocentric centres of every fourth pixel; NaN where in space."""
        down, across = (np.arange(span.start, span.stop + 1, _STEP) + 0.5 for span in window)
        x, y = through(self.grid.transform, *np.meshgrid(across, down))
        to_degrees = transformer(self.grid.crs.to_wkt(), "EPSG:4326")
        lonlat = np.column_stack(to_degrees.transform(x.ravel(), y.ravel()))
        lonlat[~np.isfinite(lonlat).all(axis=1)] = np.nan
        return cartesian(lonlat).T.reshape(3, *x.shape)


def _corners(nodes: np.ndarray) -> list[np.ndarray]:
    """(..., 1, 1, rows, columns) each cell's four corners."""
    ends = slice(None, -1), slice(1, None)
    return [nodes[..., None, None, down, across] for down in ends for across in ends]


def _between(nodes: np.ndarray) -> np.ndarray:
    """(..., step, step, rows, columns) the nodes' values, interpolated at each cell's pixels."""
    top_left, top_right, bottom_left, bottom_right = _corners(nodes)
    shares = (np.arange(_STEP) / _STEP)[:, None, None]
    top = top_left + (top_right - top_left) * shares
    bottom = bottom_left + (bottom_right - bottom_left) * shares
    return top + (bottom - top) * shares[:, None]


def _as_map(cells: np.ndarray) -> np.ndarray:
    return cells.transpose(2, 0, 3, 1).reshape(cells.shape[2] * _STEP, -1)


def _square(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("i...,i...->...", vectors, vectors)
