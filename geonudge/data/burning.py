"""Vector features on the grid, burnt in by pixel centre."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from geonudge.data.alignment import transformer
from geonudge.data.bands import Reader
from geonudge.data.grid import Grid, Window, grow, overlap, through, window_shape
from geonudge.data.readers import Blocked

# A country on the far side of the globe has no sensible outline in a local projection.
_NEAR_DEGREES = 20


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
    (left, top), (right, bottom) = ~grid.transform @ (west, north), ~grid.transform @ (east, south)
    window = slice(int(top), int(bottom)), slice(int(left), int(right))
    parts = overlap(grow(window, 1, 1), grid.shape)
    return parts[0] if parts else None


def burn(shapes: gpd.GeoSeries, values: np.ndarray, grid: Grid) -> Reader:
    """Each pixel takes the value of the last projected feature over its centre, else NaN."""
    kept = ~np.isnan(values)
    # Single shapes stay the very objects that the caller holds, so a pickle has them once.
    whole = shapes.to_numpy()[kept]
    parts, owners = shapely.get_parts(whole, return_index=True)
    single = shapely.get_type_id(whole)[owners] <= shapely.GeometryType.POLYGON
    parts[single] = whole[owners[single]]
    exact = np.array_equal(values, values.astype(np.float32), equal_nan=True)
    values = values[kept][owners].astype(np.float32 if exact else np.float64)
    return Blocked(_Burn(shapely.STRtree(parts), values, grid))


@dataclass(frozen=True)
class _Burn:
    tree: shapely.STRtree
    values: np.ndarray
    grid: Grid

    def __call__(self, window: Window) -> np.ndarray:
        box = self.grid.bounds(grow(window, 1, 1))
        near = np.sort(self.tree.query(shapely.box(*box)))
        # Clipping first keeps a coastline of a million points from being drawn for every block.
        clipped = shapely.clip_by_rect(self.tree.geometries[near], *box)
        shown = ~shapely.is_empty(clipped)
        burnt = np.full(window_shape(window), np.nan, self.values.dtype)
        if shown.any():
            in_pixels = shapely.transform(clipped[shown], self._in_pixels)
            features = zip(in_pixels, self.values[near][shown].tolist(), strict=True)
            rasterize(
                features, out=burnt, transform=Affine.translation(window[1].start, window[0].start)
            )
        return burnt

    def _in_pixels(self, points: np.ndarray) -> np.ndarray:
        # One rounding for the whole grid puts an edge through pixel centres on one side of all.
        return np.column_stack(through(~self.grid.transform, *points.T))
