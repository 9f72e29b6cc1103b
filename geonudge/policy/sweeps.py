"""Allocation in passes over more units than memory holds.

Each pass measures a price rule exactly, and gathers the band of units that it leaves in doubt. A
band that is too large is thinned, and improves the prices. One that fits is settled. The first
sample stands for the units outside the band: without them, prices that left it would run away.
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
_STRAY_ERRORS = 4
# Doses in a row pass their errors on, so an atom also bears this share of all atoms' variance.
_CARRIED = 0.04


@dataclass(frozen=True, eq=False)
class _Drawn:
    """Rows that stand for all: each for `weights` (n,) / `share` like it."""

    units: Units
    share: float
    weights: np.ndarray

    def beside(self, haul: Haul, band: Band, prices: Prices) -> "_Drawn":
        """The rows that `haul` has of `band`, and then these rows for all that lie outside it."""
        outside = self.units.take(~band.holds(self.units, prices.scan(self.units)))
        weights = np.repeat([1, haul.share / self.share], [len(haul.marginal), len(outside)])
        return _Drawn(Units.join([haul.marginal, outside]), haul.share, weights)

    def strays(self, before: np.ndarray, prices: Prices, inside: int) -> bool:
        """Whether `prices` move more beyond the first `inside` rows than the error of those."""
        moved = self.weights * (prices.scan(self.units).choice != before)
        return bool(moved[inside:].sum() > _STRAY_ERRORS * np.sqrt(moved[:inside].sum()))

    def pooled(self) -> Units:
        """Each row with the sums of those that it stands for."""
        units, weights = self.units, self.weights
        area, cost = (None if each is None else each * weights for each in (units.area, units.cost))
        gains = units.gains * weights[:, None]
        return Units(units.index, gains, units.sizes() * weights, area, cost, units.zone)

    def band(
        self, before: np.ndarray, prices: Prices, zones: int, caution: float
    ) -> tuple[Band, float]:
        """The band `caution` standard errors wide, and about how many of all rows it holds.

        The error of a count is the root of the number of drawn rows that the new prices moved.
        """
        units, scan = self.units, prices.scan(self.units)
        after, atoms, squares = scan.choice, units.gains.shape[1], self.weights**2
        by_zone = np.bincount(units.groups(), squares * ((before >= 0) != (after >= 0)), zones)
        moved = squares * (before != after)
        by_atom = sum(np.bincount(each + 1, moved, atoms + 1)[1:] for each in (before, after))
        by_zone, by_atom = (
            caution * (np.sqrt(each) + 2) for each in (by_zone, by_atom + _CARRIED * moved.sum())
        )
        band = Band.around(units, scan, by_zone, by_atom, self.weights)
        return band, float(self.weights @ band.holds(units, scan)) / self.share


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
    sample = ordered(sample.take(hopeful(sample, bounds, prices.gamma)))
    whole = drawn = _Drawn(sample, share, np.ones(len(sample)))
    prices = anneal(sample, bounds.scaled(share), prices, beta, device)
    zones, before = len(bounds.table(bounds.high)), np.full(len(sample), -1)
    measured: list[tuple[float, Prices, np.ndarray]] = []
    found, misses, room = None, 0, _room(sample.gains.shape[1], zones)
    for stream in range(2, 2 + _MOST_SWEEPS):
        caution = 4.0 * 2**misses
        band, held = drawn.band(before, prices, zones, caution)
        if measured and held < room / 4:  # a wider band costs less than one more pass
            band, held = drawn.band(before, prices, zones, caution * min(room / 4 / (held + 1), 8))
        gather = Gatherer(prices, bounds, band, min(1, 1.5 * room / max(held, 1)), stream)
        rule, haul = prices, gather.total(sweep(gather), room)
        bounds.check_floors(haul.supply)
        measured.append((haul.value + bounds.unspent(haul.usage, rule.vector), rule, haul.usage))
        drawn, usage = whole.beside(haul, band, rule), haul.usage
        before = rule.scan(drawn.units).choice
        slack = bounds.guarded(haul.marginal, haul.supply).less(usage)
        rest = _for_change(slack, haul.share, haul.marginal, before)
        # The band alone gives the finer prices, if it can undo the excess and they stay within it.
        if enough := bool((rest.high >= 0).all()):
            prices = finer = anneal(haul.marginal, rest, rule, device=device)
        if not enough or drawn.strays(before, prices, len(haul.marginal)):
            pooled = drawn.pooled()
            wider = _for_change(slack, haul.share, pooled, before)
            prices = anneal(pooled, wider, rule, device=device)
            misses += impossible(pooled, wider, prices)
        elif haul.share < 1:
            misses += impossible(haul.marginal, rest, prices)
        if enough and haul.share == 1:
            choice, usage, close = _settled(haul, before, rest, rule, finer)
            misses += 1
            if choice is not None:
                found = Allocation.of(haul.marginal, choice, prices, rule)
            if close:
                break
        if misses >= _MOST_MISSES:
            break
    if found is not None:
        return found
    # By duality, the rule with the lowest bound on the gain is the nearest to the best.
    _, rule, rule_usage = min(measured, key=lambda each: each[0])
    trimmer = Trimmer(rule, bounds, rule_usage, bounds.typical(sample))
    if (rule_usage < bounds.low).any() or (index := trimmer.left_out(sweep(trimmer))) is None:
        raise refusal(bounds, usage, prices)
    return Allocation(rule, rule, index, np.full(len(index), -1, np.int16))


def _for_change(slack: Bounds, share: float, units: Units, before: np.ndarray) -> Bounds:
    """The totals say exactly how far off the rule is, so drawn `units` price only the change."""
    return slack.scaled(share).less(-slack.usage(units, before[: len(units)]))


def _room(atoms: int, zones: int) -> int:
    """The most rows in a band. With too few for each price, a thinned one cannot improve them."""
    rows = BAND_BYTES // (4 * atoms + 28)
    return max(rows, min(64 * atoms, 4 * rows), 250 * zones)


def _settled(
    haul: Haul, before: np.ndarray, rest: Bounds, rule: Prices, prices: Prices
) -> tuple[np.ndarray | None, np.ndarray, bool]:
    """A whole band's choices if they keep to `rest`, all rows' usage, and whether that will do."""
    units, before = haul.marginal, before[: len(haul.marginal)]
    used, value = rest.usage(units, before), _value(units, before, rule)
    settled = settle(units, rest, prices, haul.value - value)
    usage = haul.usage - used + settled.usage
    if not settled.holds:
        return None, usage, False
    # By duality, no plan gains more than the rule plus the worth of the rule's slack.
    shortfall = rest.unspent(used, rule.vector) - (_value(units, settled.choice, rule) - value)
    return settled.choice, usage, shortfall <= settled.shortfall + CLOSE_ENOUGH * abs(haul.value)


def _value(units: Units, choice: np.ndarray, prices: Prices) -> float:
    rows = np.flatnonzero(choice >= 0)
    return float((units.gains[rows, choice[rows]] - prices.gamma * units.sizes()[rows]).sum())
