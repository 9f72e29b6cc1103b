"""The last resort of a plan in passes: leave out the least useful units until every cap holds.

It needs one number a unit, where the band needs one for each atom, so it always fits in memory.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from geonudge.policy.band import measured
from geonudge.policy.limits import ROUNDING, Bounds
from geonudge.policy.prices import Prices
from geonudge.policy.units import Units, hashed

# Units that are looked at for each one to leave out, and for each cap besides.
_CHOICE, _SPARE = 8, 50
_STREAM = 30


@dataclass(frozen=True, eq=False)
class Spares:
    """Treated rows that count towards a broken cap. Their one gain is the surplus of their atom."""

    units: Units
    atoms: np.ndarray


@dataclass(frozen=True, eq=False)
class Trimmer:
    """For the plan of `prices`, whose `usage` breaks caps of `bounds`. It is applied to tiles."""

    prices: Prices
    bounds: Bounds
    usage: np.ndarray
    typical: np.ndarray

    def __call__(self, tile: Units) -> Spares:
        units = measured(self.prices.narrowed(tile), self.bounds)
        units = units.take(self.prices.contenders(units))
        scan = self.prices.scan(units)
        units = replace(units, gains=scan.surplus[:, None])
        wanted = (_CHOICE * self._excess + _SPARE * self.typical) * (self._excess > 0)
        shares = (wanted / self.usage.clip(1e-300))[self._limits(units, scan.atom)].max(axis=0)
        draws = hashed(units.index, self.prices.seed, _STREAM) / 2.0**64
        kept = (scan.surplus > 0) & (draws < shares)
        return Spares(units.take(kept), scan.atom[kept])

    def left_out(self, parts: Iterable[Spares]) -> np.ndarray | None:
        """The sorted indices of the units to leave out; None if a limit would still be broken."""
        parts = list(parts)
        units = Units.join([part.units for part in parts])
        atoms = np.concatenate([part.atoms for part in parts])
        order = np.lexsort((units.index, units.gains[:, 0]))
        units, atoms = units.take(order), atoms[order]
        loads = units.loads()
        loads[2] *= self.bounds.factors[atoms]
        loads = np.vstack([loads[0], loads, loads * (units.groups() > 0)])
        excess, over_floor, dropped = self._excess, self.usage - self.bounds.low, []
        for row, (limits, load) in enumerate(
            zip(self._limits(units, atoms).T, loads.T, strict=True)
        ):
            if ((excess[limits] > 0) & (load > 0)).any() and (over_floor[limits] >= load).all():
                np.subtract.at(excess, limits, load)
                np.subtract.at(over_floor, limits, load)
                dropped.append(row)
        holds = (excess <= 0).all() and (over_floor >= 0).all()
        return np.sort(units.index[dropped]) if holds else None

    @property
    def _excess(self) -> np.ndarray:
        """Over each cap. Areas and costs leave room for the rounding of their sums."""
        margin = np.zeros(len(self.usage))
        self.bounds.table(margin)[:, 1:] = ROUNDING
        return (self.usage - self.bounds.high * (1 - margin)).clip(0)

    def _limits(self, units: Units, atoms: np.ndarray) -> np.ndarray:
        """The entries (7, n) that each row counts towards: its atom's, the plan's, its zone's."""
        return np.vstack([atoms, self.bounds.entries(units.groups())])
