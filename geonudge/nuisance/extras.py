"""Inputs that a small network is slow to build for itself, added where they lower held-out loss."""

from dataclasses import dataclass, field, replace

import numpy as np

from geonudge.nuisance.cuts import Cuts


@dataclass(frozen=True)
class Radius:
    """How unusual a unit is: the mean square of its standardised covariates.

    A network needs two hidden units for each covariate to learn this.
    """

    centre: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, context: np.ndarray) -> "Radius":
        """Indicators are left out: their squares say nothing new."""
        graded = np.array([len(np.unique(column[:1000])) > 2 for column in context.T], bool)
        weights = graded / (context.var(axis=0, dtype=float) * max(graded.sum(), 1) + 1e-30)
        return cls(context.mean(axis=0, dtype=float).astype("f4"), weights.astype("f4"))

    def __call__(self, context: np.ndarray) -> np.ndarray:
        """One column (n, 1)."""
        return (np.square(context - self.centre) @ self.weights)[:, None]


@dataclass(frozen=True)
class Extras:
    cuts: Cuts = field(default_factory=Cuts)
    radius: Radius | None = None

    def among(self, columns: np.ndarray) -> "Extras":
        """Those that read only these `columns` of the context."""
        return replace(self, cuts=self.cuts.among(columns), radius=None)

    def __call__(self, context: np.ndarray) -> list[np.ndarray]:
        """A network's further groups of columns (n, ·), if any."""
        return [*self.cuts(context), *([self.radius(context)] if self.radius else [])]
