"""Where the data speak: a nudge must lead to where like units were observed.

This check stands apart from the ratio model, whose weights can look healthy with no overlap.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

import numpy as np
from scipy.ndimage import gaussian_filter1d

from geonudge.nuisance.state import State

# Residuals are tabulated from −REACH to REACH SDs, at this many points an SD.
REACH, POINTS = 10, 32
# Covariates may pass the range seen in training by this share of it.
MARGIN = 0.1


def most_weight(units: int) -> float:
    """The largest density ratio that a nudge may lean on. More data carry a little more."""
    return float(np.clip(units / 2000, 20, 50))


class Support(Protocol):
    def allows(self, state: State, nudges: Any) -> np.ndarray:
        """True (m, n) where each of m nudges, of shape (d,) or (n, d), is supported."""


@dataclass(frozen=True)
class Envelope:
    """The range of some columns in the training data.

    Each of `classes` lists places in `columns`: the indicators of one covariate, of which every
    training unit had one set. A unit with none is of a class that was never seen.
    """

    columns: np.ndarray
    low: np.ndarray
    high: np.ndarray
    classes: list[np.ndarray]

    @classmethod
    def around(cls, values: np.ndarray, columns: np.ndarray, sources: list[str]) -> "Envelope":
        """Small samples miss more of the true range, and get a wider margin."""
        low, high = (pick(values[:, columns], axis=0).astype(float) for pick in (np.min, np.max))
        margin = max(MARGIN, 3 / len(values) ** 0.5) * (high - low) + 1e-3 * (low == high)
        highest = values[:, columns] == high
        paired = (low < high) & (highest | (values[:, columns] == low)).all(axis=0)
        names = np.array(sources, str)[columns]
        groups = (np.flatnonzero(paired & (names == name)) for name in np.unique(names[paired]))
        classes = [group for group in groups if (highest[:, group].sum(axis=1) == 1).all()]
        return cls(columns, low - margin, high + margin, classes)

    def holds(self, values: np.ndarray) -> np.ndarray:
        inside = np.ones(len(values), bool)
        for column, low, high in zip(self.columns, self.low, self.high, strict=True):
            inside &= (values[:, column] >= float(low)) & (values[:, column] <= float(high))
        middle = (self.low + self.high) / 2
        for group in self.classes:
            inside &= np.any([values[:, self.columns[at]] > middle[at] for at in group], axis=0)
        return inside


@dataclass(frozen=True)
class Residuals:
    """Support for amounts, from the density of the dose around its usual value.

    Attributes:
        whitening: (d, d) makes the residuals uncorrelated, with an SD of 1.
        log_density: (d, points) of each whitened residual; −inf where none was seen nearby.
        low, high: (d,) the range of observed doses, which a nudge may not leave.
        most_ratio: how many times rarer than the unit's own a nudged dose may be.
    """

    whitening: np.ndarray
    log_density: np.ndarray
    low: np.ndarray
    high: np.ndarray
    most_ratio: float

    @classmethod
    def fit(cls, state: State) -> "Residuals":
        surprise = state.surprise.astype(float)
        values, vectors = np.linalg.eigh(surprise.T @ surprise / len(state))
        whitening = ((vectors / np.sqrt(values.clip(1e-6))) @ vectors.T).astype(np.float32)
        width = POINTS * max(0.15, 1.5 * len(state) ** -0.2)
        counts = [np.bincount(z, minlength=2 * REACH * POINTS) for z in _bins(surprise @ whitening)]
        density = gaussian_filter1d(np.array(counts, float), width, truncate=2.5)
        with np.errstate(divide="ignore"):
            log_density = np.log(density).astype(np.float32)
        log_density[:, [0, -1]] = -np.inf
        own = state.dose[:, : len(values)]
        return cls(
            whitening, log_density, own.min(axis=0), own.max(axis=0), most_weight(len(state))
        )

    def allows(self, state: State, nudges: Any) -> np.ndarray:
        surprise, dose = state.surprise, state.dose[:, : len(self.low)]
        least = self._log_density(surprise) - float(np.log(self.most_ratio))
        least[least == -np.inf] = np.inf
        slack = 1e-5 * (self.high - self.low)
        allowed = np.empty((len(nudges), len(state)), bool)
        for row, nudge in zip(allowed, nudges, strict=True):
            nudge = nudge.astype(np.float32)
            inside = (dose >= self.low - slack - nudge) & (dose <= self.high + slack - nudge)
            row[:] = inside.all(axis=1)
            row &= self._log_density(surprise + nudge / state.spread) >= least
        return allowed

    def _log_density(self, surprise: np.ndarray) -> np.ndarray:
        bins = _bins(np.dot(surprise, self.whitening))
        return reduce(np.add, map(np.take, self.log_density, bins))


@dataclass(frozen=True)
class Untreated:
    """Support for a yes/no treatment: enough like units were treated."""

    most_ratio: float

    def allows(self, state: State, nudges: Any) -> np.ndarray:
        chance = state.usual[:, 0]
        return ((1 - chance) <= self.most_ratio * chance)[None]


def _bins(whitened: np.ndarray) -> np.ndarray:
    """Table positions (d, n); 0 for NaN."""
    places = (whitened.T + REACH) * POINTS
    np.putmask(places, np.isnan(places), 0)
    return places.clip(0, 2 * REACH * POINTS - 1, out=places).astype(np.intp)
