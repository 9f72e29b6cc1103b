"""What `geonudge check` shows of a scene. A large grid is judged from a sample."""

import math
from typing import Any

import numpy as np

from geonudge.data.bands import Reader
from geonudge.data.grid import Grid
from geonudge.data.readers import is_set
from geonudge.data.sampling import WHOLE_PIXELS, sample, tiles
from geonudge.data.scene import Scene

_NEEDED = ("treatment", "covariates", "cost", "benefit")
# Above this many pixels, a thumbnail is put together from patches instead of read in full.
_THUMBNAIL_PIXELS = 16_000_000
_CELLS = 32


def inspect_scene(scene: Scene) -> dict[str, Any]:
    """Each layer's range and share of missing pixels, and a ledger of the pixels dropped.

    The ledger's reasons are exclusive, and add up to `total` less `eligible`. `trainable` counts
    the pixels with an outcome and all other data. Counts are estimates when `sampled` is true.
    """
    total = math.prod(scene.grid.shape)
    layers, gaps, masked, outcome = [], {}, {}, None
    for role, named in scene.layers.items():
        for name, layer in named.items() if role != "shuffled_outcome" else ():
            values = sample(layer.read, scene.grid.window)
            layers.append(
                {"name": name, "role": role, "units": scene.units[name], **_range(values)}
            )
            if role in _NEEDED:
                gaps[role, name] = np.isnan(values)
            elif role in ("eligible", "exclude"):
                reason = f"outside {name}" if role == "eligible" else f"inside {name}"
                masked[reason] = is_set(values) != (role == "eligible")
            elif role == "outcome":
                outcome = ~np.isnan(values)
    dropped = {f"no data in {name}": gap for (_, name), gap in gaps.items()} | masked
    left = np.ones(values.shape, bool)
    ledger = []
    for reason, lost in dropped.items():
        if units := round(total * np.mean(left & lost)):
            ledger.append({"reason": reason, "units": units})
        left &= ~lost
    unusable = np.any([gap for (role, _), gap in gaps.items() if role in _NEEDED[:2]], axis=0)
    return {
        "layers": layers,
        "ledger": ledger,
        "total": total,
        "eligible": total - sum(entry["units"] for entry in ledger),
        "trainable": 0 if outcome is None else round(total * np.mean(outcome & ~unusable)),
        "sampled": total > WHOLE_PIXELS,
    }


def _range(values: np.ndarray) -> dict[str, float | None]:
    known = values[~np.isnan(values)]
    return {
        "low": float(known.min()) if known.size else None,
        "high": float(known.max()) if known.size else None,
        "missing": 1 - known.size / values.size,
    }


def thumbnails(scene: Scene, size: int = 256) -> dict[str, np.ndarray]:
    """Each layer at most `size` pixels a side, north up, over the whole grid."""
    return {
        name: _thumbnail(layer.read, scene.grid, size)
        for role, named in scene.layers.items()
        for name, layer in named.items()
        if role != "shuffled_outcome"
    }


def _thumbnail(read: Reader, grid: Grid, size: int) -> np.ndarray:
    step = math.ceil(max(grid.shape) / size)
    height, width = (math.ceil(side / step) for side in grid.shape)
    picture = np.full((height, width), np.nan, np.float32)
    large = math.prod(grid.shape) > _THUMBNAIL_PIXELS
    # Each cell of a large grid's picture shows its first pixels, at full resolution.
    cells, stride = (_CELLS, 1) if large else (4, step)
    for rows, columns in tiles((slice(0, height), slice(0, width)), math.ceil(size / cells)):
        down, across = (
            slice(span.start * step, span.start * step + (span.stop - span.start - 1) * stride + 1)
            for span in (rows, columns)
        )
        picture[rows, columns] = read((down, across))[::stride, ::stride]
    return picture
