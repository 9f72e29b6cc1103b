"""What a fitted rule says of some units: the gain of each nudge, in a compact form."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from geonudge.nuisance.state import State


@dataclass(frozen=True)
class Factored:
    """A matrix (m, n) held as `loadings` (m, r) times `factors` (r, n)."""

    loadings: np.ndarray
    factors: np.ndarray

    @classmethod
    def whole(cls, matrix: np.ndarray) -> "Factored":
        return cls(np.eye(len(matrix), dtype=np.float32), matrix.astype(np.float32))

    def dense(self) -> np.ndarray:
        return np.dot(self.loadings, self.factors)

    def take(self, columns: np.ndarray) -> "Factored":
        return Factored(self.loadings, self.factors.take(columns, axis=1))

    def at(self, choice: np.ndarray) -> np.ndarray:
        """Each column's entry (n,) in row `choice`; 0 where that is −1."""
        values, chosen = np.zeros(len(choice), np.float32), np.flatnonzero(choice >= 0)
        loadings = self.loadings.T.take(choice[chosen], axis=1)
        values[chosen] = (loadings * self.factors.take(chosen, axis=1)).sum(axis=0)
        return values


@dataclass(frozen=True)
class Proposal:
    """Gains of m nudges for n units.

    Attributes:
        gains: the predicted gain of each nudge.
        spread: (n,) the SD, across refits, of the gain of the unit's best nudge.
        slopes: (d, n) with spillover, the outcome's slope in the neighbours' mean.
        scores: what the solver is to maximise, if not `gains`.
        nudges: (n, d) each unit's own nudge, for a rule that has no atoms; m is then 1.
    """

    gains: Factored
    spread: np.ndarray
    slopes: np.ndarray | None = None
    scores: Factored | None = None
    nudges: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Proposal":
        return Proposal(
            self.gains.take(rows),
            self.spread[rows],
            None if self.slopes is None else self.slopes[:, rows],
            self.scores and self.scores.take(rows),
            None if self.nudges is None else self.nudges[rows],
        )

    def options(self, atoms: np.ndarray) -> np.ndarray:
        """The m nudges on offer: (m, d), or (1, n, d) if each unit has its own."""
        return atoms if self.nudges is None else self.nudges[None]


class Rule(Protocol):
    """A fitted out-of-sample rule. It never sees an outcome of the units it is asked about."""

    def propose(self, state: State) -> Proposal: ...
