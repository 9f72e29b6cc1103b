"""Limits on a plan, as users state them and as one vector of bounds for the solver."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from geonudge.errors import InputError
from geonudge.policy.units import MEASURES, Units

# Areas and costs pass through float32, so that others' sums of them can differ by this much.
ROUNDING = 2.5e-7
_UNITS = ("units", "ha", "in money")


@dataclass(frozen=True, eq=False)
class Limits:
    """What a plan may use. None is no limit.

    Attributes:
        count, area, money: the most units, hectares and money in all.
        atom_counts: (m,) the most units that each atom may go to.
        cost_factors: (m,) multiplies a unit's cost, by atom.
        zone_caps, zone_floors: "count", "area" or "money" -> (zones,), with inf or 0 for none.
        zone_names: for messages.
    """

    count: float | None = None
    atom_counts: Any = None
    area: float | None = None
    money: float | None = None
    cost_factors: Any = None
    zone_caps: Mapping[str, Any] = field(default_factory=dict)
    zone_floors: Mapping[str, Any] = field(default_factory=dict)
    zone_names: Sequence[str] = ()

    def scaled(self, factor: float, zone_factors: Any = None) -> "Limits":
        """The limits of a sample with `factor` of the units, and `zone_factors` of each zone's."""
        by_zone = factor if zone_factors is None else zone_factors
        totals: dict[str, Any] = {
            name: _times(value, factor)
            for name in (*MEASURES, "atom_counts")
            if (value := getattr(self, name)) is not None
        }
        return replace(
            self,
            zone_caps={name: _times(caps, by_zone) for name, caps in self.zone_caps.items()},
            zone_floors={name: _times(low, by_zone) for name, low in self.zone_floors.items()},
            **totals,
        )


def _times(limit: Any, factor: Any) -> Any:
    """`limit` times `factor`, where no limit stays no limit even for a factor of 0."""
    limit = np.asarray(limit, dtype=float)
    return (limit * np.where(np.isinf(limit), 1, factor))[()]


