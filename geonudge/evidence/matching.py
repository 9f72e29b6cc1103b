"""For moves: a first weight from the nearest like unit, where the outcome model misses a pattern.

The direct weight balances smooth features, so it corrects only smooth errors. If place matters in
ways that the surroundings do not show, the errors are local, and a plan seeks out the flattering
ones. Matching corrects part of that, and widens the interval.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from geonudge.evidence.trial import Trial
from geonudge.nuisance.folds import thinned
from geonudge.nuisance.ground import Ground

# A pattern counts if a residual's slope on its neighbours' mean is this steep, and this sure.
LEAST_SLOPE, LEAST_ERRORS = 0.25, 4
# One SD of taste counts as a distance of this many typical spacings of the sites.
TASTE_SPACINGS = 1.5
_NEIGHBOURS = 8
_PROBED_PLACES = 12
_TASTES = 2


class Matches:
    """A trial's held-out units, searchable by their place and their taste in places."""

    def __init__(self, trial: Trial, ground: Ground) -> None:
        self._trial, self._ground = trial, ground
        self._tastes = _tastes(trial) * TASTE_SPACINGS * np.median(ground.spacings)
        origins = self._keys(trial.state.treatment, slice(None))
        self._tree = KDTree(origins[trial.held])
        self._origins = self._tree.query(origins)[1]

    @classmethod
    def where_needed(cls, trials: Sequence[Trial]) -> "list[Matches] | None":
        """One for each trial, if the trials are of moves and like neighbours share their errors."""
        ground = trials[0].design.space
        if not isinstance(ground, Ground) or min(len(t.held) for t in trials) <= _NEIGHBOURS:
            return None
        matches = [cls(trial, ground) for trial in trials]
        own, around = np.hstack([each._residuals() for each in matches])
        shared = own * around
        # Neighbours are mutual, so each product is counted about twice.
        sure = shared.sum() > LEAST_ERRORS * np.sqrt(2 * shared @ shared)
        return matches if sure and shared.sum() > LEAST_SLOPE * around @ around else None

    def alpha(self, nudges: np.ndarray) -> np.ndarray:
        """α on the held rows for `nudges` (n, 2): the units that arrive, less those that leave."""
        rows, held = np.flatnonzero(nudges.any(axis=1)), len(self._trial.held)
        ends = self._ground.shift(self._trial.state.treatment[rows], nudges[rows])
        arrivals = np.bincount(self._tree.query(self._keys(ends, rows))[1], minlength=held)
        return (arrivals - np.bincount(self._origins[rows], minlength=held)) * held / len(nudges)

    def _keys(self, lonlat: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        return np.hstack([self._ground.places.cartesian(lonlat), self._tastes[rows]])

    def _residuals(self) -> np.ndarray:
        """Each held unit's residual, and the mean of its neighbours' (2, h)."""
        own = self._trial.residual - self._trial.residual.mean()
        nearest = self._tree.query(self._tree.data, _NEIGHBOURS + 1)[1]
        others = nearest != np.arange(len(own))[:, None]
        return np.array([own, (own[nearest] * others).sum(axis=1) / others.sum(axis=1)])


def _tastes(trial: Trial) -> np.ndarray:
    """The main ways (n, k) in which units differ in the places that suit them, the first in SDs."""
    state, model = trial.state, trial.model
    probes = state.dose[thinned(len(state), _PROBED_PLACES)]
    there = np.array([model(replace(state, dose=np.tile(at, (len(state), 1)))) for at in probes]).T
    there -= there.mean(axis=1, keepdims=True)
    there -= there.mean(axis=0)
    variances, axes = np.linalg.eigh(there.T @ there / len(there))
    return there @ axes[:, -_TASTES:] / (abs(variances[-1]) ** 0.5 + 1e-6 * model.scale)
