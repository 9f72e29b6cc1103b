"""A table study's inputs as arrays, with one entry for each row, in the table's order."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geonudge.data.channels import Channel
from geonudge.data.files import naming
from geonudge.data.joins import JoinReport
from geonudge.data.locations import read_lonlat
from geonudge.data.places import Places, open_places, passes
from geonudge.data.readers import is_set
from geonudge.data.records import Source, record
from geonudge.data.row_covariates import encode_covariates, read_covariates
from geonudge.data.row_reader import RowReader
from geonudge.data.table_sources import TableSources
from geonudge.errors import InputError
from geonudge.study import Layer, Study
from geonudge.study.section import suggest

_LONLAT = ("longitude", "latitude")


@dataclass(frozen=True, eq=False)
class Rows:
    """Arrays are (n,) unless stated. Floats are NaN in the gaps. What is not given is None."""

    treatment: np.ndarray
    """(n, d) float64. For moves, longitude and latitude."""
    treatment_names: tuple[str, ...]
    outcome: np.ndarray | None
    outcome_name: str | None
    units: dict[str, str]
    covariates: np.ndarray
    """(n, c) float32, all finite."""
    channels: tuple[Channel, ...]
    encoding: dict[str, Any]
    """JSON values. Pass them to `open_rows` to get the same channels from another table."""
    cluster: np.ndarray | None
    negative_control: np.ndarray | None
    cost: np.ndarray | None
    benefit: np.ndarray | None
    compare: np.ndarray | None
    """(n, d) the nudges of the user's own plan, 0 for none."""
    zones: np.ndarray | None
    """int32 positions in `zone_names`, -1 outside."""
    zone_names: tuple[str, ...]
    eligible: np.ndarray
    """By the masks alone. For moves, by columns: map layers apply to destinations."""
    trainable: np.ndarray
    lonlat: np.ndarray | None
    """(n, 2) WGS 84 degrees."""
    places: Places | None
    notes: tuple[str, ...]
    joins: tuple[JoinReport, ...]
    layers: tuple[dict[str, Any], ...]
    """{name, role, units, low, high, missing} of what was read, before any gap was filled."""
    _zone_shapes: Any
    _sources: tuple[Source, ...]

    def __len__(self) -> int:
        return len(self.treatment)

    def zone_shapes(self) -> Any:
        """A GeoDataFrame in WGS 84 with each zone's `name`, or None unless zones are polygons."""
        return self._zone_shapes

    def inputs(self) -> list[dict[str, Any]]:
        """{name, role, path, sha256} of every input."""
        return [dict(entry) for entry in self._inputs]

    @cached_property
    def _inputs(self) -> list[dict[str, Any]]:
        return record(self._sources)


def open_rows(study: Study, encoding: dict[str, Any] | None = None) -> Rows:
    """Read a table study. With an earlier table's `encoding`, the channels are that table's."""
    if encoding and ("places" not in encoding or (encoding["places"] is None) == study.moves):
        raise InputError(
            "the models were fitted on another kind of study (rasters, columns or moves). "
            "Give a study of the same kind, or run this one anew."
        )
    reader = _open_reader(study)
    count = len(reader.table)
    treatment = _treatment(study, reader, must_vary=encoding is None)
    outcome = {name: reader.numbers(keys, "outcome", name) for name, keys in study.outcome.items()}
    places = open_places(study, reader, encoding and encoding["places"]) if study.moves else None
    around = dict(zip(places.names, places.describe(treatment).T, strict=True)) if places else {}
    covariates = read_covariates(study, reader, around, encoding and encoding["covariates"])
    encoded = encode_covariates(covariates, count, encoding and encoding["covariates"])
    zones, zone_names, zone_shapes = _zones(study, reader)
    eligible, exclude = (
        [reader.mask(mask, role) for mask in getattr(study, role) if mask.column or not places]
        for role in ("eligible", "exclude")
    )
    within = [reader.mask(study.train_within, "train_within")] if study.train_within else []
    control = study.negative_control
    units = _units(study)
    by_role = {
        "treatment": dict(zip(_LONLAT if places else study.treatment, treatment.T, strict=True)),
        "outcome": outcome,
        "covariates": {covariate.name: covariate.values for covariate in covariates},
        "surroundings": around,
    }
    return Rows(
        treatment=treatment,
        treatment_names=study.treatment_names,
        outcome=next(iter(outcome.values()), None),
        outcome_name=next(iter(outcome), None),
        units=units,
        covariates=encoded.values,
        channels=encoded.channels,
        encoding={"covariates": encoded.encoding, "places": places and places.encoding},
        cluster=_cluster(study, reader),
        negative_control=None if control is None else reader.numbers(control, "negative_control"),
        cost=_amounts(study.budget.cost, "budget.cost", reader),
        benefit=_amounts(study.benefit, "benefit", reader),
        compare=_compare(study, reader),
        zones=zones,
        zone_names=zone_names,
        eligible=passes(eligible, exclude, count),
        trainable=passes(within, [], count),
        lonlat=reader.lonlat,
        places=places,
        notes=(*reader.sources.notes, *encoded.notes),
        joins=tuple(reader.sources.joins),
        layers=tuple(_summaries(by_role, units)),
        _zone_shapes=zone_shapes,
        _sources=tuple(reader.sources.opened),
    )