@dataclass(frozen=True, eq=False)
class Bounds:
    """Every limit as `low` <= usage <= `high`.

    The entries are the m atoms, then count, area and money for the whole plan, then the same three
    for each zone. Usage and prices are vectors in the same order.
    """

    low: np.ndarray
    high: np.ndarray
    factors: np.ndarray
    zone_names: Sequence[str]

    @classmethod
    def of(cls, limits: Limits, atoms: int) -> "Bounds":
        """Checked bounds, with counts as whole numbers."""
        by_zone = [*limits.zone_caps.values(), *limits.zone_floors.values()]
        zones = max((np.size(values) for values in by_zone), default=0)
        if unknown := {*limits.zone_caps, *limits.zone_floors} - set(MEASURES):
            raise InputError(f"A zone has a limit on {sorted(unknown)}. Use one of {MEASURES}.")
        caps, floors = np.full((zones + 1, 3), np.inf), np.zeros((zones + 1, 3))
        for k, name in enumerate(MEASURES):
            caps[:1, k] = _amounts(getattr(limits, name), f"The limit on {name}", 1, np.inf)
            caps[1:, k] = _amounts(limits.zone_caps.get(name), "The zones' caps", zones, np.inf)
            floors[1:, k] = _amounts(limits.zone_floors.get(name), "The zones' floors", zones, 0)
        # The allowance keeps 0.29 × 100, which is 28.999…, at 29.
        caps[:, 0], floors[:, 0] = np.floor(caps[:, 0] + 1e-7), np.ceil(floors[:, 0] - 1e-7)
        atom_caps = np.floor(_amounts(limits.atom_counts, "The nudges' caps", atoms, np.inf) + 1e-7)
        low = np.concatenate([np.zeros(atoms), floors.ravel()])
        return cls(
            np.where(low > 0, low, -np.inf),
            np.concatenate([atom_caps, caps.ravel()]),
            _amounts(limits.cost_factors, "The cost factors", atoms, 1),
            tuple(limits.zone_names),
        )

    def table(self, vector: np.ndarray) -> np.ndarray:
        """A view (1 + zones, 3) of a vector's entries for the whole plan and the zones."""
        return vector[len(self.factors) :].reshape(-1, len(MEASURES))

    def entries(self, groups: np.ndarray) -> np.ndarray:
        """Where (6, n) rows in `groups` (n,) count: the plan's three measures, then the zone's."""
        shared = len(self.factors) + np.arange(len(MEASURES))[:, None] + 0 * groups
        return np.vstack([shared, shared + len(MEASURES) * groups])

    @property
    def limited(self) -> np.ndarray:
        """True for each entry that has a cap or a floor."""
        return np.isfinite(self.low) | np.isfinite(self.high)

    def less(self, used: np.ndarray) -> "Bounds":
        """What remains once `used` is spent."""
        return replace(self, low=self.low - used, high=self.high - used)

    def scaled(self, factor: float) -> "Bounds":
        return replace(self, low=_times(self.low, factor), high=_times(self.high, factor))

    def usage(self, units: Units, choice: np.ndarray) -> np.ndarray:
        """What the atoms `choice` (n,), with -1 for none, use of each limit."""
        rows = np.flatnonzero(choice >= 0)
        atoms = choice[rows]
        treated = replace(units, gains=units.gains[:, :0]).take(rows)
        loads = treated.loads()
        loads[2] *= self.factors[atoms]
        used = self._totals(treated, loads)
        used[: len(self.factors)] = np.bincount(atoms, loads[0], len(self.factors))
        return used

    def supply(self, units: Units) -> np.ndarray:
        """The most of each measure that `units` could use, in all and in each zone."""
        loads = units.loads()
        loads[:, units.gains.max(axis=1) == -np.inf] = 0
        loads[2] *= self.factors.max()
        return self._totals(units, loads)

    def _totals(self, units: Units, loads: np.ndarray) -> np.ndarray:
        totals = np.zeros(len(self.high))
        table = self.table(totals)
        if len(table) > 1 and len(units):
            # Neighbours mostly share a zone, and summing their runs first is much quicker.
            groups = units.groups()
            runs = np.flatnonzero(np.append(True, groups[1:] != groups[:-1]))
            sums = np.add.reduceat(loads, runs, axis=1)
            table.T[:] = [np.bincount(groups[runs], load, len(table)) for load in sums]
        table[0] = loads.sum(axis=1)
        return totals

    def typical(self, units: Units) -> np.ndarray:
        """What an average row of `units` uses of each limit: the scale for tolerances."""
        means = units.loads().sum(axis=1) / max(len(units), 1) * (1, 1, self.factors.mean())
        means[means == 0] = 1
        scale = np.full(len(self.high), means[0])
        self.table(scale)[:] = means
        return scale

    def excess(self, used: np.ndarray) -> np.ndarray:
        """By how much `used` breaks each limit; 0 where it holds."""
        return np.maximum(np.maximum(used - self.high, self.low - used), 0)

    def unspent(self, used: np.ndarray, prices: np.ndarray) -> float:
        """The worth, at `prices`, of the room that `used` leaves under caps and over floors."""
        priced = np.flatnonzero(prices)
        target = np.where(prices > 0, self.high, self.low)
        return float(prices[priced] @ (target - used)[priced])

    def guarded(self, units: Units, supply: np.ndarray) -> "Bounds":
        """Bounds drawn in by a rounding error, for areas and costs whose sums are not exact."""
        loads = units.loads()
        exact = [True, is_exact(loads[1]).all(), is_exact(np.append(loads[2], self.factors)).all()]
        margin = np.zeros(len(self.high))
        self.table(margin)[:] = np.where(np.array(exact), 0, ROUNDING)
        low, high = self.low * (1 + margin), self.high * (1 - margin)
        # A floor that equals the cap or the whole zone leaves no room for a margin.
        tight = low > np.minimum(high, supply)
        return replace(
            self,
            low=np.where(tight, self.low * (1 - margin), low),
            high=np.where(low > high, self.high * (1 + margin), high),
        )

    def check_floors(self, supply: np.ndarray) -> None:
        """Refuse floors that exceed a zone's supply, its cap, or the whole budget."""
        low = self.low * (1 - ROUNDING)
        for k in np.flatnonzero(low > np.minimum(self.high, supply)):
            if low[k] > self.high[k]:
                raise self.conflict([k], [k])
            raise InputError(
                f"No plan meets {self._name(int(k), 'floor')}: the units there that can be treated "
                f"make only {supply[k]:,.10g}. Lower the floor, or make more of the zone eligible."
            )
        atoms = len(self.factors)
        floors = self.table(low).clip(0)
        for k in np.flatnonzero(floors.sum(axis=0) > self.table(self.high)[0]):
            raise self.conflict(atoms + k + 3 * np.flatnonzero(floors[:, k]), [atoms + k])

    def conflict(self, floors: Any, caps: Any) -> InputError:
        """The error for entries `floors` that cannot be met under the entries `caps`."""
        groups = (np.arange(len(self.high)) - len(self.factors)) // len(MEASURES)
        involved = set(groups[floors])
        caps = [k for k in caps if groups[k] <= 0 or groups[k] in involved]
        under = f" together with {self._names(caps, 'cap')}" if len(caps) else ""
        return InputError(
            f"The limits cannot all hold: no plan was found that meets "
            f"{self._names(floors, 'floor')}{under}. Lower the floors or raise the caps."
        )

    def _names(self, entries: Any, kind: str) -> str:
        more = f" and {len(entries) - 4} more" if len(entries) > 4 else ""
        return ", ".join(self._name(k, kind) for k in entries[:4]) + more

    def _name(self, entry: int, kind: str) -> str:
        amount = f"{(self.low if kind == 'floor' else self.high)[entry]:,.9g}"
        if entry < len(self.factors):
            return f"the cap of {amount} units on nudge {entry + 1}"
        group, measure = divmod(int(entry) - len(self.factors), len(MEASURES))
        if group == 0:
            return f"the budget of {amount} {_UNITS[measure]}"
        zone = self.zone_names[group - 1] if group <= len(self.zone_names) else group - 1
        return f"the {kind} of {amount} {_UNITS[measure]} in zone {str(zone)!r}"


def is_exact(values: np.ndarray) -> np.ndarray:
    """True for whole numbers, halves, quarters and the like, whose sums are never rounded."""
    return values * 1024 == np.rint(values * 1024)


def _amounts(values: Any, name: str, count: int, default: float) -> np.ndarray:
    amounts = np.full(count, default, float) if values is None else np.ravel(values).astype(float)
    if len(amounts) != count:
        raise InputError(f"{name}: got {len(amounts)} numbers. Give {count}.")
    bad = ~(amounts >= 0) | (np.isinf(amounts) & (default != np.inf))
    if bad.any():
        raise InputError(f"{name}: got {amounts[bad][0]}. Give a finite number, 0 or more.")
    return amounts
