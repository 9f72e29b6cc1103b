"""Table 1 and Figures 2 and 3 of Marmarelis et al. (2024), against the truth on fresh units.

    python recipes/tcga/run.py --out tcga [--matrix expression.npy] [--seeds 20]

The matrix has a row for each tumour and a column for each gene: a .npy file, or a CSV file whose
first column is a label. Without one, a made-up stand-in of the real matrix's size is used.

In the variant `paper`, the covariates all but fix the treatments. In `overlap`, their pull on the
treatments is divided by √60. It writes trials.csv, table.md and figures.png.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from learners import Ablations, default
from matplotlib.figure import Figure
from scipy.special import ndtri
from world import TREATMENTS, problem, read, stand_in

import geonudge as gn

MIXINGS = {"paper": 1.0, "overlap": 60**-0.5}
SD, OTHER_SDS = 0.5, (0.25, 0.75, 1.0)
# The learners choose among fewer nudges than the paper's 1,024. The best plan is found for both.
ATOMS, FINE_ATOMS = 128, 1024
OURS, ALGORITHM = "geonudge's default", "Robust OT"


def best_possible(fresh, atoms, seed):
    gains = fresh.gains(gn.priors.Normal(SD, count=atoms).atoms(TREATMENTS, seed).values)
    return (gn.transport(gains, None, beta=0, allow_null=True).plan() * gains).sum(axis=1).mean()


def trial(expression, variant, seed):
    """A record for each learner and width of the prior, and the nudges at the usual width."""
    seen, fresh = problem(expression, seed, MIXINGS[variant])
    prior = gn.priors.Normal(SD, count=ATOMS)
    ablations, (ours, verdict) = (
        Ablations(seen, fresh, prior, seed),
        default(seen, fresh, prior, seed),
    )
    nudges = {
        ALGORITHM: ablations.transport(robust=True),
        "Naive OT": ablations.transport(robust=False),
        "Robust Full": ablations.full(robust=True),
        "Naive Full": ablations.full(robust=False),
        "Capped gradient": ablations.gradient(),
        OURS: ours,
    }
    plans = [(name, SD, plan) for name, plan in nudges.items()]
    if variant == "paper":
        plans += [(ALGORITHM, sd, ablations.transport(True, sd / SD)) for sd in OTHER_SDS]
    shared = {"variant": variant, "seed": seed, "verdict": verdict}
    shared |= {
        "best": best_possible(fresh, ATOMS, seed),
        "finest": best_possible(fresh, FINE_ATOMS, seed),
    }
    records = [
        shared | {"learner": name, "sd": sd, "effect": fresh.effect(plan).mean()}
        for name, sd, plan in plans
    ]
    return records, nudges


def table(trials, source):
    lines = [f"{source}; {trials.seed.nunique()} seeds. Effects in SDs of the outcome."]
    for variant, rows in trials[trials.sd == SD].groupby("variant", sort=False):
        ours = rows[rows.learner == OURS]
        lines += [
            f"\nVariant `{variant}`: best possible {ours.best.mean():.2f} ({ours.best.sem():.2f}); "
            f"the default is supported in {(ours.verdict == 'supported').sum()} seeds.\n",
            f"| Learner | Effect (standard error) | Share of best | With {FINE_ATOMS:,} nudges |",
            "|---|---|---|---|",
        ]
        lines += [
            f"| {name} | {each.effect.mean():.2f} ({each.effect.sem():.2f}) "
            f"| {(each.effect / each.best).mean():.3f} | {(each.effect / each.finest).mean():.3f} |"
            for name, each in rows.groupby("learner", sort=False)
        ]
    return "\n".join(lines) + "\n"


def figures(trials, nudges, source):
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    widths, quantiles = figure.subplots(1, 2)
    rows = trials[(trials.learner == ALGORITHM) & (trials.variant == "paper")]
    sds, effects = zip(*rows.groupby("sd").effect, strict=True)
    widths.boxplot(effects, tick_labels=sds)
    widths.axhline(0, color="grey", linewidth=0.8)
    widths.set(
        title=f"Figure 2: {ALGORITHM}", xlabel="SD of the prior", ylabel="True effect, in SDs"
    )
    levels = np.linspace(0.01, 0.99, 99)
    for name in (ALGORITHM, "Naive OT", OURS):
        found = np.quantile([plans[name] for plans in nudges], levels)
        quantiles.plot(SD * ndtri(levels), found, ".", label=name)
    quantiles.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    quantiles.set(title="Figure 3", xlabel="Quantile of the prior", ylabel="Quantile of the nudges")
    quantiles.legend()
    figure.suptitle(f"{source}, variant 'paper'")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--matrix", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    given = parser.parse_args()
    expression = read(given.matrix) if given.matrix else stand_in()
    name = given.matrix.name if given.matrix else "A made-up stand-in for TCGA"
    source = "{} ({:,} × {:,})".format(name, *expression.shape)
    given.out.mkdir(parents=True, exist_ok=True)
    records, nudges = [], []
    for seed in range(given.seeds):
        for variant in MIXINGS:
            found, plans = trial(expression, variant, seed)
            records += found
            nudges += [plans] * (variant == "paper")
        trials = pd.DataFrame(records)
        trials.to_csv(given.out / "trials.csv", index=False)
        (given.out / "table.md").write_text(table(trials, source), encoding="utf-8")
        figures(trials, nudges, source).savefig(given.out / "figures.png", dpi=120)
        print(f"Seed {seed} is done.", flush=True)
    print(table(pd.DataFrame(records), source))


if __name__ == "__main__":
    main()
