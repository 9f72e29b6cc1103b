"""Which sampled units are near one another: blocks for folds and errors, and a layout."""

from collections.abc import Sequence

import numpy as np

from geonudge.nuisance.folds import FEWEST_BLOCKS
from geonudge.nuisance.layout import REACH, SPILLOVER_RADII, Layout

Places = Sequence[tuple[np.ndarray, np.ndarray]]
"""The rows and columns of each scene's sampled pixels."""

MOST_BLOCKS = 150
_PIXELS_A_BLOCK = 200
_MOST_LAYOUT_PIXELS = 6_000_000
_STRIPS = 8


def raster_blocks(places: Places, sizes: Sequence[float]) -> tuple[np.ndarray, list[float | None]]:
    """Groupings (k, n) into ever larger squares, and their sides in metres.

    `sizes` are the scenes' pixel sides in metres. With enough scenes, each is one block.
    """
    counts = [len(rows) for rows, _ in places]
    scene = np.repeat(np.arange(len(places)), counts)
    if len(places) >= FEWEST_BLOCKS:
        return scene[None], [None]
    rows, columns = (np.concatenate([p[axis] - p[axis].min() for p in places]) for axis in (0, 1))

    def squares(side: int, step: int = 1) -> np.ndarray:
        keys = scene[::step] << 48 | rows[::step] // side << 24 | columns[::step] // side
        return np.unique(keys, return_inverse=True)[1].astype(np.int32)

    most = np.clip(len(scene) // _PIXELS_A_BLOCK, 64, MOST_BLOCKS)
    side = max(int(np.sqrt(len(scene) / most)), 1)
    while squares(side, len(scene) // 20_000 | 1).max() >= most:
        side += side // 8 + 1
    levels = {width: squares(width) for width in (side, 2 * side, 4 * side)}
    kept = [w for w, blocks in levels.items() if w == side or blocks.max() + 1 >= FEWEST_BLOCKS]
    return np.array([levels[w] for w in kept]), [w * float(np.mean(sizes)) for w in kept]


def point_blocks(lonlat: np.ndarray) -> np.ndarray:
    """Blocks (n,) of equally many points: strips from west to east, each cut across."""
    count = len(lonlat)
    strip = np.argsort(np.argsort(lonlat[:, 0], kind="stable")) * _STRIPS // max(count, 1)
    return np.argsort(np.lexsort((lonlat[:, 1], strip))) * _STRIPS**2 // max(count, 1)


def arrange(places: Places, cell: int, reach: int) -> Layout | None:
    """The pixels in one image of bounded size, with gaps wider than `reach` between the parts.

    A compact scene keeps its shape. Otherwise its cells are stacked. With no `reach`, the gaps
    are as wide as the search for spillover, if there is room. None if the pixels are so
    scattered that they have no neighbours to speak of.
    """
    for least in (REACH,) if reach else (max(SPILLOVER_RADII), REACH):
        layout = _stacked(places, cell, max(reach, least) + 1)
        if reach or layout.height * layout.width <= _MOST_LAYOUT_PIXELS:
            return layout
    return None


def _stacked(places: Places, cell: int, gap: int) -> Layout:
    top, parts = 0, []
    for rows, columns in places:
        box = (np.ptp(rows) + 1) * (np.ptp(columns) + 1)
        if box <= max(4 * len(rows), _MOST_LAYOUT_PIXELS / len(places) / 4):
            rows, columns = rows - rows.min(), columns - columns.min()
        else:
            number = np.unique(rows // cell << 24 | columns // cell, return_inverse=True)[1]
            down, across = np.divmod(number, int(np.sqrt(number.max() + 1)))
            rows, columns = (
                down * (cell + gap) + rows % cell,
                across * (cell + gap) + columns % cell,
            )
        parts.append((rows + top, columns))
        top += int(rows.max()) + 1 + gap
    rows, columns = map(np.concatenate, zip(*parts, strict=True))
    height, width = top - gap, int(columns.max()) + 1
    return Layout(height, width, rows * width + columns)
