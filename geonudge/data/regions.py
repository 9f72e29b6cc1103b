"""Zones and stands: named parts of the grid, from polygons or from a raster of labels."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from geonudge.data.grid import Grid
from geonudge.data.grid_layers import GridLayer
from geonudge.data.layers import build_layer
from geonudge.data.limits import MAX_STANDS, MAX_ZONES, refuse_over
from geonudge.data.provenance import Origin
from geonudge.data.readers import Formula, label_text
from geonudge.data.sampling import tiles
from geonudge.data.sources import Sources, is_vector
from geonudge.errors import InputError
from geonudge.study.actions import Zones
from geonudge.study.layers import Layer
from geonudge.study.section import suggest

if TYPE_CHECKING:
    import geopandas as gpd

# Neighbours digitised apart overlap in slivers; more than this share of a zone is no sliver.
_SLIVER = 0.02
_UNNAMED = "(unnamed)"


@dataclass(frozen=True)
class Regions:
    layer: GridLayer
    """Reads each pixel's position in `names`, NaN outside."""
    names: tuple[str, ...]
    shapes: Callable[[], "gpd.GeoDataFrame"]


def open_regions(keys: Layer, sources: Sources, grid: Grid) -> Regions:
    """The zones or stands of a resolved layer that lie on the grid, or that a limit names."""
    limits = [getattr(keys, key) for key in keys.model_fields_set - Layer.model_fields.keys()]
    named = {name for limit in limits if isinstance(limit, dict) for name in limit}
    if is_vector(keys):
        regions = _from_polygons(keys, grid, named)
    else:
        regions = _from_labels(keys, sources, grid)
    for name in sorted(named - set(regions.names)):
        raise InputError(f"there is no zone {name!r}. {suggest(name, regions.names)}")
    return regions


def _refuse_too_many(count: int, keys: Layer) -> None:
    limit, what = (MAX_ZONES, "zones") if isinstance(keys, Zones) else (MAX_STANDS, "stands")
    refuse_over(count, limit, what, "Check that the layer holds labels, or merge some.")


def _from_polygons(keys: Layer, grid: Grid, named: Collection[str]) -> Regions:
    import pandas as pd
    import shapely

    from geonudge.data.burning import burn, on_grid
    from geonudge.data.features import inputs_of, place_features, select_features
    from geonudge.data.vectors import describe, read_field

    frame = select_features(keys)
    shapes, window = place_features(frame, keys, grid)
    areal = shapely.area(shapes.to_numpy()) > 0
    if not areal.any():
        raise InputError(f"{describe(keys)} holds points or lines. Give polygons.")
    if keys.field is None:
        labels = pd.Series(frame.index + 1, frame.index).map(str)
    else:
        column = read_field(frame, keys.field, describe(keys)).astype(object)
        labels = column.map(label_text, na_action="ignore").fillna(_UNNAMED)
    kept = (on_grid(shapes, grid) | labels.isin(named)) & areal
    shapes, (codes, names) = shapes[kept], pd.factorize(labels[kept])
    _refuse_too_many(len(names), keys)
    if isinstance(keys, Zones):
        refuse_overlaps(shapes, labels[kept].to_numpy(), describe(keys))
    layer = GridLayer(burn(shapes, codes.astype(float), grid), window, Origin(), inputs_of(keys))
    whole = partial(_dissolved, shapes.to_numpy(), codes, tuple(names), grid)
    return Regions(layer, tuple(names), whole)


def refuse_overlaps(shapes: "gpd.GeoSeries", labels: np.ndarray, holder: str) -> None:
    """A pixel counts in one zone only, so the other zone's limit would not hold."""
    import shapely

    polygons = shapes.to_numpy()
    first, second = shapely.STRtree(polygons).query(polygons)
    distinct = (first < second) & (labels[first] != labels[second])
    for pairs in np.array_split(np.flatnonzero(distinct), distinct.sum() // 1000 + 1):
        one, other = polygons[first[pairs]], polygons[second[pairs]]
        smaller = np.minimum(shapely.area(one), shapely.area(other))
        for pair in pairs[shapely.area(shapely.intersection(one, other)) > _SLIVER * smaller]:
            raise InputError(
                f"the zones {labels[first[pair]]!r} and {labels[second[pair]]!r} of {holder} "
                "overlap. Split them so that each place is in one zone."
            )


def _dissolved(
    shapes: np.ndarray, codes: np.ndarray, names: tuple[str, ...], grid: Grid
) -> "gpd.GeoDataFrame":
    import geopandas as gpd

    frame = gpd.GeoDataFrame({"code": codes}, geometry=shapes, crs=grid.crs.to_wkt())
    whole = frame.dissolve("code") if len(frame) > len(names) else frame.sort_values("code")
    return gpd.GeoDataFrame({"name": names}, geometry=whole.geometry.to_numpy(), crs=frame.crs)


def _from_labels(keys: Layer, sources: Sources, grid: Grid) -> Regions:
    layer = build_layer(keys, sources, grid, "classes")
    labels = np.array([])
    for tile in tiles(layer.window):
        values = layer.read(tile)
        labels = np.union1d(labels, values[~np.isnan(values)])
        _refuse_too_many(len(labels), keys)
    for label in labels[labels % 1 != 0]:
        raise InputError(f"the raster holds {label:g}. Give whole numbers as labels, or polygons.")
    if not isinstance(keys, Zones):
        # A background of 0 would otherwise be one huge stand.
        labels = labels[labels != 0]
    if not labels.size:
        raise InputError("the raster has no label on the study's grid. Check the file and band.")
    coded = GridLayer(
        Formula(partial(_codes, labels), [layer.read]), layer.window, Origin(), layer.inputs
    )
    names = tuple(map(label_text, labels.tolist()))
    return Regions(coded, names, partial(_outlines, coded, grid, names))


def _codes(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    codes = np.searchsorted(labels, values).clip(max=len(labels) - 1)
    return np.where(labels[codes] == values, codes, np.nan)


def _outlines(layer: GridLayer, grid: Grid, names: tuple[str, ...]) -> "gpd.GeoDataFrame":
    from affine import Affine
    from rasterio.features import shapes
    from shapely.geometry import shape

    pieces, codes = [], []
    for tile in tiles(layer.window):
        values = np.nan_to_num(layer.read(tile), nan=-1).astype(np.int32)
        # In whole pixels, pieces from neighbouring tiles meet exactly.
        start = Affine.translation(tile[1].start, tile[0].start)
        for outline, code in shapes(values, values >= 0, transform=start):
            pieces.append(shape(outline))
            codes.append(int(code))
    frame = _dissolved(np.array(pieces), np.array(codes), names, grid)
    return frame.set_geometry(frame.affine_transform(grid.transform.to_shapely()))
