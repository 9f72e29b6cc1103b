"""Reading vector files and GeoDataFrames."""

import hashlib
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from geonudge.data.bands import check_degrees, choose_crs
from geonudge.data.files import reachable, suffix
from geonudge.errors import InputError
from geonudge.study.layers import Layer
from geonudge.study.section import as_tuple, suggest


def describe(layer: Layer) -> str:
    """What to call a vector layer in messages."""
    return ", ".join(as_tuple(layer.path)) if layer.path else "the GeoDataFrame"


def read_vector(layer: Layer) -> gpd.GeoDataFrame:
    """The features of a resolved layer that have a shape, mended, in their own CRS."""
    if layer.data is not None:
        frames = [_placed(layer.data, layer)]
    else:
        frames = [_placed(_read_file(path, layer.layer), layer) for path in as_tuple(layer.path)]
    frame = pd.concat([part.to_crs(frames[0].crs) for part in frames], ignore_index=True)
    shapes = shapely.force_2d(frame.geometry.to_numpy())
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken])
    return frame.set_geometry(gpd.GeoSeries(shapes, crs=frame.crs, name=frame.geometry.name))


def _placed(frame: gpd.GeoDataFrame | gpd.GeoSeries, layer: Layer) -> gpd.GeoDataFrame:
    if isinstance(frame, gpd.GeoSeries):
        frame = gpd.GeoDataFrame(geometry=frame)
    if not isinstance(frame, gpd.GeoDataFrame):
        raise InputError(f"{describe(layer)} has no geometry. Give polygons or a raster.")
    frame = frame[shapely.get_num_coordinates(frame.geometry.to_numpy()) > 0]
    if frame.empty:
        raise InputError(f"{describe(layer)} has no features. Export it again, with some.")
    crs = choose_crs(describe(layer), layer.crs, frame.crs)
    check_degrees(describe(layer), crs, frame.total_bounds)
    return frame.set_crs(crs.to_wkt(), allow_override=True) if layer.crs else frame


def _read_file(path: str, name: str | None) -> gpd.GeoDataFrame:
    local = reachable(path)
    try:
        if suffix(path) in (".parquet", ".geoparquet"):
            return gpd.read_parquet(local)
        names = [found for found, kind in pyogrio.list_layers(local) if kind is not None]
        if name in names or (name is None and len(names) <= 1):
            return pyogrio.read_dataframe(local, layer=name or next(iter(names), None))
    except (DataSourceError, DataLayerError, OSError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read as a vector file ({error}). Export it as a GeoPackage."
        ) from None
    problem = f"has no layer {name!r}" if name else f"has {len(names)} layers: add `layer`"
    raise InputError(f"{path} {problem}. {suggest(name or '', names)}")


def read_field(frame: gpd.GeoDataFrame, field: str, holder: str) -> pd.Series:
    """An attribute by its name, in any case."""
    names = [name for name in frame.columns if name != frame.geometry.name]
    matches = [field] if field in names else [n for n in names if str(n).lower() == field.lower()]
    if len(matches) != 1:
        raise InputError(f"{holder} has no field {field!r}. {suggest(field, names)}")
    return frame[matches[0]]


def vector_files(layer: Layer) -> tuple[str, ...]:
    """The files that hold a layer, a shapefile's parts among them."""
    files = [reachable(path) for path in as_tuple(layer.path or ())]
    parts = [
        Path(path).with_suffix(ending)
        for path in files
        for ending in (".dbf", ".prj", ".cpg")
        if suffix(path) == ".shp"
    ]
    return (*files, *(str(part) for part in parts if part.exists()))


def frame_checksum(frame: gpd.GeoDataFrame | gpd.GeoSeries) -> str:
    """The SHA-256 of features in memory."""
    text = pd.DataFrame(frame.to_wkb(hex=True)).to_csv()
    return hashlib.sha256(f"{frame.crs}\n{text}".encode()).hexdigest()
