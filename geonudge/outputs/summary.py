"""The content of summary.json, and the tables of zones and treated rows."""

import os
from importlib.metadata import version
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from geonudge import __version__
from geonudge.data.rows import Rows
from geonudge.data.scene import Scene
from geonudge.effects.interval import Interval
from geonudge.evidence.verdict import Assessment
from geonudge.maps.mapping import Draft
from geonudge.maps.model import Model
from geonudge.maps.samples import sign_of
from geonudge.maps.store import Status, Store, nudge_names
from geonudge.maps.writing import MEASURES, Tally
from geonudge.outputs.numerals import number
from geonudge.outputs.strays import stray_notes
from geonudge.study import Study

_PACKAGES = ("numpy", "torch", "scipy", "scikit-learn", "rasterio", "xarray", "dask")


def summarise(
    study: Study, data: Rows | Scene, model: Model, draft: Draft, tally: Tally, projects: int | None
) -> dict[str, Any]:
    *treatments, outcome = model.sample.names
    found, statuses = draft.found, tally.statuses
    sums = dict(zip(MEASURES, tally.sums.sum(axis=1), strict=True))
    eligible, treated = statuses[Status.UNSUPPORTED :].sum(), statuses[Status.TREAT]
    raster, own = isinstance(data, Scene), data.inputs()
    strays = stray_notes(model.sample, sign_of(study.goal))
    nudges = zip(draft.menu.atoms, tally.atoms, strict=True)
    return {
        "verdict": found.verdict,
        "message": _message(draft, outcome, treated),
        "reasons": found.reasons,
        "notes": [
            *found.notes,
            *(_without_folder(note, study) for note in data.notes),
            *strays,
            *_notes(study, draft, tally),
        ],
        "prescribed": bool(treated),
        "basis": draft.basis,
        "kind": "raster" if raster else "points" if study.moves else "table",
        "goal": study.goal,
        "method": model.settings["method"],
        "outcome": {"name": outcome, "units": model.units[outcome]},
        "treatments": [{"name": name, "units": model.units[name]} for name in treatments],
        "effect": found.effect.to_dict() | {"standard_error": found.effect.standard_error},
        "effect_predicted": sums["effect"] / eligible,
        "units": {
            "total": statuses.sum(),
            "with_data": statuses[Status.INELIGIBLE :].sum(),
            "eligible": eligible,
            "supported": statuses[Status.NO_ACTION :].sum(),
            "treated": treated,
            "learned_from": len(model.sample),
        },
        "spend": {
            "share": treated / eligible,
            "area_ha": sums["area_ha"] if raster else None,
            "cost": None if study.budget.cost is None else sums["cost"],
        },
        "nudges": None
        if model.settings["method"] == "paper"
        else [{"nudge": atom, "units": count} for atom, count in nudges],
        "projects": projects,
        "evidence": found.evidence
        | {"stability": {"mean_treated": sums["stability"] / treated} if treated else None},
        "joins": []
        if isinstance(data, Scene)
        else [_without_folder(str(j), study) for j in data.joins],
        "terms": terms_of(study),
        "inputs": own
        + [item | {"role": f"learned {item['role']}"} for item in model.inputs if item not in own],
        "seed": draft.menu.seed,
        "versions": {"geonudge": __version__} | {name: version(name) for name in _PACKAGES},
    }


def terms_of(study: Study) -> dict[str, Any]:
    """The numbers that say how much a plan may do, without the layers that say where."""
    keys = {
        "budget": {"share", "area", "total", *["cost"] * isinstance(study.budget.cost, float)},
        "projects": {"min_area", "max_area"},
        "zones": {f"{end}_{key}" for end in ("min", "max") for key in ("share", "area", "total")},
    }
    return study.model_dump(mode="json", include=keys | {"nudge": True, "gamma": True})  # type: ignore[arg-type]


def inherited(summary: dict[str, Any], study: Study) -> Assessment | None:
    """The evidence in a run's `summary`, if `study` asks for as much as that run did."""
    terms = terms_of(study)
    if summary["terms"] != terms | {"nudge": terms["nudge"] or summary["terms"]["nudge"]}:
        return None
    # The same hectares or money are another share of other land.
    if study.budget.area is not None or study.budget.total is not None:
        return None
    evidence = dict(summary["evidence"])
    if rivals := evidence.get("comparisons"):
        evidence["comparisons"] = {name: rivals[name] for name in rivals if name != "drawn"}
    return Assessment(Interval(**summary["effect"]), evidence, summary["reasons"])


