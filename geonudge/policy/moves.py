"""Local search over whole nudges, for the few rows that prices cannot settle."""

import numpy as np

from geonudge.policy.limits import Bounds
from geonudge.policy.prices import Prices
from geonudge.policy.units import Units

_MOST_MOVES = 200_000
_MOST_PAIRS = 40_000
_SEARCHED_MOVES = 200


class Moves:
    """A few rows, their current options, and every move of one row to another option.

    A move's regret is the surplus that it gives up against the row's best. Moves are numbered from
    the least regretted.
    """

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
        entries = np.vstack([old.clip(0), new.clip(0), self.bounds.entries(groups)])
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
                self._make(waiting[:1])
                moved, waiting = True, waiting[1:]
        return moved

    def _serves(self, moves: np.ndarray, aim: str) -> np.ndarray:
        entries, changes = self.effects(moves)
        used, low, high = self.usage[entries], self.bounds.low[entries], self.bounds.high[entries]
        breaks = self._breaks(entries, changes)
        if aim == "floors":
            # A floor may overdraw the shared caps: other zones give way afterwards.
            return ((changes > 0) & (used < low)).any(axis=0) & ~breaks[5:].any(axis=0)
        wanted = (
            ((changes < 0) & (used > high)).any(axis=0) if aim == "caps" else self.gains(moves) > 0
        )
        return wanted & ~breaks.any(axis=0)

    def _breaks(self, entries: np.ndarray, changes: np.ndarray) -> np.ndarray:
        after = self.usage[entries] + changes
        over, under = after > self.bounds.high[entries], after < self.bounds.low[entries]
        return np.where(changes > 0, over, under & (changes < 0))

    def _make(self, moves: np.ndarray) -> None:
        np.add.at(self.usage, *self.effects(moves))
        self.choice[self.rows[moves]] = self.options[moves]

    def exchange(self) -> bool:
        """Make gainful moves that a limit blocks, each with one that makes room. True if any."""
        pairs = self._pairs()
        pairs = pairs[:, self._fit(pairs)]
        pairs = pairs[:, np.argsort(-self.gains(pairs).sum(axis=0), kind="stable")]
        pairs = pairs[:, np.sort(np.unique(pairs[0], return_index=True)[1])]
        moved = np.zeros(len(self.units), bool)
        for pair in pairs.T:
            if not moved[self.rows[pair]].any() and self._fit(pair[:, None])[0]:
                self._make(pair)
                moved[self.rows[pair]] = True
        return bool(moved.any())

    def _pairs(self) -> np.ndarray:
        """Pairs (2, k) that gain together, where the second eases a limit on the first."""
        moves = np.arange(min(len(self.rows), _MOST_PAIRS))
        (entries, changes), gains = self.effects(moves), self.gains(moves)
        breaks = self._breaks(entries, changes)
        blocked = np.flatnonzero((gains > 0) & breaks.any(axis=0))
        blocked = blocked[: 400 + 8 * np.count_nonzero(self.prices.vector)]
        slots = breaks[:, blocked].argmax(axis=0)
        needs = 2 * entries[slots, blocked] + (changes[slots, blocked] < 0)
        helpers, slots = np.nonzero(changes.T)
        offers = 2 * entries[slots, helpers] + (changes[slots, helpers] > 0)
        order = np.argsort(offers, kind="stable")
        start, stop = np.searchsorted(offers[order], [needs, needs + 1])
        places = start[:, None] + np.arange(max(_MOST_PAIRS // (len(blocked) + 100), 8))
        which, rank = np.nonzero(places < stop[:, None])
        pairs = np.array([blocked[which], helpers[order[places[which, rank]]]])
        apart = self.rows[pairs[0]] != self.rows[pairs[1]]
        return pairs[:, apart & (gains[pairs].sum(axis=0) > 1e-5 * self.prices.scale)]

    def _fit(self, pairs: np.ndarray) -> np.ndarray:
        """True (k,) for the pairs of moves that break no limit together."""
        fits, effects = np.ones(pairs.shape[1], bool), [self.effects(moves) for moves in pairs]
        for (entries, changes), (others, more) in (effects, effects[::-1]):
            joint = changes + more * (entries == others)
            joint[:2] += more[1::-1] * (entries[:2] == others[1::-1])  # one enters as one leaves
            fits &= ~(self._breaks(entries, joint) & (changes != 0)).any(axis=0)
        return fits

    def search(self, best: float, gap: float) -> None:
        """Branch and bound over the least regretted moves, to within `gap` of the value `best`."""
        from scipy import sparse
        from scipy.optimize import LinearConstraint, milp

        held, before = self.holds(), self.choice
        moves = np.flatnonzero(self.options != self.choice[self.rows])
        if held:
            moves = moves[self.regrets[self.options[moves], self.rows[moves]] < self.shortfall()]
        moves = moves[: _SEARCHED_MOVES if held else 10_000]
        entries, changes = self.effects(moves)
        # Scaling by powers of two keeps whole numbers exact.
        typical = 2 ** np.round(np.log2(self.bounds.typical(self.units)))
        columns = np.arange(len(moves))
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
            options={"mip_rel_gap": gap, "node_limit": 500 if held else 2000},
        )
        if found.x is None:
            return
        shortfall, taken, choice = self.shortfall(), moves[found.x[:-1] > 0.5], before.copy()
        choice[self.rows[taken]] = self.options[taken]
        self.adopt(choice)
        self.improve()
        if held and not (self.holds() and self.shortfall() <= shortfall):
            self.adopt(before)
