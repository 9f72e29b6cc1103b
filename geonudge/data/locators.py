"""Which feature of a layer each point belongs to: its polygon, or its nearest gazetteer point."""

from typing import Any

import numpy as np
import pyproj
from scipy.spatial import KDTree

from geonudge.data.locations import LONLAT, cartesian
from geonudge.data.polygon_index import OUTSIDE, PolygonIndex

_NEIGHBOURS = 4


class Polygons:
    """Polygons, tested in their own CRS, where their edges are straight."""

    def __init__(self, shapes: Any) -> None:
        self._index = PolygonIndex(shapes.geometry.to_numpy())
        same = shapes.crs.equals(LONLAT, ignore_axis_order=True)
        self._project = (
            None if same else pyproj.Transformer.from_crs(LONLAT, shapes.crs, always_xy=True)
        )
        self._wraps = shapes.crs.is_geographic and shapes.total_bounds[2] > 181

    def locate(self, lonlat: np.ndarray) -> np.ndarray:
        """(n,) each point's feature, or -1."""
        x, y = lonlat.T if self._project is None else self._project.transform(*lonlat.T)
        return self._index.locate(x % 360 if self._wraps else x, y)


class Gazetteer:
    """Points that stand for areas. Each reaches as far as its fourth-nearest neighbour."""

    def __init__(self, lonlat: np.ndarray) -> None:
        self._placed = np.flatnonzero(~np.isnan(lonlat[:, 0]))
        self._tree = KDTree(cartesian(lonlat[self._placed]))
        # Among distinct places, or a repeated point would have no reach.
        distinct = KDTree(np.unique(self._tree.data, axis=0))
        rank = min(_NEIGHBOURS + 1, distinct.n)
        self._reach_m = distinct.query(self._tree.data, [rank])[0][:, 0]

    def locate(self, lonlat: np.ndarray) -> np.ndarray:
        """(n,) each point's feature, or -1."""
        known = ~np.isnan(lonlat).any(axis=1)
        distance, nearest = self._tree.query(cartesian(lonlat[known]))
        found = np.full(len(lonlat), OUTSIDE)
        found[known] = np.where(distance <= self._reach_m[nearest], self._placed[nearest], OUTSIDE)
        return found
