"""A located table's plan as maps: the mean over the rows in each cell of a grid."""

from collections.abc import Iterable

import numpy as np
from affine import Affine
from pyproj import Transformer
from rasterio.crs import CRS
from rasterio.transform import rowcol

from geonudge.data.grid import Grid, Window
from geonudge.maps.store import Status, Store

_LEAST_SPAN_METRES = 1000


class Cells:
    """Equal-area cells around the rows.

    Nudges and effects are means over a cell's treated rows, 0 where it has none. Priority is a
    mean over all its rows. A cell with no row is NaN. `points` holds the rows' (n, 2) positions.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows = (slice(0, store.shape[0]),)
        columns = store.read(self._rows, ["lon", "lat", "status"])
        self._placed = np.isfinite(columns["lon"]) & np.isfinite(columns["lat"])
        lon, lat, status = (columns[name][self._placed] for name in ("lon", "lat", "status"))
        self._treated = status == Status.TREAT
        crs = _equal_area_crs(lon, lat)
        to_metres = Transformer.from_crs("EPSG:4326", crs.to_wkt(), always_xy=True)
        self.points = np.column_stack(to_metres.transform(lon, lat))
        self.grid = _grid_around(self.points, crs)
        row, column = rowcol(self.grid.transform, *self.points.T)
        self._cell = np.ravel_multi_index((row, column), self.grid.shape)

    def __contains__(self, name: str) -> bool:
        return name != "status" and name in self._store

    def read(self, window: Window, names: Iterable[str]) -> dict[str, np.ndarray]:
        columns = self._store.read(self._rows, names)
        return {name: self._means(name, values)[window] for name, values in columns.items()}

    def _means(self, name: str, values: np.ndarray) -> np.ndarray:
        values, size = values[self._placed], self.grid.shape[0] * self.grid.shape[1]
        known = np.isfinite(values)
        counted = known if name == "priority" else known & self._treated
        totals = np.bincount(self._cell[counted], values[counted], size)
        means = totals / np.maximum(np.bincount(self._cell[counted], minlength=size), 1)
        means[np.bincount(self._cell[known], minlength=size) == 0] = np.nan
        return means.reshape(self.grid.shape).astype("float32")


def _equal_area_crs(lon: np.ndarray, lat: np.ndarray) -> CRS:
    # A mean of directions, so that rows on both sides of the 180th meridian stay neighbours.
    centre = np.angle(np.exp(1j * np.radians(lon)).mean(), deg=True)
    return CRS.from_proj4(f"+proj=laea +lat_0={lat.mean():.2f} +lon_0={centre:.2f} +datum=WGS84")


def _grid_around(points: np.ndarray, crs: CRS) -> Grid:
    """Cells of a round size, about as many as there are rows."""
    span = max(np.ptp(points, axis=0).max(), _LEAST_SPAN_METRES)
    size = float(f"{span / np.clip(np.sqrt(len(points)), 16, 400):.1g}")
    west, south = np.floor(points.min(axis=0) / size) - 1
    east, north = np.floor(points.max(axis=0) / size) + 2
    transform = Affine(size, 0, west * size, 0, -size, north * size)
    return Grid((int(north - south), int(east - west)), transform, crs)


def open_maps(store: Store) -> Store | Cells | None:
    """A plan's maps, or None for a table with no places."""
    if len(store.shape) == 2:
        return store
    return Cells(store) if "lon" in store else None
