"""The keys that only a table study has."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, Literal

from geonudge.study.actions import NUDGE_KINDS
from geonudge.study.layers import Crs, Input, Layer, is_number
from geonudge.study.quantities import METRES, parse_quantity
from geonudge.study.section import PathText, Section, as_tuple

MAP_SUFFIXES = (
    *(".gpkg", ".shp", ".geojson", ".json", ".fgb", ".kml", ".gml", ".gdb", ".zip", ".parquet"),
    *(".tif", ".tiff", ".jp2", ".vrt", ".nc", ".zarr"),
)
# Nobody moves a shop by a few metres: a smaller bare number is meant as kilometres or degrees.
_LEAST_BARE_METRES = 50

ReaderName = Literal["irs_soi", "yelp", "gazetteer"]


class Table(Input):
    """A CSV, Parquet, JSON Lines, xlsx or vector file."""

    path: PathText | None = None
    sheet: str | None = None
    """The sheet of a workbook that holds several."""
    layer: str | None = None
    """The layer of a vector file that holds several."""
    reader: ReaderName | None = None
    """Reads the file as its publisher lays it out."""


class Location(Section):
    """The columns that hold each row's coordinates."""

    x: str
    y: str
    crs: Crs = "EPSG:4326"


class Surrounding(Layer):
    """What a place is like: polygons, polygons or a gazetteer joined to a table, or a raster."""

    table: Table | None = None
    """A table that holds `field`, joined to the polygons or gazetteer by `key`."""
    key: str | None = None
    """The attribute of the polygons or gazetteer to join by."""
    table_key: str | None = None
    """The table's column to join by, if it is not named like `key`."""
    location: Location | None = None
    """The coordinate columns of a gazetteer."""
    reader: ReaderName | None = None
    """Reads a gazetteer as its publisher lays it out."""


def name_columns(keys: Mapping[str, Any]) -> dict[str, Any]:
    """A table study's keys, with each bare name spelled out as {column: name}."""
    keys = dict(keys)
    moves = keys.get("treatment") in ("location", ["location"])
    for role in keys.keys() & {"treatment", "outcome", "covariates"}:
        keys[role] = _named(keys[role])
    for role in keys.keys() & {"negative_control", "benefit", "compare", "zones", "train_within"}:
        keys[role] = _column_or_map(keys[role])
    for role in keys.keys() & {"eligible", "exclude"}:
        keys[role] = [_column_or_map(mask) for mask in as_tuple(keys[role])]
    budget, nudge = keys.get("budget"), keys.get("nudge")
    if isinstance(budget, Mapping) and not is_number(budget.get("cost", 0)):
        keys["budget"] = {**budget, "cost": _column_or_map(budget["cost"])}
    if moves and isinstance(nudge, Mapping):
        keys["nudge"] = {
            key: _metres(value) if key in NUDGE_KINDS else value for key, value in nudge.items()
        }
    return keys


def _named(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping) and "column" not in value:
        return {name: _column(spec, name) for name, spec in value.items()}
    named = {}
    for spec in as_tuple(value):
        spec = _column(spec, "")
        name = spec.column if isinstance(spec, Layer) else spec.get("column")
        if not name or name in named:
            raise ValueError(f"{spec} needs a `column` that is listed only once")
        named[str(name)] = spec
    return named


def _column(spec: Any, name: str) -> Any:
    if isinstance(spec, Mapping):
        return spec if spec.keys() & {"path", "source", "data"} else {"column": name, **spec}
    return spec if isinstance(spec, Layer) else {"column": name if spec is None else str(spec)}


def _column_or_map(spec: Any) -> Any:
    if isinstance(spec, str) and PurePath(spec).suffix.lower() not in MAP_SUFFIXES:
        return {"column": spec}
    if (
        isinstance(spec, Mapping)
        and "field" in spec
        and not spec.keys() & {"path", "source", "data"}
    ):
        return {("column" if key == "field" else key): item for key, item in spec.items()}
    return spec


def _metres(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _metres(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_metres(item) for item in value]
    metres = parse_quantity(value, METRES)
    if is_number(value) and 0 < abs(metres) < _LEAST_BARE_METRES:
        raise ValueError(f"nudge: a move of {value} needs a unit: write {value} km or {value} m")
    return metres
