"""The yes/no learner beside EconML and DoubleML, and the test of its adversarial loop.

    pip install econml doubleml
    python recipes/benchmarks/orthogonal.py [PART ...] [--quick] [--data FOLDER]

The parts `known` and `published` read IHDP, ACIC 2016, 401(k) and NSW from FOLDER/tabular.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from geonudge import OrthogonalLearner
from geonudge.effects.interval import Interval
from geonudge.synthetic.binary_tables import FAMILIES, binary_table

OURS = "geonudge"
PEERS = ("CausalForestDML", "NonParamDML", "DRLearner")


@dataclass(frozen=True)
class Case:
    """Rows to learn from, and `new` covariates on which the true `effect` is known."""

    outcome: np.ndarray
    treated: np.ndarray
    covariates: np.ndarray
    new: np.ndarray
    effect: np.ndarray


def made_up(family: str, seed: int, rows: int = 6000, covariates: int = 10) -> Case:
    table = binary_table(family, rows, covariates, seed=seed)
    fresh = binary_table(family, 3000, covariates, seed=seed + 1000)
    return Case(table.outcome, table.treated, table.covariates, fresh.covariates, fresh.effect)


def ihdp(folder: Path, number: int) -> Case:
    table = np.loadtxt(folder / f"ihdp/ihdp_npci_{number}.csv", delimiter=",")
    return Case(table[:, 1], table[:, 0], table[:, 5:], table[:, 5:], table[:, 4] - table[:, 3])


def acic(folder: Path, number: int) -> Case:
    covariates = pd.get_dummies(pd.read_csv(folder / "acic2016/x.csv")).to_numpy(float)
    table = pd.read_csv(folder / f"acic2016/zymu_{number}.csv")
    outcome, effect = np.where(table.z, table.y1, table.y0), (table.mu1 - table.mu0).to_numpy()
    return Case(outcome, table.z.to_numpy(), covariates, covariates, effect)


def boosted(seed: int) -> tuple[Any, Any]:
    """The peers' nuisance models, which stop early."""
    settings = {"early_stopping": True, "max_iter": 300, "max_leaf_nodes": 15, "random_state": seed}
    return HistGradientBoostingRegressor(**settings), HistGradientBoostingClassifier(**settings)


def contender(name: str, seed: int) -> Any:
    from econml.dml import CausalForestDML, NonParamDML
    from econml.dr import DRLearner

    if name == OURS:
        return OrthogonalLearner(seed=seed)
    outcome, propensity = boosted(seed)
    final = HistGradientBoostingRegressor(
        learning_rate=0.05, max_depth=3, min_samples_leaf=40, random_state=seed
    )
    shared = {"cv": 4, "random_state": seed}
    if name == "DRLearner":
        models = {"model_regression": outcome, "model_propensity": propensity}
        return DRLearner(**models, model_final=final, min_propensity=0.05, **shared)
    shared |= {"model_y": outcome, "model_t": propensity, "discrete_treatment": True}
    if name == "NonParamDML":
        return NonParamDML(model_final=final, **shared)
    return CausalForestDML(**shared)


def score(model: Any, case: Case) -> tuple[float, float, float]:
    """The mean squared error in θ, and the wall and CPU seconds taken to fit and predict."""
    wall, cpu = time.perf_counter(), time.process_time()
    model.fit(case.outcome, case.treated, X=case.covariates)
    error = np.mean((model.effect(case.new) - case.effect) ** 2)
    return float(error), time.perf_counter() - wall, time.process_time() - cpu


def print_table(title: str, header: list[str], rows: Iterable[list[Any]]) -> None:
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row]
        print(f"| {' | '.join(cells)} |", flush=True)


def race(title: str, groups: dict[str, list[Case]]) -> None:
    def row(label: str, cases: list[Case]) -> list[Any]:
        (error, *seconds), *peers = (
            np.mean([score(contender(name, seed), case) for seed, case in enumerate(cases)], axis=0)
            for name in (OURS, *PEERS)
        )
        errors = [peer[0] for peer in peers]
        times = [f"{a:.2f} / {b:.2f}" for a, b in zip(seconds, peers[0][1:], strict=True)]
        return [label, error, *errors, error / min(errors), *times]

    header = ["Data", OURS, *PEERS, "Ours over best peer"]
    header += [f"{clock} seconds, ours / forest" for clock in ("Wall", "CPU")]
    print_table(title, header, (row(label, cases) for label, cases in groups.items()))


def tables(options: argparse.Namespace) -> None:
    families, seeds = (["waves", "gates", "ridge"], 1) if options.quick else (list(FAMILIES), 3)
    groups = {family: [made_up(family, seed) for seed in range(seeds)] for family in families}
    race("Mean squared error in θ, 6,000 made-up rows", groups)


def known(options: argparse.Namespace) -> None:
    folder, (ihdps, acics) = options.data / "tabular", (2, 1) if options.quick else (5, 2)
    groups = {f"IHDP {n}": [ihdp(folder, n)] for n in range(1, ihdps + 1)}
    groups |= {f"ACIC {n}": [acic(folder, n)] for n in range(1, acics + 1)}
    race("Mean squared error in θ, real covariates", groups)


def double_ml(table: pd.DataFrame, outcome: str, treatment: str, target: str) -> Interval:
    from doubleml import DoubleMLData, DoubleMLIRM

    np.random.seed(0)  # DoubleML draws its folds from the global generator.
    model = DoubleMLIRM(DoubleMLData(table, outcome, treatment), *boosted(0), score=target).fit()
    return Interval.around(model.coef[0], model.se[0], len(table))


