"""Layers that have a value at any point: polygons, gazetteers, distances and rasters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from geonudge.data.cells import TEXT
from geonudge.data.conversions import converted
from geonudge.data.locations import cartesian
from geonudge.data.locators import Gazetteer, Polygons
from geonudge.data.rasters import RasterSampler
from geonudge.data.readers import label_text
from geonudge.study import Layer


@dataclass(frozen=True, eq=False)
class FeatureField:
    """The value of the feature that a point belongs to."""

    locator: Polygons | Gazetteer
    values: np.ndarray
    """(features + 1,) The last is the value outside them all."""
    labels: tuple[str, ...] | None = None
    """For categories, what each value stands for."""

    def read(self, lonlat: np.ndarray) -> np.ndarray:
        return self.values[self.locator.locate(lonlat)]


@dataclass(frozen=True, eq=False)
class DistanceField:
    """Metres to the nearest feature, 0 inside a polygon, as the `layer`'s keys convert them."""

    outlines: KDTree
    areas: Polygons | None
    layer: Layer

    def read(self, lonlat: np.ndarray) -> np.ndarray:
        metres = np.where(np.isnan(lonlat).any(axis=1), np.nan, 0)
        outside = metres == 0
        if self.areas is not None:
            outside &= self.areas.locate(lonlat) < 0
        metres[outside] = self.outlines.query(cartesian(lonlat[outside]))[0]
        return converted(pd.Series(metres), self.layer).to_numpy()


@dataclass(frozen=True, eq=False)
class RasterField:
    """The value of the pixel under a point."""

    sampler: RasterSampler

    def read(self, lonlat: np.ndarray) -> np.ndarray:
        return self.sampler(*lonlat.T)


Field = FeatureField | DistanceField | RasterField


def read_fields(fields: Sequence[Field], lonlat: np.ndarray) -> list[np.ndarray]:
    """(n,) values of each field, NaN where unknown. Fields on the same shapes share a search."""
    locators = {field.locator for field in fields if isinstance(field, FeatureField)}
    found = {locator: locator.locate(lonlat) for locator in locators}
    return [
        field.values[found[field.locator]]
        if isinstance(field, FeatureField)
        else field.read(lonlat)
        for field in fields
    ]


def covers(field: Field, lonlat: np.ndarray) -> np.ndarray:
    """(n,) whether each point lies on the layer."""
    if isinstance(field, FeatureField):
        return field.locator.locate(lonlat) >= 0
    return ~np.isnan(field.read(lonlat))


def ends_at_edges(field: Field) -> bool:
    """Whether the layer is polygons, with no value outside them."""
    return (
        isinstance(field, FeatureField)
        and isinstance(field.locator, Polygons)
        and bool(np.isnan(field.values[-1]))
    )


def feature_field(locator: Polygons | Gazetteer, values: pd.Series, layer: Layer) -> FeatureField:
    """The field in which each feature has its one of `values`, and other ground has any `fill`."""
    if layer.values is not None:
        return FeatureField(locator, np.append(values, 0))
    if pd.api.types.is_numeric_dtype(values):
        return FeatureField(locator, np.append(values, converted(pd.Series([np.nan]), layer)))
    outside = pd.Series([None if layer.fill is None else label_text(layer.fill)], dtype=TEXT)
    codes, labels = pd.factorize(pd.concat([values, outside]))
    return FeatureField(locator, np.where(codes < 0, np.nan, codes), tuple(labels))


def labels_of(field: Field, values: np.ndarray) -> pd.Series:
    """(n,) the categories that a field's values stand for."""
    codes, distinct = pd.factorize(values)
    known = field.labels if isinstance(field, FeatureField) else None
    names = [label_text(value) if known is None else known[int(value)] for value in distinct]
    return pd.Series(pd.array(names, dtype=TEXT).take(codes, allow_fill=True))


def has_labels(field: Field) -> bool:
    return isinstance(field, FeatureField) and field.labels is not None
