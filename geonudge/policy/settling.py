"""The last step: whole nudges for the marginal rows, such that every limit holds exactly."""

from dataclasses import dataclass

import numpy as np

from geonudge.policy.band import Band
from geonudge.policy.limits import Bounds
from geonudge.policy.prices import Prices
from geonudge.policy.units import Units

CLOSE_ENOUGH = 0.004  # of the plan's value, from an upper bound on the best plan's
_MOST_MOVES = 200_000
_SEARCHED_MOVES = 500


@dataclass(frozen=True, eq=False)
class Settlement:
    """Each row's option (n,), -1 for none, and what they use. `holds` if no limit is broken."""

    choice: np.ndarray
    usage: np.ndarray
    holds: bool


def settle(units: Units, bounds: Bounds, prices: Prices, other_value: float = 0.0) -> Settlement:
    """Start from the price rule, and change the choices that cost least until `bounds` hold.

    `other_value` is the plan's gain outside `units`, against which a shortfall is judged.
    """
    scan = prices.scan(units)
    choice = scan.choice
    usage = bounds.usage(units, choice)
    best = abs(other_value + scan.surplus.clip(0) @ units.sizes() + usage @ prices.vector)
    groups = len(bounds.table(usage))
    depth = max(6, 200 // groups)
    while True:
        band = Band.around(units, scan, np.full(groups, depth), depth // 4)
        inside = band.holds(units, scan)
        rest = bounds.less(bounds.usage(units, np.where(inside, -1, choice)))
        core = _Core(units.take(inside), rest, prices)
        core.improve()
        if (core.holds() and core.shortfall() <= CLOSE_ENOUGH * best) or depth >= len(units):
            break
        depth *= 16
    if not core.holds() or core.shortfall() > CLOSE_ENOUGH * best:
        core.search(best)
    choice[inside] = core.choice
    return Settlement(choice, bounds.usage(units, choice), core.holds())


class _Core:
    """A few rows, their current options, and the moves of one row to another option."""

    def __init__(self, units: Units, bounds: Bounds, prices: Prices) -> None:
        self.units, self.bounds, self.prices = units, bounds, prices
        # The null nudge is the last option, so that a choice of -1 indexes it.
        self.values = np.vstack([prices.values(units), np.zeros(len(units))])
        surplus = self.values.copy()
        prices.charged(units, surplus[:-1])
        self.regrets = surplus.max(axis=0) - surplus
        self.loads, self.groups = units.loads(), units.groups()
        self.factors = np.append(bounds.factors[: len(surplus) - 1], 0)
        self.adopt(np.where(surplus[:-1].max(axis=0) > 0, surplus.argmax(axis=0), -1))
        offered = np.isfinite(self.regrets)
        if offered.sum() > _MOST_MOVES and len(offered) > 4:
            offered[:-1] &= self.regrets[:-1] <= np.partition(self.regrets[:-1], 2, axis=0)[2]
        options, rows = np.nonzero(offered)
        order = np.argsort(self.regrets[options, rows] / self.loads[0, rows], kind="stable")
        self.rows, self.options = (
            rows[order],
            np.where(options == len(surplus) - 1, -1, options)[order],
        )

    def adopt(self, choice: np.ndarray) -> None:
        self.choice, self.usage = choice, self.bounds.usage(self.units, choice)

    def holds(self) -> bool:
        return not self.bounds.excess(self.usage).any()

    def shortfall(self) -> float:
        """By duality, the most that any plan could gain over this one."""
        regret = self.regrets[self.choice, np.arange(len(self.units))].sum()
        return float(regret) + self.bounds.unspent(self.usage, self.prices.vector)

    def effects(self, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The 8 limits that each move touches, and its change to their usage: both (8, moves)."""
        rows, new = self.rows[moves], self.options[moves]
        old, loads, groups = self.choice[rows], self.loads[:, rows], self.groups[rows]
        entering = (new >= 0).astype(float) - (old >= 0)
        change = loads * [entering, entering, self.factors[new] - self.factors[old]]
        shared = len(self.bounds.factors) + np.arange(3)[:, None] + 0 * groups
        entries = np.vstack([old.clip(0), new.clip(0), shared, shared + 3 * groups])
        by_atom = loads[0] * (old != new) * [-1.0 * (old >= 0), new >= 0]
        return entries, np.vstack([by_atom, change, change * (groups > 0)])

    def gains(self, moves: np.ndarray) -> np.ndarray:
        rows = self.rows[moves]
        return self.values[self.options[moves], rows] - self.values[self.choice[rows], rows]

    def improve(self) -> None:
        """Meet the floors, then the caps, then spend what is left, by the least regretted moves."""
        for aim in ("floors", "caps", "value"):
            for _ in range(8):
                if self._met(aim) or not self._pass(aim):
                    break

    def _met(self, aim: str) -> bool:
        if aim == "value":
            return False
        kept = self.usage >= self.bounds.low if aim == "floors" else self.usage <= self.bounds.high
        return bool(kept.all())

    def _pass(self, aim: str) -> bool:
        """Make each move that serves `aim` when its turn comes. True if there was any."""
        moved, start, length = False, 0, 256
        while start < len(self.rows) and not self._met(aim):
            waiting = np.arange(start, min(start + length, len(self.rows)))
            start, length = start + length, min(length * 2, 2048)
            while len(waiting := waiting[self._serves(waiting, aim)]):
                entries, changes = self.effects(waiting[:1])
                np.add.at(self.usage, entries, changes)
                self.choice[self.rows[waiting[0]]] = self.options[waiting[0]]
                moved, waiting = True, waiting[1:]
        return moved

    def _serves(self, moves: np.ndarray, aim: str) -> np.ndarray:
        entries, changes = self.effects(moves)
        used, low, high = self.usage[entries], self.bounds.low[entries], self.bounds.high[entries]
        over = (changes > 0) & (used + changes > high)
        under = (changes < 0) & (used + changes < low)
        if aim == "floors":
            # A floor may overdraw the shared caps: other zones give way afterwards.
            return ((changes > 0) & (used < low)).any(axis=0) & ~(over[5:] | under[5:]).any(axis=0)
        wanted = (
            ((changes < 0) & (used > high)).any(axis=0) if aim == "caps" else self.gains(moves) > 0
        )
        return wanted & ~(over | under).any(axis=0)

    def search(self, best: float) -> None:
        """Branch and bound over the least regretted moves, for where single rows matter."""
        from scipy import sparse
        from scipy.optimize import LinearConstraint, milp

        held, before = self.holds(), self.choice
        moves = np.flatnonzero(self.options != self.choice[self.rows])
        if held:
            moves = moves[self.regrets[self.options[moves], self.rows[moves]] < self.shortfall()]
        moves = moves[: _SEARCHED_MOVES if held else 40 * _SEARCHED_MOVES]
        entries, changes = self.effects(moves)
        typical, columns = self.bounds.typical(self.units), np.arange(len(moves))
        # One more variable, which nothing limits, carries the value of the plan as it stands.
        width = len(moves) + 1
        uses = sparse.csr_array(
            ((changes / typical[entries]).ravel(), (entries.ravel(), np.tile(columns, 8))),
            shape=(len(typical), width),
        )
        once = sparse.csr_array(
            (np.ones(len(moves)), (self.rows[moves], columns)), shape=(len(self.units), width)
        )
        room = self.bounds.less(self.usage)
        found = milp(
            -np.append(self.gains(moves), best) / self.prices.scale,
            constraints=[
                LinearConstraint(uses, room.low / typical, room.high / typical),
                LinearConstraint(once, ub=1),
            ],
            integrality=np.ones(width),
            bounds=(0, 1),
            options={"mip_rel_gap": CLOSE_ENOUGH, "node_limit": 100 if held else 2000},
        )
        if found.x is None:
            return
        shortfall, taken, choice = self.shortfall(), moves[found.x[:-1] > 0.5], before.copy()
        choice[self.rows[taken]] = self.options[taken]
        self.adopt(choice)
        self.improve()
        if held and not (self.holds() and self.shortfall() <= shortfall):
            self.adopt(before)
