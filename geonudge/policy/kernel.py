"""The entropic plan at given prices, worked out in cache-sized blocks of rows.

Exponentials are the costly part, so they are taken once and kept. The plan at nearby prices is
then the same matrix with its columns rescaled.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from geonudge.errors import InputError

_BLOCK_CELLS = 1 << 18
THREADED_CELLS = 3_000_000
# Logits this far under a row's best count as -inf; the exponential of a lower one is slow.
_DEPTH = {np.dtype(np.float32): 80.0, np.dtype(np.float64): 600.0}


@dataclass(frozen=True)
class Terms:
    """The plan is π(j | i) ∝ weights[j]·exp((gain − gamma − price[j]) / temperature).

    With `allow_null`, a null nudge of gain 0 and weight 1 competes too. `dtype` is the precision
    of the arithmetic.
    """

    weights: np.ndarray
    gamma: float
    allow_null: bool
    dtype: np.dtype


@dataclass(frozen=True)
class Sums:
    """Sums over weighted rows: of the log normaliser, and of the plan (m,).

    `curvature` (m, m), where asked for, is the Hessian of `partition` in prices / temperature.
    """

    partition: float
    columns: np.ndarray
    curvature: np.ndarray | None

    @classmethod
    def total(cls, parts: Iterable["Sums"]) -> "Sums":
        partition, columns, curvature = 0.0, np.zeros(1), None
        for part in parts:
            partition, columns = partition + part.partition, columns + part.columns
            if part.curvature is not None:
                curvature = part.curvature + (0.0 if curvature is None else curvature)
        return cls(partition, columns, curvature)


class Matrix(Protocol):
    """What the solver asks of a matrix of gains, wherever it is kept."""

    def sums(self, prices: np.ndarray, temperature: float, curvature: bool = False) -> Sums: ...

    def plan(self, prices: np.ndarray, temperature: float) -> Any: ...


class Kernel:
    """A `Matrix` in memory: `gains` (n, m) and each row's share `masses` (n,) of the whole."""

    def __init__(self, gains: np.ndarray, masses: np.ndarray, terms: Terms, first_row: int = 0):
        self.gains, self.terms, self.first_row = gains, terms, first_row
        self.masses = np.ascontiguousarray(masses, terms.dtype)
        rows, atoms = gains.shape
        self.workers = min(os.cpu_count() or 1, 8) if gains.size > THREADED_CELLS else 1
        # A float32 sum over more rows than the upper limit would lose too many digits.
        cells = _BLOCK_CELLS if gains.size > THREADED_CELLS else THREADED_CELLS
        self.step = min(max(cells // atoms, 16), 16_384)
        self.blocks = [slice(at, at + self.step) for at in range(0, rows, self.step)]
        self.odds = np.empty(gains.shape, terms.dtype)
        self.null_odds = np.empty(rows, terms.dtype)
        self.tops = np.empty(rows, terms.dtype)
        self.log_weights = np.log(np.where(terms.weights > 0, terms.weights, 1))
        self.base, self.temperature = np.zeros(atoms), np.nan

    def sums(self, prices: np.ndarray, temperature: float, curvature: bool = False) -> Sums:
        scaling, offsets = self._scaling(prices, temperature)

        def block_sums(rows: slice) -> Sums:
            if offsets is not None:
                self._exponentiate(rows, offsets)
            odds, masses = self.odds[rows], self.masses[rows]
            totals = np.dot(odds, scaling)
            if self.terms.allow_null:
                totals += self.null_odds[rows]
            columns = np.dot(masses / totals, odds) * scaling
            partition = ((np.log(totals) + self.tops[rows]) * masses).sum(dtype=float)
            hessian = self._curvature(rows, scaling, totals) if curvature else None
            return Sums(float(partition), columns, hessian)

        return Sums.total(self._each(block_sums))

    def plan(self, prices: np.ndarray, temperature: float) -> np.ndarray:
        """The plan (n, m), in float32 for float32 gains and otherwise in float64."""
        scaling, offsets = self._scaling(prices, temperature)
        dtype = plan_dtype(self.gains.dtype)
        # The plan takes over the kept exponentials where it can, which spares a second matrix.
        plan = self.odds if self.odds.dtype == dtype else np.empty(self.gains.shape, dtype)
        scalings = self._repeated(scaling)
        ones = np.ones(len(scaling), np.promote_types(dtype, scaling.dtype))

        def fill(rows: slice) -> None:
            if offsets is not None:
                self._exponentiate(rows, offsets)
            odds = self.odds[rows]
            odds *= scalings[: len(odds)]
            if ones.dtype != odds.dtype:
                plan[rows] = odds
                odds = plan[rows]
            totals = np.dot(odds, ones)
            if self.terms.allow_null:
                totals += self.null_odds[rows]
            np.multiply(odds, (1 / totals)[:, None], out=plan[rows])

        self._each(fill)
        self.odds, self.temperature = np.empty_like(self.odds), np.nan
        return plan

    def partitions(self, prices: np.ndarray, temperature: float) -> np.ndarray:
        """Each row's log normaliser (n,), without the null nudge."""
        self.sums(prices, temperature)
        scaling, _ = self._scaling(prices, temperature)
        return np.log(np.dot(self.odds, scaling)) + self.tops.astype(float)

    def softness(self, prices: np.ndarray, temperature: float) -> float:
        """The chance that two draws from one row's plan differ, judged from a few rows."""
        few = self.gains[:: len(self.gains) // 256 + 1]
        plan = Kernel(few, np.ones(len(few)), self.terms).plan(prices, temperature)
        return float(1 - (plan**2).sum() / max(plan.sum(), 1e-30))

    def _scaling(self, prices: np.ndarray, temperature: float) -> tuple[np.ndarray, Any]:
        """Column factors for the kept exponentials, and the offsets to renew them by, if due."""
        terms, offsets = self.terms, None
        wanted = (prices + terms.gamma) / temperature - self.log_weights
        drift = self.base - wanted
        reach = drift.max(initial=0) - drift.min(initial=0)
        if temperature != self.temperature or reach > 0.8 * _DEPTH[terms.dtype]:
            self.base, self.temperature = wanted.astype(terms.dtype), temperature
            drift = self.base - wanted
            offsets = self._repeated(np.where(terms.weights > 0, self.base, np.inf))
        return np.exp(drift).astype(terms.dtype), offsets

    def _repeated(self, row: np.ndarray) -> np.ndarray:
        """`row` for every row of a block. NumPy broadcasts a short row at half the speed."""
        shape = (min(self.step, len(self.gains)), len(row))
        whole = np.broadcast_to(row, shape)
        return whole.copy() if len(row) <= 128 and len(self.blocks) > 2 else whole

    def _exponentiate(self, rows: slice, offsets: np.ndarray) -> None:
        logits, depth = self.odds[rows], _DEPTH[self.terms.dtype]
        with np.errstate(over="ignore", invalid="ignore"):
            if self.gains.dtype == logits.dtype:
                np.multiply(self.gains[rows], 1 / self.temperature, out=logits)
            else:
                logits[:] = self.gains[rows]
                logits *= 1 / self.temperature
            logits -= offsets[: len(logits)]
        tops = _row_maxima(logits)
        if self.terms.allow_null:
            tops = np.maximum(tops, 0)
            self.null_odds[rows] = np.exp(-tops)
        if not np.isfinite(tops).all():
            row = rows.start + int(np.isfinite(tops).argmin())
            raise bad_row(self.gains[row], self.first_row + row, self.terms.weights)
        self.tops[rows] = tops
        logits -= tops[:, None]
        np.exp(logits.clip(-depth, 0, out=logits), out=logits)
        logits -= np.exp(np.full(1, -depth, logits.dtype))[0]

    def _curvature(self, rows: slice, scaling: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Built from the off-diagonal products, since p − p² is lost to rounding near p = 1."""
        factors = np.sqrt(self.masses[rows]) / totals
        plan = self.odds[rows] * scaling
        plan *= factors[:, None]
        plan.clip(1e-18, 1, out=plan)  # keeps products clear of slow denormal numbers
        hessian = -np.dot(plan.T, plan).astype(float)
        np.fill_diagonal(hessian, 0)
        idle = np.dot(self.null_odds[rows] * factors, plan) if self.terms.allow_null else 0
        np.fill_diagonal(hessian, idle - hessian.sum(axis=1))
        return hessian

    def _each(self, work: Callable[[slice], Any]) -> list[Any]:
        """`work` on every block, in order. NumPy releases the interpreter, so threads help."""
        if self.workers == 1:
            return [work(rows) for rows in self.blocks]
        results: list[Any] = [None] * len(self.blocks)
        waiting = iter(list(enumerate(self.blocks)))

        def drain() -> None:
            for place, rows in waiting:
                results[place] = work(rows)

        with ThreadPoolExecutor(self.workers - 1) as pool:
            helpers = [pool.submit(drain) for _ in range(self.workers - 1)]
            drain()
            for helper in helpers:
                helper.result()
        return results


def _row_maxima(block: np.ndarray) -> np.ndarray:
    """`block.max(axis=1)`, which NumPy takes several times longer over when rows are short."""
    values, width = block.ravel(), block.shape[1]
    if width >= 64 or len(block) < 1024:
        return values.take(block.argmax(axis=1) + np.arange(0, block.size, width))
    # Each value becomes the largest of the `span` from it on, until a few of them cover a row.
    span = 1
    while 8 * span < width:
        values, span = np.maximum(values[:-span], values[span:]), 2 * span
    tops = values[width - span :: width].copy()
    for start in range(0, width - span, span):
        np.maximum(tops, values[start::width], out=tops)
    return tops


def plan_dtype(gains: np.dtype) -> np.dtype:
    return np.dtype(np.float32 if gains == np.float32 else np.float64)


def bad_row(gains: np.ndarray, row: int, weights: np.ndarray) -> InputError:
    """The error for a row of `gains` (m,) that has no finite best value."""
    if not gains.max() < np.inf:
        return InputError(
            f"gains holds {gains.max()} in row {row}. Give finite gains, and -inf to forbid a pair."
        )
    if (gains[weights > 0] == -np.inf).all():
        return InputError(
            f"Row {row} of gains forbids every atom that has weight. "
            "Drop the row, or pass allow_null=True."
        )
    largest = gains[weights > 0].max()
    return InputError(f"gains holds {largest} in row {row}, far beyond the other rows. Rescale it.")
