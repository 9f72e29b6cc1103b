"""Cloud-Optimised GeoTIFFs of a plan's maps."""

from pathlib import Path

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
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, COG_TMP_COMPRESSION="NONE"):
        with rasterio.open(draft, "w", **profile) as raster:
            raster.descriptions, raster.units = (layer.title,), (layer.units,)
            thumbnail = survey(
                maps,
                layer.name,
                side,
                lambda window, values: raster.write(values, 1, window=Window.from_slices(*window)),
            )
        # Every GIS reads DEFLATE. An averaged overview would show nudges that nobody prescribed.
        options = {"compress": "deflate", "level": 1, "overview_resampling": "nearest"}
        rasterio.shutil.copy(draft, path, driver="COG", bigtiff="if_safer", **options)
    draft.unlink()
    return thumbnail
