"""The last step: whole nudges for the marginal rows, such that every limit holds exactly."""

from dataclasses import dataclass, replace

import numpy as np

from geonudge.errors import ConvergenceError, GeonudgeError
from geonudge.policy.band import Band
from geonudge.policy.limits import Bounds
from geonudge.policy.moves import Moves
from geonudge.policy.prices import Prices
from geonudge.policy.units import Units

# Shares of an upper bound on the best plan's gain. Short of it by less than the first, a plan is
# left as it is. Branch and bound is slow, and serves only small problems past the second.
CLOSE_ENOUGH = 0.002
_WORTH_A_SEARCH = 0.008
_SMALL_CELLS = 2000
_MOST_EXCHANGES = 12


@dataclass(frozen=True, eq=False)
class Settlement:
    """Each row's option (n,), -1 for none, and what they use. `holds` if no limit is broken.

    No plan for these rows gains more than `shortfall` over this one.
    """

    choice: np.ndarray
    usage: np.ndarray
    holds: bool
    shortfall: float


def settle(units: Units, bounds: Bounds, prices: Prices, other_value: float = 0.0) -> Settlement:
    """Start from the price rule, and change the choices that cost least until `bounds` hold.

    `other_value` is the plan's gain outside `units`, against which a shortfall is judged.
    """
    scan = prices.scan(units)
    choice = scan.choice
    usage = bounds.usage(units, choice)
    if impossible(units, bounds, prices):
        return Settlement(choice, usage, holds=False, shortfall=np.inf)
    best = abs(other_value + scan.surplus.clip(0) @ units.sizes() + usage @ prices.vector)
    groups = len(bounds.table(usage))
    depth = max(6, 200 // groups)
    while True:
        band = Band.around(units, scan, np.full(groups, depth), depth // 4)
        inside = band.holds(units, scan)
        rest = bounds.less(bounds.usage(units, np.where(inside, -1, choice)))
        moves = Moves(units.take(inside), rest, prices)
        moves.improve()
        close = moves.holds() and moves.shortfall() <= _WORTH_A_SEARCH * best
        if close or inside.all() or depth >= len(units):
            break
        depth *= 16
    _polish(moves, best)
    choice[inside] = moves.choice
    return Settlement(choice, bounds.usage(units, choice), moves.holds(), moves.shortfall())


def impossible(units: Units, bounds: Bounds, prices: Prices) -> bool:
    """Whether `prices` prove that no plan meets `bounds`, as they do when annealing diverges.

    Any plan within the bounds is charged at most their worth. The proof is that even the
    cheapest choice for each row is charged more.
    """
    if not (prices.vector < 0).any():
        return False
    allowed = replace(units, gains=np.where(units.gains > -np.inf, np.float32(0), units.gains))
    earned = replace(prices, gamma=0, scale=0).scan(allowed).surplus.clip(0) @ units.sizes()
    return bool(earned * (1 + 1e-9) + bounds.unspent(np.zeros(len(bounds.high)), prices.vector) < 0)


def refusal(bounds: Bounds, usage: np.ndarray, prices: Prices) -> GeonudgeError:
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


def _polish(moves: Moves, best: float) -> None:
    """Exchange rows, and then search, for as long as single rows matter to the plan's gain."""
    for _ in range(_MOST_EXCHANGES):
        if not moves.holds() or moves.shortfall() <= CLOSE_ENOUGH * best or not moves.exchange():
            break
        moves.improve()
    small = moves.units.gains.size <= _SMALL_CELLS
    if not moves.holds() or (small and moves.shortfall() > _WORTH_A_SEARCH * best):
        moves.search(best, _WORTH_A_SEARCH)
