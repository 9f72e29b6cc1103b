"""Allocation in passes over more units than memory holds.

Each pass measures a price rule exactly, and gathers the band of units that it leaves in doubt. A
band that is too large is thinned, and improves the prices. One that fits is settled.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from geonudge.policy.annealing import anneal
from geonudge.policy.band import Band, Gatherer, Haul, hopeful, ordered
from geonudge.policy.departures import Allocation
from geonudge.policy.limits import Bounds
from geonudge.policy.prices import Prices
from geonudge.policy.settling import CLOSE_ENOUGH, impossible, refusal, settle
from geonudge.policy.trimming import Trimmer
from geonudge.policy.units import Units

# Yields the function's result for every tile.
Sweep = Callable[[Callable[[Units], Any]], Iterable[Any]]

BAND_BYTES = 64 << 20
_MOST_SWEEPS = 12
_MOST_MISSES = 4
# Rows on the verge of treatment, for each one that is torn between atoms. Only they can hold back
# a shift of all prices together.
_VERGE = 1 / 8


@dataclass(frozen=True, eq=False)
class _Drawn:
    """A random `share` of some rows."""

    units: Units
    share: float

    def count(self, band: Band, prices: Prices) -> float:
        """About how many of all those rows `band` holds."""
        return band.holds(self.units, prices.scan(self.units)).sum() / self.share

    def strays(self, band: Band, before: Prices, after: Prices) -> float:
        """About how many rows outside `band` the new prices move, not counting a chance few."""
        scan = before.scan(self.units)
        moved = (scan.choice != after.scan(self.units).choice) & ~band.holds(self.units, scan)
        return max(int(moved.sum()) - 3, 0) / self.share


def by_sweeps(
    sample: Units,
    share: float,
    sweep: Sweep,
    bounds: Bounds,
    prices: Prices,
    beta: float | None,
    device: str,
) -> Allocation:
    """Sweep until the whole band fits in memory and its settlement is close to the best plan."""
    if not bounds.limited.any():
        return Allocation(prices, prices)
    whole = drawn = _Drawn(ordered(sample.take(hopeful(sample, bounds, prices.gamma))), share)
    prices = anneal(whole.units, bounds.scaled(share), prices, beta, device)
    zones, typical = len(bounds.table(bounds.high)), bounds.typical(whole.units)
    room = _room(sample.gains.shape[1], zones)
    band = _band(whole.units, np.full(len(whole.units), -1), prices, zones, 4)
    found, misses, measured = None, 0, []
    for stream in range(2, 2 + _MOST_SWEEPS):
        held = max(drawn.count(band, prices), whole.count(band, prices), 1)
        gather = Gatherer(prices, bounds, band, min(1, 1.5 * room / held), stream)
        rule, haul = prices, gather.total(sweep(gather), room)
        bounds.check_floors(haul.supply)
        measured.append((haul.value + bounds.unspent(haul.usage, rule.vector), rule, haul.usage))
        drawn, usage = _Drawn(haul.marginal, haul.share), haul.usage
        excess, before = bounds.excess(usage) / typical, rule.scan(drawn.units).choice
        used = bounds.usage(drawn.units, before)
        # The totals say exactly how far off the rule is, so a thinned band prices only the change.
        slack = bounds.guarded(drawn.units, haul.supply).less(usage)
        rest = slack.scaled(drawn.share).less(-used)
        # A band that is too narrow cannot undo the excess, or only at prices that hold in it alone.
        if not (narrow := bool((rest.high < 0).any())):
            new = anneal(drawn.units, rest, rule, device=device)
            hopeless = impossible(drawn.units, rest, new)
            gap = np.abs(np.where(rule.vector > 0, slack.high, 0)) / typical
            narrow = not hopeless and whole.strays(band, rule, new) > np.maximum(gap, excess).sum()
            prices, misses = rule if narrow else new, misses + (hopeless or drawn.share == 1)
            if drawn.share == 1:
                choice, usage, close = _settled(haul, rest, rule, new)
                if choice is not None:
                    found = Allocation.of(drawn.units, choice, prices, rule)
                if close:
                    break
        if misses == _MOST_MISSES:
            break
        caution = 4 * 2**misses
        if narrow:
            band = _wide_band(whole.units, prices, bounds, whole.share * excess, caution)
        else:
            band = _band(drawn.units, before, prices, zones, caution)
    if found is not None:
        return found
    # By duality, the rule with the lowest bound on the gain is the nearest to the best.
    _, rule, rule_usage = min(measured, key=lambda each: each[0])
    trimmer = Trimmer(rule, bounds, rule_usage, typical)
    if (rule_usage < bounds.low).any() or (index := trimmer.left_out(sweep(trimmer))) is None:
        raise refusal(bounds, usage, prices)
    return Allocation(rule, rule, index, np.full(len(index), -1, np.int16))


def _room(atoms: int, zones: int) -> int:
    """The most rows in a band. With too few for each price, a thinned one cannot improve them."""
    rows = BAND_BYTES // (4 * atoms + 28)
    return max(rows, min(64 * atoms, 4 * rows), 250 * zones)


def _settled(
    haul: Haul, rest: Bounds, rule: Prices, prices: Prices
) -> tuple[np.ndarray | None, np.ndarray, bool]:
    """A whole band's choices if they keep to `rest`, all rows' usage, and whether that will do."""
    units = haul.marginal
    before = rule.scan(units).choice
    used, value = rest.usage(units, before), _value(units, before, rule)
    settled = settle(units, rest, prices, haul.value - value)
    usage = haul.usage - used + settled.usage
    if not settled.holds:
        return None, usage, False
    # By duality, no plan gains more than the rule plus the worth of the rule's slack.
    shortfall = rest.unspent(used, rule.vector) - (_value(units, settled.choice, rule) - value)
    return settled.choice, usage, shortfall <= settled.shortfall + CLOSE_ENOUGH * abs(haul.value)


def _band(sample: Units, before: np.ndarray, prices: Prices, zones: int, caution: float) -> Band:
    """The band `caution` standard errors wide.

    The error of a count is the root of the number of sampled rows that the new prices moved.
    """
    after, atoms = prices.scan(sample).choice, sample.gains.shape[1]
    by_zone = np.bincount(sample.groups(), (before >= 0) != (after >= 0), zones)
    moved = before != after
    by_atom = sum(np.bincount(each[moved] + 1, None, atoms + 1)[1:] for each in (before, after))
    by_atom = np.sqrt(by_atom + np.mean(by_atom))
    return _around(
        sample, prices, np.sqrt(by_zone), by_atom, _VERGE * by_atom.sum() * (atoms > 1), caution
    )


def _wide_band(
    sample: Units, prices: Prices, bounds: Bounds, excess: np.ndarray, caution: float
) -> Band:
    """A band with `caution` times the rows of `sample` that must move to undo an `excess`."""
    of_atoms, of_zones = excess[: sample.gains.shape[1]], bounds.table(excess).max(axis=1)
    shared = of_zones[0] + of_atoms.sum()
    return _around(
        sample, prices, np.append(0, of_zones[1:]), of_atoms + of_atoms.mean(), shared, caution
    )


def _around(
    sample: Units,
    prices: Prices,
    by_zone: np.ndarray,
    by_atom: np.ndarray,
    shared: float,
    caution: float,
) -> Band:
    """`caution` times these many rows. The `shared` ones fall in the zones as the treated do."""
    scan = prices.scan(sample)
    treated = np.bincount(sample.groups(), scan.surplus > 0, len(by_zone))
    by_zone = by_zone + shared * treated / max(treated.sum(), 1)
    return Band.around(sample, scan, *((caution * (n + 2)).astype(int) for n in (by_zone, by_atom)))


def _value(units: Units, choice: np.ndarray, prices: Prices) -> float:
    rows = np.flatnonzero(choice >= 0)
    return float((units.gains[rows, choice[rows]] - prices.gamma * units.sizes()[rows]).sum())
