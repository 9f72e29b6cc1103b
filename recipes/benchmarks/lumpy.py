"""Error of a plan's held-out value for treatments with exact zeros, whole steps or saturation.

    python recipes/benchmarks/lumpy.py [--worlds 4] [--rows 100000]

The default learner makes the plan, for half of the rows. The same plan is then scored with its own
outcome model, with a linear regression and with a constant. Errors are shares of the plan's true
gain. The bias is the error against noise-free outcomes: what is left when sampling noise is taken
out. It needs only geonudge's own dependencies.
"""

import argparse
from dataclasses import replace

import numpy as np
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression

import geonudge as gn
from geonudge.evidence.rehearsal import Rehearsal
from geonudge.evidence.stages import learn
from geonudge.nuisance.folds import FOLDS
from geonudge.nuisance.outcome import Lesson, fit_outcome
from geonudge.nuisance.sample import Sample
from geonudge.policy.limits import Limits
from geonudge.policy.offers import Menu, Terms
from geonudge.policy.rules import Settings
from geonudge.synthetic.tables import TABLE_SHAPES

SHAPES = list(TABLE_SHAPES)
MODELS = {"default": None, "linear": LinearRegression(), "constant": DummyRegressor()}


def with_model(fitted, sample, learner):
    """The same plans, with each stage's outcome model replaced by `learner`."""
    state, units = fitted.design.observe(sample.treatment, sample.context), np.arange(len(sample))
    lesson, stages = Lesson(state, sample.outcome, units % FOLDS, units), []
    for index, stage in enumerate(fitted.stages):
        unseen = np.concatenate([later.held for later in fitted.stages[index:]])
        model = fit_outcome(lesson.take(np.setdiff1d(units, unseen)), learner=learner)
        stages.append(replace(stage, outcome=model))
    return replace(fitted, stages=stages)


def errors(kind, world, size):
    """For each model: the error, the bias and the standard error, as shares of the truth."""
    rows = gn.synthetic.table(size, 6, 1, world=world, kind=kind, shape=SHAPES[world % len(SHAPES)])
    sample = Sample(
        rows.Y, rows.T, rows.X, [*"abcdef"], np.arange(6), np.arange(size)[None], [*"TY"]
    )
    step = 1 if kind == "steps" else 0.5
    menu = Menu.of(gn.priors.Choices([-step, step]), sample, "smoothed", seed=world)
    fitted, noise = learn(sample, menu, Settings()), rows.Y - rows.response(rows.T)
    for learner in MODELS.values():
        models = fitted if learner is None else with_model(fitted, sample, learner)
        rehearsal, limits = (
            Rehearsal(models, sample, menu, Terms.open(size)),
            Limits(count=size / 2),
        )
        decisions = [rehearsal.decide(offer, limits) for offer in rehearsal.offers[:-1]]
        plans = [each.offer.nudges(each.choice, menu.atoms) for each in decisions]
        score = rehearsal.score(plans, rehearsal.ratio_weights(decisions))
        value = rehearsal.held_out.interval(score)
        truth = np.mean([rows.effect(plan).mean() for plan in plans])
        error = value.estimate - truth
        yield np.array([error, error - score.weights @ noise, value.standard_error]) / truth


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--worlds", type=int, default=4)
    parser.add_argument("--rows", type=int, default=100_000)
    given = parser.parse_args()
    print("| Treatment | Outcome model | Mean error | Largest | Largest bias | Standard error |")
    print("|---|---|---|---|---|---|")
    for kind in ("zeros", "steps", "saturating"):
        found = np.abs([list(errors(kind, world, given.rows)) for world in range(given.worlds)])
        for name, (error, bias, noise) in zip(MODELS, found.transpose(1, 2, 0), strict=True):
            figures = (error.mean(), error.max(), bias.max(), noise.mean())
            print(f"| {kind} | {name} |", *(f"{each:.1%} |" for each in figures), flush=True)


if __name__ == "__main__":
    main()
