"""How often the 95% interval covers the truth on small made-up tables, and a gain is claimed.

    python recipes/benchmarks/coverage_tables.py [clear null fixed] [--worlds 200] [--rows 1500]

Worlds cycle through the four shapes, and through one and two treatments. In `clear` and `null`,
the truth is the gain of the final policy on fresh rows. In `fixed` it is that of one nudge for all,
as `nudge_effect` estimates it. It needs only geonudge's own dependencies.
"""

import argparse
import warnings
from collections import Counter

import numpy as np

import geonudge as gn
from geonudge.synthetic.tables import TABLE_SHAPES

SHAPES = list(TABLE_SHAPES)
COVARIATES = 6


def trial(part, world, size):
    """The interval, the truth, and the reasons against the plan."""
    treatments = 1 + world // len(SHAPES) % 2
    keys = {"world": world, "shape": SHAPES[world % len(SHAPES)], "strength": float(part != "null")}
    rows = gn.synthetic.table(size, COVARIATES, treatments, **keys)
    fresh = gn.synthetic.table(20_000, COVARIATES, treatments, seed=1, **keys)
    if part == "fixed":
        nudge = np.array([0.5, -0.25])[:treatments]
        effect = gn.nudge_effect(rows.Y, rows.T, X=rows.X, nudge=nudge, seed=world)
        return effect, fresh.effect(nudge).mean(), None
    policy = gn.NudgePolicy(gn.priors.Normal(0.5, count=8), seed=world)
    policy.fit(rows.Y, rows.T, X=rows.X)
    return policy.effect_, fresh.effect(policy.predict(fresh.X, T=fresh.T)).mean(), policy.reasons_


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["clear", "null", "fixed"])
    parser.add_argument("--worlds", type=int, default=200)
    parser.add_argument("--first-world", type=int, default=0)
    parser.add_argument("--rows", type=int, default=1500)
    given = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # null worlds warn that a plan is a guess
    for part in given.parts:
        worlds = range(given.first_world, given.first_world + given.worlds)
        effects, truths, reasons = zip(*(trial(part, w, given.rows) for w in worlds), strict=True)
        estimate, low, high, error = np.array([list(vars(each).values()) for each in effects]).T
        errors = (estimate - truths)[error > 0] / error[error > 0]
        above, below = np.mean(low > truths), np.mean(high < truths)
        print(
            f"{part}: {len(truths)} worlds; covered {1 - above - below:.1%}, "
            f"too high {above:.1%}, too low {below:.1%}; "
            f"error in standard errors {errors.mean():+.2f} ± {errors.std():.2f}; "
            f"mean width {np.mean(high - low):.3f}"
        )
        if part != "fixed":
            print(f"  supported {np.mean([not each for each in reasons]):.1%}")
            for words, count in Counter(why[:24] for each in reasons for why in each).items():
                print(f"  {count} × {words}...")


if __name__ == "__main__":
    main()
