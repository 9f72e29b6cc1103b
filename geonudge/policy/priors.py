"""Nudge priors: which changes may be prescribed, and to what share of the units.

A prior is reduced to a few weighted atoms. A single number stands for every treatment.

>>> Uniform(0, 1, count=4).atoms(1).values.ravel().tolist()
[0.125, 0.375, 0.625, 0.875]
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any

import numpy as np

from geonudge.errors import InputError

__all__ = ["Atoms", "Choices", "HalfNormal", "Normal", "Prior", "Sample", "Uniform"]

MOST_ATOMS = 4096


@dataclass(frozen=True, eq=False)
class Atoms:
    """Distinct nudges `values` (m, d) with `weights` (m,) that sum to 1.

    `capped` says whether the weights limit how often each nudge is used. `origins` (m,) gives each
    atom's place among the prior's choices, which differs from its own once equal ones are merged.
    """

    values: np.ndarray
    weights: np.ndarray
    capped: bool
    origins: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    @property
    def null(self) -> np.ndarray:
        """True (m,) for an atom that changes nothing. Its weight is a share left untreated."""
        return np.all(self.values == 0, axis=1)


class Prior(ABC):
    """A distribution of nudges. Two priors are equal when their kinds and arguments are."""

    def atoms(self, dimensions: int, seed: int = 0, steps: Any = None) -> Atoms:
        """The atoms for `dimensions` treatments, on each one's step in `steps` (0 for none)."""
        values, weights = self._points(dimensions, seed)
        if steps is not None:
            step = _spread(steps, "steps", dimensions)
            values = np.where(
                step > 0, np.round(values / np.where(step > 0, step, 1)) * step, values
            )
        if not values[weights > 0].any():
            rounded = "" if steps is None else f" on the treatment's step of {steps}"
            raise InputError(f"Every nudge of {self!r} is 0{rounded}. Give larger nudges.")
        values, weights, origins = _merged(values + 0.0, weights)  # adding 0 turns -0 into 0
        return Atoms(values, weights / weights.sum(), self._capped(), origins)

    @abstractmethod
    def _points(self, dimensions: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Nudges (m, d), not yet distinct, and their relative weights (m,)."""

    def _capped(self) -> bool:
        return True

    def _arguments(self) -> dict[str, Any]:
        given = {item.name: getattr(self, item.name) for item in fields(self)}  # type: ignore[arg-type]
        return {name: np.asarray(value) for name, value in given.items() if value is not None}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Prior) or type(other) is not type(self):
            return NotImplemented
        mine, theirs = self._arguments(), other._arguments()
        return mine.keys() == theirs.keys() and all(
            np.array_equal(mine[k], theirs[k]) for k in mine
        )

    def __hash__(self) -> int:
        return hash((type(self).__name__, *(value.shape for value in self._arguments().values())))

    def __repr__(self) -> str:
        shown = [
            f"{name}={value.tolist() if value.size <= 32 else f'<{len(value)} rows>'}"
            for name, value in self._arguments().items()
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, eq=False, repr=False)
class Normal(Prior):
    """Gaussian nudges. `sd` is one SD, or one for each treatment; a matrix is a covariance."""

    sd: Any = None
    mean: Any = 0
    count: int | None = None
    cov: Any = None

    def __post_init__(self) -> None:
        if (self.sd is None) == (self.cov is None):
            raise InputError("Normal needs exactly one of sd and cov. Give Normal(0.5), say.")
        _numbers(self.mean, "The mean of Normal", 1)
        _check_count(self.count, least=2)
        self._root()

    def _root(self) -> np.ndarray:
        """The SDs, or the covariance's symmetric square root, which singular ones have too."""
        if self.cov is None and (sd := _numbers(self.sd, "The sd of Normal", 2)).ndim < 2:
            if (sd < 0).any() or not sd.any():
                raise InputError(f"The sd of Normal is {self.sd}. Give a positive number.")
            return sd
        cov = np.atleast_2d(_numbers(self.sd if self.cov is None else self.cov, "A covariance", 2))
        if cov.shape[0] == cov.shape[1] and np.allclose(cov, cov.T, atol=1e-9 * abs(cov).max()):
            variances, axes = np.linalg.eigh(cov)
            if variances[-1] > 0 and variances[0] >= -1e-9 * variances[-1]:
                return axes * np.sqrt(variances.clip(0)) @ axes.T
        raise InputError(
            f"The covariance of Normal is {cov.tolist()}. "
            "Give a symmetric, positive semi-definite matrix."
        )

    def _points(self, dimensions: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        from scipy.special import ndtri

        root = self._root()
        if root.ndim < 2:
            root = np.diag(_spread(root, "The sd of Normal", dimensions))
        _spread(root[0], "The covariance of Normal", dimensions, single=False)
        standard = ndtri(_cube(self.count, dimensions, seed, mirrored=True))
        standard = (standard - standard[::-1]) / 2
        # So few points understate the spread: whiten them, so that the covariance is exact.
        variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
        if variances[0] > 0.05:
            standard = standard @ (axes / np.sqrt(variances)) @ axes.T
        mean = _spread(self.mean, "The mean of Normal", dimensions)
        return mean + standard @ root, np.ones(len(standard))


@dataclass(frozen=True, eq=False, repr=False)
class HalfNormal(Prior):
    """Nudges in one direction: the size of a Gaussian draw, with the sign of `sd`."""

    sd: Any
    count: int | None = None

    def __post_init__(self) -> None:
        if not _numbers(self.sd, "The sd of HalfNormal", 1).any():
            raise InputError("The sd of HalfNormal is 0. Give a positive or a negative number.")
        _check_count(self.count)

    def _points(self, dimensions: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        from scipy.special import ndtri

        sizes = ndtri(0.5 + _cube(self.count, dimensions, seed, mirrored=False) / 2)
        sizes *= np.sqrt(2 / np.pi) / sizes.mean(axis=0)
        return sizes * _spread(self.sd, "The sd of HalfNormal", dimensions), np.ones(len(sizes))


@dataclass(frozen=True, eq=False, repr=False)
class Uniform(Prior):
    """Nudges spread evenly from `lo` to `hi`."""

    lo: Any
    hi: Any
    count: int | None = None

    def __post_init__(self) -> None:
        lo, hi = self._ends(max(np.size(self.lo), np.size(self.hi)))
        if (lo > hi).any() or (lo == hi).all():
            raise InputError(f"Uniform runs from {self.lo} to {self.hi}. Give the lower end first.")
        _check_count(self.count)

    def _ends(self, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
        return (
            _spread(self.lo, "The lower end of Uniform", dimensions),
            _spread(self.hi, "The upper end of Uniform", dimensions),
        )

    def _points(self, dimensions: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        lo, hi = self._ends(dimensions)
        cube = _cube(self.count, dimensions, seed, mirrored=True)
        return (lo + hi) / 2 + (hi - lo) * (cube - cube[::-1]) / 2, np.ones(len(cube))


@dataclass(frozen=True, eq=False, repr=False)
class Choices(Prior):
    """A menu of nudges, (m,) or (m, d). With `weights`, each is capped at its share of them."""

    values: Any
    weights: Any = None

    def __post_init__(self) -> None:
        if len(weights := self._weights()) > MOST_ATOMS:
            raise InputError(f"Choices has {len(weights)} values. Give at most {MOST_ATOMS}.")

    def _weights(self) -> np.ndarray:
        count = len(np.atleast_1d(_numbers(self.values, "The values of Choices", 2)))
        if self.weights is None:
            return np.ones(count)
        weights = np.atleast_1d(_numbers(self.weights, "The weights of Choices", 1))
        if len(weights) != count or (weights < 0).any() or not weights.any():
            raise InputError(
                f"The weights of Choices are {weights.tolist()}. "
                f"Give {count}, one for each value, none negative and not all 0."
            )
        return weights

    def _capped(self) -> bool:
        return self.weights is not None

    def _points(self, dimensions: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        return _rows(self.values, "The values of Choices", dimensions), self._weights()


@dataclass(frozen=True, eq=False, repr=False)
class Sample(Prior):
    """The user's own draws, (n,) or (n, d). Many are thinned to `count` typical ones."""

    draws: Any
    count: int | None = None

    def __post_init__(self) -> None:
        _numbers(self.draws, "The draws of Sample", 2)
        _check_count(self.count)

    def _points(self, dimensions: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        draws = _rows(self.draws, "The draws of Sample", dimensions)
        if len(np.unique(draws + 0.0, axis=0)) <= (self.count or 64):
            return draws, np.ones(len(draws))
        scaled = draws / np.where(draws.std(axis=0) > 0, draws.std(axis=0), 1)
        cells = _cells(scaled, np.arange(len(draws)), self.count or _usual_count(dimensions))
        typical = [
            c[((scaled[c] - scaled[c].mean(axis=0)) ** 2).sum(axis=1).argmin()] for c in cells
        ]
        return draws[typical], np.array([len(cell) for cell in cells], dtype=float)


def _usual_count(dimensions: int) -> int:
    return min(16 * dimensions, 64)


def _cube(count: int | None, dimensions: int, seed: int, mirrored: bool) -> np.ndarray:
    """Even points (count, d) inside the unit cube. If mirrored, row -1-i is opposite row i."""
    count = count or _usual_count(dimensions)
    if dimensions == 1:
        return (np.arange(count)[:, None] + 0.5) / count
    from scipy.stats import qmc

    wanted = count // 2 if mirrored else count
    engine = qmc.Sobol(dimensions, seed=seed)
    points = engine.random_base2(max(wanted - 1, 0).bit_length())[:wanted]
    # Each margin is put on a regular ladder, which keeps every point clear of the far tails.
    points = (points.argsort(axis=0).argsort(axis=0) + 0.5) / max(wanted, 1)
    if not mirrored:
        return points
    points[:, 0] /= 2  # fill one half of the cube, so that no mirror image lands on a point
    return np.vstack([points, np.full((count % 2, dimensions), 0.5), 1 - points[::-1]])


def _cells(points: np.ndarray, rows: np.ndarray, count: int) -> list[np.ndarray]:
    """`rows` split into `count` cells of equal size, each cut across its widest side."""
    if count == 1:
        return [rows]
    rows = rows[np.argsort(points[rows, points[rows].var(axis=0).argmax()], kind="stable")]
    half = count // 2
    cut = len(rows) * half // count
    return _cells(points, rows[:cut], half) + _cells(points, rows[cut:], count - half)


def _merged(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Distinct rows in order of first appearance, their summed weights and their first places."""
    _, first, inverse = np.unique(values, axis=0, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return values[first[order]], np.bincount(inverse.ravel(), weights)[order], first[order]


def _numbers(values: Any, name: str, most_axes: int) -> np.ndarray:
    try:
        numbers = np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name}: got {values!r}. Give numbers, in rows of one length.") from None
    if numbers.ndim > most_axes or numbers.size == 0:
        raise InputError(f"{name}: got shape {numbers.shape}. Give a number or a list of them.")
    if not np.isfinite(numbers).all():
        raise InputError(f"{name}: got {numbers[~np.isfinite(numbers)][0]}. Give finite numbers.")
    return numbers


def _spread(values: Any, name: str, dimensions: int, single: bool = True) -> np.ndarray:
    """One number (d,) for each treatment. With `single`, one number may stand for all."""
    numbers = _numbers(values, name, 1)
    if numbers.size != dimensions and not (single and numbers.size == 1):
        raise InputError(
            f"{name}: got {numbers.size} numbers for {dimensions} treatment(s). Give one for each."
        )
    return np.broadcast_to(numbers, dimensions)


def _rows(values: Any, name: str, dimensions: int) -> np.ndarray:
    numbers = np.atleast_1d(_numbers(values, name, 2))
    numbers = numbers.reshape(len(numbers), -1)
    _spread(numbers[0], name, dimensions)
    return np.broadcast_to(numbers, (len(numbers), dimensions))


def _check_count(count: Any, least: int = 1) -> None:
    if count is not None and not (
        isinstance(count, Integral) and least <= int(count) <= MOST_ATOMS
    ):
        raise InputError(f"count is {count!r}. Give a whole number from {least} to {MOST_ATOMS}.")
