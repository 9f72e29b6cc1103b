"""Give each unit one nudge or none, for the most gain that the limits allow.

Prices are found on a sample. A pass over all units fixes those clearly in or out, and gathers the
marginal ones, which are settled together. The plan does not depend on how the units are tiled.

>>> gains = np.array([[3, 1], [2, 1.5], [-1, -1], [1, 0.5]], dtype=np.float32)
>>> units = Units(np.arange(4), gains)
>>> allocate(units, Limits(atom_counts=[1, 1])).choose(units).tolist()
[0, 1, -1, -1]
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from geonudge.errors import ConvergenceError, GeonudgeError
from geonudge.policy.annealing import anneal
from geonudge.policy.band import Band, Gatherer, Haul, hopeful, measured, ordered
from geonudge.policy.limits import Bounds, Limits
from geonudge.policy.prices import Prices
from geonudge.policy.settling import CLOSE_ENOUGH, Settlement, impossible, settle
from geonudge.policy.units import Units, drawn

__all__ = ["Allocation", "Limits", "Prices", "Units", "allocate", "allocate_chunks"]

Sweep = Callable[[Callable[[Units], Haul]], Iterable[Haul]]

BAND_BYTES = 64 << 20
_TILE_ROWS = 1 << 17
_DIRECT_CELLS = 200_000
_MOST_SWEEPS = 12
_MOST_MISSES = 4


@dataclass(frozen=True, eq=False)
class Allocation:
    """A plan, held as a price rule and the few marginal units that depart from it.

    Attributes:
        prices: the prices that clear the limits, for ranking units and for new ones.
        rule: the prices at which the clear units were fixed.
        index, choice: the sorted global indices that depart from `rule`, and their options.
    """

    prices: Prices
    rule: Prices
    index: np.ndarray
    choice: np.ndarray

    def choose(self, units: Units) -> np.ndarray:
        """Each row's atom (n,) int16, or -1 for none, for any tile of the units solved for."""
        choice = self.rule.options(self.rule.narrowed(units))
        if len(self.index) and len(units):
            order = np.argsort(units.index, kind="stable")
            lowest, highest = units.index[order[[0, -1]]]
            near = slice(*np.searchsorted(self.index, [lowest, highest + 1]))
            rows = order[np.searchsorted(units.index, self.index[near], sorter=order)]
            here = units.index[rows] == self.index[near]
            choice[rows[here]] = self.choice[near][here]
        return self.rule.widened(units, choice)


