"""Cloud-Optimised GeoTIFFs of a plan's maps."""

from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.windows import Window

from geonudge.outputs.legends import Layer
from geonudge.outputs.survey import Maps, Thumbnail, survey

_CACHE_BYTES = 64 * 2**20


def write_cog(path: Path, maps: Maps, layer: Layer, side: int) -> Thumbnail:
    """Write one map, and return the thumbnail gathered on the way."""
    grid = maps.grid
    # GDAL makes a COG only as a copy of a finished raster.
    draft = path.with_name("tiled")
    profile = {
        "driver": "GTiff",
        "height": grid.shape[0],
        "width": grid.shape[1],
        "count": 1,
        "dtype": "float32",
        "nodata": np.nan,
        "crs": grid.crs,
        "transform": grid.transform,
        "tiled": True,
        "blockxsize": 512,
        "blockysize": 512,
        "bigtiff": "if_safer",
    }
    sums: list[tuple[Any, int]] = []
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, COG_TMP_COMPRESSION="NONE"):
        with rasterio.open(draft, "w", **profile) as raster:
            raster.descriptions, raster.units = (layer.title,), (layer.units,)

            def write(window: Any, values: np.ndarray) -> None:
                raster.write(values, 1, window=Window.from_slices(*window))
                sums.append((window, _bits(values)))

            thumbnail = survey(maps, layer.name, side, write)
        # Every GIS reads DEFLATE. An averaged overview would show nudges that nobody prescribed.
        options = {"compress": "deflate", "level": 1, "overview_resampling": "nearest"}
        rasterio.shutil.copy(draft, path, driver="COG", bigtiff="if_safer", **options)
        draft.unlink()
        # GDAL reports no write that fails as a file is closed, and the tile then reads as no data.
        with rasterio.open(path) as raster:
            for window, bits in sums:
                if _bits(raster.read(1, window=Window.from_slices(*window))) != bits:
                    raise OSError(f"{path.name} was not written whole. Is the disk full?")
    return thumbnail


def _bits(values: np.ndarray) -> int:
    """A checksum that ignores signs, which a NaN need not keep."""
    return int(np.abs(values, dtype=np.float32).view(np.uint32).sum(dtype=np.uint32))
