"""Reading a raster layer at points."""

import numpy as np

from geonudge.data.alignment import pixels_at
from geonudge.data.extent import choose_grid
from geonudge.data.layers import build_layer
from geonudge.data.sources import Sources
from geonudge.study import Layer, Study

_BLOCK = 512


class RasterSampler:
    """A layer, plain or derived, opened once on its own grid to be read at many points."""

    def __init__(self, layer: Layer, study: Study) -> None:
        sources = Sources(study)
        keys = sources.resolve(layer)
        self.grid = choose_grid(keys, None, sources)
        self.layer = build_layer(keys, sources, self.grid)
        self.notes = tuple(sources.notes)

    def __call__(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """(n,) the value of the pixel under each point; NaN off the raster and in gaps."""
        columns, rows = np.floor(
            pixels_at(np.asarray(lon), np.asarray(lat), "EPSG:4326", self.grid)
        )
        height, width = self.grid.shape
        values = np.full(rows.shape, np.nan)
        inside = np.flatnonzero((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width))
        if not inside.size:
            return values
        rows, columns = rows[inside].astype(int), columns[inside].astype(int)
        blocks = rows // _BLOCK * width + columns // _BLOCK
        order = np.argsort(blocks, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1):
            down, across = rows[group], columns[group]
            top, left = int(down.min()), int(across.min())
            window = slice(top, int(down.max()) + 1), slice(left, int(across.max()) + 1)
            values[inside[group]] = self.layer.read(window)[down - top, across - left]
        return values
