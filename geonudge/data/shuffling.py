"""The shuffled-image control: a change recomputed with the later image from somewhere else.

Whatever effect survives is arithmetic, since the treatment cannot act on a distant pixel.
"""

from dataclasses import dataclass

import numpy as np

from geonudge.data.bands import Reader
from geonudge.data.grid import Window, window_shape
from geonudge.data.grid_layers import GridLayer
from geonudge.data.readers import Formula, only_where

# Shares of the height and width to move by. Where one lands on a gap, the next is tried.
_SHIFTS = (
    *((0.5, 0.5), (0.25, 0.7), (0.7, 0.25), (0.35, 0.15), (0.15, 0.35), (0.8, 0.8)),
    *((0.0, 0.5), (0.5, 0.0), (0.85, 0.15), (0.15, 0.85), (0.0, 0.2), (0.2, 0.0)),
)


def shuffled(outcome: GridLayer, train_within: GridLayer | None) -> Reader:
    """`outcome`, a change, with its later index displaced across the land that is learnt from."""
    assert isinstance(outcome.read, Formula)
    before, after = outcome.parts
    later, frame = after.read, after.window
    if train_within is not None:
        later = Formula(only_where, [later, train_within.read])
        rows, columns = (
            slice(max(one.start, other.start), min(one.stop, other.stop))
            for one, other in zip(frame, train_within.window, strict=True)
        )
        frame = rows, columns
    return Formula(outcome.read.function, [before.read, _Displaced(later, frame)])


@dataclass(frozen=True)
class _Displaced:
    read: Reader
    frame: Window

    def __call__(self, window: Window) -> np.ndarray:
        values = np.full(window_shape(window), np.nan, np.float32)
        wanted = ~np.isnan(self.read(window))
        for shares in _SHIFTS:
            if not wanted.any():
                break
            rows, columns = map(_wrapped, window, self.frame, shares)
            moved = np.block([[self.read((down, across)) for across in columns] for down in rows])
            values[wanted] = moved[wanted]
            wanted &= np.isnan(moved)
        return values


def _wrapped(span: slice, frame: slice, share: float) -> list[slice]:
    """`span` moved by a share of `frame`, in pieces that wrap around the frame's end."""
    size = frame.stop - frame.start
    start, left = (span.start - frame.start + round(share * size)) % size, span.stop - span.start
    pieces = []
    while left > 0:
        length = min(left, size - start)
        pieces.append(slice(frame.start + start, frame.start + start + length))
        start, left = 0, left - length
    return pieces
