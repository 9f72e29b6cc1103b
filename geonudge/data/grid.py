"""The grid that every layer of a study is read on, and its true ground measures."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from affine import Affine
from pyproj import Geod, Transformer
from rasterio.crs import CRS

Window = tuple[slice, slice]
"""(rows, columns). It may overhang the grid."""

_EARTH = Geod(ellps="WGS84")
# Ground measures vary smoothly, so they are computed at this many rows and columns at most.
_NODES = 129


def window_shape(window: Window) -> tuple[int, int]:
    rows, columns = window
    return rows.stop - rows.start, columns.stop - columns.start


def grow(window: Window, rows: int, columns: int) -> Window:
    """The window with a margin on every side."""
    return (
        slice(window[0].start - rows, window[0].stop + rows),
        slice(window[1].start - columns, window[1].stop + columns),
    )


def overlap(window: Window, shape: tuple[int, int]) -> tuple[Window, Window] | None:
    """The part of `window` inside an array of `shape`: in the array, and in the window."""
    rows, columns = window
    top, bottom = max(rows.start, 0), min(rows.stop, shape[0])
    left, right = max(columns.start, 0), min(columns.stop, shape[1])
    if top >= bottom or left >= right:
        return None
    return (slice(top, bottom), slice(left, right)), (
        slice(top - rows.start, bottom - rows.start),
        slice(left - columns.start, right - columns.start),
    )


def through(transform: Affine, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Arrays of coordinates, transformed."""
    return transform @ (x, y)  # type: ignore[return-value]


@dataclass(frozen=True)
class Grid:
    """A north-up grid of (rows, columns)."""

    shape: tuple[int, int]
    transform: Affine
    crs: CRS

    @property
    def x(self) -> np.ndarray:
        """The columns' centres, ascending."""
        return self.transform.c + self.transform.a * (np.arange(self.shape[1]) + 0.5)

    @property
    def y(self) -> np.ndarray:
        """The rows' centres, descending."""
        return self.transform.f + self.transform.e * (np.arange(self.shape[0]) + 0.5)

    @property
    def window(self) -> Window:
        """The whole grid."""
        return slice(0, self.shape[0]), slice(0, self.shape[1])

    def bounds(self, window: Window | None = None) -> tuple[float, float, float, float]:
        """West, south, east, north, in the grid's CRS."""
        rows, columns = window or self.window
        west, north = self.transform @ (columns.start, rows.start)
        east, south = self.transform @ (columns.stop, rows.stop)
        return west, south, east, north

    def window_transform(self, window: Window) -> Affine:
        return self.transform @ Affine.translation(window[1].start, window[0].start)

    def centres(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """(h, w) x and y of the pixels' centres."""
        rows, columns = np.mgrid[window]
        return through(self.transform, columns + 0.5, rows + 0.5)

    def pixel_area(self, window: Window) -> np.ndarray:
        """(h, w) hectares of ground under each pixel."""
        return self._interpolate(self._measures[0], window)

    def pixel_steps(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """(h, w) ground metres to the next row, and to the next column."""
        down, across = self._measures[1:3]
        return self._interpolate(down, window), self._interpolate(across, window)

    def gradient(self, up: np.ndarray, right: np.ndarray, window: Window) -> tuple[np.ndarray, ...]:
        """(h, w) rises per metre east and north, from those per pixel up and to the right."""
        rules = self._measures[3:].astype(np.float32).reshape(2, 2, *self._measures.shape[1:])
        return tuple(
            self._interpolate(of_up, window) * up + self._interpolate(of_right, window) * right
            for of_up, of_right in rules
        )

    @property
    def pixel_size(self) -> tuple[float, float]:
        """A pixel's height and width in ground metres, at the centre of the grid."""
        row, column = self.shape[0] // 2, self.shape[1] // 2
        down, across = self.pixel_steps((slice(row, row + 1), slice(column, column + 1)))
        return down.item(), across.item()

    def to_dict(self) -> dict[str, Any]:
        return {
            "shape": list(self.shape),
            "transform": list(self.transform)[:6],
            "crs": self.crs.to_wkt(),
        }

    @classmethod
    def from_dict(cls, keys: dict[str, Any]) -> Self:
        height, width = keys["shape"]
        return cls((height, width), Affine(*keys["transform"]), CRS.from_wkt(keys["crs"]))

    @cached_property
    def _measures(self) -> np.ndarray:
        return _measure(self)

    def __reduce__(self) -> tuple[Any, ...]:
        # The measures are a thousand times the size of the rest, and each process keeps its own.
        return type(self), (self.shape, self.transform, self.crs)

    def _interpolate(self, nodes: np.ndarray, window: Window) -> np.ndarray:
        (down, above), (across, left) = (
            np.modf(np.clip(np.arange(span.start, span.stop) * (last / max(size - 1, 1)), 0, last))
            for span, size, last in zip(window, self.shape, np.array(nodes.shape) - 1, strict=True)
        )
        rises = np.diff(nodes, axis=1, append=nodes[:, -1:])
        values = np.empty((len(above), len(left)), nodes.dtype)
        left, across, down = left.astype(int), across.astype(nodes.dtype), down.astype(nodes.dtype)
        # The rows between two rows of nodes at a time, which stay in the processor's cache.
        for row in np.unique(above).astype(int):
            pair = [row, min(row + 1, len(nodes) - 1)]
            run = slice(*above.searchsorted([row, row + 1]))
            upper, lower = rises[pair][:, left] * across + nodes[pair][:, left]
            np.multiply(down[run, None], lower - upper, out=values[run])
            values[run] += upper
        return values


@lru_cache(maxsize=16)
def _measure(grid: Grid) -> np.ndarray:
    """(7, rows, columns) at the nodes: area, both steps, and the four factors of a gradient."""
    rows, columns = np.meshgrid(
        *(np.linspace(0, size - 1, min(size, _NODES)) + 0.5 for size in grid.shape),
        indexing="ij",
    )
    to_degrees = Transformer.from_crs(grid.crs.to_wkt(), "EPSG:4326", always_xy=True)

    def step(down: float, across: float) -> tuple[np.ndarray, np.ndarray]:
        # A hundredth of a pixel: short enough to be straight on the coarsest grid.
        start = through(grid.transform, columns - across / 200, rows - down / 200)
        end = through(grid.transform, columns + across / 200, rows + down / 200)
        azimuth, _, metres = _EARTH.inv(*to_degrees.transform(*start), *to_degrees.transform(*end))
        return np.radians(azimuth), metres * 100

    (north, height), (east, width) = step(-1, 0), step(0, 1)
    # On the ground, the rows and columns of a sinusoidal grid are far from square to each other.
    turn = np.sin(east - north)
    with np.errstate(divide="ignore", invalid="ignore"):
        to_east = -np.cos(east) / (height * turn), np.cos(north) / (width * turn)
        to_north = np.sin(east) / (height * turn), -np.sin(north) / (width * turn)
    measures = np.stack([height * width * np.abs(turn) / 1e4, height, width, *to_east, *to_north])
    # A geostationary image's corners are in space, where there is no ground to measure.
    return np.where(np.isfinite(measures), measures, 0)
