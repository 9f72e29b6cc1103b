"""From fitted models to written maps: the passes, in their order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from geonudge.data.rows import Rows
from geonudge.data.scene import Scene
from geonudge.effects.lightening import Light, lighten
from geonudge.errors import InputError
from geonudge.evidence.verdict import Assessment
from geonudge.maps.allocation import Plan, limits_of, make_plan
from geonudge.maps.cache import Cache
from geonudge.maps.evaluation import evaluate, same_layers
from geonudge.maps.menus import planning_menu
from geonudge.maps.model import Model
from geonudge.maps.passes import Passes
from geonudge.maps.projects import rank_projects
from geonudge.maps.samples import pixel_side, sign_of
from geonudge.maps.scoring import ScoredTiles, Scorer
from geonudge.maps.sources import Pixels, Source, TableRows, tile_side
from geonudge.maps.store import Status, Variable, create_store, create_table, nudge_names
from geonudge.maps.survey import survey
from geonudge.maps.writing import MEASURES, Tally, Writer
from geonudge.nuisance.network import choose_device
from geonudge.policy.offers import Menu
from geonudge.study import Study

# The filters span pixels, so pixels much larger or smaller than those learned from mislead them.
MOST_RESCALING = 2.0
# On fewer pixels, pruning the networks takes longer than it saves.
PRUNED_FROM = 2_000_000


@dataclass(frozen=True)
class Draft:
    """A plan that is decided and judged, and not yet written.

    Attributes:
        eligible: (3, zones + 1) the count, area and cost of the eligible units.
        basis: "held_out" or "inherited".
        prescribed: false if the evidence is required and lacking.
    """

    tiles: ScoredTiles
    menu: Menu
    plan: Plan | None
    eligible: np.ndarray
    found: Assessment
    basis: str
    prescribed: bool
    backdrops: dict[str, np.ndarray]


def draft_plan(
    study: Study,
    data: Rows | Scene,
    model: Model,
    cache: Cache,
    passes: Passes,
    earlier: Assessment | None = None,
) -> Draft:
    """Score, allocate and judge. On new layers, an `earlier` assessment of this budget stands."""
    model = model.on(data.places if isinstance(data, Rows) else None)
    sample, zones = model.sample, data.zone_names
    menu, factors = planning_menu(study, model.menu, sample, model.settings["method"])
    menu = replace(menu, device=choose_device(study.device))
    scorer = _scorer(_source(data, model, menu.device), model, menu, cache, zones)
    source = scorer.source
    pixels_a_lot = 1.0
    if isinstance(data, Scene) and menu.sizes is not None and not data.has("stands"):
        pixels_a_lot = max(1e4 * menu.sizes[0] / pixel_side(data) ** 2, 1)
    surveyed, tiles = survey(scorer, passes, pixels_a_lot), ScoredTiles(source, cache)
    if not surveyed.totals[0]:
        known = surveyed.statuses[Status.INELIGIBLE]
        raise InputError(
            f"none of the {known:,} units with data passes `eligible` and `exclude`. Check them."
            if known
            else "no unit has data in every layer. `geonudge check` shows which has the gaps."
        )
    limits = limits_of(study, menu, surveyed, zones, factors)
    plan = cache.keep("plan", lambda: make_plan(tiles, surveyed, limits, menu, passes))
    if earlier is not None and not same_layers(model, surveyed):
        found, basis = earlier, "inherited"
    else:
        passes.progress("Weighing the evidence", 0, 1)
        found, basis = cache.keep("evidence", lambda: evaluate(model, menu, limits, surveyed, plan))
        passes.progress("Weighing the evidence", 1, 1)
    prescribed = found.verdict == "supported" or not study.require_evidence
    backdrops = source.picture(surveyed.glimpses)
    return Draft(tiles, menu, plan, surveyed.eligible, found, basis, prescribed, backdrops)


def write_maps(
    study: Study, draft: Draft, model: Model, store: str, passes: Passes
) -> tuple[Tally, pd.DataFrame | None]:
    """Write the store. Returns its totals, and the projects of a study that asks for them."""
    source, atoms = draft.tiles.source, draft.menu.atoms
    variables, names = _variables(study, model), nudge_names(model.sample.names[:-1])
    if isinstance(source, Pixels):
        create_store(store, source.scene.grid, variables, source.tile)
    else:
        create_table(store, len(source.rows), variables, source.tile, source.rows.lonlat)
    zones, sign = draft.eligible.shape[1] - 1, sign_of(study.goal)
    writer = Writer(draft.tiles, store, draft.plan, draft.prescribed, atoms, names, sign, zones)
    totals: list[Any] = [0, 0, 0]
    pieces = []
    for part in passes.over("Writing maps", writer, source.tiles):
        totals = [
            a + b for a, b in zip(totals, (part.statuses, part.sums, part.atoms), strict=True)
        ]
        pieces.append(part.pieces)
    if study.projects is None:
        return Tally(*totals), None
    columns = [*MEASURES, *names]
    projects = rank_projects(draft.tiles, store, pieces, columns, draft.menu.sizes, passes)
    return Tally(*totals), projects if study.budget.cost else projects.assign(cost=np.nan)


def _scorer(source: Source, model: Model, menu: Menu, cache: Cache, zones: Sequence[str]) -> Scorer:
    given = model.fitted.design, model.fitted.rule, model.sample
    light = Light.whole(*given)
    if isinstance(source, Pixels) and math.prod(source.shape) > PRUNED_FROM:
        light = lighten(*given)
        source = replace(source, encoder=source.encoder.only(light.kept))
    own = model.origin.index[(model.origin.index >= 0) & (model.origin.shape == source.shape)]
    plain = np.searchsorted(light.kept, model.sample.plain_columns)
    return Scorer(source, cache, light.design, light.rule, menu, own, plain, len(zones))


def _source(data: Rows | Scene, model: Model, device: str) -> Source:
    if isinstance(data, Rows):
        if list(data.treatment_names) != model.sample.names[:-1]:
            fitted, given = ", ".join(model.sample.names[:-1]), ", ".join(data.treatment_names)
            raise InputError(
                f"the models were fitted with the treatment [{fitted}], and this study has "
                f"[{given}]. Give the same, in the same order."
            )
        return TableRows(data)
    assert model.encoder is not None
    side, sides = pixel_side(data), model.origin.pixel_sizes
    if not min(sides) / MOST_RESCALING / 1.01 <= side <= 1.01 * MOST_RESCALING * max(sides):
        raise InputError(
            f"the models learned from pixels of {np.mean(sides):.3g} m, and this study's are "
            f"{side:.3g} m. Add `grid: {{resolution: {np.mean(sides):.0f} m}}`."
        )
    return Pixels(data, model.encoder, model.radius, tile_side(len(model.menu.atoms)), device)


def _variables(study: Study, model: Model) -> list[Variable]:
    *treatments, outcome = model.sample.names
    units = {name: model.units[name] or f"units of {name}" for name in model.sample.names}
    variables = [
        *(
            Variable(variable, f"prescribed change in {name}", units[name])
            for variable, name in zip(nudge_names(treatments), treatments, strict=True)
        ),
        Variable("effect", f"predicted change in {outcome}", units[outcome]),
        Variable("priority", "priority, higher first", "1"),
        Variable("stability", "share of refits that choose the unit", "1"),
        Variable("status", "why the unit has its nudge", "", "uint8"),
    ]
    if study.budget.cost is not None:
        variables.append(Variable("cost", "money spent on the unit", ""))
    if study.projects is not None:
        variables.append(Variable("project", "rank of the project, 0 for none", "", "int32"))
    return variables
