"""Slope, exposure and topographic position from elevations in metres."""

from functools import partial

import numpy as np

from geonudge.data.bands import Reader
from geonudge.data.grid import Grid, Window, grow
from geonudge.data.limits import MAX_RADIUS_PIXELS, refuse_over
from geonudge.data.readers import Blocked

TERRAIN_UNITS = {"slope": "degrees", "northness": "", "eastness": "", "topographic_position": "m"}


def derive_terrain(kind: str, elevation: Reader, grid: Grid, radius_m: float | None) -> Reader:
    """One of `TERRAIN_UNITS`, from elevations on the grid."""
    if kind != "topographic_position":
        return partial(_from_gradient, kind, elevation, grid)
    rows, columns = (max(1, round((radius_m or 300) / step)) for step in grid.pixel_size)
    if radius_m is None:
        rows, columns = min(rows, MAX_RADIUS_PIXELS), min(columns, MAX_RADIUS_PIXELS)
    refuse_over(max(rows, columns), MAX_RADIUS_PIXELS, "pixels of radius", "Give a smaller one.")
    return Blocked(partial(_position, elevation, rows, columns))


def _from_gradient(kind: str, elevation: Reader, grid: Grid, window: Window) -> np.ndarray:
    heights = elevation(grow(window, 1, 1))
    centre = heights[1:-1, 1:-1]
    up = _rise(heights[2:, 1:-1], centre, heights[:-2, 1:-1])
    right = _rise(heights[1:-1, :-2], centre, heights[1:-1, 2:])
    east, north = grid.gradient(up, right, window)
    steepness = np.sqrt(east * east + north * north)
    if kind == "slope":
        return np.arctan(steepness) * np.float32(180 / np.pi)
    # Flat ground faces nowhere.
    return -(north if kind == "northness" else east) / np.maximum(steepness, 1e-30)


def _rise(before: np.ndarray, centre: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The rise per pixel. Next to a gap it is one-sided, so that gaps do not grow."""
    rise = (after - before) / 2 + centre * 0
    if (gaps := np.isnan(rise)).any():
        one_sided = np.fmin(centre[gaps] - before[gaps], after[gaps] - centre[gaps])
        rise[gaps] = np.where(np.isnan(one_sided), centre[gaps] * 0, one_sided)
    return rise


def _position(elevation: Reader, rows: int, columns: int, window: Window) -> np.ndarray:
    """Height above the mean of the square neighbourhood's pixels that have data."""
    from scipy.ndimage import uniform_filter

    heights = elevation(grow(window, rows, columns)).astype(float)
    known = ~np.isnan(heights)
    inner = slice(rows, -rows), slice(columns, -columns)
    size = 2 * rows + 1, 2 * columns + 1
    total = uniform_filter(np.where(known, heights, 0), size)[inner]
    count = 1 if known.all() else uniform_filter(known.astype(float), size)[inner]
    return (heights[inner] - total / np.where(known[inner], count, 1)).astype(np.float32)
