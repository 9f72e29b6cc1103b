"""Location as the treatment: a nudge is a move over the ground, in metres east and north."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy.spatial import KDTree

from geonudge.nuisance.state import State

NEIGHBOUR = 10
CROWDED_SHARE = 0.95


class Places(Protocol):
    """What is known of the ground. Locations are longitude and latitude (n, 2)."""

    def move(self, lonlat: np.ndarray, east_north_m: np.ndarray, /) -> np.ndarray: ...
    def describe(self, lonlat: np.ndarray, /) -> np.ndarray: ...
    def allowed(self, lonlat: np.ndarray, /) -> np.ndarray: ...
    def cartesian(self, lonlat: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Ground:
    """A place is described by its surroundings and its position, read anew after a move.

    A move is supported if, at both ends, the tenth-nearest training point is no farther than it
    is for 95% of the training points themselves.

    Attributes:
        centre: (3,) of the training points, in metres from the earth's centre.
        axes: (3, k) their principal axes, without one that only follows the earth's curve.
        visited: (n, 3) the training points, from `centre`.
        radius: in metres.
        places: comes from the study, and is not stored with the model.
    """

    centre: np.ndarray
    axes: np.ndarray
    visited: np.ndarray
    radius: float
    places: Any = field(default=None, metadata={"stored": False})

    @classmethod
    def fit(cls, lonlat: np.ndarray, places: Places) -> "Ground":
        points = places.cartesian(lonlat)
        centre = points.mean(axis=0)
        visited = points - centre
        variances, axes = np.linalg.eigh(visited.T @ visited)
        kept = axes if variances[0] > 0.1 * variances[2] else axes[:, 1:]
        distances = KDTree(visited).query(visited, [NEIGHBOUR + 1], workers=-1)[0]
        return cls(centre, kept, visited, float(np.quantile(distances, CROWDED_SHARE)), places)

    def shift(self, treatment: np.ndarray, nudges: np.ndarray) -> np.ndarray:
        return self.places.move(treatment, np.broadcast_to(nudges, treatment.shape))

    def describe(self, treatment: np.ndarray) -> np.ndarray:
        position = (self.places.cartesian(treatment) - self.centre) @ self.axes
        return np.hstack([self.places.describe(treatment), position], dtype=np.float32)

    def allows(self, state: State, nudges: Any) -> np.ndarray:
        """True (m, n) where both ends of a move are among the training points."""
        allowed = np.zeros((len(nudges), len(state)), bool)
        rows = np.flatnonzero(self._crowded(state.treatment))
        for row, nudge in zip(allowed, nudges, strict=True):
            row[rows] = self._crowded(self.shift(state.treatment, nudge)[rows])
        return allowed

    def reaches(self, treatment: np.ndarray, nudges: Any) -> np.ndarray:
        """True (m, n) where a move ends on known ground that the study's masks allow."""
        ends = (self.shift(treatment, nudge) for nudge in nudges)
        return np.array(
            [self.places.allowed(e) & ~np.isnan(self.places.describe(e)).any(axis=1) for e in ends]
        )

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.visited)

    def _crowded(self, lonlat: np.ndarray) -> np.ndarray:
        points = self.places.cartesian(lonlat) - self.centre
        bound = self.radius + 1e-6
        return self._tree.query(points, [NEIGHBOUR], distance_upper_bound=bound)[0][:, 0] <= bound
