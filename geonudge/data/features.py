"""Layers made from vector features."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd

from geonudge.data.bands import decode
from geonudge.data.burning import burn, project, shapes_window
from geonudge.data.grid import Grid, Window
from geonudge.data.grid_layers import GridLayer, off_grid
from geonudge.data.provenance import Origin
from geonudge.data.readers import Formula, label_text
from geonudge.data.tables import read_table
from geonudge.data.vectors import describe, read_field, read_vector, vector_files
from geonudge.errors import InputError
from geonudge.study.layers import Layer
from geonudge.study.section import suggest


def feature_layer(keys: Layer, grid: Grid) -> GridLayer:
    """A field's values; with no field or with `values`, 1 on the features and 0 elsewhere."""
    frame = select_features(keys)
    if keys.derive == "distance":
        from geonudge.data.distances import distance

        return GridLayer(distance(frame, grid), grid.window, _origin(keys), inputs_of(keys), "m")
    shapes, window = place_features(frame, keys, grid)
    if keys.field is None or keys.values is not None:
        read = Formula(np.nan_to_num, [burn(shapes, np.ones(len(shapes)), grid)])
        return GridLayer(read, window, _origin(keys), inputs_of(keys))
    values, labels = _numbers(read_field(frame, keys.field, describe(keys)), keys)
    return GridLayer(
        burn(shapes, values, grid), window, _origin(keys), inputs_of(keys), None, labels
    )


def select_features(keys: Layer) -> gpd.GeoDataFrame:
    """The layer's features, or those whose field is among `values`."""
    frame = read_vector(keys)
    if keys.values is None:
        return frame
    if keys.field is None:
        raise InputError(f"`values` needs the `field` of {describe(keys)} to look in.")
    found = read_field(frame, keys.field, describe(keys)).map(label_text, na_action="ignore")
    wanted = [label_text(value) for value in keys.values]
    for value in sorted(set(wanted) - set(found)):
        raise InputError(
            f"no feature of {describe(keys)} has {keys.field} = {value!r}. "
            f"{suggest(value, found.dropna().unique())}"
        )
    return frame[found.isin(wanted)]


def place_features(
    frame: gpd.GeoDataFrame, keys: Layer, grid: Grid
) -> tuple[gpd.GeoSeries, Window]:
    """The features in the grid's CRS, and the window around them."""
    shapes = project(frame, grid)
    if (window := shapes_window(shapes, grid)) is None:
        middle = frame.geometry.iloc[[0]].representative_point().to_crs(4326).iloc[0]
        raise off_grid(describe(keys), f"longitude {middle.x:.3f}, latitude {middle.y:.3f}", grid)
    return shapes, window


def inputs_of(keys: Layer) -> tuple[object, ...]:
    return vector_files(keys) if keys.data is None else (keys.data,)


def _origin(keys: Layer) -> Origin:
    name = describe(keys) if keys.data is None else f"GeoDataFrame {id(keys.data)}"
    parts = (name, keys.layer, keys.field, keys.values, keys.derive)
    return Origin(frozenset([" ".join(str(part) for part in parts if part)]))


def _numbers(column: pd.Series, keys: Layer) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """A field's numbers, scaled, or the codes and labels of a field of text."""
    if not pd.api.types.is_numeric_dtype(column) and not keys.categorical:
        # Numbers kept as text follow the rules of a table's cells.
        table = replace(read_table(column.to_frame()), label=describe(keys))
        column = table.values(str(column.name))
    if not pd.api.types.is_numeric_dtype(column):
        codes, labels = pd.factorize(column.map(label_text, na_action="ignore"), sort=True)
        return np.where(codes < 0, np.nan, codes), tuple(labels)
    values = decode(column.to_numpy(float, na_value=np.nan), keys.nodata)
    return values * (keys.scale or 1) + (keys.offset or 0), None
