"""Vector features on the grid: burnt in by pixel centre, or as the distance to the nearest."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize
from scipy.spatial import KDTree

from geonudge.data.alignment import transformer
from geonudge.data.bands import Reader
from geonudge.data.grid import Grid, Window, grow, overlap, window_shape
from geonudge.data.readers import Blocked, Formula
from geonudge.data.vectors import to_lonlat

# A country on the far side of the globe has no sensible outline in a local projection.
_NEAR_DEGREES = 20
_MOST_POINTS = 4_000_000


def project(frame: gpd.GeoDataFrame, grid: Grid) -> gpd.GeoSeries:
    """The features in the grid's CRS. Those with no place in it are empty."""
    shapes = frame.geometry
    if frame.crs.is_geographic and not grid.crs.is_geographic:
        to_degrees = transformer(grid.crs.to_wkt(), frame.crs.to_wkt())
        west, south, east, north = to_degrees.transform_bounds(*grid.bounds())
        if west < east and np.isfinite([west, south, east, north]).all():
            near = np.add([west, south, east, north], np.array([-1, -1, 1, 1]) * _NEAR_DEGREES)
            far = ~shapes.within(shapely.box(*near))
            shapes = shapes.where(~far, shapes[far].clip_by_rect(*near))
    shapes = shapes.to_crs(grid.crs.to_wkt())
    return shapes.where(np.isfinite(shapes.bounds).all(axis=1), shapely.Polygon())


def on_grid(shapes: gpd.GeoSeries, grid: Grid) -> np.ndarray:
    """Which of the projected features touch the grid."""
    return shapes.intersects(shapely.box(*grid.bounds())).to_numpy()


def shapes_window(shapes: gpd.GeoSeries, grid: Grid) -> Window | None:
    """The window of the grid around the projected features."""
    touching = shapes[on_grid(shapes, grid)]
    if touching.empty:
        return None
    west, south, east, north = touching.total_bounds
    (left, top), (right, bottom) = ~grid.transform * (west, north), ~grid.transform * (east, south)
    window = slice(int(top), int(bottom)), slice(int(left), int(right))
    parts = overlap(grow(window, 1, 1), grid.shape)
    return parts[0] if parts else None


def burn(shapes: gpd.GeoSeries, values: np.ndarray, grid: Grid) -> Reader:
    """Each pixel takes the value of the last projected feature over its centre, else NaN."""
    kept = ~np.isnan(values)
    inverse = ~grid.transform
    in_pixels = shapely.transform(
        shapes.to_numpy()[kept], lambda points: np.column_stack(inverse * tuple(points.T))
    )
    parts, owners = shapely.get_parts(in_pixels, return_index=True)
    exact = np.array_equal(values, values.astype(np.float32), equal_nan=True)
    values = values[kept][owners].astype(np.float32 if exact else np.float64)
    return Blocked(_Burn(shapely.STRtree(parts), values))


@dataclass(frozen=True)
class _Burn:
    tree: shapely.STRtree
    values: np.ndarray

    def __call__(self, window: Window) -> np.ndarray:
        rows, columns = window
        box = columns.start - 1, rows.start - 1, columns.stop + 1, rows.stop + 1
        near = np.sort(self.tree.query(shapely.box(*box)))
        # Clipping first keeps a coastline of a million points from being drawn for every block.
        clipped = shapely.clip_by_rect(self.tree.geometries[near], *box)
        shown = ~shapely.is_empty(clipped)
        burnt = np.full(window_shape(window), np.nan, self.values.dtype)
        if shown.any():
            features = zip(clipped[shown], self.values[near][shown].tolist(), strict=True)
            rasterize(features, out=burnt, transform=Affine.translation(columns.start, rows.start))
        return burnt


def distance(frame: gpd.GeoDataFrame, grid: Grid) -> Reader:
    """Ground metres from each pixel's centre to the nearest feature, on or off the grid."""
    points = to_lonlat(frame, min(grid.pixel_size) / 4, _MOST_POINTS)
    # Midpoint splits keep queries fast where the points lie along lines.
    tree = KDTree(_geocentric("EPSG:4326", *points.T), balanced_tree=False, compact_nodes=False)
    polygons = project(frame[shapely.get_dimensions(frame.geometry.to_numpy()) == 2], grid)
    inside = burn(polygons, np.zeros(len(polygons)), grid)
    return Formula(np.fmin, [inside, Blocked(_Nearest(tree, grid), size=128)])


def _geocentric(crs: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(..., 3) metres. Over 100 km, a chord is a metre shorter than the way over the ground."""
    longitude, latitude = transformer(crs, "EPSG:4326").transform(x, y)
    to_space = transformer("EPSG:4979", "EPSG:4978")
    return np.stack(to_space.transform(longitude, latitude, np.zeros_like(x)), axis=-1)


@dataclass(frozen=True)
class _Nearest:
    tree: KDTree
    grid: Grid

    def __call__(self, window: Window) -> np.ndarray:
        points = _geocentric(self.grid.crs.to_wkt(), *self.grid.centres(window))
        placed = np.isfinite(points).all(axis=-1)
        metres = np.full(placed.shape, np.nan, np.float32)
        metres[placed] = self.tree.query(points[placed])[0]
        return metres
