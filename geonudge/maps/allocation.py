"""One plan for all tiles: the study's limits, and the prices that clear them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from geonudge.errors import InputError
from geonudge.maps.passes import Passes
from geonudge.maps.scoring import Candidates, ScoredTiles
from geonudge.maps.store import Slices
from geonudge.maps.survey import Survey
from geonudge.policy.budgets import Allocation, allocate, allocate_chunks
from geonudge.policy.limits import Limits
from geonudge.policy.offers import Menu
from geonudge.policy.prices import Prices
from geonudge.policy.units import Units
from geonudge.study import Study

_KNOTS = 257
_ZONE_KEYS = {"count": "share", "area": "area", "money": "total"}


def limits_of(
    study: Study, menu: Menu, survey: Survey, zones: Sequence[str], factors: np.ndarray | None
) -> Limits:
    """The study's budget and quotas, for the eligible units that `survey` counted."""
    budget, (count, area, _) = study.budget, survey.totals
    share = 1.0 if budget.share is None else budget.share
    if budget.area is not None and area:
        share = min(share, budget.area / area)

    def by_zone(end: str, absent: float) -> dict[str, np.ndarray]:
        limits = {}
        for measure, key in _ZONE_KEYS.items():
            if (given := getattr(study.zones, f"{end}_{key}", None)) is not None:
                named = given if isinstance(given, dict) else dict.fromkeys(zones, given)
                amounts = np.array([named.get(zone, np.nan) for zone in zones], float)
                amounts *= survey.eligible[0, 1:] if measure == "count" else 1
                limits[measure] = np.where(np.isnan(amounts), absent, amounts)
        return limits

    return Limits(
        None if budget.share is None else budget.share * count,
        menu.atom_counts(share * count),
        budget.area,
        budget.total,
        factors,
        by_zone("max", np.inf),
        by_zone("min", 0),
        list(zones),
    )


@dataclass(frozen=True)
class Plan:
    """The choice of every unit, in a form small enough to send to each worker.

    Attributes:
        prices: those that clear the limits.
        priorities: (65536,) for each half-precision value of a surplus, in `prices.scale`.
        allocation: of the units or their patches. With stands, `by_stand` holds each one's atom.
    """

    prices: Prices
    priorities: np.ndarray
    allocation: Allocation | None = None
    by_stand: np.ndarray | None = None

    def choose(self, found: Candidates) -> np.ndarray:
        """Each candidate's atom (n,), or −1. A stand's may be one that the unit cannot take."""
        if self.allocation is None:
            assert self.by_stand is not None
            return self.by_stand[found.terms.stand]
        choice = self.allocation.choose(found.lots) if len(found.lots) else np.zeros(0, np.int16)
        return choice if found.patch is None else np.append(choice, -1)[found.patch]

    def priority(self, surplus: np.ndarray) -> np.ndarray:
        """The share of the candidates whose surplus is lower."""
        halves = (torch.from_numpy(surplus) / self.prices.scale).half()
        return self.priorities.take(halves.numpy().view(np.uint16))


def make_plan(
    tiles: ScoredTiles, survey: Survey, limits: Limits, menu: Menu, passes: Passes
) -> Plan | None:
    """None if no unit has a nudge to take."""
    if survey.units is None or survey.lots is None:
        if any(np.any(floors) for floors in limits.zone_floors.values()):
            raise InputError(
                "No plan meets the zones' floors: no eligible unit has a nudge that the data "
                "support and the bounds allow. Try smaller nudges, or remove the floors."
            )
        return None
    allocation, by_stand = None, None
    if survey.stands is not None:
        stands = len(tiles.source.scene.stand_names)  # type: ignore[union-attr]
        by_stand, prices = survey.stands.allocate(stands, limits, menu)
    else:

        def sweep(gather: Callable[[Units], Any]) -> Iterator[Any]:
            hauls = passes.over("Allocating", partial(_gather, tiles, gather), tiles.source.tiles)
            return (haul for haul in hauls if haul is not None)

        allocation = (
            allocate(survey.lots, limits, **menu.solver)
            if survey.lot_share == 1
            else allocate_chunks(survey.lots, survey.lot_share, sweep, limits, **menu.solver)
        )
        prices = allocation.prices
    best = prices.surplus(survey.units).max(axis=1) if len(survey.units) else np.zeros(1)
    shares = np.linspace(0, 1, _KNOTS)
    halves = np.nan_to_num(np.arange(2**16, dtype=np.uint16).view(np.float16))
    priorities = np.interp(halves, np.quantile(best / prices.scale, shares), shares)
    return Plan(prices, priorities.astype(np.float32), allocation, by_stand)


def _gather(tiles: ScoredTiles, gather: Callable[[Units], Any], tile: Slices) -> Any:
    found = tiles.read(tile)[1]
    return None if found is None else gather(found.lots)