def published(options: argparse.Namespace) -> None:
    def read(name: str) -> pd.DataFrame:
        return pd.read_csv(options.data / f"tabular/wooldridge/{name}.csv")

    def dollars(effect: Interval) -> str:
        return "{estimate:,.0f} ({low:,.0f} to {high:,.0f})".format(**effect.times(1e3).to_dict())

    def row(label: str, table: pd.DataFrame, target: str, reference: str) -> list[Any]:
        outcome, treatment, *covariates = table.columns
        ours = OrthogonalLearner().fit(table[outcome], table[treatment], X=table[covariates])
        effect = ours.effect_ if target == "ATE" else ours.effect_on_treated_
        theirs = double_ml(table, outcome, treatment, target)
        return [label, dollars(effect), dollars(theirs), reference]

    savers = ["nettfa", "e401k", "inc", "marr", "male", "age", "fsize", "pira"]
    workers = ["re78", "train", "age", "educ", "black", "hisp", "married", "re74", "re75"]
    workers += ["unem74", "unem75"]
    trial, survey = read("jtrain2")[workers], read("jtrain3")[workers]
    arms = trial.groupby("train").re78
    gap = Interval.around(arms.mean().diff().iloc[1], (arms.sem() ** 2).sum() ** 0.5, len(trial))
    rows = [
        row("401(k) eligibility, on everyone", read("401ksubs")[savers], "ATE", "none"),
        row("NSW experiment, on everyone", trial, "ATE", dollars(gap)),
        row("NSW with PSID controls, on the treated", survey, "ATTE", dollars(gap)),
    ]
    print_table("Average effects, in dollars", ["Data", OURS, "DoubleML", "Experiment"], rows)


def loop(options: argparse.Namespace) -> None:
    """A linear outcome model leaves confounding in, so that the propensity has work to do."""
    families = ["waves"] if options.quick else ["waves", "gentle", "steps"]
    outcomes = {"default": None, "linear": LinearRegression()}
    propensities = {"default": None, "linear": LogisticRegression(C=0.1)}

    def rows() -> Iterator[list[Any]]:
        for width in [10] if options.quick else [10, 100, 500]:
            cases = [made_up(family, 0, 3000, width) for family in families]
            for outcome, propensity in product(outcomes, propensities):
                learners = (outcomes[outcome], propensities[propensity])
                figures = np.mean([loop_figures(case, *learners) for case in cases], axis=0)
                yield [width, outcome, propensity, *figures]

    header = ["Covariates", "Outcome model", "Propensity", "MSE off", "MSE on", "MSE unconstrained"]
    header += ["Moment off", "Moment on", "Share that ran", "Share that settled"]
    print_table("The loop off and on, 3,000 rows (moments over chance)", header, rows())


def loop_figures(case: Case, regressor: Any, classifier: Any) -> list[float]:
    """The unconstrained refit has the loop's features but no adversary, to tell the two apart."""
    looped = OrthogonalLearner(regressor, classifier)
    on = off = unconstrained = score(looped, case)[0]
    first, last = looped.history_[0], looped.history_[-1]
    if ran := last is not first:
        off = score(OrthogonalLearner(regressor, classifier, rounds=0), case)[0]
        unconstrained = score(OrthogonalLearner(regressor, classifier, slack=1e9), case)[0]
    moments = [first.moment / first.chance, last.moment / last.chance]
    return [off, on, unconstrained, *moments, ran, looped.converged_]


def coverage(options: argparse.Namespace) -> None:
    """An interval should cover the true mean effect of its own rows."""

    def row(family: str) -> list[Any]:
        overall, grouped = [], []
        for seed in range(3 if options.quick else 40):
            table = binary_table(family, rows=1500, seed=seed)
            model = OrthogonalLearner(seed=seed).fit(table.outcome, table.treated, table.covariates)
            overall.append(model.effect_.covers(table.effect.mean()))
            grouped += [g.effect.covers(table.effect[g.rows].mean()) for g in model.groups_]
        return [family, len(overall), np.mean(overall), np.mean(grouped)]

    header = ["Data", "Tables", "Average effect", "Response groups"]
    print_table("Coverage of 95% intervals, 1,500 rows", header, map(row, ["constant", "waves"]))


def scale(options: argparse.Namespace) -> None:
    sizes = [(6000, 10), (25_000, 60), (100_000, 60)][: 2 if options.quick else None]
    rows = ([*size, *score(OrthogonalLearner(), made_up("waves", 0, *size))] for size in sizes)
    print_table("Growth", ["Rows", "Covariates", "MSE", "Wall seconds", "CPU seconds"], rows)


PARTS: dict[str, Callable[[argparse.Namespace], None]] = {
    part.__name__: part for part in (tables, known, published, loop, coverage, scale)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--quick", action="store_true", help="a few cases from each part")
    parser.add_argument("--data", type=Path, default=os.environ.get("GEONUDGE_DATA"))
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part named {unknown.pop()}: choose from {', '.join(PARTS)}")
    for name in options.parts or PARTS:
        if name in ("known", "published") and options.data is None:
            print(f"\nSkipped {name}: give --data, or set GEONUDGE_DATA.")
        else:
            PARTS[name](options)


if __name__ == "__main__":
    main()
