"""The plan's Zarr store: written a tile at a time, read by xarray and by GDAL.

The store is Zarr format 2, consolidated and unsharded, because GDAL 3.6 and 3.10 read no other
kind with its CRS. A chunk is one tile, so a tile is written as whole files, with no lock.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fsspec
import numpy as np
import pyproj
from numcodecs import Zstd

from geonudge.data.grid import Grid
from geonudge.maps.blobs import put, remove_tree

if TYPE_CHECKING:
    import xarray as xr

Slices = tuple[slice, ...]

_CODEC = Zstd(level=1)
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]|[. ]$')


class Status(IntEnum):
    """Why a unit has the nudge it has. An unwritten chunk reads as ``NO_DATA``."""

    NO_DATA = 0
    INELIGIBLE = 1
    UNSUPPORTED = 2
    NO_ACTION = 3
    TREAT = 4


def count_statuses(status: np.ndarray) -> np.ndarray:
    """How many units (5,) have each `Status`."""
    return np.array([np.count_nonzero(status == flag.value) for flag in Status])


@dataclass(frozen=True)
class Variable:
    """One map of the store. Missing values are NaN in floats and 0 in integers."""

    name: str
    long_name: str
    units: str
    dtype: Any = "float32"


def nudge_names(treatments: Iterable[str]) -> list[str]:
    """The name of each treatment's nudge: as a variable, a file and a column.

    A character that some file system forbids becomes ``_``. A name that then repeats an earlier
    one, ignoring case, is numbered.

    >>> nudge_names(["ndvi", "kg/ha", "KG:ha"])
    ['nudge_ndvi', 'nudge_kg_ha', 'nudge_KG_ha_2']
    """
    names: dict[str, str] = {}
    for treatment in treatments:
        name = stem = "nudge_" + _UNSAFE.sub("_", treatment)
        number = 1
        while name.casefold() in names:
            number += 1
            name = f"{stem}_{number}"
        names[name.casefold()] = name
    return list(names.values())


class Store:
    """An existing store, whose description is read once. Safe to share between threads."""

    def __init__(self, url: str | Path) -> None:
        self._files, self._root = fsspec.url_to_fs(str(url))
        self._metadata = json.loads(self._files.cat_file(f"{self._root}/.zmetadata"))["metadata"]

    def __contains__(self, name: str) -> bool:
        return f"{name}/.zarray" in self._metadata

    @property
    def grid(self) -> Grid:
        """The grid of a raster plan."""
        return Grid.from_dict(json.loads(self._metadata[".zattrs"]["grid"]))

    @property
    def tile(self) -> int:
        """The side of a chunk, in pixels."""
        return self._metadata[".zattrs"]["tile"]

    @property
    def shape(self) -> tuple[int, ...]:
        """(rows, columns) of a raster plan, or (rows,) of a table's."""
        return tuple(self._metadata["status/.zarray"]["shape"])

    def read(self, window: Slices, names: Iterable[str]) -> dict[str, np.ndarray]:
        """Any window of each variable; missing where it is unwritten or outside the grid."""
        return {name: self._read(name, window) for name in names}

    def holds(self, window: Slices, name: str) -> bool:
        """Whether every chunk of a variable in `window` is written."""
        chunks = _overlaps(window, self._metadata[f"{name}/.zarray"])
        return all(self._files.exists(f"{self._root}/{name}/{key}") for key, _, _ in chunks)

    def write(self, window: Slices, arrays: Mapping[str, np.ndarray]) -> None:
        """Write whole tiles, from any thread or process. A chunk is either complete or absent.

        Each array starts at the window's corner; overhang is dropped.
        """
        for name, values in arrays.items():
            layout = self._metadata[f"{name}/.zarray"]
            inside = _whole_chunks(window, layout)
            for key, in_window, in_chunk in _overlaps(inside, layout):
                chunk = part = np.ascontiguousarray(np.asarray(values)[in_window], layout["dtype"])
                if list(part.shape) != layout["chunks"]:
                    chunk = _missing(layout["chunks"], layout["dtype"])
                    chunk[in_chunk] = part
                put(self._files, f"{self._root}/{name}/{key}", _CODEC.encode(chunk))

    def _read(self, name: str, window: Slices) -> np.ndarray:
        layout = self._metadata[f"{name}/.zarray"]
        values = _missing([side.stop - side.start for side in window], layout["dtype"])
        for key, in_window, in_chunk in _overlaps(window, layout):
            with suppress(FileNotFoundError):
                raw = _CODEC.decode(self._files.cat_file(f"{self._root}/{name}/{key}"))
                chunk = np.frombuffer(raw, layout["dtype"]).reshape(layout["chunks"])
                values[in_window] = chunk[in_chunk]
        return values


