"""The map's evidence: its limits and masks, carried over to the held-out sample."""

from dataclasses import fields, replace

import numpy as np

from geonudge.errors import InputError
from geonudge.evidence.rehearsal import Rehearsal
from geonudge.evidence.verdict import Assessment, assess
from geonudge.maps.allocation import Plan
from geonudge.maps.model import Model
from geonudge.maps.samples import sign_of
from geonudge.maps.survey import Survey
from geonudge.nuisance.folds import FEWEST_UNITS
from geonudge.policy.limits import Limits
from geonudge.policy.offers import Menu, Terms

# A rehearsal treats at least this many units, and this many projects, if the map does.
FEWEST_TREATED, FEWEST_PROJECTS = 1000, 20
# Fewer treated units than this in the survey's sample say little of the map's count.
_FEWEST_COUNTED = 30


def same_layers(model: Model, survey: Survey) -> bool:
    """Whether the study's layers are still those that the sample was drawn from."""
    own, seen, sample = model.origin.index >= 0, survey.witness, model.sample
    if seen is None or not np.array_equal(seen.terms.index, model.origin.index[own]):
        return False
    treatment, plain = sample.treatment[own], sample.context[:, sample.plain_columns][own]
    # Packing a layer as integers does not make it new, but the least move of a point does.
    slack = 0.01 * treatment.std(axis=0, dtype=float) * (sample.places is None) + 1e-9
    plain, given = plain.clip(-6e4, 6e4).astype(float), seen.plain.clip(-6e4, 6e4)
    return bool(
        (np.abs(seen.treatment - treatment) <= slack).all()
        and (np.abs(given - plain) <= 0.01 * plain.std(axis=0) + 1e-3 * np.abs(plain)).all()
    )


def evaluate(
    model: Model, menu: Menu, limits: Limits, survey: Survey, plan: Plan | None
) -> tuple[Assessment, str]:
    """The evidence, and its basis.

    That is "held_out" if the plan lies where outcomes are known. Otherwise the same share of the
    whole sample is treated, and the map has "inherited" the verdict.
    """
    sample, sign = model.sample, sign_of(model.settings["goal"])
    capacity, eligible = _capacity(limits, survey), max(survey.totals[0], 1)
    menu = _fitting_cells(menu, model)
    if same_layers(model, survey):
        assert survey.witness is not None
        terms, drawn = _spread_out(model, survey.witness.terms, survey.witness.drawn)
        present = int(terms.eligible.sum())
        if present >= min(FEWEST_UNITS, eligible):
            rehearsal = Rehearsal(model.fitted, sample, menu, terms)
            concentration = _concentration(rehearsal, survey, plan)
            if factor := present / eligible * concentration:
                boost = _boost(capacity * factor, 1 / factor, rehearsal)
                scaled = limits.scaled(factor * boost, _zone_shares(terms, survey) * boost)
                found = _assess(rehearsal, scaled, sign, drawn, boost)
                found.notes += _uneven(concentration)
                return found, "held_out"
    terms = replace(Terms.open(len(sample)), area=model.origin.area)
    rehearsal, factor = Rehearsal(model.fitted, sample, menu, terms), len(sample) / eligible
    # Zones' caps and dear nudges can keep the map far below what its budget leaves room for.
    capacity = min(capacity, max(_chosen(survey, plan), _FEWEST_COUNTED) / survey.share)
    boost = _boost(capacity * factor, np.inf, rehearsal)
    alike = Limits(count=capacity, atom_counts=limits.atom_counts).scaled(factor * boost)
    return _assess(rehearsal, alike, sign, None, boost), "inherited"


def _assess(
    rehearsal: Rehearsal, limits: Limits, sign: int, drawn: np.ndarray | None, boost: float
) -> Assessment:
    try:
        return assess(rehearsal, limits, sign, drawn, 1 / boost)
    except InputError:
        # The map meets the zones' floors, but a zone's few sampled units may not.
        return assess(rehearsal, replace(limits, zone_floors={}), sign, drawn, 1 / boost)


