"""`geonudge.transport`: the solver for a matrix of gains in NumPy, pandas or dask."""

from typing import Any

import numpy as np

from geonudge.errors import InputError
from geonudge.policy.kernel import Kernel, Sums, Terms, plan_dtype
from geonudge.policy.transport import Solution, solve


def transport(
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
) -> Solution:
    """Share units among atoms, for the most gain less `beta`·KL(plan ‖ weights).

    Args:
        gains: (n, m) of each unit and atom; -inf forbids a pair. A dask array gives a dask plan.
        weights: (m,) each atom's share of the units, scaled to sum to 1; equal if None.
        beta: the temperature, in the gains' units. 0 solves the exact program, in memory.
        tol: the largest L1 error of the plan's column means.
        allow_null: let units go without. The weights become caps, and a sum under 1 is kept.
        gamma: subtracted from every gain, so that small gains lose to the null nudge.
        max_iter: the most passes over the matrix, or simplex pivots when `beta` is 0.
        unit_weights: (n,) relative weights of the units in the column means.
        device: "cuda" for the GPU, or "auto" for one if there is one. The plan is NumPy's still.

    >>> solution = transport([[2, 0], [1, 0]], [0.5, 0.5], beta=0.01, tol=1e-6)
    >>> solution.plan().round(3).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    if device != "cpu":
        from geonudge.nuisance.network import choose_device

        device = choose_device(device)
    lazy = hasattr(gains, "rechunk") and gains.ndim == 2
    return solve(
        _whole_rows(gains) if lazy else _numbers(gains),
        _aligned(weights, getattr(gains, "columns", None)),
        beta=beta,
        tol=tol,
        allow_null=allow_null,
        gamma=gamma,
        max_iter=max_iter,
        unit_weights=_aligned(unit_weights, gains.index if hasattr(gains, "columns") else None),
        device=device,
        matrix=_ChunkedMatrix if lazy else Kernel,
    )


def _numbers(gains: Any) -> np.ndarray:
    """`gains` as floats, with no copy where they already are. A masked pair is forbidden."""
    try:
        array = np.asarray(gains)
        array = array.astype(plan_dtype(array.dtype), copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"gains must hold only numbers ({error}). Convert it first.") from None
    return np.where(gains.mask, -np.inf, array) if hasattr(gains, "filled") else array


def _aligned(weights: Any, labels: Any) -> Any:
    """A series of weights in the order of a frame's `labels`, where it has the same ones."""
    if labels is None or not hasattr(weights, "reindex") or not labels.is_unique:
        return weights
    same = len(weights) == len(labels) and labels.isin(weights.index).all()
    return weights.reindex(labels) if same else weights


def _whole_rows(gains: Any) -> Any:
    if np.isnan(gains.size):
        gains = gains.copy().compute_chunk_sizes()
    return gains if gains.numblocks[1] == 1 else gains.rechunk({0: "auto", 1: -1})


class _ChunkedMatrix:
    """A dask array of gains. Each pass computes its chunks anew, so memory stays bounded."""

    def __init__(self, gains: Any, masses: np.ndarray, terms: Terms) -> None:
        import dask

        edges = np.cumsum([0, *gains.chunks[0]])
        self.gains = gains
        self.chunks = [
            (dask.delayed(_kernel)(chunk, _compact(masses[start:stop]), terms, start), stop - start)
            for chunk, start, stop in zip(
                gains.to_delayed().ravel(), edges, edges[1:], strict=False
            )
            if stop > start
        ]

    def sums(self, prices: np.ndarray, temperature: float, curvature: bool = False) -> Sums:
        import dask

        parts = [kernel.sums(prices, temperature, curvature) for kernel, _ in self.chunks]
        return Sums.total(dask.compute(*parts))

    def plan(self, prices: np.ndarray, temperature: float) -> Any:
        import dask.array as da

        dtype = plan_dtype(self.gains.dtype)
        return da.concatenate(
            [
                da.from_delayed(kernel.plan(prices, temperature), (rows, len(prices)), dtype)
                for kernel, rows in self.chunks
            ]
        )


def _compact(masses: np.ndarray) -> np.ndarray:
    """One number for equal masses, which keeps the task graph small."""
    return masses[:1].copy() if masses.strides == (0,) else masses


def _kernel(gains: np.ndarray, masses: np.ndarray, terms: Terms, first_row: int) -> Kernel:
    return Kernel(gains, np.broadcast_to(masses, len(gains)), terms, first_row)
