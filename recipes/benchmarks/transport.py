"""Time `geonudge.transport(...).plan()` beside POT and OTT-JAX, at equal marginal error.

    pip install ott-jax
    python recipes/benchmarks/transport.py [--quick]

POT's Sinkhorn gets every advantage. Its costs are shifted so that it cannot overflow, and it is
told the fewest iterations that reach the tolerance, both untimed. Its time is the better of one
thread and all. The semi-discrete and OTT-JAX solvers run on the first problem only. Every plan's
error is measured here. Run it on an idle machine.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import ot
from threadpoolctl import threadpool_limits

import geonudge as gn

BETA, TOLERANCE = 0.02, 1e-3
# Units, atoms, and the rank of the gains; None for independent gains.
PROBLEMS = [
    (250_000, 32, None),
    (250_000, 64, 4),
    (1_000_000, 32, None),
    (250_000, 256, None),
    (10_000, 100, None),
    (1_000, 1_000, None),
    (1_000, 1_000, 4),
    (32, 100_000, None),
    (200, 20, None),
]
QUICK_PROBLEMS = [(20_000, 16, None), (300, 300, 4), (16, 5_000, None)]


def make(units: int, atoms: int, rank: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Gains with an SD of 1, and uneven weights."""
    rng = np.random.default_rng(0)
    gains = rng.normal(size=(units, rank or atoms))
    if rank:
        gains = gains @ rng.normal(size=(rank, atoms))
    return gains / gains.std(), rng.dirichlet(np.full(atoms, 2.0))


def shifted_costs(gains: np.ndarray) -> np.ndarray:
    costs = gains.max(axis=1, keepdims=True) - gains
    return costs - costs.min(axis=0)


def iterations_needed(costs: np.ndarray, weights: np.ndarray) -> int:
    """How many of POT's Sinkhorn iterations reach the tolerance."""
    kernel = np.exp(-costs / BETA)
    columns = kernel.sum(axis=0) / len(costs)
    for count in range(1, 20_000):
        scaling = weights / columns
        columns = 1 / (len(costs) * (kernel @ scaling)) @ kernel
        if np.abs(columns * scaling - weights).sum() <= TOLERANCE:
            return count
    raise SystemExit("Sinkhorn does not converge on this problem.")


def sinkhorn(costs: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    masses = np.full(len(costs), 1 / len(costs), costs.dtype)
    options = {"numItermax": count, "stopThr": 0, "warn": False}
    return ot.sinkhorn(masses, weights.astype(costs.dtype), costs, BETA, **options)


def semi_discrete(gains: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """POT's averaged SGD, whose samples are rows of the gains. It has no stopping rule."""
    from ot.semidiscrete import semidiscrete_atom_weights, solve_semidiscrete

    rng, atoms = np.random.default_rng(0), np.eye(len(weights))
    options = {"a_target": weights, "metric": lambda rows, _: -rows, "reg": BETA}
    potential = solve_semidiscrete(
        atoms,
        lambda size: gains[rng.integers(len(gains), size=size)],
        batch_size=256,
        max_iter=len(gains) // 25,
        **options,
    )
    return semidiscrete_atom_weights(atoms, gains, potential, **options)


def compiled_ott(costs: np.ndarray, weights: np.ndarray) -> Callable[[], np.ndarray]:
    import jax
    from ott.geometry.geometry import Geometry
    from ott.solvers import linear

    def plan(costs: jax.Array, weights: jax.Array) -> jax.Array:
        geometry = Geometry(cost_matrix=costs, epsilon=BETA)
        return linear.solve(geometry, b=weights, threshold=TOLERANCE, max_iterations=20_000).matrix

    inputs = jax.numpy.asarray(costs), jax.numpy.asarray(weights)
    compiled = jax.jit(plan).lower(*inputs).compile()
    return lambda: np.asarray(compiled(*inputs))


def timed(solver: Callable[[], np.ndarray], weights: np.ndarray) -> tuple[float, float]:
    """The best time of up to five runs, in seconds, and the L1 error of the column means."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 1.5:
        start = time.perf_counter()
        plan = solver()
        times.append(time.perf_counter() - start)
        means = plan.sum(axis=0, dtype=float) / plan.sum(dtype=float)
        del plan  # or the next run would pay for freeing it
    return min(times), float(np.abs(means - weights).sum())


def pot_seconds(costs: np.ndarray, weights: np.ndarray, count: int) -> float:
    """POT's best time; inf if its plan misses the tolerance, as when float32 underflows."""
    runs = []
    for threads in (1, None):
        with threadpool_limits(threads, "blas"), warnings.catch_warnings(action="ignore"):
            runs.append(timed(partial(sinkhorn, costs, weights, count), weights))
    return min(seconds if error < 1.2 * TOLERANCE else np.inf for seconds, error in runs)


def our_plan(gains: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return gn.transport(gains, weights, beta=BETA, tol=TOLERANCE).plan()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small problems only")
    problems = QUICK_PROBLEMS if parser.parse_args().quick else PROBLEMS
    print("| Problem | Precision | geonudge, s | L1 error | POT, s | POT's iterations | Speed-up |")
    print("|---|---|---|---|---|---|---|")
    for units, atoms, rank in problems:
        gains, weights = make(units, atoms, rank)
        name = f"{units:,} × {atoms:,}, {f'rank {rank}' if rank else 'independent'}"
        costs = shifted_costs(gains)
        count = iterations_needed(costs, weights)
        for dtype in ("float32", "float64"):
            ours, error = timed(partial(our_plan, gains.astype(dtype), weights), weights)
            theirs = pot_seconds(costs.astype(dtype), weights, count)
            peer = f"{theirs:.3g} | {count} | {theirs / ours:.1f}×"
            peer = peer if np.isfinite(theirs) else "fails | |"
            print(f"| {name} | {dtype} | {ours:.3g} | {error:.1e} | {peer} |", flush=True)

    gains, weights = make(*problems[0])
    others = {
        "geonudge": partial(our_plan, gains, weights),
        "POT, semi-discrete": partial(semi_discrete, gains, weights),
        "OTT-JAX, float32, compiled beforehand": compiled_ott(shifted_costs(gains), weights),
    }
    print(f"\n| Solver, on {len(gains):,} × {len(weights)} | Seconds | L1 error |\n|---|---|---|")
    for name, solver in others.items():
        seconds, error = timed(solver, weights)
        print(f"| {name} | {seconds:.3g} | {error:.1e} |", flush=True)


if __name__ == "__main__":
    main()
