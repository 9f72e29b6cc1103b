"""Opening the rasters that a study names, and keeping a record of what was opened."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from geonudge.data.bands import Band, join, upright
from geonudge.data.catalog import Keys, resolve
from geonudge.data.files import suffix
from geonudge.data.grid_layers import GridLayer
from geonudge.data.raster_files import new_opening, open_file_band
from geonudge.errors import InputError
from geonudge.study import Study
from geonudge.study.layers import Layer, Raster
from geonudge.study.section import as_tuple

_ARRAY_SUFFIXES = (".nc", ".nc4", ".cdf", ".zarr")
_VECTOR_SUFFIXES = (
    *(".gpkg", ".shp", ".geojson", ".json", ".fgb", ".kml", ".kmz", ".gml", ".gdb", ".zip"),
    *(".parquet", ".geoparquet", ".sqlite", ".tab"),
)


def is_vector(layer: Layer) -> bool:
    """Whether a resolved layer holds features rather than pixels."""
    if layer.data is not None:
        return not hasattr(layer.data, "coords")
    return layer.path is not None and suffix(as_tuple(layer.path)[0]) in _VECTOR_SUFFIXES


def stored_keys(keys: Raster) -> str:
    """The same for resolved keys that read the same values."""
    names = sorted(Raster.model_fields.keys() - {"data"})
    return repr([id(keys.data), *(getattr(keys, name) for name in names)])


@dataclass
class Sources:
    """Opens the inputs of one scene. `notes` collects what the user should know of them."""

    study: Study
    notes: list[str] = field(default_factory=list)
    opening: str = field(default_factory=new_opening)
    placed: dict[object, GridLayer] = field(default_factory=dict)
    """The rasters already on the grid, by all that decides their values."""
    _bands: dict[str, list[Band]] = field(default_factory=dict)

    def resolve(self, keys: Keys) -> Keys:
        return resolve(keys, self.study)

    def stored_bands(self, keys: Raster) -> list[Band]:
        """The unscaled band of resolved `keys`; several if a mosaic's files differ in grid."""
        if keys.data is not None:
            from geonudge.data.arrays import open_array

            return [upright(open_array(keys.data, keys, "the xarray object"))]
        if (stored := stored_keys(keys)) not in self._bands:
            bands = [upright(self._open(path, keys)) for path in as_tuple(keys.path)]
            self._bands[stored] = join(bands)
        return self._bands[stored]

    def _open(self, path: str, keys: Raster) -> Band:
        if suffix(path) in _ARRAY_SUFFIXES:
            from geonudge.data.arrays import open_array_file

            return open_array_file(path, keys)
        if keys.select:
            raise InputError(f"`select` is for NetCDF and Zarr. Use `band` for {path}.")
        return open_file_band(path, keys, self.opening)


def scaled(band: Band, keys: Raster) -> Band:
    """The band in its real units. The study's scale and offset replace the file's."""
    scale = band.scale if keys.scale is None else keys.scale
    offset = band.offset if keys.offset is None else keys.offset
    if (scale, offset) == (1, 0):
        return band
    units = band.units if (scale, offset) == (band.scale, band.offset) else None
    return replace(band.map(partial(_rescale, scale, offset)), scale=1.0, offset=0.0, units=units)


def _rescale(scale: float, offset: float, values: np.ndarray) -> np.ndarray:
    # In double precision, 1500 × 0.0001 rounds to the very number that 0.15 does.
    return (values.astype(float) * scale + offset).astype(values.dtype)
