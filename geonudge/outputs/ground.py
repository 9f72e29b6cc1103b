"""The frame that pictures are drawn in: ground metres from the grid's north-west corner."""

import numpy as np
import shapely

from geonudge.data.grid import Grid


def ground_extent(grid: Grid) -> np.ndarray:
    """The grid's height and width."""
    return np.multiply(grid.shape, grid.pixel_size)


def on_ground(grid: Grid, shapes: np.ndarray) -> np.ndarray:
    """Shapes in the grid's CRS, brought into the frame. All of the grid lies below y = 0."""
    corner, (height, width) = grid.transform, grid.pixel_size
    metres = np.array([width / corner.a, -height / corner.e])
    return shapely.transform(shapes, lambda xy: (xy - (corner.c, corner.f)) * metres)


def ground_xy(grid: Grid, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of points in the frame; NaN for a missing one."""
    west, south, _, _ = shapely.bounds(on_ground(grid, points)).T
    return west.astype("float32"), south.astype("float32")