def _capacity(limits: Limits, survey: Survey) -> float:
    """About how many units the limits leave room for."""
    shares = [1.0]
    for limit, total in zip((limits.count, limits.area, limits.money), survey.totals, strict=True):
        if limit is not None and total:
            shares.append(limit / total)
    return min(shares) * survey.totals[0]


def _chosen(survey: Survey, plan: Plan | None) -> int:
    """How many units of the survey's sample are worth treating at the map's prices."""
    if plan is None or survey.units is None:
        return 0
    return int(np.count_nonzero(plan.prices.choose(survey.units) >= 0))


def _boost(treated: float, most: float, rehearsal: Rehearsal) -> float:
    """By how much to enlarge a budget whose part in the sample would buy next to nothing.

    The value is scaled back, which errs low: the enlarged plan reaches less useful units.
    """
    terms, sizes = rehearsal.terms, rehearsal.menu.sizes
    lot = 1.0
    if terms.stand is not None:
        lot = np.count_nonzero(terms.stand >= 0) / max(len(np.unique(terms.stand)), 1)
    elif sizes is not None and terms.area is not None:
        lot = sizes[0] / terms.area.mean()
    wanted = min(max(FEWEST_TREATED, FEWEST_PROJECTS * lot), 0.2 * terms.eligible.sum())
    return float(np.clip(wanted / treated, 1, max(most, 1))) if treated else 1.0


def _concentration(rehearsal: Rehearsal, survey: Survey, plan: Plan | None) -> float:
    """How much more of the map's treatment falls on a unit with an outcome than on any unit."""
    terms, share = rehearsal.terms, rehearsal.sample.share
    present = terms.eligible.sum()
    if plan is None or present > 0.9 * (share or 1) * survey.totals[0]:
        return 1.0
    if (anywhere := _chosen(survey, plan)) < _FEWEST_COUNTED:
        return 1.0
    here = plan.prices.choose(rehearsal.offers[-1].units(terms)) >= 0
    return float(here.sum() / present * survey.totals[0] * survey.share / anywhere)


def _uneven(concentration: float) -> list[str]:
    """A warning against taking the tested effect for that of the whole map."""
    if 2 / 3 < concentration < 3 / 2:
        return []
    return [
        "The effect is an average over the units that have an outcome, and the plan treats those "
        f"{concentration:.2g} times as often as eligible units at large. It is not the average "
        "over the whole map: the models' own figure for that is `effect_predicted` in summary.json."
    ]


def _zone_shares(terms: Terms, survey: Survey) -> np.ndarray:
    """The share (zones,) of each zone's eligible units that is in the sample."""
    whole = survey.eligible[0]
    if terms.zone is None:
        return np.ones(0)
    return (np.bincount(terms.zone + 1, terms.eligible, len(whole)) / whole.clip(1))[1:]


def _fitting_cells(menu: Menu, model: Model) -> Menu:
    """A project that is larger than a sampled cell is rehearsed at a quarter of the cell."""
    cell, area = model.origin.cell, model.origin.area
    if menu.sizes is None or cell is None or area is None:
        return menu
    room = cell**2 * float(area.mean()) / 4
    return menu if menu.sizes[0] <= room else replace(menu, sizes=(room, None))


def _spread_out(
    model: Model, own: Terms, drawn: np.ndarray | None
) -> tuple[Terms, np.ndarray | None]:
    """Terms and drawn nudges for the whole sample, in which other scenes' units are ineligible."""
    others = len(model.sample) - len(own.index)

    def filled(values: np.ndarray | None, fill: int) -> np.ndarray | None:
        if values is None:
            return None
        widths = [(0, others)] + [(0, 0)] * (values.ndim - 1)
        return np.pad(np.nan_to_num(values), widths, constant_values=fill)

    fills = {"zone": -1, "stand": -1}
    terms = {f.name: filled(getattr(own, f.name), fills.get(f.name, 0)) for f in fields(Terms)}
    index = np.append(own.index, -1 - np.arange(others))
    whole = Terms(**terms | {"index": index, "area": model.origin.area})  # type: ignore[arg-type]
    return whole, filled(drawn, 0)
