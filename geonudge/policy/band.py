"""The marginal units: those whose choice a small error in the prices could change."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from geonudge.errors import InputError
from geonudge.policy.limits import Bounds, is_exact
from geonudge.policy.prices import Prices, Scan
from geonudge.policy.units import Units, drawn


@dataclass(frozen=True, eq=False)
class Band:
    """Rows with a surplus from -`below` to `above` (by zone), or a lead under `lead` (by atom)."""

    below: np.ndarray
    above: np.ndarray
    lead: np.ndarray

    @classmethod
    def around(
        cls, units: Units, scan: Scan, by_zone: Any, by_atom: Any, weights: np.ndarray | None = None
    ) -> "Band":
        """The band that holds `by_zone` (1 + zones,) rows on each side, and `by_atom` of each atom.

        A row counts as `weights` (n,) of them. A side with fewer rows than that is taken whole.
        """
        groups, treated = units.groups(), scan.surplus > 0
        counts = np.ones(len(units)) if weights is None else weights
        atom_ranks = np.full(units.gains.shape[1], by_atom)
        return cls(
            _ranked(-scan.surplus[~treated], groups[~treated], counts[~treated], by_zone),
            _ranked(scan.surplus[treated], groups[treated], counts[treated], by_zone),
            _ranked(scan.lead[treated], scan.atom[treated], counts[treated], atom_ranks),
        )

    def holds(self, units: Units, scan: Scan) -> np.ndarray:
        """True (n,) for the rows inside the band."""
        groups = 0 if units.zone is None else units.groups()
        close = (scan.surplus < self.above[groups]) | (scan.lead < self.lead[scan.atom])
        return np.where(scan.surplus > 0, close, -scan.surplus < self.below[groups])


def _ranked(
    values: np.ndarray, groups: np.ndarray, counts: np.ndarray, ranks: np.ndarray
) -> np.ndarray:
    """Each group's value at its rank, counted from the smallest; inf past the group's end."""
    order, sizes = np.lexsort((values, groups)), np.bincount(groups, minlength=len(ranks))
    ends, passed = sizes.cumsum(), np.append(0, counts[order].cumsum())
    places = np.searchsorted(passed[1:], passed[ends - sizes] + ranks, side="right")
    return np.nextafter(
        np.append(values[order], np.inf)[np.where(places < ends, places, -1)], np.inf
    )


def hopeful(units: Units, bounds: Bounds, gamma: float) -> np.ndarray:
    """True (n,) for rows that some plan could treat: they gain, or a floor may force them."""
    best = units.gains.max(axis=1)
    floored = np.isfinite(bounds.table(bounds.low)).max(axis=1)
    forced = floored[units.groups()] & (best > -np.inf) if floored.any() else False
    return (best > gamma * (1.0 if units.size is None else units.size)) | forced


def check_units(units: Units, bounds: Bounds) -> None:
    """Refuse narrowed `units` that lack what the limits measure."""
    table = bounds.table(bounds.limited)
    for name, values, limited in zip(
        ("area", "cost"), (units.area, units.cost), table.max(axis=0)[1:], strict=True
    ):
        if limited and values is None:
            raise InputError(f"The limits need each unit's {name}, and there is none. Give it.")
        if values is not None and not 0 <= values.min(initial=0) <= values.max(initial=0) < np.inf:
            bad = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))[0]
            raise InputError(
                f"The {name} of unit {units.index[bad]} is {values[bad]}. "
                "Give a finite number, 0 or more, or make the unit ineligible."
            )
    if table[1:].any() and (units.zone is None or units.zone.max(initial=0) >= len(table) - 1):
        raise InputError(
            f"The limits cover {len(table) - 1} zones. "
            f"Give each unit a zone from 0 to {len(table) - 2}, or -1 for none."
        )


@dataclass(frozen=True, eq=False)
class Haul:
    """What a pass over some tiles found at fixed prices.

    Attributes:
        marginal: a random `share` of the band's rows.
        usage, value: of the price rule, over all rows.
        supply: as `Bounds.supply`, when there are floors.
    """

    marginal: Units
    share: float
    usage: np.ndarray
    value: float
    supply: np.ndarray


@dataclass(frozen=True, eq=False)
class Gatherer:
    """The function that a pass applies to each tile. `stream` makes each pass draw afresh."""

    prices: Prices
    bounds: Bounds
    band: Band
    share: float
    stream: int

    def __call__(self, tile: Units) -> Haul:
        prices, bounds = self.prices, self.bounds
        units = measured(prices.narrowed(tile), bounds)
        floors = np.isfinite(bounds.low).any()
        supply = bounds.supply(units) if floors else np.zeros(1)
        reach = self.band.below[0 if units.zone is None else units.groups()]
        units = units.take(prices.contenders(units, reach))
        scan = prices.scan(units)
        choice = scan.choice
        marginal = units.take(self.band.holds(units, scan))
        marginal = self._thinned(marginal, self.share)
        marginal = marginal.take(hopeful(marginal, bounds, prices.gamma))
        usage = bounds.usage(units, choice)
        value = float(scan.surplus.clip(0) @ units.sizes() + usage @ prices.vector)
        return Haul(marginal, self.share, usage, value, supply)

    def total(self, hauls: Iterable[Haul], room: int) -> Haul:
        """The sum of all tiles' hauls, thinned as they come so as to keep at most `room` rows."""
        parts: list[Units] = []
        share, held, value = self.share, 0, 0.0
        usage, supply = np.zeros((2, len(self.bounds.high)))
        for haul in hauls:
            usage, value, supply = usage + haul.usage, value + haul.value, supply + haul.supply
            parts.append(self._thinned(haul.marginal, share))
            held += len(parts[-1])
            while held > room:
                share *= 0.7
                for place, part in enumerate(parts):
                    parts[place] = self._thinned(part, share)
                held = sum(map(len, parts))
        if not parts:
            raise InputError("There are no units to allocate. Give at least one tile.")
        marginal = Units.join(parts)
        parts.clear()
        return Haul(ordered(marginal), share, _steady(usage), value, _steady(supply))

    def _thinned(self, units: Units, share: float) -> Units:
        if share >= 1:
            return units
        return units.take(drawn(units.index, share, self.prices.seed, self.stream))


def measured(units: Units, bounds: Bounds) -> Units:
    """Checked `units`, without the areas and costs that no limit reads."""
    _, by_area, by_money = bounds.table(bounds.limited).max(axis=0)
    area, cost = units.area if by_area else None, units.cost if by_money else None
    units = Units(units.index, units.gains, units.size, area, cost, units.zone)
    check_units(units, bounds)
    return units


def ordered(units: Units) -> Units:
    """`units` by zone and index: an order that no tiling affects."""
    keys = (units.index,) if units.zone is None else (units.index, units.zone)
    return units.take(np.lexsort(keys))


def _steady(sums: np.ndarray) -> np.ndarray:
    """`sums` without their last bits, which depend on the order of the terms."""
    fraction, exponent = np.frexp(sums)
    return np.where(is_exact(sums), sums, np.ldexp(np.rint(fraction * 2**32), exponent - 32))
