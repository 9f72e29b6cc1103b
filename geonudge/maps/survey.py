"""What the scoring pass finds over the whole study: totals, and a random sample for the prices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from geonudge.maps.passes import Passes
from geonudge.maps.scoring import Scorer, Witness
from geonudge.maps.store import Slices, count_statuses
from geonudge.policy.offers import Terms
from geonudge.policy.projects import StandSums
from geonudge.policy.units import Units, drawn

_SAMPLED_GAINS = 1_000_000
_FEWEST_SAMPLED = 30_000


@dataclass(frozen=True)
class Survey:
    """Of one tile, or of all.

    Attributes:
        statuses: (5,) the count of each `Status`, with TREAT for the candidates.
        eligible: as in `Record`.
        share: of the candidates that `units` holds. `lots` holds `lot_share` of the solver's lots.
    """

    statuses: np.ndarray
    eligible: np.ndarray
    witness: Witness | None
    glimpses: list[np.ndarray]
    share: float
    lot_share: float
    units: Units | None = None
    lots: Units | None = None
    stands: StandSums | None = None

    @property
    def totals(self) -> np.ndarray:
        """The count, area and cost (3,) of all eligible units."""
        return self.eligible.sum(axis=1)


def survey(scorer: Scorer, passes: Passes, pixels_a_lot: float) -> Survey:
    """Score every tile that is not yet in the cache."""
    wanted = max(_SAMPLED_GAINS / len(scorer.menu.atoms), _FEWEST_SAMPLED)
    share = min(wanted / math.prod(scorer.source.shape), 1)
    lot_share = min(share * pixels_a_lot, 1)
    statuses: Any = 0
    eligible: Any = 0
    parts: dict[str, list[Any]] = {"witness": [], "units": [], "lots": [], "stands": []}
    glimpses = []
    function = partial(_survey_tile, scorer, share, lot_share)
    for part in passes.over("Scoring", function, scorer.source.tiles):
        statuses, eligible = statuses + part.statuses, eligible + part.eligible
        glimpses += part.glimpses
        for name, found in parts.items():
            found += [value] if (value := getattr(part, name)) is not None else []
    units = Units.join(parts["units"]) if parts["units"] else None
    return Survey(
        statuses,
        eligible,
        _joined(parts["witness"]) if parts["witness"] else None,
        glimpses,
        share,
        lot_share,
        units,
        Units.join(parts["lots"]) if parts["lots"] else units,
        StandSums.join(parts["stands"]) if parts["stands"] else None,
    )


def _survey_tile(scorer: Scorer, share: float, lot_share: float, tile: Slices) -> Survey:
    record, found = scorer(tile)
    statuses = count_statuses(record.status)
    witness = record.witness if len(record.witness.treatment) else None
    plain = Survey(statuses, record.eligible, witness, [record.glimpse], share, lot_share)
    if found is None:
        return plain
    seed, stand = scorer.menu.seed, found.terms.stand
    rows = np.flatnonzero(drawn(found.terms.index, share, seed, stream=1))
    units, lots = found.offer.take(rows).units(found.terms.take(rows)), None
    if found.patch is not None:
        lots = found.lots.take(drawn(found.lots.index, lot_share, seed, stream=1))
    stands = None if stand is None else StandSums.of(found.units, stand)
    return replace(plain, units=units, lots=lots, stands=stands)


def _joined(parts: Sequence[Witness]) -> Witness:
    """In the order of the units' positions, which is the sample's."""
    order = np.argsort(np.concatenate([part.terms.index for part in parts]))

    def join(holders: Sequence[Any], name: str) -> Any:
        values = [getattr(holder, name) for holder in holders]
        return None if values[0] is None else np.concatenate(values)[order]

    terms = Terms(*(join([part.terms for part in parts], item.name) for item in fields(Terms)))
    return Witness(terms, *(join(parts, name) for name in ("treatment", "plain", "drawn")))
