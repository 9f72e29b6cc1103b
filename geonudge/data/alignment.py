"""Putting a band on the study's grid: by an offset where the pixels coincide, else by warping."""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from affine import Affine
from pyproj import Transformer
from rasterio.enums import Resampling
from rasterio.warp import reproject

from geonudge.data.bands import ROUNDING_PIXELS, Band, Reader, corners, read_shifted
from geonudge.data.grid import Grid, Window, grow, overlap, through, window_shape
from geonudge.data.readers import Blocked

# Source pixels around a block: the widest kernel, and room for GDAL's choice of datum shift.
_MARGIN = 6
# A source this much finer than the grid is aggregated, not interpolated.
_FINER = 1.4


@lru_cache(maxsize=64)
def transformer(source: str, target: str) -> Transformer:
    """Between two CRSs given as text, with x first."""
    return Transformer.from_crs(source, target, always_xy=True)


def _lattice(window: Window, count: int) -> np.ndarray:
    """(2, count, count) columns and rows spread over a window, edges included."""
    return np.array(
        np.meshgrid(*(np.linspace(span.start, span.stop, count) for span in window[::-1]))
    )


def _move(pixels: np.ndarray, source: Band | Grid, target: Band | Grid) -> np.ndarray:
    """(2, ...) columns and rows of `source` as those of `target`; NaN where they have no place."""
    x, y = through(source.transform, *pixels)
    return pixels_at(x, y, source.crs.to_wkt(), target)


def pixels_at(x: np.ndarray, y: np.ndarray, crs: str, target: Band | Grid) -> np.ndarray:
    """(2, ...) fractional columns and rows of `target` at coordinates in `crs`."""
    if crs != (own := target.crs.to_wkt()):
        x, y = transformer(crs, own).transform(x, y)
    x, y = np.where(np.isfinite(x) & np.isfinite(y), (x, y), np.nan)
    if target.crs.is_geographic:
        centre, _ = target.transform @ (target.shape[1] / 2, target.shape[0] / 2)
        x = x - 360 * np.trunc((x - centre) / 180.001).clip(-1, 1)
    return np.array(~target.transform @ (x, y))


def _enclosing(pixels: np.ndarray) -> Window | None:
    points = pixels.reshape(2, -1)
    points = points[:, ~np.isnan(points[0])]
    if not points.size:
        return None
    left, top = np.floor(points.min(axis=1) + ROUNDING_PIXELS).tolist()
    right, bottom = np.ceil(points.max(axis=1) - ROUNDING_PIXELS).tolist()
    return slice(int(top), int(bottom)), slice(int(left), int(right))


def footprint(band: Band, grid: Grid) -> Window | None:
    """The window around a band on the grid's lattice. It may reach beyond the grid."""
    return _enclosing(_move(_lattice(band.window, 33), band, grid))


def covered(band: Band, grid: Grid) -> Window | None:
    """The window of the grid that the band may have data in."""
    # A global band has no sensible outline in a local CRS, so start from the grid's side.
    needed = _enclosing(_move(_lattice(grid.window, 33), grid, band))
    shared = needed and overlap(grow(needed, 1, 1), band.shape)
    window = shared and _enclosing(_move(_lattice(shared[0], 33), band, grid))
    inside = window and overlap(window, grid.shape)
    return inside[0] if inside else None


def describe_place(band: Band | Grid) -> str:
    """Where the middle of a band or grid lies, for messages."""
    middle = band.transform @ (band.shape[1] / 2, band.shape[0] / 2)
    longitude, latitude = transformer(band.crs.to_wkt(), "EPSG:4326").transform(*middle)
    return f"longitude {longitude:.3f}, latitude {latitude:.3f}"


def align(band: Band, grid: Grid, when_coarser: str, when_finer: str) -> Reader:
    """Reads `band` on `grid`. The resampling depends on whether the band is coarser or finer."""
    pixels = _lattice(grid.window, 9)
    moved = _move(pixels, grid, band)
    shifts = moved - pixels
    whole = shifts[:, :1, :1].round()
    if np.abs(shifts - whole).max() < ROUNDING_PIXELS:
        across, down = whole.ravel().astype(int).tolist()
        return partial(read_shifted, band.read, down, across)
    ratios = [
        np.hypot(*np.diff(moved, axis=axis)) / (size / 8)
        for axis, size in enumerate(grid.shape, start=1)
    ]
    known = np.concatenate([ratio[ratio > 0] for ratio in ratios])
    ratio = float(np.median(known)) if known.size else 1.0
    warp = _Warp(band, grid, Resampling[when_finer if ratio > _FINER else when_coarser])
    return Blocked(warp, size=int(np.clip(2048 / ratio, 1, 256)))


@dataclass(frozen=True)
class _Warp:
    band: Band
    grid: Grid
    resampling: Resampling

    def __call__(self, window: Window) -> np.ndarray:
        needed = _enclosing(_move(_lattice(window, 17), self.grid, self.band))
        parts = needed and overlap(grow(needed, _MARGIN, _MARGIN), self.band.shape)
        if not parts:
            return np.full(window_shape(window), np.nan, np.float32)
        rows, columns = parts[0]
        source = self.band.inside((rows, columns))
        values = np.full(window_shape(window), np.nan, source.dtype)
        # GDAL's kernels are several times faster when they need not look for gaps.
        nodata = (
            np.nan if self.resampling != Resampling.bilinear or np.isnan(source).any() else None
        )
        reproject(
            source,
            values,
            src_transform=self.band.transform @ Affine.translation(columns.start, rows.start),
            src_crs=self.band.crs,
            src_nodata=nodata,
            dst_transform=self.grid.window_transform(window),
            dst_crs=self.grid.crs,
            dst_nodata=nodata,
            init_dest_nodata=False,
            resampling=self.resampling,
            # GDAL would size its kernel anew for each block, which leaves seams.
            XSCALE=1,
            YSCALE=1,
        )
        return values


def own_grid(band: Band) -> Grid:
    """The band's grid or, if it is rotated, the north-up grid of like pixels around it."""
    if band.transform.b == band.transform.d == 0:
        return Grid(band.shape, band.transform, band.crs)
    step = abs(band.transform.determinant) ** 0.5
    x, y = corners(band)
    height, width = np.ceil(np.array([np.ptp(y), np.ptp(x)]) / step - ROUNDING_PIXELS).tolist()
    return Grid((int(height), int(width)), Affine(step, 0, x.min(), 0, -step, y.max()), band.crs)
