from dataclasses import replace

import numpy as np
import ot
import pytest

import geonudge as gn
from geonudge.evidence.rehearsal import Rehearsal
from geonudge.evidence.stages import learn
from geonudge.evidence.verdict import assess
from geonudge.nuisance.sample import Sample
from geonudge.policy.limits import Limits
from geonudge.policy.offers import Menu, Terms
from geonudge.policy.paper import prescriptions
from geonudge.policy.rules import Settings

METHODS = ["paper", "bottleneck"]
ATOMS = np.array([[-1.0], [0.5], [1.0]])


@pytest.fixture(scope="module")
def rows():
    """The outcome's slope is the second covariate."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    T = X[:, :1] + rng.normal(size=(2000, 1))
    return X[:, 1] * T[:, 0] + X[:, 0] + 0.5 * rng.normal(size=2000), T, X


def test_prescriptions_are_the_means_of_the_exact_plan():
    gains, weights = np.random.default_rng(0).normal(size=(200, 3)), np.array([0.1, 0.3, 0.2])
    costs = np.pad(0.2 - gains, [(0, 1), (0, 1)])
    plan = 200 * ot.emd(np.append(np.full(200, 1 / 200), 1), np.append(weights, 1.4), costs)
    for beta, tolerance in ((0, 1e-9), (0.002, 0.02)):
        found = prescriptions(gains, Menu(ATOMS, weights, True, gamma=0.2, beta=beta))
        assert np.abs(found - plan[:-1, :-1] @ ATOMS).mean() < tolerance


def test_batches_are_random_so_sorted_units_share_one_budget():
    slopes = np.linspace(0, 1, 4096)[:, None]
    found = prescriptions(slopes, Menu(ATOMS[2:], np.array([0.25]), True, beta=0))
    assert found[:2800].sum() == 0 and found[-800:].min() == pytest.approx(1)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_follows_the_slope_within_its_share(rows, method):
    Y, T, X = rows
    policy = gn.NudgePolicy(gn.priors.Normal(0.5, count=8), share=0.5, method=method).fit(Y, T, X)
    nudges = policy.predict(X, T)[:, 0]
    gain = np.mean(nudges * X[:, 1])
    assert 0.45 < np.mean(nudges != 0) <= 0.505
    assert gain > (0.15 if method == "paper" else 0.22)
    assert policy.verdict_ == "supported"
    assert abs(policy.effect_.estimate - gain) < 3 * policy.effect_.standard_error
    assert (len(np.unique(nudges)) > 9) == (method == "paper")


def test_the_paper_keeps_to_whole_steps(rows):
    Y, T, X = rows
    policy = gn.NudgePolicy(gn.priors.Choices([-2, 2]), method="paper").fit(Y, np.rint(3 * T), X)
    assert set(policy.predict(X, np.rint(3 * T)).ravel()) == {-2, 0, 2}


class Plain:
    """Flat ground on which a degree is a kilometre, with no land east of 4."""

    outlines_land = True

    def move(self, lonlat, east_north_m):
        return lonlat + east_north_m / 1000

    def describe(self, lonlat):
        return np.where(lonlat[:, :1] > 4, np.nan, lonlat[:, :1])

    def allowed(self, lonlat):
        return np.ones(len(lonlat), bool)

    def cartesian(self, lonlat):
        return 1000 * np.column_stack([lonlat, np.zeros(len(lonlat))])


@pytest.mark.parametrize("method", METHODS)
def test_each_method_moves_points_uphill_and_never_off_the_land(method):
    rng = np.random.default_rng(0)
    places, X = rng.uniform(0, 4, (1200, 2)), rng.choice([-1.0, 1.0], (1200, 1))
    Y, blocks = X[:, 0] * places[:, 0] + 0.3 * rng.normal(size=1200), np.arange(1200)[None]
    sample = Sample(Y, places, X, ["x"], np.arange(1), blocks, [*"enY"], places=Plain())
    menu = Menu(300.0 * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]), np.full(4, 0.25), False)
    fitted = learn(sample, menu, Settings(method))
    rehearsal, limits = Rehearsal(fitted, sample, menu, Terms.open(1200)), Limits(count=1200)
    decision = rehearsal.decide(rehearsal.offers[-1], limits)
    east = decision.offer.nudges(decision.choice, menu.atoms)[:, 0] / 1000
    assert np.mean(east * X[:, 0]) > 0.1 and (places[:, 0] + east).max() <= 4
    assert assess(rehearsal, limits).effect.estimate == pytest.approx(np.mean(east * X.T), abs=0.05)


@pytest.mark.parametrize("method", METHODS)
def test_methods_refuse_what_they_do_not_cover(rows, method):
    Y, T, X = (values[:200] for values in rows)
    with pytest.raises(gn.InputError, match="not a yes/no treatment"):
        gn.NudgePolicy(gn.priors.Choices([1]), method=method).fit(Y, T > 0, X)
    sample = Sample(Y, T, X, [*"abc"], np.arange(3), np.arange(200)[None], [*"TY"])
    spilling = replace(sample, treatment=np.hstack([T, T[::-1]]), kernel=np.ones((3, 3)))
    with pytest.raises(gn.InputError, match="no spillover"):
        learn(spilling, Menu(ATOMS, np.full(3, 1 / 3), True), Settings(method))
