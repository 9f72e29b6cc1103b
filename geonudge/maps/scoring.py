"""The one pass that reads every layer: each unit's gains, kept by tile for the later passes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from geonudge.effects.proposal import Factored, Proposal, Rule
from geonudge.maps.cache import Cache, tile_name
from geonudge.maps.passes import count_cells, shape_of
from geonudge.maps.sources import Observed, Source, pick
from geonudge.maps.store import Slices, Status
from geonudge.nuisance.design import Design
from geonudge.nuisance.layout import Layout
from geonudge.nuisance.ratio import Odds
from geonudge.policy.offers import Menu, Offer, Terms, allowed, valued
from geonudge.policy.projects import patches
from geonudge.policy.stands import pool
from geonudge.policy.units import Units


@dataclass(frozen=True)
class Witness:
    """What a study says at the places of the training sample's units.

    Their treatment and the `plain` values of their covariates show whether the layers are still
    those that were learned from. `drawn` (n, d) are the nudges of the user's own plan.
    """

    terms: Terms
    treatment: np.ndarray
    plain: np.ndarray
    drawn: np.ndarray | None


@dataclass(frozen=True)
class Record:
    """A scored tile in the cache, where it takes about ten bytes a pixel.

    Attributes:
        status: (N,) of every cell, with TREAT for the candidates: the units that have a nudge.
        eligible: (3, zones + 1) the count, area and cost of eligible units; outside zones first.
        glimpse: of the layers, for the report.
        proposal, spread: of the candidates, in half precision.
        allowed: (m, ⌈n / 8⌉) packed bits.
        cost, zone, stand, patch: (n,) of the candidates.
    """

    status: np.ndarray
    eligible: np.ndarray
    witness: Witness
    glimpse: np.ndarray
    proposal: Proposal | None = None
    spread: Factored | None = None
    allowed: np.ndarray | None = None
    cost: np.ndarray | None = None
    zone: np.ndarray | None = None
    stand: np.ndarray | None = None
    patch: np.ndarray | None = None


@dataclass(frozen=True)
class Candidates:
    """The units of a tile that have a nudge, at the flat `cells` (n,) of the tile."""

    cells: np.ndarray
    offer: Offer
    terms: Terms
    patch: np.ndarray | None

    @classmethod
    def of(cls, record: Record, source: Source, tile: Any) -> "Candidates | None":
        if record.proposal is None or record.spread is None or record.allowed is None:
            return None
        cells, packed = np.flatnonzero(record.status == Status.TREAT), record.proposal
        proposal = replace(
            packed,
            gains=_restored(packed.gains),
            spread=_restored(record.spread).factors[0] * record.spread.loadings[0, 0],
            scores=packed.scores and _restored(packed.scores),
        )
        mask = np.unpackbits(record.allowed, axis=1, count=len(cells)).view(bool)
        index, area = source.index(tile, cells), source.area(tile, cells)
        terms = Terms(index, np.ones(len(cells), bool), area, record.cost, record.zone)
        return cls(cells, Offer(proposal, mask), replace(terms, stand=record.stand), record.patch)

    @cached_property
    def units(self) -> Units:
        return self.offer.units(self.terms)

    @cached_property
    def lots(self) -> Units:
        """What the solver chooses among: the units, or their patches."""
        return self.units if self.patch is None else pool(self.units, self.patch)


@dataclass(frozen=True)
class ScoredTiles:
    """The cache of scored tiles, for the passes that need no model."""

    source: Source
    cache: Cache

    def read(self, tile: Slices) -> tuple[Record, Candidates | None]:
        record = self.cache.read(tile_name("scored", tile))
        return record, Candidates.of(record, self.source, tile)


@dataclass(frozen=True)
class Scorer:
    """Scores tiles. `sampled` holds the sorted positions of the training sample's units."""

    source: Source
    cache: Cache
    design: Design
    rule: Rule
    menu: Menu
    sampled: np.ndarray
    plain_columns: np.ndarray
    zones: int

    def __call__(self, tile: Slices) -> tuple[Record, Candidates | None]:
        record = self.cache.keep(tile_name("scored", tile), lambda: self._score(tile))
        return record, Candidates.of(record, self.source, tile)

    def _score(self, tile: Any) -> Record:
        source: Any = self.source
        window = source.around(tile)
        seen = source.observe(window)
        terms = source.terms(window, seen.cells)
        cells = _inside(seen.cells, window, tile)
        known = cells >= 0
        for amounts in (terms.cost, terms.benefit):
            if amounts is not None:
                known &= ~np.isnan(amounts)
        terms = replace(terms, eligible=terms.eligible & known)
        rows = np.flatnonzero(terms.eligible)
        status = np.zeros(count_cells(tile), np.uint8)
        status[cells[known]] = Status.INELIGIBLE
        witness = self._witness(window, seen, terms, cells >= 0)
        glimpse = source.glimpse(tile, seen, cells)
        if len(rows):
            offer = self._offer(window, seen, terms, rows)
        cells, terms = pick(cells, rows), terms if len(rows) == len(known) else terms.take(rows)
        record = Record(status, self._totals(terms), witness, glimpse)
        if not len(rows):
            return record
        status[cells] = Status.UNSUPPORTED
        if isinstance(self.design.ratio, Odds):  # already treated, which is no lack of support
            status[cells[pick(seen.treatment[:, 0], rows) == 1]] = Status.NO_ACTION
        open_rows = np.flatnonzero(offer.allowed.any(axis=0))
        if not len(open_rows):
            return record
        if len(open_rows) < len(rows):
            cells, offer, terms = cells[open_rows], offer.take(open_rows), terms.take(open_rows)
        status[cells] = Status.TREAT
        return self._filled(record, tile, offer, terms)

    def _offer(self, window: Slices, seen: Observed, terms: Terms, rows: np.ndarray) -> Offer:
        """For the eligible `rows`. With spillover, all other units are needed for their credit."""
        kernel, atoms, layout = self.source.kernel, self.menu.atoms, None
        benefit = None if terms.benefit is None else np.nan_to_num(terms.benefit)
        if kernel is not None:
            layout = Layout(*shape_of(window), seen.cells)  # type: ignore[call-arg, arg-type]
        elif len(rows) < 0.8 * len(seen.cells):
            seen, benefit = seen.take(rows), None if benefit is None else benefit[rows]
        state = self.design.observe(seen.treatment, seen.context)
        proposal = self.rule.propose(state)
        mask = allowed(self.design, self.menu, state, proposal.options(atoms))
        proposal = valued(proposal, atoms, benefit, layout, kernel)
        if benefit is not None and kernel is None:
            proposal = replace(proposal, spread=proposal.spread * benefit)
        # An absurd value in a layer can overflow a network; such a unit gets no nudge.
        mask &= np.isfinite(proposal.gains.factors.sum(axis=0) + proposal.spread)
        offer = Offer(proposal, mask)
        return offer if len(rows) == len(state) else offer.take(rows)

    def _filled(self, record: Record, tile: Slices, offer: Offer, terms: Terms) -> Record:
        proposal = offer.proposal
        record = replace(
            record,
            proposal=replace(
                proposal,
                gains=_halved(proposal.gains),
                spread=proposal.spread[:0],
                scores=proposal.scores and _halved(proposal.scores),
            ),
            spread=_halved(Factored(np.ones((1, 1), np.float32), proposal.spread[None])),
            allowed=np.packbits(offer.allowed, axis=1),
            cost=terms.cost,
            zone=terms.zone,
            stand=terms.stand,
        )
        if self.menu.sizes is None or terms.stand is not None:
            return record
        found = Candidates.of(record, self.source, tile)
        assert found is not None
        height, width = shape_of(tile)
        labels = patches(found.units, Layout(height, width, found.cells), self.menu.sizes)
        return replace(record, patch=labels)

    def _totals(self, terms: Terms) -> np.ndarray:
        units = Units(terms.index, np.empty((0, 0)), None, terms.area, terms.cost, terms.zone)
        if terms.zone is None:
            return units.loads().sum(axis=1, keepdims=True)
        groups = units.groups()
        return np.array([np.bincount(groups, load, self.zones + 1) for load in units.loads()])

    def _witness(self, window: Any, seen: Observed, terms: Terms, inside: np.ndarray) -> Witness:
        rows = np.zeros(0, int)
        if len(terms.index):
            first, last = np.searchsorted(self.sampled, [terms.index[0], terms.index[-1] + 1])
            near = self.sampled[first:last]
            rows = np.searchsorted(terms.index, near)
            rows = rows[(terms.index[rows] == near) & inside[rows]]
        plain = seen.context[np.ix_(rows, self.plain_columns)]
        drawn = self.source.drawn(window, seen.cells[rows]) if len(rows) else None
        return Witness(terms.take(rows), seen.treatment[rows], plain, drawn)


def _inside(cells: np.ndarray, window: Slices, tile: Slices) -> np.ndarray:
    """The cells of `window` as cells of the `tile` within it; −1 for those in the margin."""
    if window == tile:
        return cells
    numbers = np.arange(count_cells(tile)).reshape(shape_of(tile))
    margins = [(inner.start - outer.start,) * 2 for inner, outer in zip(tile, window, strict=True)]
    return np.pad(numbers, margins, constant_values=-1).ravel()[cells]


def _halved(matrix: Factored) -> Factored:
    """Half-precision factors. Scales are powers of two, so no value depends on its tile."""
    factors = torch.from_numpy(np.float32(matrix.factors))
    scale = np.float32(2.0 ** (np.frexp(factors.abs().amax(1).numpy())[1].clip(-100) - 15))
    halves = (factors / torch.from_numpy(scale)[:, None]).half().numpy()
    return Factored(matrix.loadings * scale, halves)


def _restored(matrix: Factored) -> Factored:
    return Factored(matrix.loadings, torch.from_numpy(matrix.factors).float().numpy())
