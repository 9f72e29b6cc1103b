"""The units among which a budget is shared, and the hash that orders equal ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

MEASURES = ("count", "area", "money")
_BLOCK_CELLS = 1 << 17  # a block of gains and its temporaries stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Units:
    """Candidates for a nudge, one a row. A pooled row holds its members' sums.

    Attributes:
        index: (n,) int64, distinct over the whole study, so that tiling cannot change a tie.
        gains: (n, m) float32, -inf where the atom is not allowed.
        size: (n,) units in each row; None for 1.
        area: (n,) hectares.
        cost: (n,) money at a cost factor of 1.
        zone: (n,) integers, -1 outside every zone.
    """

    index: np.ndarray
    gains: np.ndarray
    size: np.ndarray | None = None
    area: np.ndarray | None = None
    cost: np.ndarray | None = None
    zone: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Any) -> "Units":
        """The rows picked by a slice, a mask or an array of positions."""
        if isinstance(rows, slice):
            gains = self.gains[rows]
        else:
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows
            by_atom = self.gains.strides[0] <= self.gains.strides[1]
            gains = self.gains.T.take(rows, axis=1).T if by_atom else self.gains.take(rows, axis=0)
        rest = (self.size, self.area, self.cost, self.zone)
        return Units(self.index[rows], gains, *(None if v is None else v[rows] for v in rest))

    @classmethod
    def join(cls, parts: Sequence["Units"]) -> "Units":
        """The rows of all `parts`, in order."""
        columns = zip(*((p.size, p.area, p.cost, p.zone) for p in parts), strict=True)
        return cls(
            np.concatenate([part.index for part in parts]),
            np.concatenate([part.gains.T for part in parts], axis=1).T,
            *(None if column[0] is None else np.concatenate(column) for column in columns),
        )

    def blocks(self) -> Iterator[slice]:
        """Slices that cover the rows, each small enough to be worked on in cache."""
        step = max(_BLOCK_CELLS // self.gains.shape[1], 1024)
        return (slice(start, start + step) for start in range(0, len(self), step))

    def sizes(self) -> np.ndarray:
        """Units (n,) in each row."""
        return np.ones(len(self)) if self.size is None else self.size.astype(float)

    def loads(self) -> np.ndarray:
        """Count, area and money (3, n) that treating each row uses; 0 where not given."""
        loads = np.zeros((len(MEASURES), len(self)))
        for load, given in zip(loads, (self.sizes(), self.area, self.cost), strict=True):
            if given is not None:
                load[:] = given
        return loads

    def groups(self) -> np.ndarray:
        """Each row's zone plus 1 (n,), so that 0 is outside."""
        return np.zeros(len(self), np.intp) if self.zone is None else self.zone.astype(np.intp) + 1


def hashed(index: np.ndarray, seed: int, stream: int = 0) -> np.ndarray:
    """Well-mixed uint64 values (n,) that depend only on the global index, seed and stream."""
    offset = (int(seed) * 0xD1342543DE82EF95 + (stream + 1) * 0x2545F4914F6CDD1D) % 2**64
    mixed = index.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(offset)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(multiplier)
    return mixed ^ (mixed >> np.uint64(31))


def drawn(index: np.ndarray, share: float, seed: int, stream: int) -> np.ndarray:
    """True (n,) for a random `share` of the units. A smaller share draws a subset."""
    return hashed(index, seed, stream) <= np.uint64(min(int(share * 2**64), 2**64 - 1))
