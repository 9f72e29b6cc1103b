"""Location as the treatment: a nudge is a move over the ground, in metres east and north."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy.spatial import KDTree

from geonudge.errors import InputError
from geonudge.nuisance.state import State

NEIGHBOUR = 10
CROWDED_SHARE = 0.95
# How far a move may end from the nearest site, in local spacings. Where no layer shows the shore,
# the edge of the sites has to.
REACH_ON_LAND, REACH_UNMAPPED = 2.0, 0.8
# Points in a cube of this side are one site: a mall, or one shop in several years.
SITE_M = 20.0
MOST_REMEMBERED_BYTES = 2**28


class Places(Protocol):
    """What is known of the ground. Locations are longitude and latitude (n, 2)."""

    @property
    def outlines_land(self) -> bool: ...
    def move(self, lonlat: np.ndarray, east_north_m: np.ndarray, /) -> np.ndarray: ...
    def describe(self, lonlat: np.ndarray, /) -> np.ndarray: ...
    def allowed(self, lonlat: np.ndarray, /) -> np.ndarray: ...
    def cartesian(self, lonlat: np.ndarray, /) -> np.ndarray: ...


class Movers(State):
    """Points that remember where each atom takes them, since every rule and mask asks again."""

    def nudged(self, nudges: np.ndarray) -> State:
        if nudges.ndim > 1:
            return super().nudged(nudges)
        atom, size = tuple(nudges), self.treatment.nbytes + self.dose.nbytes
        if atom in self._ends:
            return self._ends[atom]
        moved = super().nudged(nudges)
        if size * (len(self._ends) + 1) <= MOST_REMEMBERED_BYTES:
            self._ends[atom] = moved
        return moved

    @cached_property
    def _ends(self) -> dict[tuple[float, ...], State]:
        return {}


@dataclass(frozen=True)
class Ground:
    """A place is described by its surroundings and its position, read anew after a move.

    A site is a place with training points, and its spacing is the distance to its tenth-nearest
    neighbour. A move is supported if, at both ends, the tenth-nearest site is within `radius`.
    One radius for town and country would let shops into a town's harbour, so a move must also end
    near a site, as measured by the least spacing among the ten nearest.

    Attributes:
        centre: (3,) of the training points, in metres from the earth's centre.
        axes: (3, k) their principal axes, without one that only follows the earth's curve.
        sites: (s, 3) from `centre`, with neighbours side by side.
        spacings: (s,) in metres.
        radius: the spacing that 95% of the sites keep within.
        places: comes from the study, and is not stored with the model.
    """

    centre: np.ndarray
    axes: np.ndarray
    sites: np.ndarray
    spacings: np.ndarray
    radius: float
    places: Any = field(default=None, metadata={"stored": False})

    @classmethod
    def fit(cls, lonlat: np.ndarray, places: Places) -> "Ground":
        points = places.cartesian(lonlat)
        centre = points.mean(axis=0)
        points = points - centre
        variances, axes = np.linalg.eigh(points.T @ points / len(points))
        kept = axes if variances[0] > 0.1 * variances[2] else axes[:, 1:]
        side = min(SITE_M, variances[2] ** 0.5 / 400)
        sites = points[np.unique(points // side, axis=0, return_index=True)[1]]
        if len(sites) <= NEIGHBOUR:
            raise InputError(
                f"The {len(points):,} points with data stand at only {len(sites)} places, which "
                f"cannot show what a move does. Give at least {NEIGHBOUR + 1}; check `location`."
            )
        tree = KDTree(sites)
        sites = sites[tree.indices]
        spacings = tree.query(sites, [NEIGHBOUR + 1])[0][:, 0]
        radius = float(np.quantile(spacings, CROWDED_SHARE))
        return cls(centre, kept, sites, spacings, radius, places)

    def shift(self, treatment: np.ndarray, nudges: np.ndarray) -> np.ndarray:
        return self.places.move(treatment, np.broadcast_to(nudges, treatment.shape))

    def describe(self, treatment: np.ndarray) -> np.ndarray:
        position = (self.places.cartesian(treatment) - self.centre) @ self.axes
        return np.hstack([self.places.describe(treatment), position], dtype=np.float32)

    def allows(self, state: State, nudges: Any) -> np.ndarray:
        """True (m, n) where both ends of a move are among the sites."""
        allowed = np.zeros((len(nudges), len(state)), bool)
        reach = REACH_ON_LAND if self.places.outlines_land else REACH_UNMAPPED
        rows, _, nearest = self._crowded(state.treatment)
        rows = rows[np.argsort(nearest[:, 0])]  # Searches for neighbours in turn share the cache.
        for row, nudge in zip(allowed, nudges, strict=True):
            crowded, gaps, nearest = self._crowded(state.nudged(nudge).treatment[rows])
            row[rows[crowded]] = gaps <= reach * self.spacings[nearest].min(axis=1)
        return allowed

    def reaches(self, state: State, nudges: Any) -> np.ndarray:
        """True (m, n) where a move ends on known ground that the study's masks allow."""
        return np.array(
            [
                self.places.allowed(end.treatment) & ~np.isnan(end.dose).any(axis=1)
                for end in map(state.nudged, nudges)
            ]
        )

    def landed(self, lonlat: np.ndarray, nudges: np.ndarray) -> np.ndarray:
        """The share (m,) of these points that each move leaves among the sites."""
        ends = self.shift(np.tile(lonlat, (len(nudges), 1)), nudges.repeat(len(lonlat), axis=0))
        return np.bincount(self._crowded(ends)[0] // len(lonlat), None, len(nudges)) / len(lonlat)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.sites)

    def _crowded(self, lonlat: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows (c,) with ten sites in the radius, metres (c,) to the first, and all (c, 10)."""
        points, bound = self.places.cartesian(lonlat) - self.centre, self.radius + 1e-6
        distances, nearest = self._tree.query(points, NEIGHBOUR, distance_upper_bound=bound)
        rows = np.flatnonzero(distances[:, -1] <= bound)
        return rows, distances[rows, 0], nearest[rows]
