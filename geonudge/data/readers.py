"""Building blocks for layers on the study's grid. Each reads any window, lazily."""

import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from geonudge.data.bands import Reader
from geonudge.data.grid import Window, window_shape

# A row of tiles across a Sentinel-2 scene, with their halos, for four warped layers.
_CACHE_BYTES = 192 * 2**20


@dataclass(frozen=True)
class Formula:
    """A function of other layers, pixel by pixel."""

    function: Callable[..., np.ndarray]
    inputs: Sequence[Reader]

    def __call__(self, window: Window) -> np.ndarray:
        values = [read(window) for read in self.inputs]
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.function(*values)


def constant(value: float, window: Window) -> np.ndarray:
    return np.full(window_shape(window), value, np.float32)


def only_where(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.where(is_set(mask), values, np.nan)


def is_set(mask: np.ndarray) -> np.ndarray:
    """Where a layer that serves as a mask has data other than 0."""
    return np.abs(mask) > 0


def label_text(value: object) -> str:
    """A class or name as text, the same for 7, 7.0 and "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


class _BlockCache:
    """The most recently used blocks of all layers, within one budget of memory."""

    def __init__(self) -> None:
        self._blocks: OrderedDict[object, np.ndarray] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: object, read: Reader, window: Window) -> np.ndarray:
        with self._lock:
            if key in self._blocks:
                self._blocks.move_to_end(key)
                return self._blocks[key]
        block = read(window)
        with self._lock:
            if key not in self._blocks:
                self._blocks[key] = block
                self._bytes += block.nbytes
            while self._bytes > _CACHE_BYTES:
                self._bytes -= self._blocks.popitem(last=False)[1].nbytes
        return block


_CACHE = _BlockCache()


@dataclass(frozen=True)
class Blocked:
    """Computes a layer on fixed blocks, so that no value depends on the window asked for.

    Warping, rasterising and running sums all round differently as their window moves.
    """

    read: Reader
    size: int = 256
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __call__(self, window: Window) -> np.ndarray:
        rows, columns = (self._pieces(span) for span in window)
        return np.block(
            [
                [self._block(top, left)[down, across] for left, across in columns]
                for top, down in rows
            ]
        )

    def _pieces(self, span: slice) -> list[tuple[int, slice]]:
        """Each block that `span` meets: its start, and the part of it that is wanted."""
        starts = range(span.start // self.size * self.size, span.stop, self.size)
        return [(start, slice(max(span.start - start, 0), span.stop - start)) for start in starts]

    def _block(self, top: int, left: int) -> np.ndarray:
        window = slice(top, top + self.size), slice(left, left + self.size)
        return _CACHE.get((self.key, top, left), self.read, window)
