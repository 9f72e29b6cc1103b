"""One pass over a plan's maps in bounded memory, which leaves a thumbnail of each."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from geonudge.data.grid import Grid, Window
from geonudge.outputs.legends import Scale, scale_for

BLOCK = 2048


class Maps(Protocol):
    """Named maps on one grid: a raster plan's store, or a table's plan laid on cells."""

    @property
    def grid(self) -> Grid: ...

    def __contains__(self, name: str) -> bool: ...

    def read(self, window: Window, names: Iterable[str]) -> dict[str, np.ndarray]: ...


@dataclass(frozen=True)
class Thumbnail:
    """Every `step`-th row and column of a map, and the whole map's least and greatest value."""

    name: str
    values: np.ndarray
    step: int
    extremes: np.ndarray

    @property
    def scale(self) -> Scale:
        return scale_for(self.name, np.append(self.values, self.extremes))

    @property
    def blank(self) -> bool:
        """Whether the whole map is 0 or missing."""
        return not np.nan_to_num(self.extremes).any()

    def extent(self, grid: Grid) -> np.ndarray:
        """The height and width that it covers, in ground metres."""
        return np.multiply(self.values.shape, grid.pixel_size) * self.step


def blocks(shape: tuple[int, int], side: int) -> Iterator[Window]:
    for top in range(0, shape[0], side):
        for left in range(0, shape[1], side):
            yield slice(top, min(top + side, shape[0])), slice(left, min(left + side, shape[1]))


def thin(window: Window, step: int) -> tuple[Window, Window]:
    """Every `step`-th pixel of the grid in a window: where in the window, and in the thin grid."""
    rows, columns = (slice(-span.start % step, None, step) for span in window)
    down, across = (slice(-(-span.start // step), -(-span.stop // step)) for span in window)
    return (rows, columns), (down, across)


def survey(
    maps: Maps, name: str, side: int, visit: Callable[[Window, np.ndarray], None] | None = None
) -> Thumbnail:
    """A thumbnail of at most `side` pixels a side. `visit` sees each block as it is read."""
    shape = maps.grid.shape
    step = -(-max(shape) // side)
    small = np.empty([-(-size // step) for size in shape], "float32")
    low = high = np.nan
    for window in blocks(shape, BLOCK):
        values = maps.read(window, [name])[name]
        if visit:
            visit(window, values)
        in_window, in_small = thin(window, step)
        small[in_small] = values[in_window]
        low = np.fmin(low, np.fmin.reduce(values, axis=None))
        high = np.fmax(high, np.fmax.reduce(values, axis=None))
    return Thumbnail(name, small, step, np.array([low, high], "float32"))
