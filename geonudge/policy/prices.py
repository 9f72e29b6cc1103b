"""One shared set of prices, and the rule that gives each unit its best nudge at them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from geonudge.errors import InputError
from geonudge.policy.limits import Bounds
from geonudge.policy.units import MEASURES, Units, hashed

# Each gain is lowered by a hashed share of itself, at most this one. Equal gains then have an
# order that a price can cut at any point, however many they are, and no gain changes its sign.
TIE_WIDTH = 2.0**-20


@dataclass(frozen=True, eq=False)
class Scan:
    """How rows stand at some prices. Surpluses are per unit of a row's size.

    Attributes:
        atom: (n,) the atom with the largest surplus.
        surplus: (n,) that surplus. The row is treated if it is positive.
        lead: (n,) by how much it beats the next atom's.
    """

    atom: np.ndarray
    surplus: np.ndarray
    lead: np.ndarray

    @property
    def choice(self) -> np.ndarray:
        return np.where(self.surplus > 0, self.atom, -1).astype(np.int16)

    @property
    def margin(self) -> np.ndarray:
        """How far (n,) prices would have to move to change each row's choice."""
        return np.where(self.surplus > 0, np.minimum(self.surplus, self.lead), -self.surplus)


@dataclass(frozen=True, eq=False)
class Prices:
    """What a nudge is charged for each limit that it uses, in the gains' units.

    Attributes:
        vector: a price for each entry of `Bounds`; negative where a floor binds.
        factors: (m,) cost factors.
        gamma: the gain that a unit must exceed.
        seed: orders ties.
        scale: a typical gain of one unit.
        contested: whether a limit can make a unit take another atom than its best.
    """

    vector: np.ndarray
    factors: np.ndarray
    gamma: float
    seed: int
    scale: float
    contested: bool

    @classmethod
    def free(cls, units: Units, bounds: Bounds, gamma: float, seed: int) -> "Prices":
        """Prices of 0 for the problem of `units` under `bounds`."""
        if not 0 <= gamma < np.inf:
            raise InputError(f"gamma is {gamma}. Give a finite number, 0 or more.")
        factors = bounds.factors
        by_money = bounds.table(bounds.limited)[:, 2].any() and np.ptp(factors) > 0
        contested = bool(by_money or bounds.limited[: len(factors)].any())
        best = _checked(units.gains.max(axis=1))
        # Rounding gamma as the gains are rounded keeps a gain that equals it untreated.
        gamma = float(np.float32(gamma))
        sizes = np.abs(best / units.sizes() - gamma)[best > -np.inf]
        # A power of two does not depend on the order of the rows.
        scale = 2.0 ** np.round(np.log2(sizes.mean())) if sizes.any() else 1.0
        return cls(np.zeros(len(bounds.high)), factors, gamma, int(seed), float(scale), contested)

    @property
    def atoms(self) -> np.ndarray:
        """The price (m,) of each atom's own cap."""
        return self.vector[: len(self.factors)]

    def surplus(self, units: Units) -> np.ndarray:
        """Gain less gamma and all charges (n, m) for each row and atom; -inf where masked."""
        return self.charged(units, units.gains.T - self.gamma * units.sizes()).T

    def choose(self, units: Units) -> np.ndarray:
        """Each row's atom (n,) int16, or -1 for none, by the prices alone.

        On units other than those that set the prices, the limits hold only on average.
        """
        return self.widened(units, self.options(self.narrowed(units)))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The prices as named arrays, for storage."""
        return {item.name: np.atleast_1d(getattr(self, item.name)) for item in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Prices":
        numbers = (arrays[name].item() for name in ("gamma", "seed", "scale", "contested"))
        return cls(np.array(arrays["vector"]), np.array(arrays["factors"]), *numbers)

    def narrowed(self, units: Units) -> Units:
        """`units` with only what the prices act on: one gain a row, unless atoms are contested."""
        if units.gains.shape != (len(units), len(self.factors)):
            raise InputError(
                f"The gains have shape {units.gains.shape}. "
                f"Give {len(units)} rows, and a column for each of the {len(self.factors)} atoms."
            )
        gains = units.gains if self.contested else units.gains.max(axis=1)[:, None]
        return replace(units, gains=gains, zone=units.zone if self._rates.shape[1] > 1 else None)

    def options(self, units: Units) -> np.ndarray:
        """The column (n,) that each row of narrowed `units` takes, or -1 for none."""
        rows = self.contenders(units)
        choice = np.full(len(units), -1, np.int16)
        choice[rows] = self.scan(units.take(rows)).choice
        return choice

    def widened(self, units: Units, choice: np.ndarray) -> np.ndarray:
        """The atoms meant by a `choice` made for `narrowed(units)`."""
        if not self.contested and len(self.factors) > 1:
            rows = np.flatnonzero(choice >= 0)
            choice[rows] = _best_two(units.take(rows).gains.T)[0]
        return choice

    def values(self, units: Units) -> np.ndarray:
        """Gain less gamma (w, n) for each of w options, with ties broken."""
        sizes = 1.0 if units.size is None else units.size
        values = np.array(units.gains.T, dtype=float, order="C")
        values -= self.gamma * sizes
        multipliers = hashed(np.arange(len(values)), 0) | np.uint64(1)
        keys = multipliers[:, None] * hashed(units.index, self.seed)
        drop = (keys >> np.uint64(11)).view(np.int64) * (TIE_WIDTH / 2**53)
        drop += TIE_WIDTH / 2**53
        drop *= np.where(values == 0, self.scale * sizes, np.abs(values))
        return np.subtract(values, drop, out=values)

    def charged(self, units: Units, values: np.ndarray) -> np.ndarray:
        """Subtract every charge from `values` (w, n), in place."""
        flat, money = self._charges(units)
        values -= flat
        if self.atoms.any():
            values -= self.atoms[:, None] * (1.0 if units.size is None else units.size)
        if money is not None:
            values -= self.factors[: len(values), None] * money
        return values

    def scan(self, units: Units) -> Scan:
        """The best atom of each row of narrowed `units`, and how clear the choice is."""
        atom, best, lead = np.empty(len(units), np.int16), *np.empty((2, len(units)))
        for rows in units.blocks():
            block = units.take(rows)
            atom[rows], best[rows], second = _best_two(self.charged(block, self.values(block)))
            lead[rows] = np.where(best[rows] > -np.inf, best[rows], 0) - second
        sizes = 1.0 if units.size is None else units.size
        return Scan(atom, best / sizes, lead / sizes)

    def contenders(self, units: Units, reach: Any = 0.0) -> np.ndarray:
        """Positions of all rows whose surplus per unit exceeds -`reach`, and of a few more.

        This float32 screen spares most rows the exact scan.
        """
        flat, money = self._charges(units)
        sizes = 1.0 if units.size is None else units.size
        flat = flat + self.gamma * sizes
        error = np.abs(flat) + (self.atoms.max() + self.gamma) * sizes
        if money is not None:
            error = error + self.factors.max() * np.abs(money)
            money = money.astype(np.float32)
        best = np.full(len(units), -np.inf, np.float32)
        for gains, price, factor in zip(units.gains.T, self.atoms, self.factors, strict=False):
            surplus = gains - float(price) * sizes if price else gains
            np.maximum(
                best, surplus if money is None else surplus - float(factor) * money, out=best
            )
        return np.flatnonzero(_checked(best) > flat - reach * sizes - 1e-6 * error - 1e-37)

    @cached_property
    def _rates(self) -> np.ndarray:
        """The price (3, zones + 1) of each measure in each zone, and last outside all zones."""
        table = self.vector[len(self.factors) :].reshape(-1, len(MEASURES))
        return np.vstack([table[1:] + table[0], table[0]]).T.copy()

    def _charges(self, units: Units) -> tuple[Any, np.ndarray | None]:
        """Each row's charge for count and area, and for money at a cost factor of 1."""
        zoned = units.zone is not None and self._rates.shape[1] > 1
        charges: list[Any] = []
        loads = (1.0 if units.size is None else units.size, units.area, units.cost)
        for name, rates, load in zip(MEASURES, self._rates, loads, strict=True):
            if not rates.any():
                charges.append(None)
            elif load is None:
                raise InputError(f"The plan limits {name}, but the units have none. Give it.")
            else:
                charges.append((rates.take(units.zone) if zoned else rates[-1]) * load)
        return sum(charge for charge in charges[:2] if charge is not None), charges[2]


def _best_two(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The place of the largest of `values` (w, n) along axis 0, that value, and the next."""
    place = np.zeros(values.shape[1], np.int16)
    best, second = values[0].copy(), np.full(values.shape[1], -np.inf, values.dtype)
    for option, row in enumerate(values[1:], 1):
        np.maximum(place, (row > best) * np.int16(option), out=place)
        np.maximum(second, np.minimum(best, row), out=second)
        np.maximum(best, row, out=best)
    return place, best, second


def _checked(best: np.ndarray) -> np.ndarray:
    if not best.max(initial=0) < np.inf:
        raise InputError(f"A gain is {best.max()}. Give finite gains, and -inf to forbid a nudge.")
    return best
