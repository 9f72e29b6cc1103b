"""Gaussian kernels on one covariate, as short tables of features over a fine grid of cells."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

CELLS = 1024
FARTHEST = 30.0
"""Values are held within this many robust SDs of the median, so that no outlier owns the grid."""

# Length scale in SDs, and the number of eigenfunctions kept.
_KERNELS = {"curve": (1.8, 4), "wiggle": (0.6, 8), "surface": (1.4, 5)}
_LANDMARKS = 20
_TREE_BINS = 48
_TALLEST = 5.0
_CHANCE_CHI_SQUARE = 15
_SOFT_STEP = 0.2


@dataclass(frozen=True)
class Step:
    """A change from 0 to 1 (or back) after `cell`: at once, or over about one SD if `soft`."""

    cell: int
    rising: bool = True
    soft: bool = False


Shape = str | Step
"""How a term varies along an axis: a key of `Axis.tables`, or a step."""


@dataclass(frozen=True)
class Axis:
    """One covariate, cut into cells. It is constant beyond the range that it was fitted on.

    Each table is (features, CELLS), has mean 0 and total variance 1 at most, and may be
    empty. "line" is the covariate itself. "curve" and "wiggle" are the leading eigenfunctions of a
    wide and a narrow kernel, with the line taken out. "surface" keeps it in, for interactions.
    """

    centre: float
    spread: float
    ends: tuple[float, float]
    below: np.ndarray
    tables: dict[str, np.ndarray]
    smooth: np.ndarray
    wiggle_precision: np.ndarray
    step_variance: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray) -> "Axis":
        low, centre, high = np.quantile(values, [0.05, 0.5, 0.95]).tolist()
        spread = (high - low) / 3.3 or float(values.std()) or 1.0
        squeezed = _squeeze(values, centre, spread)
        ends = (float(squeezed.min()), float(squeezed.max()))
        mass = np.bincount(_cells(squeezed, ends), minlength=CELLS) / len(values)
        tables = _tables(np.linspace(*ends, CELLS), mass)
        smooth = np.vstack([tables["line"], tables["curve"]])
        smooth /= np.sqrt(smooth**2 @ mass)[:, None]
        below = np.cumsum(mass)
        unexplained = below * (1 - below) - (np.cumsum(smooth * mass, axis=1) ** 2).sum(axis=0)
        # A step must leave some rows on each side and say something that a curve cannot.
        usable = (mass > 0) & (unexplained > 2e-3)
        steps = np.where(usable, unexplained, np.inf)
        wiggle = tables["wiggle"] - ((tables["wiggle"] * mass) @ smooth.T) @ smooth
        precision = 1 / (wiggle**2 @ mass + 1e-3)
        return cls(centre, spread, ends, below, tables, smooth, precision, steps)

    def cells(self, values: np.ndarray) -> np.ndarray:
        """The cell (n,) of each value."""
        return _cells(_squeeze(values, self.centre, self.spread), self.ends)

    def table(self, shape: Shape) -> np.ndarray:
        """Features (k, CELLS)."""
        if isinstance(shape, str):
            return self.tables[shape]
        past = (np.arange(CELLS) - shape.cell - 0.5) * (1 if shape.rising else -1)
        if shape.soft:
            return expit(past * (self.ends[1] - self.ends[0]) / CELLS / _SOFT_STEP)[None]
        return (past > 0)[None].astype(float)


@dataclass(frozen=True)
class Coded:
    """Rows of covariates: `values` (n, d), and their `cells` (d, n) on each of the `axes`."""

    axes: tuple[Axis, ...]
    values: np.ndarray
    cells: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, axes: tuple[Axis, ...] | None = None) -> "Coded":
        """Code `values` (n, d) on `axes`, or on new axes fitted to them."""
        if axes is None:
            axes = tuple(Axis.fit(column.astype(float)) for column in values.T)
        cells = [axis.cells(x.astype(float)) for axis, x in zip(axes, values.T, strict=True)]
        return cls(axes, values, np.array(cells))

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> "Coded":
        return Coded(self.axes, self.values[rows], self.cells.take(rows, axis=1))

    def relevance(self, signals: list[np.ndarray]) -> np.ndarray:
        """Shares (d,) that favour the covariates with which the `signals` (n,) vary smoothly."""
        shares = np.full(len(self.axes), 1e-9)
        for signal in signals:
            standard = (signal - signal.mean()) / (signal.std() or 1.0)
            for index, (axis, cells) in enumerate(zip(self.axes, self.cells, strict=True)):
                explained = ((axis.smooth @ np.bincount(cells, standard, CELLS)) ** 2).sum()
                shares[index] += max(explained / len(self) - _CHANCE_CHI_SQUARE, 0) ** 0.25
        return shares / shares.sum()

    def ranks(self) -> np.ndarray:
        """Coarse quantile bins (n, d), which spare boosted trees a sort in every fit."""
        bins = [
            np.ceil(axis.below * _TREE_BINS**2).take(cells) // _TREE_BINS
            for axis, cells in zip(self.axes, self.cells, strict=True)
        ]
        return np.array(bins).T


def _squeeze(values: np.ndarray, centre: float, spread: float) -> np.ndarray:
    """Close to the standardised value in the bulk of the data, and logarithmic in the tails."""
    return 3 * np.arcsinh(np.clip((values - centre) / spread, -FARTHEST, FARTHEST) / 3)


def _cells(squeezed: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    share = (squeezed - ends[0]) / (ends[1] - ends[0] or 1.0)
    return np.rint(np.clip(share, 0, 1) * (CELLS - 1)).astype(np.int16)


def _tables(grid: np.ndarray, mass: np.ndarray) -> dict[str, np.ndarray]:
    line = _principal(np.sinh(grid / 3)[None], mass, 1)
    landmarks = np.linspace(grid[0], grid[-1], _LANDMARKS)
    tables = {"line": line}
    for name, (length, count) in _KERNELS.items():
        values, vectors = np.linalg.eigh(_gaussian(landmarks, landmarks, length))
        features = (vectors / np.sqrt(values + 1e-8)).T @ _gaussian(landmarks, grid, length)
        if name != "surface":
            features -= ((features * mass) @ line.T) @ line
        tables[name] = _principal(features, mass, count)
    # A rare value lies many SDs out. At that scale its few rows would escape the prior.
    return {
        name: table * min(1.0, _TALLEST / np.abs(table).max(initial=1.0))
        for name, table in tables.items()
    }


def _gaussian(left: np.ndarray, right: np.ndarray, length: float) -> np.ndarray:
    return np.exp(-0.5 * ((left[:, None] - right) / length) ** 2)


def _principal(features: np.ndarray, mass: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` principal components of `features` (k, CELLS), with total variance 1."""
    centred = features - (features @ mass)[:, None]
    variances, vectors = np.linalg.eigh((centred * mass) @ centred.T)
    kept = np.flatnonzero(variances > 1e-7)[::-1][:count]
    return vectors[:, kept].T @ centred / np.sqrt(variances[kept].sum())
