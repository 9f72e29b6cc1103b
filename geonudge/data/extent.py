"""Choosing the study's grid."""

import math
from collections.abc import Sequence

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from geonudge.data.alignment import footprint, own_grid, transformer
from geonudge.data.bands import ROUNDING_PIXELS, Band, check_degrees, choose_crs
from geonudge.data.grid import Grid, window_shape
from geonudge.data.grid_layers import around
from geonudge.data.layers import native_bands
from geonudge.data.limits import MAX_PIXELS, MAX_SIDE, refuse_over
from geonudge.data.sources import Sources, is_vector
from geonudge.errors import InputError
from geonudge.study.layers import GridKeys, Layer

Bounds = tuple[float, float, float, float]


def choose_grid(first: Layer, keys: GridKeys | None, sources: Sources) -> Grid:
    """The grid of the resolved layer `first`, with whatever `keys` set in its place."""
    keys = keys or GridKeys()
    bands = native_bands(first, sources)
    if not bands and keys.resolution is None:
        raise InputError("polygons have no pixels: add `grid: {resolution: 30 m}` to the study.")
    if bands:
        grid = _covering(bands)
        if keys == GridKeys() and _searched_box(first, sources) is None:
            return _limited(grid)
        crs, bounds = grid.crs, grid.bounds()
    else:
        crs, bounds = _extent(first, sources)
    target = choose_crs("grid", keys.crs, crs)
    if keys.extent is not None:
        crs, bounds = _extent(sources.resolve(keys.extent), sources)
    elif box := _searched_box(first, sources):
        crs, bounds = CRS.from_epsg(4326), box
    bounds = keys.bounds or _bounds_in(target, crs, bounds)
    if not (bounds[0] < bounds[2] and bounds[1] < bounds[3] and np.isfinite(bounds).all()):
        raise InputError(f"grid: {list(bounds)} is no extent. Give west, south, east, north.")
    check_degrees("grid", target, bounds)
    if keys.resolution is None and target == grid.crs:
        return _limited(_snapped(grid.transform, bounds, target))
    step = _step(keys.resolution or min(grid.pixel_size), target, bounds)
    # Bounds that were typed are meant; others move out to round coordinates.
    west, north = (bounds[0], bounds[3]) if keys.bounds or _keeps_corner(keys) else (0, 0)
    return _limited(_snapped(Affine(step[1], 0, west, 0, -step[0], north), bounds, target))


def _keeps_corner(keys: GridKeys) -> bool:
    return keys.crs is None and keys.extent is None


def _searched_box(first: Layer, sources: Sources) -> Bounds | None:
    image = first.image or first.before
    image = image and sources.study.images.get(str(image.path), image)
    return image.search.bbox if image and image.search else None


def _covering(bands: Sequence[Band]) -> Grid:
    """The finest band's lattice, grown to hold all the bands."""
    grids = [own_grid(band) for band in bands]
    alike = [grid for grid in grids if grid.crs == grids[0].crs]
    finest = min(alike, key=lambda grid: round(math.log2(abs(grid.transform.determinant)), 2))
    others = [band for band, grid in zip(bands, grids, strict=True) if grid != finest]
    window = around([finest.window, *filter(None, (footprint(band, finest) for band in others))])
    return Grid(window_shape(window), finest.window_transform(window), finest.crs)


def _extent(keys: Layer, sources: Sources) -> tuple[CRS, Bounds]:
    if is_vector(keys):
        from geonudge.data.features import select_features

        frame = select_features(keys)
        return CRS.from_user_input(frame.crs), tuple(frame.total_bounds.tolist())
    grid = _covering(native_bands(keys, sources))
    return grid.crs, grid.bounds()


def _bounds_in(target: CRS, crs: CRS, bounds: Bounds) -> Bounds:
    if target == crs:
        return bounds
    return transformer(crs.to_wkt(), target.to_wkt()).transform_bounds(*bounds)


def _step(metres: float, crs: CRS, bounds: Bounds) -> tuple[float, float]:
    """A pixel's height and width in the CRS's units."""
    if crs.is_projected:
        return (metres / crs.linear_units_factor[1],) * 2
    middle = Affine(1e-3, 0, (bounds[0] + bounds[2]) / 2, 0, -1e-3, (bounds[1] + bounds[3]) / 2)
    height, width = Grid((1, 1), middle, crs).pixel_size
    return 1e-3 * metres / height, 1e-3 * metres / width


def _snapped(lattice: Affine, bounds: Bounds, crs: CRS) -> Grid:
    """The pixels of `lattice` that cover `bounds`."""
    left, top = (math.floor(at + ROUNDING_PIXELS) for at in ~lattice @ (bounds[0], bounds[3]))
    right, bottom = (math.ceil(at - ROUNDING_PIXELS) for at in ~lattice @ (bounds[2], bounds[1]))
    shape = max(bottom - top, 1), max(right - left, 1)
    return Grid(shape, lattice @ Affine.translation(left, top), crs)


def _limited(grid: Grid) -> Grid:
    remedy = "Set a coarser `grid.resolution` or smaller `grid.bounds`."
    refuse_over(max(grid.shape), MAX_SIDE, "pixels along one side of the grid", remedy)
    refuse_over(math.prod(grid.shape), MAX_PIXELS, "pixels", remedy)
    return grid
