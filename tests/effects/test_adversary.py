import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from geonudge.effects.adversary import Game, worst_moment


def test_no_adversary_in_the_ball_beats_the_closed_form():
    random = np.random.default_rng(0)
    features, imbalance = random.normal(size=(2, 200)), random.normal(size=200)
    angles = np.linspace(0, 2 * np.pi, 5000)
    tried = np.c_[np.cos(angles), np.sin(angles)] @ features @ imbalance / 200
    assert worst_moment(features, imbalance, np.arange(200))[0] == pytest.approx(tried.max())


def test_copies_of_a_row_in_one_cluster_do_not_lower_the_chance_level():
    random = np.random.default_rng(0)
    features, imbalance, rows = random.normal(size=(3, 50)), random.normal(size=50), np.arange(50)
    copies = np.repeat(rows, 4)
    assert worst_moment(features[:, copies], imbalance[copies], copies) == pytest.approx(
        worst_moment(features, imbalance, rows), rel=0.05
    )


@pytest.mark.parametrize("slack", [0.3, 1e9])
def test_the_refit_matches_a_general_constrained_solver(slack):
    random = np.random.default_rng(1)
    features, effect = random.normal(size=(4, 1000)) / 2, 1 + random.random(1000)
    treated = (random.random(1000) < expit(features[0] - features[1])).astype(float)
    fit, test = np.arange(500), np.arange(500, 1000)

    def loss(tilt):
        odds = tilt @ features[:, fit]
        return (np.logaddexp(0, odds) - treated[fit] * odds).sum() + tilt @ tilt / 4

    def room(tilt):
        imbalance = (effect * (treated - expit(tilt @ features)))[test]
        moment, chance = worst_moment(features[:, test], imbalance, test)
        return min(slack, 100) - moment / chance

    expected = minimize(loss, np.zeros(4), constraints={"type": "ineq", "fun": room}).x
    found = Game(features, np.zeros(1000), treated, effect, np.arange(1000)).solve(fit, test, slack)
    np.testing.assert_allclose(found, expected, atol=0.03)
