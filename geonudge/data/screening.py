"""Finding the missing data that a file does not declare."""

from functools import partial

import numpy as np

from geonudge.data.bands import Band
from geonudge.data.sampling import sample
from geonudge.errors import InputError

# These can be real, so they count as missing only when they stand far from every other value.
_SUSPECTS = (-32767, -9998, -3000, -999, -128, -99, 255, 9999, 32767, 65535, 99999)
_BORDER_SHARE = 0.8


def screen(band: Band, notes: list[str], *, zero_may_be_fill: bool) -> Band:
    """The band without its undeclared fill values. An ambiguous border of zeros is refused."""
    values = sample(band.inside, band.window)
    for extreme in (np.fmin, np.fmax):
        mark = float(extreme.reduce(values, axis=None))
        if mark in _SUSPECTS and _stands_apart(mark, values):
            notes.append(f"{band.name}: {mark:g} lies far from all other values; read as no data.")
            band, values = band.map(partial(_without, mark)), _without(mark, values)
    if zero_may_be_fill and not band.declares_nodata and _has_zero_border(values):
        raise InputError(
            f"{band.name} has a border of zeros, unlike its other values, and declares no nodata. "
            "Add `nodata: 0` to the layer, or `nodata: []` if the zeros are real."
        )
    return band


def _without(mark: float, values: np.ndarray) -> np.ndarray:
    return np.where(values == mark, np.nan, values)


def _stands_apart(mark: float, values: np.ndarray) -> bool:
    others = values[(values != mark) & ~np.isnan(values)]
    # A map of two values, such as 0 and 255, is a mask.
    spread = np.ptp(others) if others.size else 0
    return bool(0 < spread < np.abs(others - mark).min(initial=np.inf))


def _has_zero_border(values: np.ndarray) -> bool:
    """Whether zeros surround varied values that keep well clear of zero."""
    rim = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    if np.mean(rim == 0) < _BORDER_SHARE:
        return False
    others = np.abs(values[(values != 0) & ~np.isnan(values)])
    if np.unique(others).size < 20:
        return False
    least, lower, upper = np.quantile(others, [0.01, 0.25, 0.75])
    return bool(least > (upper - lower) / 4)
