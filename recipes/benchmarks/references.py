"""`nudge_effect` beside R's lmtp, and the sensitivity formulas beside DoubleML's.

micromamba create -n lmtp -c conda-forge r-lmtp r-earth
pip install doubleml
python recipes/benchmarks/references.py [lmtp doubleml] [--rscript PATH] [--worlds 6]
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression

import geonudge as gn
from geonudge.evidence.sensitivity import Sensitivity

NUDGE = 0.3
# lmtp estimates the mean outcome after the shift. The effect is that less the observed mean.
LMTP = """
suppressMessages({library(lmtp); library(SuperLearner)})
given <- commandArgs(TRUE)
rows <- read.csv(given[1])
set.seed(0)
learners <- c("SL.glm", "SL.glm.interaction", "SL.earth")
fit <- lmtp_sdr(
  rows, "dose", "Y", baseline = setdiff(names(rows), c("dose", "Y")),
  shift = function(data, trt) data[[trt]] + as.numeric(given[2]), mtp = TRUE,
  outcome_type = "continuous", learners_outcome = learners, learners_trt = learners, folds = 4,
  control = lmtp_control(.learners_outcome_folds = 3, .learners_trt_folds = 3)
)
cat(fit$estimate@x - mean(rows$Y), sd(fit$estimate@eif - rows$Y) / sqrt(nrow(rows)))
"""


def against_lmtp(rscript, worlds):
    print("| World | Truth | geonudge | lmtp | Gap, in geonudge's standard errors |")
    print("|---|---|---|---|---|")
    for world in range(worlds):
        shape = ("ridges", "waves", "peaks")[world % 3]
        rows = gn.synthetic.table(3000, 4, 1, world=world, shape=shape)
        ours = gn.nudge_effect(rows.Y, rows.T, X=rows.X, nudge=NUDGE)
        with tempfile.TemporaryDirectory() as folder:
            program, table = Path(folder, "shift.R"), Path(folder, "rows.csv")
            program.write_text(LMTP)
            frame = pd.DataFrame(rows.X).add_prefix("x").assign(dose=rows.T[:, 0], Y=rows.Y)
            frame.to_csv(table, index=False)
            command = [rscript, program, table, str(NUDGE)]
            printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        estimate, error = map(float, printed.split()[-2:])
        print(
            f"| {world}, {shape} | {rows.effect([NUDGE]).mean():.3f} "
            f"| {ours.estimate:.3f} ± {ours.standard_error:.3f} | {estimate:.3f} ± {error:.3f} "
            f"| {abs(ours.estimate - estimate) / ours.standard_error:.2f} |",
            flush=True,
        )


def against_doubleml():
    import doubleml

    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    T = 1.0 * (0.5 * X[:, 0] + rng.logistic(size=len(X)) > 0)
    Y = 0.5 * T + X.sum(axis=1) + rng.normal(size=len(X))
    data = doubleml.DoubleMLData.from_arrays(X, Y, T)
    model = doubleml.DoubleMLPLR(data, LinearRegression(), LogisticRegression())
    model.set_sample_splitting(
        [(np.arange(k, len(X), 2), np.arange(1 - k, len(X), 2)) for k in (0, 1)]
    )
    model.fit().sensitivity_analysis(cf_y=0.05, cf_d=0.08)
    outcome_left, dose_left = (
        values - model.predictions[name].ravel() for values, name in ((Y, "ml_l"), (T, "ml_m"))
    )
    slope, theirs = model.coef[0], model.sensitivity_params
    ours = Sensitivity.of(
        slope, outcome_left - slope * dose_left, dose_left / np.mean(dose_left**2)
    )
    print("| Figure | geonudge | DoubleML |\n|---|---|---|")
    for name, mine, other in zip(
        ("lower bound", "upper bound", "robustness value"),
        (*ours.bounds(0.05, 0.08), ours.robustness_value),
        (theirs["theta"]["lower"], theirs["theta"]["upper"], theirs["rv"]),
        strict=True,
    ):
        print(f"| {name} | {mine:.6f} | {other[0]:.6f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["lmtp", "doubleml"])
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--worlds", type=int, default=6)
    given = parser.parse_args()
    if "lmtp" in given.parts:
        against_lmtp(given.rscript, given.worlds)
    if "doubleml" in given.parts:
        against_doubleml()


if __name__ == "__main__":
    main()