def create_store(url: str | Path, grid: Grid, variables: Sequence[Variable], tile: int) -> None:
    """Describe an empty store on ``(y, x)``, in chunks of ``tile`` pixels a side.

    A store with the same description keeps its chunks, so that a run can resume. Any other store
    at ``url`` is replaced.
    """
    crs = pyproj.CRS.from_user_input(grid.crs)
    # xarray finds the CRS through CF's grid_mapping, and GDAL 3.6 only through _CRS.
    placed = {
        "grid_mapping": "spatial_ref",
        "coordinates": "spatial_ref",
        "_CRS": {"wkt": crs.to_wkt()},
    }
    axes = {axis.get("axis"): axis for axis in crs.cs_to_cf()}
    transform = " ".join(map(repr, map(float, grid.transform.to_gdal())))
    chunks = [min(tile, side) for side in grid.shape]
    metadata = {
        **_layout("y", {"y": grid.shape[0]}, "float64", axes.get("Y", {})),
        **_layout("x", {"x": grid.shape[1]}, "float64", axes.get("X", {})),
        **_layout("spatial_ref", {}, "int32", crs.to_cf() | {"GeoTransform": transform}),
    }
    sizes = dict(zip("yx", grid.shape, strict=True))
    for variable in variables:
        attributes = _attributes(variable) | placed
        metadata |= _layout(variable.name, sizes, variable.dtype, attributes, chunks)
    coordinates = {"y/0": np.asarray(grid.y, "float64"), "x/0": np.asarray(grid.x, "float64")}
    _describe(url, metadata, {"grid": json.dumps(grid.to_dict()), "tile": tile}, coordinates)


def create_table(
    url: str | Path, count: int, variables: Sequence[Variable], tile: int, lonlat: np.ndarray | None
) -> None:
    """As `create_store`, on ``(unit,)`` for `count` rows at ``lonlat`` (n, 2)."""
    sizes, chunks = {"unit": count}, [min(count, tile)]
    columns = {"unit": np.arange(count)}
    metadata = _layout("unit", sizes, "int64", {"long_name": "row of the table, from 0"}, chunks)
    placed = {}
    if lonlat is not None:
        placed = {"coordinates": "lon lat"}
        columns |= {"lon": lonlat[:, 0], "lat": lonlat[:, 1]}
        for name, units in (("lon", "degrees_east"), ("lat", "degrees_north")):
            metadata |= _layout(name, sizes, "float64", {"units": units}, chunks)
    for variable in variables:
        attributes = _attributes(variable) | placed
        metadata |= _layout(variable.name, sizes, variable.dtype, attributes, chunks)
    _describe(url, metadata, {}, {})
    Store(url).write((slice(0, count),), columns)


def open_store(url: str | Path) -> xr.Dataset:
    """Open the store lazily, with its CRS where rioxarray looks for it."""
    import rioxarray  # noqa: F401  (registers the .rio accessor)
    import xarray as xr

    maps = xr.open_zarr(str(url), consolidated=True, zarr_format=2, decode_timedelta=False)
    for variable in maps.data_vars.values():
        variable.attrs.pop("_CRS", None)  # a dictionary among the attributes breaks to_netcdf
    return maps


