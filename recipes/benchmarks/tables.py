"""Share of the best possible gain on fresh rows of made-up tables, beside boosted trees plus POT.

    python recipes/benchmarks/tables.py [--worlds 3] [--rows 10000] [--methods smoothed paper]
    python recipes/benchmarks/tables.py --rows 1000000 --worlds 1 --shapes ridges

Each table has 20 covariates and two confounded treatments. The prior is Normal(0.5). The best
possible gain is the exact program's on the true gains, with no support mask. It needs only
geonudge's own dependencies.
"""

import argparse
import time

import numpy as np
import ot
from sklearn.ensemble import HistGradientBoostingRegressor

import geonudge as gn
from geonudge.synthetic.tables import TABLE_SHAPES

PRIOR = gn.priors.Normal(0.5)
FRESH_ROWS = 5000


def exact_plan(gains, weights):
    """Eq. 10 by POT: rows (n, m) that sum to at most 1."""
    rows = len(gains)
    padded = np.pad(gains, [(0, 1), (0, 1)])
    flows = ot.emd(np.append(np.full(rows, 1 / rows), 1), np.append(weights, 1), -padded, 10**8)
    return rows * flows[:-1, :-1]


def tree_gains(rows, fresh, atoms):
    trees = HistGradientBoostingRegressor(max_iter=500, early_stopping=True, random_state=0)
    trees.fit(np.hstack([rows.T, rows.X]), rows.Y)
    predicted = [trees.predict(np.hstack([fresh.T + step, fresh.X])) for step in [0, *atoms]]
    return np.column_stack(predicted[1:]) - predicted[0][:, None]


def shares(shape, world, size, methods):
    """Each learner's share of the best gain, and its CPU seconds."""
    rows = gn.synthetic.table(size, world=world, shape=shape)
    fresh = gn.synthetic.table(FRESH_ROWS, world=world, seed=1, shape=shape)
    atoms = PRIOR.atoms(2)
    truth = fresh.gains(atoms.values)
    best = (exact_plan(truth, atoms.weights) * truth).sum() / FRESH_ROWS
    found = {}
    for method in methods:
        start = time.process_time()
        if method == "trees":
            plan = exact_plan(tree_gains(rows, fresh, atoms.values), atoms.weights)
            gain = (plan * truth).sum() / FRESH_ROWS
        else:
            policy = gn.NudgePolicy(PRIOR, method=method).fit(rows.Y, rows.T, X=rows.X)
            gain = fresh.effect(policy.predict(fresh.X, T=fresh.T)).mean()
        found[method] = gain / best, time.process_time() - start
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--worlds", type=int, default=3)
    parser.add_argument("--first-world", type=int, default=0)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--shapes", nargs="+", default=list(TABLE_SHAPES))
    parser.add_argument("--methods", nargs="+", default=["smoothed", "trees"])
    given = parser.parse_args()
    print("| Shape | Learner | Mean share | Lowest | CPU s a fit |\n|---|---|---|---|---|")
    for shape in given.shapes:
        worlds = range(given.first_world, given.first_world + given.worlds)
        runs = [shares(shape, world, given.rows, given.methods) for world in worlds]
        for method in given.methods:
            share, seconds = np.array([run[method] for run in runs]).T
            figures = f"{share.mean():.3f} | {share.min():.3f} | {np.median(seconds):.1f}"
            print(f"| {shape} | {method} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
