"""Opening the tables and map layers that a table study names, with a record of each."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geonudge.data.catalog import resolve
from geonudge.data.columns import Table
from geonudge.data.conversions import read_values
from geonudge.data.distances import outline_tree
from geonudge.data.features import inputs_of, select_features
from geonudge.data.fields import DistanceField, Field, RasterField, feature_field
from geonudge.data.files import reachable, suffix
from geonudge.data.joins import JoinReport, join
from geonudge.data.locations import LONLAT, read_lonlat
from geonudge.data.locators import Gazetteer, Polygons
from geonudge.data.publishers import READERS
from geonudge.data.rasters import RasterSampler
from geonudge.data.readers import is_set
from geonudge.data.records import Source
from geonudge.data.regions import refuse_overlaps
from geonudge.data.sources import is_vector
from geonudge.data.tables import DELIMITED, WORKBOOKS, read_table
from geonudge.data.vectors import describe, read_vector
from geonudge.errors import InputError
from geonudge.study import Layer, Study
from geonudge.study.tables import Surrounding
from geonudge.study.tables import Table as TableKeys

_OUTLINE_SPACING_M = 5


@dataclass
class TableSources:
    """Opens a table study's inputs. Layers on the same features share one index."""

    study: Study
    opened: list[Source] = field(default_factory=list)
    joins: list[JoinReport] = field(default_factory=list)
    _raster_notes: list[str] = field(default_factory=list)
    _tables: list[Table] = field(default_factory=list)
    _features: dict[Any, Table] = field(default_factory=dict)
    _locators: dict[Table, Polygons | Gazetteer] = field(default_factory=dict)

    @property
    def notes(self) -> list[str]:
        notes = [note for table in self._tables for note in table.notes]
        return list(dict.fromkeys([*notes, *self._raster_notes, *map(str, self.joins)]))

    def resolve(self, keys: Any, name: str, role: str) -> Any:
        """The keys of a table or vector layer, ready to read, and recorded as an input."""
        keys = resolve(keys, self.study)
        self._record(name, role, inputs_of(keys))
        return keys

    def _record(self, name: str, role: str, items: Iterable[Any]) -> None:
        self.opened += [Source(name, role, item, self.study.folder) for item in items]

    def table(self, keys: TableKeys | Surrounding, wanted: list[str]) -> Table:
        """The table of resolved `keys`."""
        if keys.data is not None:
            if not isinstance(keys.data, pd.DataFrame):
                raise InputError(f"a {type(keys.data).__name__} is no table. Give a DataFrame.")
            table = read_table(keys.data)
        elif not isinstance(keys.path, str):
            raise InputError(f"a table is one file, not {keys.path}. Give one `path`.")
        elif keys.reader is not None:
            table = READERS[keys.reader](reachable(keys.path))
        else:
            part = getattr(keys, "sheet", None) or keys.layer
            table = read_table(reachable(keys.path), wanted, part=part)
        self._tables.append(table)
        return table

    def field(self, layer: Layer, name: str, role: str, kind: str | None) -> Field:
        """A map layer, to be read at points. For `kind`, see `read_values`."""
        layer = resolve(layer, self.study)
        if not (is_vector(layer) or _is_tabular(layer)):
            sampler = RasterSampler(layer, self.study)
            self._record(name, role, sampler.layer.inputs)
            self._raster_notes += sampler.notes
            return RasterField(sampler)
        self._record(name, role, inputs_of(layer))
        if layer.derive == "distance":
            return _distances(layer)
        features = self._features_of(layer)
        if isinstance(layer, Surrounding) and layer.table is not None:
            values = self._joined(layer, features, name)
        elif role == "zones":
            values = _zone_names(features, layer)
        elif layer.field is not None:
            values = read_values(features, layer.field, layer, kind)
        elif kind == "mask":
            values = pd.Series(np.ones(len(features)))
        else:
            columns = ", ".join(map(str, features.frame.columns.drop("geometry", errors="ignore")))
            raise InputError(f"{features.label} needs `field`, to say which to read of: {columns}.")
        if kind == "mask" and (kept := is_set(values.to_numpy())).any() and not kept.all():
            # A polygon that is not set must not hide a larger one that is.
            features, values = replace(features, frame=features.frame[kept]), values[kept]
        return feature_field(self._locator_of(features, layer), values, layer)

    def shapes(self, layer: Layer) -> Any:
        """A GeoDataFrame in WGS 84 with one shape for each `name`, or None for a raster."""
        layer = resolve(layer, self.study)
        if not is_vector(layer):
            return None
        features = self._features_of(layer)
        names = _zone_names(features, layer).to_numpy()
        refuse_overlaps(features.frame.geometry, names, features.label)
        shapes = features.frame.geometry.to_frame("geometry").assign(name=names)
        return shapes.dissolve("name", sort=False).reset_index().to_crs(LONLAT)

    def _features_of(self, layer: Layer) -> Table:
        """The attributes and geometry of a resolved vector layer or gazetteer."""
        identity = (layer.path, layer.layer, layer.crs, id(layer.data))
        if identity not in self._features:
            if isinstance(layer, Surrounding) and _is_tabular(layer):
                place = (layer.location.x, layer.location.y) if layer.location else ()
                table = self.table(layer, [n for n in (layer.key, layer.field, *place) if n])
            else:
                table = replace(read_table(read_vector(layer)), label=describe(layer))
                self._tables.append(table)
            self._features[identity] = table
        return self._features[identity]

    def _locator_of(self, features: Table, layer: Layer) -> Polygons | Gazetteer:
        if features not in self._locators:
            self._locators[features] = _locator(features, layer)
        return self._locators[features]

    def _joined(self, layer: Surrounding, features: Table, name: str) -> pd.Series:
        if layer.key is None or layer.field is None:
            raise InputError("`table` needs `key`, to join by, and `field`, to read. Add them.")
        table_key = layer.table_key or layer.key
        table = self.table(
            self.resolve(layer.table, name, "joined table"), [table_key, layer.field]
        )
        values = read_values(table, layer.field, layer)
        joined, report = join(features, layer.key, table, table_key, values.rename(layer.field))
        self.joins.append(report)
        return joined