def _attributes(variable: Variable) -> dict[str, Any]:
    attributes: dict[str, Any] = {"long_name": variable.long_name}
    if variable.units:
        attributes["units"] = variable.units
    if variable.name == "status":
        attributes["flag_values"] = [flag.value for flag in Status]
        attributes["flag_meanings"] = " ".join(flag.name.lower() for flag in Status)
    return attributes


def _layout(
    name: str,
    sizes: Mapping[str, int],
    dtype: Any,
    attributes: Mapping[str, Any],
    chunks: Sequence[int] | None = None,
) -> dict[str, Any]:
    shape = [int(size) for size in sizes.values()]
    array = {
        "zarr_format": 2,
        "shape": shape,
        "chunks": [int(side) for side in chunks or shape],
        "dtype": np.dtype(dtype).str,
        # xarray turns an integer with a fill value into a float, so integers declare none.
        "fill_value": "NaN" if np.dtype(dtype).kind == "f" else None,
        "order": "C",
        "filters": None,
        "compressor": {"id": _CODEC.codec_id, "level": _CODEC.level},
    }
    named = {"_ARRAY_DIMENSIONS": list(sizes), **attributes}
    return {f"{name}/.zarray": array, f"{name}/.zattrs": named}


def _describe(
    url: str | Path,
    arrays: Mapping[str, Any],
    attributes: Mapping[str, Any],
    chunks: Mapping[str, np.ndarray],
) -> None:
    """Write the description, the consolidated copy last: without it there is no store."""
    files, root = fsspec.url_to_fs(str(url))
    metadata = {".zgroup": {"zarr_format": 2}, ".zattrs": {"Conventions": "CF-1.9", **attributes}}
    metadata |= arrays
    whole = json.dumps({"zarr_consolidated_format": 1, "metadata": metadata}).encode()
    with suppress(FileNotFoundError):
        if files.cat_file(f"{root}/.zmetadata") == whole:
            return
        files.rm_file(f"{root}/.zmetadata")
    remove_tree(files, root)
    for key, content in metadata.items():
        put(files, f"{root}/{key}", json.dumps(content).encode())
    for key, values in chunks.items():
        put(files, f"{root}/{key}", _CODEC.encode(np.ascontiguousarray(values)))
    put(files, f"{root}/.zmetadata", whole)


def _missing(shape: Sequence[int], dtype: str) -> np.ndarray:
    return np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 0, dtype)


def _whole_chunks(window: Slices, layout: Mapping[str, Any]) -> Slices:
    """The window without its overhang. Part of a chunk is refused: writers would race for it."""
    inside = []
    for side, size, step in zip(window, layout["shape"], layout["chunks"], strict=True):
        stop = min(side.stop, size)
        if side.start < 0 or side.start % step or (stop % step and stop != size):
            raise ValueError(f"The window {window} does not cover whole tiles of {step} pixels.")
        inside.append(slice(side.start, stop))
    return tuple(inside)


def _overlaps(window: Slices, layout: Mapping[str, Any]) -> Iterator[tuple[str, Slices, Slices]]:
    """Each chunk that the window meets: its key, and the shared part in the window and in it."""
    axes = []
    for side, size, step in zip(window, layout["shape"], layout["chunks"], strict=True):
        start, stop = max(side.start, 0), min(side.stop, size)
        pieces = []
        for corner in range(start - start % step, stop if start < stop else 0, step):
            low, high = max(start, corner), min(stop, corner + step)
            in_window = slice(low - side.start, high - side.start)
            pieces.append((str(corner // step), in_window, slice(low - corner, high - corner)))
        axes.append(pieces)
    for piece in product(*axes):
        index, in_windows, in_chunks = zip(*piece, strict=True)
        yield ".".join(index), in_windows, in_chunks