def inspect_rows(rows: Rows) -> dict[str, Any]:
    """Each column's range and share of gaps, and a ledger of the rows dropped.

    The ledger's reasons are exclusive, and add up to `total` less `eligible`.
    """
    tests = {"no treatment" if rows.places is None else "no coordinates": _gaps(rows.treatment)}
    unknown = _gaps(rows.places.describe(rows.treatment) if rows.places else None)
    tests |= {
        "no surroundings": unknown,
        "no cost": _gaps(rows.cost),
        "no benefit": _gaps(rows.benefit),
    }
    tests["masked out"] = ~rows.eligible
    left, ledger = np.ones(len(rows), dtype=bool), []
    for reason, lost in tests.items():
        if (left & lost).any():
            ledger.append({"reason": reason, "units": int((left & lost).sum())})
        left &= ~lost
    trainable = rows.trainable & ~_gaps(rows.treatment) & ~_gaps(rows.outcome)
    return {
        "layers": list(rows.layers),
        "ledger": ledger,
        "total": len(rows),
        "eligible": int(left.sum()),
        "trainable": 0 if rows.outcome is None else int((trainable & ~unknown).sum()),
        "sampled": False,
    }


def _gaps(values: np.ndarray | None) -> np.ndarray:
    return np.array(False) if values is None else np.isnan(np.column_stack([values])).any(axis=1)


def _open_reader(study: Study) -> RowReader:
    layers = [*study.treatment.values(), *study.outcome.values(), *study.covariates.values()]
    place = [study.location.x, study.location.y] if study.location else []
    sources = TableSources(study)
    with naming("table"):
        keys = sources.resolve(study.table, "table", "table")
        table = sources.table(keys, [layer.column for layer in layers if layer.column] + place)
    return RowReader(table, read_lonlat(table, study.location, keys.crs), sources)


def _treatment(study: Study, reader: RowReader, *, must_vary: bool) -> np.ndarray:
    if study.moves:
        treatment = reader.placed("`treatment: location`")
    else:
        columns = [reader.numbers(keys, "treatment", n) for n, keys in study.treatment.items()]
        treatment = np.column_stack(columns)
    for name, values in zip(_LONLAT if study.moves else study.treatment, treatment.T, strict=True):
        if must_vary and np.nanmin(values) == np.nanmax(values):
            raise InputError(
                f"treatment: {name!r} is constant ({np.nanmax(values):g}) in {reader.table.label}, "
                "so nothing shows what a change does. Give rows in which it varies."
            )
    return treatment


def _cluster(study: Study, reader: RowReader) -> np.ndarray | None:
    if study.cluster is None:
        return None
    with naming("cluster"):
        labels = reader.table.categories(study.cluster)
    if labels.nunique() < 2:
        raise InputError(f"cluster: {study.cluster!r} needs several values. Choose another column.")
    if gaps := labels.isna().sum():
        reader.table.notes.append(f"{gaps:,} rows lack {study.cluster!r}, and form one cluster.")
    return pd.factorize(labels, use_na_sentinel=False)[0]


def _amounts(layer: Layer | float | None, role: str, reader: RowReader) -> np.ndarray | None:
    if not isinstance(layer, Layer):
        return None if layer is None else np.full(len(reader.table), layer)
    amounts = reader.numbers(layer, role)
    for position in np.flatnonzero(amounts < 0):
        raise InputError(
            f"{role} is {amounts[position]:g} in row {reader.table.frame.index[position]} of "
            f"{reader.table.label}. It cannot be negative: correct it, or leave it empty."
        )
    return amounts


def _compare(study: Study, reader: RowReader) -> np.ndarray | None:
    if study.compare is None:
        return None
    plan, names = study.compare, study.treatment_names
    if plan.nudge is not None and np.size(plan.nudge) == len(names):
        return np.outer(is_set(reader.mask(plan, "compare")), plan.nudge).astype(float)
    if plan.nudge is not None or len(names) > 1:
        raise InputError(f"compare: give `nudge`, with one number for each of: {', '.join(names)}.")
    return np.nan_to_num(reader.numbers(plan, "compare"))[:, None]


def _zones(study: Study, reader: RowReader) -> tuple[np.ndarray | None, tuple[str, ...], Any]:
    if study.zones is None:
        return None, (), None
    labels = reader.values(study.zones, "zones", "zones", "categories")
    shapes = None if study.zones.column else reader.sources.shapes(study.zones)
    names = sorted(labels.dropna().unique()) if shapes is None else list(shapes["name"])
    limits = study.zones.model_dump(exclude=set(Layer.model_fields)).values()
    named = {name for limit in limits if isinstance(limit, dict) for name in limit}
    for name in sorted(named - set(names)):
        raise InputError(f"zones: there is no zone {name!r}. {suggest(name, names)}")
    return pd.Index(names).get_indexer(labels).astype(np.int32), tuple(names), shapes


def _units(study: Study) -> dict[str, str]:
    layers = study.treatment | study.outcome | study.covariates | study.surroundings
    stated = {name: layer.units for name, layer in layers.items() if layer.units}
    return stated | study.units | dict.fromkeys(study.treatment_names * study.moves, "m")


def _summaries(by_role: dict[str, Any], units: dict[str, str]) -> Iterator[dict[str, Any]]:
    for role, columns in by_role.items():
        for name, cells in columns.items():
            values = pd.Series(cells)
            ranged = pd.api.types.is_numeric_dtype(values) and values.notna().any()
            yield {
                "name": name,
                "role": role,
                "units": units.get(name, ""),
                "low": float(values.min()) if ranged else None,
                "high": float(values.max()) if ranged else None,
                "missing": float(values.isna().mean()),
            }
