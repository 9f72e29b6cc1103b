"""Bands of xarray objects: in memory, NetCDF or Zarr."""

import hashlib
from functools import partial
from typing import Any

import numpy as np
import rioxarray  # noqa: F401 (adds the .rio accessor)
import xarray as xr
from affine import Affine

from geonudge.data.bands import ROUNDING_PIXELS, Band, Range, choose_crs, decode, within
from geonudge.data.files import reachable, suffix
from geonudge.data.grid import Window
from geonudge.data.raster_files import find_band
from geonudge.errors import InputError
from geonudge.study.layers import Raster
from geonudge.study.section import as_tuple, suggest

_AXIS_NAMES = {
    "y": {"y", "lat", "latitude", "northing", "projection_y_coordinate"},
    "x": {"x", "lon", "long", "longitude", "easting", "projection_x_coordinate"},
}


def open_array_file(path: str, keys: Raster) -> Band:
    zarr = suffix(path) == ".zarr"
    readable = path if zarr else reachable(path)
    options: dict[str, Any] = {"engine": "zarr", "consolidated": None if "://" in path else False}
    try:
        dataset = xr.open_dataset(
            readable, mask_and_scale=False, decode_timedelta=False, **(options if zarr else {})
        )
    except (OSError, ValueError, KeyError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{path} cannot be read ({reason}). Export it again.") from None
    return open_array(dataset, keys, path, files=(readable,))


def open_array(data: Any, keys: Raster, name: str, files: tuple[str, ...] = ()) -> Band:
    array, band, holder = data, keys.band, data
    if isinstance(data, xr.Dataset):
        maps = [key for key, item in data.data_vars.items() if item.ndim >= 2 and _axes(item)]
        if not maps:
            raise InputError(f"{name} has no variable on x and y. Export it as a GeoTIFF.")
        only = len(maps) == 1 and (isinstance(band, int) or "band" in data[maps[0]].dims)
        array = data[maps[0 if only else find_band(band, list(map(str, maps)), name)]]
        band = band if only and band != maps[0] else None
    axes = _axes(array)
    if axes is None:
        raise InputError(
            f"{name} has the dimensions {', '.join(map(str, array.dims))}. "
            "Give it x and y (or lon and lat) dimensions with coordinates."
        )
    array, chosen = _one_map(array, axes, band, keys.select, name)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {array.dtype} values. Give numbers.")
    attributes = array.attrs
    marks = [attributes.get(key) for key in ("_FillValue", "missing_value", "nodata")]
    declared = [mark for item in marks if item is not None for mark in np.ravel(item)]
    unsigned = str(attributes.get("_Unsigned")).lower() == "true" and array.dtype.kind == "i"
    dtype = np.dtype(f"u{array.dtype.itemsize}") if unsigned else array.dtype
    if unsigned:
        declared = list(np.array(declared).astype(array.dtype).astype(dtype))
    (y_step, y_edge), (x_step, x_edge) = (_regular(array[axis], name) for axis in axes)
    opened = Band(
        name=name,
        shape=(array.shape[0], array.shape[1]),
        transform=Affine(x_step, 0, x_edge, 0, y_step, y_edge),
        crs=choose_crs(name, keys.crs, keys.crs or _stated_crs(array, holder, axes[1])),
        inside=partial(_read, array.variable, dtype, (*map(float, declared), *keys.nodata)),
        scale=float(str(attributes.get("scale_factor", 1))),
        offset=float(str(attributes.get("add_offset", 0))),
        units=str(attributes["units"]) if "units" in attributes else None,
        declares_nodata=bool(declared),
        identity=(f"{name if files else id(data)} {array.name} {chosen}",),
        files=files,
    )
    # An object in memory may be unpacked already, and keep the range of its packed values.
    valid = _valid_range(attributes, array.dtype, dtype) if files else (None, None)
    return opened if valid == (None, None) else opened.map(partial(within, valid))


def _valid_range(attributes: dict[Any, Any], stored: np.dtype, read: np.dtype) -> Range:
    """The CF range of stored values. One in floats, on integers, is of unpacked values instead."""
    ends = attributes.get("valid_range", [attributes.get(f"valid_{end}") for end in ("min", "max")])
    ends = [np.ravel(end)[0] for end in ends] if np.size(ends) == 2 else [None, None]
    kinds = "f" if stored.kind == "f" else "iu"
    low, high = (
        float(np.array(end).astype(read)) if np.array(end).dtype.kind in kinds else None
        for end in ends
    )
    return low, high


def _read(
    variable: xr.Variable, dtype: np.dtype, nodata: tuple[float, ...], window: Window
) -> np.ndarray:
    # The caller already spreads windows over its workers.
    stored = variable[window].compute(scheduler="synchronous").values
    return decode(stored.astype(dtype, copy=False), nodata)


def _labels(coordinate: xr.DataArray) -> set[str]:
    hints = (coordinate.attrs.get(key) for key in ("axis", "standard_name"))
    return {str(label).lower() for label in (coordinate.name, *hints)}


def _axes(array: xr.DataArray) -> tuple[str, str] | None:
    """The names of the y and x dimensions."""
    found = [
        str(dimension)
        for names in _AXIS_NAMES.values()
        for dimension in array.dims
        if dimension in array.coords and _labels(array[dimension]) & names
    ]
    return (found[0], found[1]) if len(found) == 2 else None


def _one_map(
    array: xr.DataArray,
    axes: tuple[str, str],
    band: int | str | None,
    select: dict[str, Any],
    name: str,
) -> tuple[xr.DataArray, dict[str, int]]:
    """The (y, x) slice that `select` and `band` pick, and its position on other dimensions."""
    others = [str(dimension) for dimension in array.dims if dimension not in axes]
    for dimension in select.keys() - set(others):
        raise InputError(f"{name} has no dimension {dimension!r}. {suggest(dimension, others)}")
    chosen = {key: _position(array[key], label, name) for key, label in select.items()}
    left = [key for key in others if key not in chosen and array.sizes[key] > 1]
    if len(left) == 1 and (band is not None or left == ["band"]):
        described = as_tuple(array.attrs.get("long_name"))
        labels = described if len(described) == array.sizes[left[0]] else array[left[0]].values
        chosen[left[0]] = find_band(band, list(map(str, labels)), name)
    elif left:
        first = array[left[0]].values[0]
        raise InputError(
            f"{name} has {array.sizes[left[0]]} maps along {left[0]!r}. "
            f"Pick one, like `select: {{{left[0]}: {first}}}`."
        )
    elif band is not None:
        find_band(band, [str(array.name or array.attrs.get("long_name"))], name)
    chosen = dict.fromkeys(others, 0) | chosen
    return array.isel(chosen).transpose(*axes), chosen


def _position(coordinate: xr.DataArray, label: Any, name: str) -> int:
    positions = coordinate.copy(data=np.arange(coordinate.size))
    try:
        label = str(label) if coordinate.dtype.kind in "MO" else label
        return int(positions.sel({coordinate.name: label}).item())
    except (KeyError, ValueError, TypeError, IndexError):
        raise InputError(
            f"{name} has no single map at {coordinate.name} = {label}. "
            f"{suggest('', coordinate.values)}"
        ) from None


def _regular(coordinate: xr.DataArray, name: str) -> tuple[float, float]:
    """The step between evenly spaced pixel centres, and the first pixel's outer edge."""
    centres = coordinate.values.astype(float)
    if len(centres) < 2:
        raise InputError(f"{name} is one pixel long in {coordinate.name}. Give a larger map.")
    step = (centres[-1] - centres[0]) / (len(centres) - 1)
    error = np.abs(centres - centres[0] - step * np.arange(len(centres))).max()
    precision = float(np.spacing(np.abs(coordinate.values).max()))
    if not error <= ROUNDING_PIXELS * abs(step) + precision or step == 0:
        raise InputError(
            f"{name} has unevenly spaced {coordinate.name} coordinates. "
            "Interpolate it to a regular grid first."
        )
    metres = 1000 if coordinate.attrs.get("units") == "km" else 1
    # Rounding undoes the error of the division: 30 m stays 30 m.
    return float(f"{step * metres:.12g}"), float(f"{(centres[0] - step / 2) * metres:.14g}")


def _stated_crs(array: xr.DataArray, holder: xr.Dataset | xr.DataArray, x: str) -> object:
    mapping = array.attrs.get("grid_mapping", "spatial_ref")
    if isinstance(holder, xr.Dataset) and mapping in holder.variables:
        array = array.assign_coords({mapping: xr.Variable((), 0, holder[mapping].attrs)})
    in_degrees = _labels(array[x]) & {"lon", "long", "longitude"}
    written_by_gdal = array.attrs.get("_CRS", {}).get("wkt")
    stated = array.rio.crs or written_by_gdal or holder.attrs.get("crs")
    return stated or ("EPSG:4326" if in_degrees else None)


def array_checksum(data: xr.Dataset | xr.DataArray) -> str:
    """The SHA-256 of an object's values, coordinates and attributes, read a slab at a time."""
    digest = hashlib.sha256()
    dataset = data if isinstance(data, xr.Dataset) else data.to_dataset(name="values")
    for name in sorted(dataset.variables, key=str):
        variable = dataset.variables[name]
        digest.update(repr((name, variable.dims, sorted(variable.attrs.items()))).encode())
        if variable.ndim < 2:
            digest.update(repr(variable.values.tolist()).encode())
            continue
        for start in range(0, variable.shape[-2], 1024):
            digest.update(variable[..., start : start + 1024, :].values.tobytes())
    return digest.hexdigest()
