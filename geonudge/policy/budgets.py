"""Give each unit one nudge or none, for the most gain that the limits allow.

Prices are found on a sample. A pass over all units fixes those clearly in or out, and gathers the
marginal ones, which are settled together. The plan does not depend on how the units are tiled.

>>> gains = np.array([[3, 1], [2, 1.5], [-1, -1], [1, 0.5]], dtype=np.float32)
>>> units = Units(np.arange(4), gains)
>>> allocate(units, Limits(atom_counts=[1, 1])).choose(units).tolist()
[0, 1, -1, -1]
"""

from dataclasses import replace

import numpy as np

from geonudge.policy.annealing import anneal
from geonudge.policy.band import hopeful, measured, ordered
from geonudge.policy.departures import Allocation
from geonudge.policy.limits import Bounds, Limits
from geonudge.policy.prices import Prices
from geonudge.policy.settling import refusal, settle
from geonudge.policy.sweeps import Sweep, by_sweeps
from geonudge.policy.units import Units, drawn

__all__ = ["Allocation", "Limits", "Prices", "Units", "allocate", "allocate_chunks"]

_TILE_ROWS = 1 << 17
_DIRECT_CELLS = 200_000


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
        return by_sweeps(
            sample, share, lambda gather: map(gather, tiles), bounds, prices, beta, device
        )
    supply = bounds.supply(narrow)
    bounds.check_floors(supply)
    narrow = ordered(narrow.take(hopeful(narrow, bounds, prices.gamma)))
    guarded = bounds.guarded(narrow, supply)
    prices = anneal(narrow, guarded, prices, device=device)
    settled = settle(narrow, guarded, prices)
    if not settled.holds:
        raise refusal(bounds, settled.usage, prices)
    return Allocation.of(narrow, settled.choice, prices, prices)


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
    return by_sweeps(narrow, sample_share, sweep, bounds, prices, beta, device)


def _largest_first(units: Units, count: float, prices: Prices) -> Allocation:
    """With only a count to keep, the price is the largest gain that is left out."""
    if count < len(units):
        values = prices.scan(units).surplus
        vector = prices.vector.copy()
        left_out = len(units) - int(count) - 1
        vector[len(prices.factors)] = max(np.partition(values, left_out)[left_out], 0)
        prices = replace(prices, vector=vector)
    return Allocation(prices, prices)
