"""The units that models learn from: a bounded sample of pixels or rows, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from geonudge.errors import InputError
from geonudge.nuisance.layout import Layout

MOST_UNITS = 2**18


@dataclass(frozen=True)
class Sample:
    """Units with a treatment, an outcome and covariates.

    Attributes:
        outcome: (n,) signed so that more is better.
        treatment: (n, d); with a `kernel`, the d neighbours' means follow.
        context: (n, p) covariates, or the encoder's features.
        sources: the covariate that each column of `context` was made from.
        plain_columns: the columns of `context` that hold a covariate's own value.
        blocks: (k, n) groupings whose errors may be correlated. The first stays together in folds.
        names: of the treatments, then of the outcome.
        block_sizes: the side of the blocks of each grouping, in metres, where they have one.
        share: of all units with an outcome, the share that is here; 0 if they stand for others.
        controls: outcomes (n,) on which no real effect is possible, with NaN for gaps.
        layout: for pixels.
        kernel: (a, b) the neighbours whose treatment spills over.
        places: for moves.
    """

    outcome: np.ndarray
    treatment: np.ndarray
    context: np.ndarray
    sources: list[str]
    plain_columns: np.ndarray
    blocks: np.ndarray
    names: list[str]
    block_sizes: Sequence[float | None] = (None,)
    share: float = 0.0
    controls: dict[str, np.ndarray] = field(default_factory=dict)
    layout: Layout | None = None
    kernel: np.ndarray | None = None
    places: Any = field(default=None, metadata={"stored": False})

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def own(self) -> np.ndarray:
        """Each unit's own treatments (n, d)."""
        return self.treatment[:, : len(self.names) - 1]

    @property
    def yes_no(self) -> bool:
        return self.own.shape[1] == 1 and bool(np.isin(self.own, (0, 1)).all())

    @property
    def steps(self) -> np.ndarray:
        """The step (d,) of each whole-number treatment; 0 for the others."""
        whole = (self.own == np.rint(self.own)).all(axis=0) & (self.places is None)
        gaps = (self.own - self.own[0]).clip(-(2**53), 2**53).astype(np.int64)
        return np.where(whole, np.gcd.reduce(gaps, axis=0), 0)

    def check(self) -> None:
        """Refuse data from which no effect can be learned, naming the cause."""
        columns = [*self.own.T, self.outcome]
        roles = ["treatment"] * (len(columns) - 1) + ["outcome"]
        for role, name, values in zip(roles, self.names, columns, strict=True):
            if len(values) and np.ptp(values) == 0:
                raise InputError(
                    f"The {role} {name!r} is the same for all {len(values):,} units with data, so "
                    "no effect can be learned. Check its band or column, and the masks."
                )
        some = slice(None, None, max(1, len(self) // 20_000))
        plain = self.context[some][:, self.plain_columns]
        for role, name, values in zip(roles, self.names, columns, strict=True):
            copies = _copies(plain, values[some])
            if copies.any():
                source = self.sources[self.plain_columns[copies.argmax()]]
                raise InputError(
                    f"The covariate {source!r} is a copy of the {role} {name!r}, which leaves "
                    f"nothing to learn from. Remove {source!r} from the covariates."
                )
        if (copies := _copies(self.own[some], self.outcome[some])).any():
            raise InputError(
                f"The outcome {self.names[-1]!r} is a copy of the treatment "
                f"{self.names[copies.argmax()]!r}. Check their files, bands or columns."
            )


def _copies(candidates: np.ndarray, values: np.ndarray) -> np.ndarray:
    """True (k,) for the columns that equal `values` but for their units, rounding or a curve."""
    if len(values) < 10:
        return np.zeros(candidates.shape[1], bool)
    table = np.vstack([values, candidates.T]).astype(float)
    ranks = np.array([np.searchsorted(np.sort(row), row) for row in table], float)
    found = np.zeros(candidates.shape[1], bool)
    for rows in (table, ranks):
        centred = rows - rows.mean(axis=1, keepdims=True)
        squares = (centred**2).sum(axis=1)
        found |= (centred[1:] @ centred[0]) ** 2 > (1 - 1e-4) * squares[1:] * squares[0]
    return found
