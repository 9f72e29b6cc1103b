"""Plans made of patches or of the user's stands, each treated whole with one nudge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter

from geonudge.errors import InputError
from geonudge.nuisance.layout import Layout
from geonudge.policy.budgets import allocate
from geonudge.policy.limits import Limits
from geonudge.policy.offers import Menu
from geonudge.policy.prices import Prices
from geonudge.policy.stands import segment
from geonudge.policy.units import MEASURES, Units

_MOST_ROUNDS = 200


def patches(units: Units, layout: Layout, sizes: tuple[float, float | None]) -> np.ndarray:
    """The patch (n,) of each pixel, or −1: connected, in one zone, and of `sizes` hectares.

    Each neighbourhood has a favourite nudge. Pixels that may not take it are left out, or a single
    one would bar its whole patch from that nudge.
    """
    assert units.area is not None
    side = 2 * int(np.sqrt(sizes[0] / units.area.mean())) + 1
    favourite, best = np.zeros(len(units), np.int64), np.full(len(units), -np.inf, np.float32)
    for atom, gains in enumerate(units.gains.T):
        image = layout.image(np.where(gains > -np.inf, gains, 0), 0)
        around = layout.rows(uniform_filter(image, side, mode="constant"))
        np.putmask(favourite, around > best, atom)
        np.maximum(best, around, out=best)
    score = units.gains[np.arange(len(units)), favourite]
    if units.cost is not None:
        price = units.cost / units.area
        score = score / np.maximum(price, 1e-3 * price.mean() + 1e-30)
    kind = units.groups() * units.gains.shape[1] + favourite
    labels = segment(
        layout.image(np.where(score > -np.inf, score, np.nan)),
        layout.image(units.area, float(units.area.mean())),
        *sizes,
        layout.image(kind, -1),
    )
    return layout.rows(labels)


@dataclass(frozen=True)
class StandSums:
    """Sums over the part of each stand that lies in each zone.

    `keys` (k, 2) are the stand and the zone. `sums` (k, 4, m) are the gain, count, area and cost
    of the pixels that may take each atom.
    """

    keys: np.ndarray
    sums: np.ndarray

    @classmethod
    def of(cls, units: Units, stand: np.ndarray) -> "StandSums":
        units, stand = units.take(stand >= 0), stand[stand >= 0]
        keys, part = _distinct(np.column_stack([stand, units.groups() - 1]))
        sums, loads = np.zeros((len(keys), 4, units.gains.shape[1])), units.loads()
        for atom, gains in enumerate(units.gains.T):
            for measure, values in enumerate([gains, *loads]):
                kept = np.where(gains > -np.inf, values, 0)
                sums[:, measure, atom] = np.bincount(part, kept, len(keys))
        return cls(keys, sums)

    @classmethod
    def join(cls, parts: Sequence["StandSums"]) -> "StandSums":
        keys, part = _distinct(np.vstack([each.keys for each in parts]))
        return cls(keys, _totals(np.vstack([each.sums for each in parts]), part, len(keys)))

    def allocate(self, stands: int, limits: Limits, menu: Menu) -> tuple[np.ndarray, Prices]:
        """Each stand's atom (stands + 1,), with a last −1 for pixels in none, and the prices.

        The solver books a stand to the zone that holds most of it. Where the true totals then
        break a cap, the least useful stands on that border are withdrawn, and floors are raised.
        """
        units, floors = self._units(stands), dict(limits.zone_floors)
        if menu.sizes is not None and units.area is not None:
            least, most = menu.sizes
            units.gains[(units.area < least) | (units.area > (most or np.inf))] = -np.inf
        for _ in range(_MOST_ROUNDS):
            allocation = allocate(units, replace(limits, zone_floors=floors), **menu.solver)
            choice = allocation.choose(units)
            used, holds = self._used(choice, limits), True
            for name, caps in limits.zone_caps.items():
                excess = self._by_zone(used[name], len(caps)) - np.asarray(caps) * (1 + 1e-9)
                for zone in np.flatnonzero(excess > 0).tolist():
                    holds = False
                    self._withdraw(units, choice, zone, used[name], excess[zone])
            for name, least in limits.zone_floors.items():
                lack = np.asarray(least) * (1 - 1e-9) - self._by_zone(used[name], len(least))
                holds &= not (lack > 0).any()
                floors[name] = floors[name] + lack.clip(0)
            if holds:
                return np.append(choice, -1).astype(np.int16), allocation.prices
        raise InputError(
            "No plan of whole stands was found that keeps the zones' limits, since many stands "
            "cross zone borders. Split those stands at the borders, or loosen the limits."
        )

    def _units(self, stands: int) -> Units:
        """One row a stand. An atom is open to it if half of its supported pixels may take it."""
        totals = _totals(self.sums, self.keys[:, 0], stands)
        size, area, cost = totals[:, 1:].max(axis=2).T
        gains = np.where(totals[:, 1] >= np.maximum(size[:, None] / 2, 1), totals[:, 0], -np.inf)
        zone = np.full(stands, -1)
        order = np.argsort(self.sums[:, 1].max(axis=1), kind="stable")
        zone[self.keys[order, 0]] = self.keys[order, 1]
        return Units(
            np.arange(stands), gains.astype("f4"), size.clip(1).astype(int), area, cost, zone
        )

    def _used(self, choice: np.ndarray, limits: Limits) -> dict[str, np.ndarray]:
        atom = choice[self.keys[:, 0]]
        used = self.sums[np.arange(len(atom)), 1:, atom] * (atom >= 0)[:, None]
        if limits.cost_factors is not None:
            used[:, 2] *= np.asarray(limits.cost_factors)[atom]
        return dict(zip(MEASURES, used.T, strict=True))

    def _by_zone(self, used: np.ndarray, zones: int) -> np.ndarray:
        return np.bincount(self.keys[:, 1] + 1, used, zones + 1)[1:]

    def _withdraw(
        self, units: Units, choice: np.ndarray, zone: int, used: np.ndarray, excess: float
    ) -> None:
        assert units.zone is not None
        stand = self.keys[:, 0]
        parts = np.flatnonzero((self.keys[:, 1] == zone) & (units.zone[stand] != zone) & (used > 0))
        parts = parts[np.argsort(units.gains[stand[parts], choice[stand[parts]]] / used[parts])]
        enough = np.searchsorted(np.cumsum(used[parts]), excess) + 1
        units.gains[stand[parts[:enough]]] = -np.inf


def _distinct(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of (stand, zone) `pairs`, and each row's place among them."""
    codes, places = np.unique(
        pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1] + 1, return_inverse=True
    )
    return np.column_stack([codes >> 32, (codes & 0xFFFFFFFF) - 1]), places


def _totals(values: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    totals = np.zeros((count, *values.shape[1:]))
    np.add.at(totals, labels, values)
    return totals
