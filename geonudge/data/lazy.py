"""Layers as an xarray Dataset of dask arrays."""

from collections.abc import Mapping
from dataclasses import dataclass

import dask.array
import numpy as np
import rioxarray  # noqa: F401 (adds the .rio accessor)
import xarray as xr

from geonudge.data.bands import Reader
from geonudge.data.grid import Grid, Window


@dataclass(frozen=True)
class _Sliceable:
    """What dask needs of an array. The graph then holds the reader once."""

    read: Reader
    shape: tuple[int, int]
    dtype = np.dtype(np.float32)
    ndim = 2

    def __getitem__(self, window: Window) -> np.ndarray:
        return self.read(window)


def _plain_windows(array: _Sliceable, window: Window) -> np.ndarray:
    """As a custom getter, this also keeps dask from fusing strided slices into the read."""
    return array[window]


def lazy_dataset(
    readers: Mapping[str, Reader], units: Mapping[str, str], grid: Grid, chunk: int
) -> xr.Dataset:
    arrays = {
        name: dask.array.from_array(
            _Sliceable(read, grid.shape),
            chunks=chunk,
            name=False,
            getitem=_plain_windows,
            meta=np.empty((0, 0), np.float32),
        )
        for name, read in readers.items()
    }
    variables = {
        name: (("y", "x"), array, {"units": units.get(name, "")}) for name, array in arrays.items()
    }
    dataset = xr.Dataset(variables, coords={"y": grid.y, "x": grid.x})
    return dataset.rio.write_crs(grid.crs).rio.write_transform(grid.transform)
