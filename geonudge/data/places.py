"""What any place is like, and whether a point may move there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geonudge.data.fields import Field, ends_at_edges, has_labels, labels_of, read_fields
from geonudge.data.locations import cartesian, move
from geonudge.data.readers import is_set
from geonudge.data.row_reader import RowReader, check_same_names
from geonudge.errors import InputError
from geonudge.nuisance.inputs import MOST_LEVELS
from geonudge.study import Study


@dataclass(frozen=True)
class Surrounding:
    """A layer read around points. A categorical one gives an indicator for each of its `levels`."""

    name: str
    field: Field
    levels: tuple[str, ...]
    circular: bool

    @property
    def names(self) -> list[str]:
        if self.levels:
            return [f"{self.name}={level}" for level in self.levels]
        return [f"{self.name}_sin", f"{self.name}_cos"] if self.circular else [self.name]

    def columns(self, values: np.ndarray) -> list[np.ndarray]:
        if self.levels:
            unknown = np.where(np.isnan(values), np.nan, 0)
            codes = pd.Index(self.levels).get_indexer(labels_of(self.field, values))
            return [(codes == code) + unknown for code in range(len(self.levels))]
        if self.circular:
            return [np.sin(np.radians(values)), np.cos(np.radians(values))]
        return [values]


@dataclass(frozen=True)
class Places:
    """The ground that points move over. Points are (n, 2) longitudes and latitudes, or NaN.

    It can be pickled, and shared between threads.
    """

    surroundings: tuple[Surrounding, ...] = ()
    eligible: tuple[Field, ...] = ()
    exclude: tuple[Field, ...] = ()

    move = staticmethod(move)
    cartesian = staticmethod(cartesian)

    @property
    def names(self) -> tuple[str, ...]:
        """The columns of `describe`, by surrounding in alphabetical order."""
        return tuple(name for around in self.surroundings for name in around.names)

    @property
    def encoding(self) -> dict[str, Any]:
        """The levels of each surrounding, none for an amount."""
        return {s.name: list(s.levels) for s in self.surroundings}

    @property
    def outlines_land(self) -> bool:
        """Whether a layer says where points can stand, and so keeps them out of the sea."""
        return bool(self.eligible) or any(ends_at_edges(s.field) for s in self.surroundings)

    def describe(self, lonlat: np.ndarray) -> np.ndarray:
        """(n, s) float64 surroundings, NaN where unknown."""
        values = read_fields([around.field for around in self.surroundings], lonlat)
        pairs = zip(self.surroundings, values, strict=True)
        columns = [column for around, value in pairs for column in around.columns(value)]
        return np.stack(columns, axis=1) if columns else np.empty((len(lonlat), 0))

    def allowed(self, lonlat: np.ndarray) -> np.ndarray:
        """(n,) whether each point is inside every `eligible` layer and no `exclude` layer."""
        eligible, exclude = read_fields(self.eligible, lonlat), read_fields(self.exclude, lonlat)
        return passes(eligible, exclude, len(lonlat))


def open_places(study: Study, reader: RowReader, encoding: dict[str, Any] | None) -> Places:
    """The study's surroundings and map masks, with the levels of any `encoding`."""
    check_same_names("surroundings", study.surroundings, encoding)
    surroundings = []
    for name in sorted(study.surroundings):
        layer = study.surroundings[name]
        field = reader.field(layer, "surroundings", name, None)
        values = field.read(reader.placed("surroundings"))
        if np.isnan(values).all():
            raise InputError(f"surroundings.{name} has no value at any point. Check its `field`.")
        levels = encoding and encoding[name]
        if encoding is None and (layer.categorical or has_labels(field)):
            levels = sorted(labels_of(field, values).value_counts().index[:MOST_LEVELS])
        if has_labels(field) and not levels:
            raise InputError(f"surroundings.{name} holds text, where the fit had numbers. Mend it.")
        surroundings.append(Surrounding(name, field, tuple(levels or ()), layer.circular))
    eligible, exclude = (
        tuple(
            reader.field(mask, role, role, "mask", may_miss=True)
            for mask in getattr(study, role)
            if mask.column is None
        )
        for role in ("eligible", "exclude")
    )
    places = Places(tuple(surroundings), eligible, exclude)
    if not places.outlines_land:
        reader.table.notes.append(
            "No layer shows where the land ends, so moves are kept close to other points, and a "
            "few may still end just offshore. Add polygons of the land under `eligible`."
        )
    return places


def passes(eligible: Sequence[np.ndarray], exclude: Sequence[np.ndarray], count: int) -> np.ndarray:
    """(count,) where all of the `eligible` masks are set, and none of the `exclude` masks."""
    tests = [*map(is_set, eligible), *(~is_set(mask) for mask in exclude)]
    return np.logical_and.reduce([np.ones(count, dtype=bool), *tests])
