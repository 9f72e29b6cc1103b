"""Optimal transport of units to atoms: the exact program, and its entropic relaxation."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, partial
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
from threadpoolctl import ThreadpoolController

from geonudge.errors import ConvergenceError, InputError
from geonudge.policy.descent import Curvature, Descent
from geonudge.policy.exact import solve_exactly
from geonudge.policy.kernel import THREADED_CELLS, Kernel, Matrix, Terms, bad_row
from geonudge.policy.units import hashed

_COOLING = 4.0
_ROWS_PER_ATOM = 32

# Prices, the temperature to go on at, and the Hessian if one is known.
_Start = tuple[np.ndarray, float, Curvature | None]


@dataclass(frozen=True, eq=False)
class Solution:
    """A solved transport problem.

    Attributes:
        prices: (m,) in the gains' units. With the null nudge they are 0 or more; without it their
            weighted mean is 0. An atom of weight 0 has the price 0.
        converged: whether `residual` is within the tolerance.
        residual: the L1 error of the plan's column means.
        iterations: passes over the whole matrix. 0 for the exact program.
    """

    prices: np.ndarray
    converged: bool
    residual: float
    iterations: int
    _plan: Callable[[], Any] = field(repr=False)

    def plan(self) -> Any:
        """Each unit's probability (n, m) of each atom. What a row lacks of 1 is the null nudge.

        Raises:
            ConvergenceError: if the solver stopped short of its tolerance.
        """
        if not self.converged:
            raise ConvergenceError(
                f"The transport did not converge: its column means are off by {self.residual:.3g}. "
                "Raise max_iter, beta or tol, and check that the forbidden pairs leave each atom "
                "enough units."
            )
        return self._plan()


def solve(
    gains: Any,
    weights: Any = None,
    *,
    beta: float = 0.02,
    tol: float = 1e-3,
    allow_null: bool = False,
    gamma: float = 0,
    max_iter: int | None = None,
    unit_weights: Any = None,
    device: str = "cpu",
    matrix: Callable[[Any, np.ndarray, Terms], Matrix] = Kernel,
) -> Solution:
    """`geonudge.transport` for an array of `gains`, which `matrix` makes ready for passes."""
    _check_settings(gains.shape, beta, tol, gamma, max_iter)
    rows, atoms = gains.shape
    weights = _shares(weights, "weights", atoms, "column", as_caps=allow_null)
    masses = _shares(unit_weights, "unit_weights", rows, "row", as_caps=False)
    if beta == 0:
        net = np.asarray(gains, dtype=float) - gamma
        prices, residual, plan = solve_exactly(net, weights, masses, allow_null, max_iter)
        return Solution(prices, plan is not None, residual, 0, lambda: np.array(plan))
    terms = Terms(weights, gamma, allow_null, np.dtype(np.float64), device)
    # The library's threads spin on after each call, and would take the cores from ours.
    threaded = gains.size > THREADED_CELLS
    with _thread_pools().limit(limits=1, user_api="blas") if threaded else nullcontext():
        descent, passes = _descend(gains, masses, terms, matrix, beta, tol, max_iter or 5000)
    prices, residual = descent.prices, descent.point.residual
    planner = partial(descent.matrix.plan, prices.copy(), beta)
    return Solution(prices, residual <= tol, residual, passes, planner)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _descend(
    gains: Any,
    masses: np.ndarray,
    terms: Terms,
    matrix: Callable[[Any, np.ndarray, Terms], Matrix],
    beta: float,
    tol: float,
    most_passes: int,
) -> tuple[Descent, int]:
    """Choose the precision and the best start for this shape, and anneal from there."""
    rows, atoms = gains.shape
    picked = _sampled_rows(masses, atoms)
    sample = np.asarray(gains[picked])
    spread, magnitude = _extent(sample, picked, terms)
    if tol >= 1e-4 and gains.size > 50_000 and magnitude < 4000 * beta and 1e-20 < beta < 1e20:
        terms = replace(terms, dtype=np.dtype(np.float32))
    wide = atoms > 4 * rows and gains.size > 50_000 and matrix is Kernel and not terms.allow_null
    start: _Start = np.zeros(atoms), spread / 8 if spread > 40 * beta else beta, None
    if len(picked) >= _ROWS_PER_ATOM * atoms and 4 * len(picked) <= rows:
        kernel = Kernel(sample, masses[picked] / masses[picked].sum(), terms)
        start = _warm_start(kernel, start[1], beta, min(most_passes, 40)) or start
    elif wide and spread > 5 * beta:
        start = _flipped_start(gains, masses, terms, beta, tol, most_passes) or start
    return _anneal(matrix(gains, masses, terms), rows, terms, *start, beta, tol, most_passes)


def _flipped_start(
    gains: np.ndarray, masses: np.ndarray, terms: Terms, beta: float, tol: float, most_passes: int
) -> _Start | None:
    """Prices for a wide matrix from its transpose, which is the same problem with fewer prices."""
    flipped = replace(terms, weights=masses, gamma=0)
    try:
        descent, _ = _descend(gains.T, terms.weights, flipped, Kernel, beta, tol, most_passes)
    except InputError:
        return None  # the solve on the matrix as given names the right row
    prices = beta * cast(Kernel, descent.matrix).partitions(descent.prices, beta)
    return prices - terms.weights @ prices, beta, None


def _warm_start(sample: Kernel, temperature: float, beta: float, most_passes: int) -> _Start | None:
    """A start from a sample of a tall matrix's rows; None if the sample has no solution.

    Cooling stops once few rows are in doubt: past that, a small sample shows only its own noise.
    """
    rows, atoms = sample.gains.shape
    prices = np.zeros(atoms)
    while True:
        descent = Descent(sample, rows, sample.terms, prices, temperature, None)
        if descent.run(0.02, most_passes).point.residual > 0.02:
            return None
        prices = descent.prices
        if temperature <= beta or sample.softness(prices, temperature) < 0.45:
            curvature = descent.measure_curvature() if np.isfinite(descent.renewal) else None
            return prices, beta if temperature < 16 * beta else temperature / _COOLING, curvature
        temperature = _cooler(temperature, beta)


def _anneal(
    matrix: Matrix,
    rows: int,
    terms: Terms,
    prices: np.ndarray,
    temperature: float,
    curvature: Curvature | None,
    beta: float,
    tol: float,
    most_passes: int,
) -> tuple[Descent, int]:
    """The descent at `beta`, reached through warmer ones, and the number of passes made."""
    passes = 0
    while True:
        if temperature < 2 * beta or passes >= most_passes - 1:
            temperature = beta
        descent = Descent(matrix, rows, terms, prices, temperature, curvature)
        if temperature == beta:
            # The slack leaves room for rounding in the plan and in the caller's own sums.
            descent.run(0.95 * tol, most_passes - passes)
            return descent, passes + descent.passes
        rough = max(tol, 0.05 * beta / temperature * _COOLING)
        descent.run(rough, min(most_passes - passes - 1, 300))
        prices, curvature, passes = descent.prices, descent.curvature, passes + descent.passes
        temperature = _cooler(temperature, beta)


def _cooler(temperature: float, beta: float) -> float:
    return beta if temperature < 2 * _COOLING * beta else temperature / _COOLING


def _sampled_rows(masses: np.ndarray, atoms: int) -> np.ndarray:
    """One random row from each of many equal runs of the rows that have weight."""
    weighted = None if masses.all() else np.flatnonzero(masses)
    rows = len(masses) if weighted is None else len(weighted)
    count = max(_ROWS_PER_ATOM * atoms, 4096, rows // 32)
    if 4 * count > rows:
        count = min(rows, max(20_000 // atoms, 4))
    edges = np.arange(count + 1) * rows // count
    picked = edges[:-1] + (hashed(edges[:-1], 0) % np.diff(edges).astype(np.uint64)).astype(int)
    return picked if weighted is None else weighted[picked]


def _extent(sample: np.ndarray, picked: np.ndarray, terms: Terms) -> tuple[float, float]:
    """The typical gap from a row's best gain to its others, and the size of the best gains."""
    weights, gamma, allow_null = terms.weights, terms.gamma, terms.allow_null
    gains = sample if weights.all() else sample[:, weights > 0]
    tops = gains.max(axis=1).astype(float) - gamma
    tops = np.maximum(tops, 0) if allow_null else tops
    if not np.isfinite(tops).all():
        row = np.isfinite(tops).argmin()
        raise bad_row(sample[row], picked[row], weights)
    stride = gains.size // 8000 + 1
    gaps = (tops[::stride, None] + gamma - gains[::stride, :: gains.shape[1] // 8000 + 1]).ravel()
    gaps = np.sort(gaps[np.isfinite(gaps) & (gaps > 0)])
    spread = max(gaps[len(gaps) // 2] if len(gaps) else 0, tops.mean() if allow_null else 0)
    return float(spread), float(max(np.abs(tops).max() + abs(gamma), spread))


def _check_settings(shape: tuple[int, ...], beta: Any, tol: Any, gamma: Any, max_iter: Any) -> None:
    if len(shape) != 2 or 0 in shape:
        raise InputError(
            f"gains has shape {shape}. Give a row for each unit, a column for each atom."
        )
    for name, value in (("beta", beta), ("gamma", gamma)):
        if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
            raise InputError(f"{name} is {value!r}. Give a finite number, 0 or more.")
    if not (isinstance(tol, Real) and float(tol) > 0):
        raise InputError(f"tol is {tol!r}. Give a positive number, such as 1e-3.")
    if max_iter is not None and not (isinstance(max_iter, Integral) and int(max_iter) > 0):
        raise InputError(f"max_iter is {max_iter!r}. Give a whole number, 1 or more.")


def _shares(values: Any, name: str, count: int, axis: str, as_caps: bool) -> np.ndarray:
    """`values` scaled to sum to 1. With `as_caps`, a smaller sum is a budget and is kept."""
    if values is None:
        return np.broadcast_to(1 / count, count)
    try:
        shares = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers ({error}). Convert it first.") from None
    if shares.shape != (count,):
        raise InputError(
            f"{name} has shape {shares.shape}. Give {count}, one for each {axis} of gains."
        )
    if not (shares.min() >= 0 and 0 < shares.sum() < np.inf):
        raise InputError(
            f"{name} runs from {shares.min()} to {shares.max()}. "
            "Give finite numbers, none negative and not all 0."
        )
    return shares if as_caps and shares.sum() < 1 else shares / shares.sum()
