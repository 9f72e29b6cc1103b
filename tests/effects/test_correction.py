"""Double robustness, in a world where the outcome model and the ratio can each be set by hand."""

from dataclasses import replace

import numpy as np
import pytest

from geonudge.effects.correction import Correction, pseudo_outcomes
from geonudge.evidence.stages import prepare
from geonudge.nuisance.outcome import OutcomeModel
from geonudge.nuisance.sample import Sample
from geonudge.policy.offers import Menu
from geonudge.policy.rules import Settings

ROWS, ATOMS = 12_000, np.array([[0.5], [-0.5]])


def response(rows):
    t, x, z = rows.T
    return (1 + z) * t - 0.25 * t**2 + 2 * x


class Formula:
    def __init__(self, predict):
        self.predict = predict


def model_of(formula):
    return OutcomeModel(None, learners=[Formula(formula)] * 4, share=1.0)


RIGHT, WRONG = model_of(response), model_of(lambda rows: 2 * rows[:, 1])


def true_ratio(state, atom):
    return np.exp(atom[0] * (state.treatment[:, 0] - state.context[:, 0] - atom[0] / 2))


def wrong_ratio(state, atom):
    return np.exp(-0.5 * atom[0] * state.context[:, 1])


@pytest.fixture(scope="module")
def world():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 2))
    rows = np.column_stack([X[:, 0] + rng.normal(size=ROWS), X])
    Y, blocks = response(rows) + rng.normal(size=ROWS), np.arange(ROWS)[None]
    sample = Sample(Y, rows[:, :1], X, ["x", "z"], np.arange(2), blocks, ["t", "y"])
    design, lesson, _ = prepare(sample, Menu(ATOMS, np.full(2, 0.5), False), Settings())
    truth = [response(rows + np.append(atom, [0, 0])) - response(rows) for atom in ATOMS]
    return design, lesson, np.column_stack(truth)


@pytest.mark.parametrize(
    ("model", "ratio", "unbiased"),
    [(RIGHT, wrong_ratio, True), (WRONG, true_ratio, True), (WRONG, wrong_ratio, False)],
)
def test_pseudo_outcomes_need_only_one_right_nuisance(world, model, ratio, unbiased):
    design, lesson, truth = world
    errors = pseudo_outcomes(replace(design, ratio=ratio), model, lesson, ATOMS) - truth
    for rows in (lesson.state.context[:, 1] > 0, lesson.state.context[:, 1] < 0):
        sizes = np.abs(errors[rows].mean(axis=0)) / errors[rows].std(axis=0) * rows.sum() ** 0.5
        assert (sizes.max() < 3.5) == unbiased


def test_the_correction_mends_a_wrong_model_even_where_gains_depend_on_the_dose(world):
    design, lesson, truth = world
    mended = Correction.fit(design, WRONG, lesson, ATOMS)(lesson.state)
    assert np.square(mended - truth).mean() < 0.1 * truth.var(axis=0).mean()


def test_the_correction_leaves_a_right_model_alone(world):
    design, lesson, _ = world
    assert Correction.fit(design, RIGHT, lesson, ATOMS) is None
