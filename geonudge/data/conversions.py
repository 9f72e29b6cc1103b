"""A column's values as a study's keys convert them: scaled, bounded, or made into a mask."""

import numpy as np
import pandas as pd

from geonudge.data.columns import Table
from geonudge.data.joins import plain_keys
from geonudge.data.readers import label_text
from geonudge.errors import InputError
from geonudge.study import Layer
from geonudge.study.section import suggest


def read_values(table: Table, name: str, layer: Layer, kind: str | None = None) -> pd.Series:
    """(n,) a column as the layer's keys convert it: float64, or labels.

    `kind` is "numbers", "mask", "categories" or "tags"; by default the layer and its cells decide.
    """
    if layer.values is not None:
        return _membership(table, name, layer.values)
    if kind == "tags" or layer.tags or layer.embedding:
        return table.labels(name)
    if kind == "categories" or (kind is None and layer.categorical):
        labels = table.categories(name)
        return labels.mask(labels.isin(list(map(label_text, layer.nodata))))
    converts = {"scale", "offset", "valid", "above", "below", "circular"} & layer.model_fields_set
    values = pd.Series(table.numbers(name)) if kind or converts else table.values(name)
    return converted(values, layer) if pd.api.types.is_numeric_dtype(values) else values


def converted(stored: pd.Series, layer: Layer) -> pd.Series:
    """The numbers after `nodata`, `scale`, `offset`, `valid`, `fill`, `above` and `below`."""
    values = stored.mask(stored.isin(layer.nodata)) * (layer.scale or 1) + (layer.offset or 0)
    low, high = layer.valid or (None, None)
    values = values.where(values == values.clip(low, high))
    if layer.fill is not None:
        values = values.fillna(layer.fill)
    if layer.above is not None or layer.below is not None:
        above = -np.inf if layer.above is None else layer.above
        below = np.inf if layer.below is None else layer.below
        values = values.between(above, below, "neither").astype(float).where(values.notna())
    return values


def _membership(table: Table, name: str, chosen: tuple[float | str, ...]) -> pd.Series:
    labels = table.labels(name)
    wanted = plain_keys(pd.Series(map(label_text, chosen), dtype=labels.dtype))
    keys = plain_keys(labels)
    for absent in wanted[~wanted.isin(keys)]:
        hint = suggest(absent, labels.dropna().unique())
        raise InputError(f"{table.label}: no row has {name} = {absent!r}. {hint}")
    return keys.isin(wanted).astype(float).where(labels.notna())
