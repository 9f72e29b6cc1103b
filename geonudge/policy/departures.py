"""A plan in a form that is small at any size: a price rule, and the units that depart from it."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from geonudge.policy.prices import Prices
from geonudge.policy.units import Units


@dataclass(frozen=True, eq=False)
class Allocation:
    """The choice of every unit.

    Attributes:
        prices: the prices that clear the limits, for ranking units and for new ones.
        rule: the prices at which the clear units were fixed.
        index, choice: the sorted global indices that depart from `rule`, and their options.
    """

    prices: Prices
    rule: Prices
    index: np.ndarray = field(default_factory=partial(np.zeros, 0, np.int64))
    choice: np.ndarray = field(default_factory=partial(np.zeros, 0, np.int16))

    @classmethod
    def of(cls, units: Units, choice: np.ndarray, prices: Prices, rule: Prices) -> "Allocation":
        """The plan in which narrowed `units` take `choice`, and all others follow `rule`."""
        rows = np.flatnonzero(choice != rule.scan(units).choice)
        rows = rows[np.argsort(units.index[rows])]
        return cls(prices, rule, units.index[rows], choice[rows])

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