def zone_table(study: Study, data: Rows | Scene, draft: Draft, tally: Tally) -> pd.DataFrame | None:
    if study.zones is None:
        return None
    sums = dict(zip(MEASURES, tally.sums[:, 1:], strict=True))
    eligible, treated = draft.eligible[0, 1:].astype(int), sums["units"].astype(int)
    table = pd.DataFrame(
        {
            "name": data.zone_names,
            "eligible": eligible,
            "treated": treated,
            "share": treated / eligible.clip(1),
            "area_ha": sums["area_ha"] if isinstance(data, Scene) else np.nan,
            "cost": np.nan if study.budget.cost is None else sums["cost"],
            "effect": sums["effect"] / treated.clip(1),
        }
    )
    shapes = data.zone_shapes()
    if shapes is None:
        return table
    return gpd.GeoDataFrame(table, geometry=shapes.geometry.to_numpy(), crs=shapes.crs)


def treated_rows(rows: Rows, url: str) -> pd.DataFrame:
    """A table's treated rows, by priority."""
    store, names = Store(url), nudge_names(rows.treatment_names)
    columns = ["effect", "cost", "stability", *names]
    stored = ["status", "priority", *(name for name in columns if name in store)]
    maps = pd.DataFrame(store.read((slice(0, len(rows)),), stored))
    maps = maps[maps["status"] == Status.TREAT]
    maps = maps.sort_values("priority", ascending=False, kind="stable")
    table = maps.reindex(columns=columns).astype(float).rename_axis("row").reset_index()
    table.insert(0, "rank", np.arange(1, len(table) + 1))
    if rows.lonlat is not None:
        table[["lon", "lat"]] = origins = rows.lonlat[table["row"]]
        if rows.places is not None:
            table[["to_lon", "to_lat"]] = rows.places.move(origins, table[names].to_numpy())
    return table


def _without_folder(text: str, study: Study) -> str:
    """Reports get passed around, and need not say where on whose machine the files lay."""
    return text.replace(f"{study.folder.resolve()}{os.sep}", "")


def _message(draft: Draft, outcome: str, treated: int) -> str:
    found, effect = draft.found, draft.found.effect
    if found.reasons:
        ending = (
            "The map is the models' best guess, and is not backed by the evidence."
            if draft.prescribed
            else "Nothing is prescribed. To see the best guess, set `require_evidence: false`."
        )
        return f"{found.reasons[0]} {ending}"
    change = (
        f"{'lowers' if effect.estimate < 0 else 'raises'} {outcome} by "
        f"{number(abs(effect.estimate))} on average (95% interval "
        f"{' to '.join(map(number, sorted([abs(effect.low), abs(effect.high)])))})"
    )
    if not treated and draft.plan is None:
        return (
            "No unit here has a nudge that the data support and the bounds allow. Check that the "
            "layers have the units and scale of those that were learned from."
        )
    if not treated:
        return "No unit can be helped within the limits. Raise the budget, or loosen them."
    if draft.basis == "inherited":
        return (
            f"Where the outcome is known, a plan like this one {change}. No outcome is known where "
            "this map lies, so its verdict is inherited and its figures are predictions."
        )
    return (
        f"On data that the models never saw, the plan {change}. This holds if the covariates "
        "include all that drives both the treatment and the outcome."
    )


def _notes(study: Study, draft: Draft, tally: Tally) -> list[str]:
    notes, quotas = [], terms_of(study)["zones"] or {}
    if not draft.prescribed and any(quotas[key] for key in quotas if key.startswith("min_")):
        notes.append("The zones' floors are not met, since nothing is prescribed.")
    unsupported, eligible = tally.statuses[Status.UNSUPPORTED], draft.eligible[0].sum()
    if unsupported >= 0.2 * eligible:
        notes.append(
            f"{unsupported / eligible:.0%} of the eligible units get no nudge because each one "
            "would leave the bounds, or lead to where no like unit was observed."
        )
    return notes
