"""The entropic plan at given prices, worked out in cache-sized blocks of rows.

Exponentials are the costly part, so they are taken once and kept. The plan at nearby prices is
then the same matrix with its columns rescaled.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from geonudge.errors import InputError
from geonudge.policy.arrays import Arrays

_BLOCK_CELLS, _DEVICE_BLOCK_CELLS = 1 << 18, 1 << 24
THREADED_CELLS = 3_000_000
# Logits this far under a row's best count as -inf; the exponential of a lower one is slow.
_DEPTH = {np.dtype(np.float32): 80.0, np.dtype(np.float64): 600.0}


@dataclass(frozen=True)
class Terms:
    """The plan is π(j | i) ∝ weights[j]·exp((gain − gamma − price[j]) / temperature).

    With `allow_null`, a null nudge of gain 0 and weight 1 competes too. `dtype` is the precision
    of the arithmetic, and `device` is where it is done.
    """

    weights: np.ndarray
    gamma: float
    allow_null: bool
    dtype: np.dtype
    device: str = "cpu"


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
        self.arrays = arrays = Arrays.of(terms.device, gains.size)
        self.xp, self.held = arrays.xp, arrays.put(gains)
        self.masses = arrays.put(np.ascontiguousarray(masses, terms.dtype))
        rows, atoms = gains.shape
        threaded = arrays.on_host and gains.size > THREADED_CELLS
        self.workers = min(os.cpu_count() or 1, 8) if threaded else 1
        # A float32 sum in order, over more rows than the upper limit, would lose too many digits.
        cells = _BLOCK_CELLS if threaded else THREADED_CELLS
        self.step = min(max(cells // atoms, 16), 16_384)
        if not arrays.on_host:
            self.step = max(_DEVICE_BLOCK_CELLS // atoms, 16)
        self.blocks = [slice(at, at + self.step) for at in range(0, rows, self.step)]
        self.odds = arrays.empty(gains.shape, terms.dtype)
        self.null_odds, self.tops = arrays.empty((2, rows), terms.dtype)
        self.log_weights = np.log(np.where(terms.weights > 0, terms.weights, 1))
        self.base, self.temperature = np.zeros(atoms), np.nan

    def sums(self, prices: np.ndarray, temperature: float, curvature: bool = False) -> Sums:
        (scaling, offsets), xp, dot = self._scaling(prices, temperature), self.xp, self.arrays.dot

        def block_sums(rows: slice) -> Sums:
            if offsets is not None:
                self._exponentiate(rows, offsets)
            odds, masses = self.odds[rows], self.masses[rows]
            totals = dot(odds, scaling)
            if self.terms.allow_null:
                totals += self.null_odds[rows]
            columns = dot(masses / totals, odds) * scaling
            partition = ((xp.log(totals) + self.tops[rows]) * masses).sum(dtype=xp.float64)
            hessian = self._curvature(rows, scaling, totals) if curvature else None
            return Sums(float(partition), self.arrays.get(columns), hessian)

        return Sums.total(self._each(block_sums))

    def plan(self, prices: np.ndarray, temperature: float) -> np.ndarray:
        """The plan (n, m), in float32 for float32 gains and otherwise in float64."""
        (scaling, offsets), arrays = self._scaling(prices, temperature), self.arrays
        dtype, precision = plan_dtype(self.gains.dtype), self.terms.dtype
        # The plan takes over the kept exponentials where it can, which spares a second matrix.
        plan = self.odds if precision == dtype else arrays.empty(self.gains.shape, dtype)
        scalings = self._repeated(scaling)
        ones = arrays.put(np.ones(len(scaling), np.promote_types(dtype, precision)))

        def fill(rows: slice) -> None:
            if offsets is not None:
                self._exponentiate(rows, offsets)
            odds = self.odds[rows]
            odds *= scalings[: len(odds)]
            if ones.dtype != odds.dtype:
                plan[rows] = odds
                odds = plan[rows]
            totals = arrays.dot(odds, ones)
            if self.terms.allow_null:
                totals += self.null_odds[rows]
            self.xp.multiply(odds, (1 / totals)[:, None], out=plan[rows])

        self._each(fill)
        self.odds, self.temperature = self.xp.empty_like(self.odds), np.nan
        return arrays.get(plan)

    def partitions(self, prices: np.ndarray, temperature: float) -> np.ndarray:
        """Each row's log normaliser (n,), without the null nudge."""
        self.sums(prices, temperature)
        (scaling, _), get = self._scaling(prices, temperature), self.arrays.get
        return np.log(get(self.odds @ scaling)) + get(self.tops).astype(float)

    def softness(self, prices: np.ndarray, temperature: float) -> float:
        """The chance that two draws from one row's plan differ, judged from a few rows."""
        few = self.gains[:: len(self.gains) // 256 + 1]
        plan = Kernel(few, np.ones(len(few)), self.terms).plan(prices, temperature)
        return float(1 - (plan**2).sum() / max(plan.sum(), 1e-30))

    def _scaling(self, prices: np.ndarray, temperature: float) -> tuple[Any, Any]:
        """Column factors for the kept exponentials, and the offsets to renew them by, if due."""
        terms, offsets = self.terms, None
        wanted = (prices + terms.gamma) / temperature - self.log_weights
        drift = self.base - wanted
        reach = drift.max(initial=0) - drift.min(initial=0)
        if temperature != self.temperature or reach > 0.8 * _DEPTH[terms.dtype]:
            self.base, self.temperature = wanted.astype(terms.dtype), temperature
            drift = self.base - wanted
            offsets = self._repeated(
                self.arrays.put(np.where(terms.weights > 0, self.base, np.inf))
            )
        return self.arrays.put(np.exp(drift).astype(terms.dtype)), offsets

    def _repeated(self, row: Any) -> Any:
        """`row` for every row of a block. NumPy broadcasts a short row at half the speed."""
        whole = self.xp.broadcast_to(row, (min(self.step, len(self.gains)), len(row)))
        worth = self.arrays.on_host and len(row) <= 128 and len(self.blocks) > 2
        return whole.copy() if worth else whole

    def _exponentiate(self, rows: slice, offsets: Any) -> None:
        logits, depth, xp = self.odds[rows], _DEPTH[self.terms.dtype], self.xp
        with np.errstate(over="ignore", invalid="ignore"):
            if self.held.dtype == logits.dtype:
                xp.multiply(self.held[rows], 1 / self.temperature, out=logits)
            else:
                logits[:] = self.held[rows]
                logits *= 1 / self.temperature
            logits -= offsets[: len(logits)]
        tops = _row_maxima(logits) if self.arrays.on_host else logits.amax(1)
        if self.terms.allow_null:
            tops = tops.clip(min=0)
            self.null_odds[rows] = xp.exp(-tops)
        if not (finite := xp.isfinite(tops)).all():
            row = rows.start + int(self.arrays.get(finite).argmin())
            raise bad_row(self.gains[row], self.first_row + row, self.terms.weights)
        self.tops[rows] = tops
        logits -= tops[:, None]
        xp.clip(logits, -depth, 0, out=logits)
        xp.exp(logits, out=logits)
        logits -= self._least

    @cached_property
    def _least(self) -> Any:
        """What the library itself makes of the lowest logit, so that a forbidden pair gets 0."""
        return self.xp.exp(
            self.arrays.put(np.full(1, -_DEPTH[self.terms.dtype], self.terms.dtype))
        )[0]

    def _curvature(self, rows: slice, scaling: Any, totals: Any) -> np.ndarray:
        """Built from the off-diagonal products, since p − p² is lost to rounding near p = 1."""
        factors, get = self.xp.sqrt(self.masses[rows]) / totals, self.arrays.get
        plan = self.odds[rows] * scaling
        plan *= factors[:, None]
        self.xp.clip(plan, 1e-18, 1, out=plan)  # keeps products clear of slow denormal numbers
        hessian = -get(plan.T @ plan).astype(float)
        np.fill_diagonal(hessian, 0)
        idle = get((self.null_odds[rows] * factors) @ plan) if self.terms.allow_null else 0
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