def _zone_names(features: Table, layer: Layer) -> pd.Series:
    if layer.field is None:
        return pd.Series(np.arange(1, len(features) + 1)).astype("string")
    return features.categories(layer.field).fillna("(unnamed)")


def _is_tabular(layer: Layer) -> bool:
    if not isinstance(layer, Surrounding):
        return False
    named = isinstance(layer.path, str) and suffix(layer.path) in (*DELIMITED, *WORKBOOKS, ".gz")
    return named or layer.location is not None or layer.reader is not None


def _locator(features: Table, layer: Layer) -> Polygons | Gazetteer:
    location = getattr(layer, "location", None)
    has_geometry = location is None and hasattr(features.frame, "crs")
    if has_geometry and shapely.area(features.frame.geometry.to_numpy()).any():
        return Polygons(features.frame)
    if not isinstance(layer, Surrounding):
        raise InputError(f"{features.label} holds no polygons. Buffer its points or lines.")
    lonlat = read_lonlat(features, location, layer.crs)
    if lonlat is None:
        raise InputError(
            f"{features.label} has no geometry. Add `location`, or give polygons as `path` and "
            "this file as `table`, with a `key`."
        )
    return Gazetteer(lonlat)


def _distances(layer: Layer) -> DistanceField:
    frame = select_features(layer)
    tree = outline_tree(frame.geometry, _OUTLINE_SPACING_M)
    has_areas = shapely.area(frame.geometry.to_numpy()).any()
    return DistanceField(tree, Polygons(frame) if has_areas else None, layer)
