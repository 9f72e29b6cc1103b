"""Layers that have a value at any point: polygons, gazetteers, distances and rasters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from geonudge.data.cells import TEXT
from geonudge.data.locations import cartesian
from geonudge.data.locators import Gazetteer, Polygons
from geonudge.study import Layer, Study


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
    """Metres to the nearest feature: 0 inside a polygon."""

    outlines: KDTree
    areas: Polygons | None

    def read(self, lonlat: np.ndarray) -> np.ndarray:
        metres = np.where(np.isnan(lonlat).any(axis=1), np.nan, 0)
        outside = metres == 0
        if self.areas is not None:
            outside &= self.areas.locate(lonlat) < 0
        metres[outside] = self.outlines.query(cartesian(lonlat[outside]))[0]
        return metres


@dataclass(frozen=True, eq=False)
class RasterField:
    """The value of the pixel under a point."""

    layer: Layer
    study: Study

    def read(self, lonlat: np.ndarray) -> np.ndarray:
        from geonudge.data.rasters import sample_raster

        return sample_raster(self.layer, self.study, *lonlat.T).astype(float)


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


def feature_field(
    locator: Polygons | Gazetteer, values: pd.Series, fill: float | None = None
) -> FeatureField:
    """The field in which each feature has its one of `values`, and other ground has `fill`."""
    if pd.api.types.is_numeric_dtype(values):
        return FeatureField(locator, np.append(values, np.nan if fill is None else fill))
    outside = pd.Series([None if fill is None else f"{fill:.15g}"], dtype=values.dtype)
    codes, labels = pd.factorize(pd.concat([values, outside]))
    return FeatureField(locator, np.where(codes < 0, np.nan, codes), tuple(labels))


def labels_of(field: Field, values: np.ndarray) -> pd.Series:
    """(n,) the categories that a field's values stand for."""
    codes, distinct = pd.factorize(values)
    known = field.labels if isinstance(field, FeatureField) else None
    names = [f"{value:.15g}" if known is None else known[int(value)] for value in distinct]
    return pd.Series(pd.array(names, dtype=TEXT).take(codes, allow_fill=True))


def has_labels(field: Field) -> bool:
    return isinstance(field, FeatureField) and field.labels is not None
