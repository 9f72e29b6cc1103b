"""Points on the ground, as (n, 2) WGS 84 longitudes and latitudes in degrees."""

from typing import Any

import numpy as np
import pyproj
import shapely

from geonudge.data.columns import Table
from geonudge.errors import InputError
from geonudge.study.tables import Location

LONLAT = "EPSG:4326"
SWAP_REMEDY = "Latitude and longitude look swapped: exchange `x` and `y` under `location`."
_EARTH = pyproj.Geod(ellps="WGS84")
_ANTARCTIC = -66


def move(lonlat: np.ndarray, east_north_m: np.ndarray) -> np.ndarray:
    """Where each point ends after a move (n, 2) or (2,), along the geodesic.

    >>> move(np.array([[10.0, 0.0], [10.0, 60.0]]), np.array([1000, 0])).round(3)
    array([[10.009,  0.   ],
           [10.018, 60.   ]])
    """
    lonlat, east_north_m = np.broadcast_arrays(lonlat, np.asarray(east_north_m, dtype=float))
    east, north = east_north_m[..., 0], east_north_m[..., 1]
    distance = np.hypot(east, north)
    bearing = np.degrees(np.arctan2(east, north))
    ends = _EARTH.fwd(lonlat[..., 0], lonlat[..., 1], bearing, distance)[:2]
    # Rounding must not push a point that stays across a polygon's edge.
    return np.where(distance[..., None] == 0, lonlat, np.stack(ends, axis=-1))


def cartesian(lonlat: np.ndarray) -> np.ndarray:
    """(n, 3) metres from the Earth's centre, in which near points are their true distance apart."""
    longitude, latitude = np.radians(lonlat[..., 0]), np.radians(lonlat[..., 1])
    sine = np.sin(latitude)
    radius = _EARTH.a / np.sqrt(1 - _EARTH.es * sine**2)
    across = radius * np.cos(latitude)
    up = radius * (1 - _EARTH.es) * sine
    return np.stack([across * np.cos(longitude), across * np.sin(longitude), up], axis=-1)


def read_lonlat(table: Table, location: Location | None, crs: str | None) -> np.ndarray | None:
    """Each row's place, NaN where unknown: from its columns, or else a point in its geometry.

    `crs` replaces the geometry's own. None if the table has neither.
    """
    if location is not None:
        x, y = table.numbers(location.x), table.numbers(location.y)
        if location.x == location.y:
            raise InputError(f"location: x and y are both {location.x!r}. Name two columns.")
        return _to_lonlat(table, x, y, location.crs)
    if getattr(table.frame, "active_geometry_name", None) is None:
        return None
    if (crs or table.frame.crs) is None:
        raise InputError(f"{table.label} states no CRS. Add one, such as `crs: EPSG:4326`.")
    inner = shapely.point_on_surface(table.frame.geometry.to_numpy())
    inner[shapely.is_empty(inner)] = None
    return _to_lonlat(table, shapely.get_x(inner), shapely.get_y(inner), crs or table.frame.crs)


def _to_lonlat(table: Table, x: np.ndarray, y: np.ndarray, crs: Any) -> np.ndarray:
    try:
        transformer = pyproj.Transformer.from_crs(crs, LONLAT, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"{table.label}: {crs!r} is not a CRS on the Earth. Give one such as EPSG:4326."
        ) from None
    unplaced = (x == 0) & (y == 0)
    if unplaced.any():
        table.notes.append(f"{table.label}: {unplaced.sum():,} rows at (0, 0) count as unplaced.")
    known = ~(np.isnan(x) | np.isnan(y) | unplaced)
    if not known.any():
        raise InputError(f"{table.label}: no row has coordinates. Check `location`.")
    lonlat = np.where(known[:, None], np.column_stack(transformer.transform(x, y)), np.nan)
    degrees = pyproj.CRS(crs).is_geographic
    _check_on_earth(table, lonlat, np.column_stack([x, y]), degrees)
    lonlat[lonlat[:, 0] > 180, 0] -= 360
    return lonlat


def _check_on_earth(table: Table, lonlat: np.ndarray, given: np.ndarray, degrees: bool) -> None:
    known = ~np.isnan(lonlat[:, 0])
    outside = known & (np.abs(lonlat) > [360, 90]).any(axis=1)
    if degrees:
        could_swap = (np.abs(given[known]) <= [90, 360]).all()
        # The Americas' east coast, swapped, is legal but lies in Antarctica.
        outside |= could_swap & (np.median(lonlat[known, 1]) < _ANTARCTIC) & known
        remedy = SWAP_REMEDY if could_swap else "Correct it, or give the coordinates' own `crs`."
    else:
        outside |= known & (np.abs(given[known]) <= 180).all()
        remedy = "Check `crs`: for degrees it is EPSG:4326."
    if outside.any():
        x, y = given[outside.argmax()]
        raise InputError(
            f"{table.label}, row {table.frame.index[outside.argmax()]}: x = {x:.9g}, y = {y:.9g} "
            f"is not a likely place. {remedy}"
        )
