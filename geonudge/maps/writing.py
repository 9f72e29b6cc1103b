"""The pass that writes the maps, and tallies what they hold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from geonudge.maps.allocation import Plan
from geonudge.maps.cache import tile_name
from geonudge.maps.passes import shape_of
from geonudge.maps.projects import Pieces
from geonudge.maps.scoring import Candidates, ScoredTiles
from geonudge.maps.store import Slices, Status, Store, count_statuses

MEASURES = ("units", "area_ha", "cost", "effect", "stability")


@dataclass(frozen=True)
class Tally:
    """What a tile's maps hold.

    Attributes:
        statuses: (5,) the count of each `Status`.
        sums: (5, zones + 1) the `MEASURES` of the treated units, those outside zones first.
        atoms: (m,) the units that get each nudge.
        pieces: its parts of projects, in a plan that has them.
    """

    statuses: np.ndarray
    sums: np.ndarray
    atoms: np.ndarray
    pieces: Pieces | None = None


@dataclass(frozen=True)
class Writer:
    """Writes tiles of `plan`, or only their priorities if nothing is `prescribed`."""

    tiles: ScoredTiles
    store: str
    plan: Plan | None
    prescribed: bool
    atoms: np.ndarray
    names: list[str]
    sign: int
    zones: int

    def __call__(self, tile: Slices) -> Tally:
        store = Store(self.store)
        missing = not store.holds(tile, "status")
        name = tile_name("written", tile)
        return self.tiles.cache.keep(name, lambda: self._write(store, tile), anew=missing)

    def _write(self, store: Store, tile: Slices) -> Tally:
        record, found = self.tiles.read(tile)
        status = record.status.copy()
        blank = np.where(status == Status.NO_DATA, np.float32("nan"), np.float32(0))
        zeros = [*self.names, "effect", "stability", *(["cost"] * ("cost" in store))]
        maps = {name: blank.copy() for name in zeros}
        maps["priority"] = np.where(status == Status.NO_ACTION, blank, np.float32("nan"))
        sums, atoms = np.zeros((len(MEASURES), self.zones + 1)), np.zeros(len(self.atoms), int)
        pieces = None
        if found is not None:
            rows, choice, measures = self._fill(maps, status, found)
            zone = (
                np.zeros(len(rows), int) if found.terms.zone is None else found.terms.zone[rows] + 1
            )
            sums += [np.bincount(zone, values, self.zones + 1) for values in measures]
            atoms += np.bincount(choice, minlength=len(atoms))
            if "project" in store:
                nudges = [maps[name][found.cells[rows]] for name in self.names]
                pieces = Pieces.of(tile, found, rows, choice, np.vstack([measures, *nudges]))
        # The status comes last: a tile that has it is whole.
        shape = shape_of(tile)
        store.write(
            tile, {name: v.reshape(shape) for name, v in (maps | {"status": status}).items()}
        )
        return Tally(count_statuses(status), sums, atoms, pieces)

    def _fill(
        self, maps: dict[str, np.ndarray], status: np.ndarray, found: Candidates
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fill in the candidates. Returns the treated rows, their atoms and `MEASURES` (5, ·)."""
        assert self.plan is not None
        plan, cells, terms = self.plan, found.cells, found.terms
        surplus = plan.prices.surplus(found.units).T.max(axis=0)
        maps["priority"][cells] = plan.priority(surplus)
        status[cells] = Status.NO_ACTION
        choice = plan.choose(found) if self.prescribed else np.full(len(cells), -1)
        rows = np.flatnonzero(choice >= 0)
        if self.prescribed:
            maps["stability"][cells] = _stability(surplus, found)
        barred = ~found.offer.allowed[choice[rows], rows]
        status[cells[rows[barred]]] = Status.UNSUPPORTED
        maps["priority"][cells[rows[barred]]] = np.nan
        rows = rows[~barred]
        choice, offer, treated = choice[rows], found.offer.take(rows), cells[rows]
        status[treated] = Status.TREAT
        for name, nudges in zip(self.names, offer.nudges(choice, self.atoms).T, strict=True):
            maps[name][treated] = nudges
        maps["effect"][treated] = self.sign * offer.proposal.gains.at(choice)
        measures: Any = np.zeros((len(MEASURES), len(rows)))
        measures[0], measures[3:] = 1, [maps[name][treated] for name in MEASURES[3:]]
        if terms.area is not None:
            measures[1] = terms.area[rows]
        if terms.cost is not None:
            measures[2] = maps["cost"][treated] = terms.cost[rows] * plan.prices.factors[choice]
        return rows, choice, measures


def _stability(surplus: np.ndarray, found: Candidates) -> np.ndarray:
    """The chance (n,) that a refit's gain, which strays by the spread, still clears the prices.

    The units of a patch or a stand are chosen together, so their sums decide.
    """
    spread = found.offer.proposal.spread
    lot = found.terms.stand if found.patch is None else found.patch
    if lot is not None:
        sums = (np.bincount(lot + 1, values)[lot + 1] for values in (surplus, spread))
        surplus, spread = np.where(lot >= 0, next(sums), -np.inf), next(sums)
    margin = torch.from_numpy(surplus / (spread + 1e-30)).float()
    return (torch.special.ndtr(margin) * 128).round_().numpy() / 128