def allocate(
    units: Units,
    limits: Limits,
    *,
    seed: int = 0,
    gamma: float = 0,
    beta: float | None = None,
    device: str = "cpu",
) -> Allocation:
    """The plan for `units` held in memory.

    A unit is treated only if its gain exceeds `gamma`, or a floor forces it. `beta` is the
    temperature at which a sample's prices are left, before they are hardened. `device` is where
    they are searched for.

    Raises:
        InputError: if the limits cannot all hold.
    """
    bounds = Bounds.of(limits, units.gains.shape[1])
    prices = Prices.free(units, bounds, gamma, seed)
    narrow = measured(prices.narrowed(units), bounds)
    atoms = len(bounds.factors)
    if units.size is None and not np.delete(bounds.limited, atoms).any():
        return _largest_first(narrow, bounds.high[atoms], prices)
    width = narrow.gains.shape[1] + 3
    wanted = max(_DIRECT_CELLS // (4 * width), 16 * int(bounds.limited.sum()), len(units) // 64)
    if len(units) > 4 * wanted:
        share = wanted / len(units)
        tiles = [units.take(slice(at, at + _TILE_ROWS)) for at in range(0, len(units), _TILE_ROWS)]
        sample = narrow.take(drawn(units.index, share, seed, stream=1))
        return _by_sweeps(
            sample, share, lambda gather: map(gather, tiles), bounds, prices, beta, device
        )
    supply = bounds.supply(narrow)
    bounds.check_floors(supply)
    narrow = ordered(narrow.take(hopeful(narrow, bounds, prices.gamma)))
    guarded = bounds.guarded(narrow, supply)
    prices = anneal(narrow, guarded, prices, device=device)
    settled = settle(narrow, guarded, prices)
    if not settled.holds:
        raise _refusal(bounds, settled.usage, prices)
    return _departures(narrow, settled, prices, prices)


def allocate_chunks(
    sample: Units,
    sample_share: float,
    sweep: Sweep,
    limits: Limits,
    *,
    seed: int = 0,
    gamma: float = 0,
    beta: float | None = None,
    device: str = "cpu",
) -> Allocation:
    """The plan for more units than memory holds. See `allocate`.

    `sample` is a random `sample_share` of the units. `sweep(function)` yields `function(tile)` for
    every tile. It is called again only if the marginal units did not fit in memory or did not
    suffice; a larger sample makes that rarer.
    """
    bounds = Bounds.of(limits, sample.gains.shape[1])
    prices = Prices.free(sample, bounds, gamma, seed)
    narrow = measured(prices.narrowed(sample), bounds)
    return _by_sweeps(narrow, sample_share, sweep, bounds, prices, beta, device)


def _largest_first(units: Units, count: float, prices: Prices) -> Allocation:
    """With only a count to keep, the price is the largest gain that is left out."""
    if count < len(units):
        values = prices.scan(units).surplus
        vector = prices.vector.copy()
        left_out = len(units) - int(count) - 1
        vector[len(prices.factors)] = max(np.partition(values, left_out)[left_out], 0)
        prices = replace(prices, vector=vector)
    return _rule_alone(prices)


def _by_sweeps(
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
        return _rule_alone(prices)
    sample = ordered(sample.take(hopeful(sample, bounds, prices.gamma)))
    prices = anneal(sample, bounds.scaled(share), prices, beta, device)
    before, found, misses = np.full(len(sample), -1), None, 0
    zones = len(bounds.table(bounds.high))
    room = max(BAND_BYTES // (4 * sample.gains.shape[1] + 28), 250 * zones)
    for stream in range(2, 2 + _MOST_SWEEPS):
        band, held = _band(sample, before, prices, zones, caution=4 * 2**misses)
        share = min(1, 1.5 * room * share / max(held, 1))
        gather = Gatherer(prices, bounds, band, share, stream)
        haul = gather.total(sweep(gather), room)
        bounds.check_floors(haul.supply)
        rule, sample, share = prices, haul.marginal, haul.share
        before = rule.scan(sample).choice
        used = bounds.usage(sample, before)
        # The totals say exactly how far off the rule is, so a thinned band prices only the change.
        slack = bounds.guarded(sample, haul.supply).less(haul.usage)
        rest, usage = slack.scaled(share).less(-used), haul.usage
        prices = anneal(sample, rest, rule, device=device)
        if share < 1:
            misses += impossible(sample, rest, prices)
        else:
            value = _value(sample, before, rule)
            settled = settle(sample, rest, prices, haul.value - value)
            usage, misses = usage - used + settled.usage, misses + 1
            if settled.holds:
                found = _departures(sample, settled, prices, rule)
                # By duality, no plan gains more than the rule plus the worth of the rule's slack.
                gained = _value(sample, settled.choice, rule) - value
                shortfall = rest.unspent(used, rule.vector) - gained
                if shortfall <= settled.shortfall + CLOSE_ENOUGH * abs(haul.value):
                    break
        if misses == _MOST_MISSES:
            break
    if found is None:
        raise _refusal(bounds, usage, prices)
    return found


def _band(
    sample: Units, before: np.ndarray, prices: Prices, zones: int, caution: float
) -> tuple[Band, int]:
    """The band `caution` standard errors wide, and how many rows of `sample` it holds.

    The error of a count is the root of the number of sampled rows that the new prices moved.
    """
    scan = prices.scan(sample)
    after = scan.choice
    moved = np.bincount(sample.groups(), (before >= 0) != (after >= 0), zones)
    by_zone = caution * (np.sqrt(moved) + 2)
    by_atom = caution * (np.sqrt((before != after).sum()) / 2 + 2)
    band = Band.around(sample, scan, by_zone.astype(int), int(by_atom))
    return band, int(band.holds(sample, scan).sum())


def _value(units: Units, choice: np.ndarray, prices: Prices) -> float:
    rows = np.flatnonzero(choice >= 0)
    return float((units.gains[rows, choice[rows]] - prices.gamma * units.sizes()[rows]).sum())


def _rule_alone(prices: Prices) -> Allocation:
    return Allocation(prices, prices, np.zeros(0, np.int64), np.zeros(0, np.int16))


def _departures(units: Units, settled: Settlement, prices: Prices, rule: Prices) -> Allocation:
    rows = np.flatnonzero(settled.choice != rule.scan(units).choice)
    rows = rows[np.argsort(units.index[rows])]
    return Allocation(prices, rule, units.index[rows], settled.choice[rows])


def _refusal(bounds: Bounds, usage: np.ndarray, prices: Prices) -> GeonudgeError:
    """Name the floors and caps that are broken, or whose prices pull against each other."""
    if not np.isfinite(bounds.low).any():
        return ConvergenceError(
            f"The prices did not settle: a cap is exceeded by {bounds.excess(usage).max():,.6g}. "
            "Give a larger sample, drawn evenly from all the units."
        )
    floors = np.flatnonzero((usage < bounds.low) | (prices.vector < 0))
    caps = np.flatnonzero((usage > bounds.high) | (prices.vector > 0))
    urgency = -np.abs(prices.vector) - np.where(bounds.excess(usage) > 0, np.inf, 0)
    return bounds.conflict(*(k[np.argsort(urgency[k], kind="stable")] for k in (floors, caps)))
