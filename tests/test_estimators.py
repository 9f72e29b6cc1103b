import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

import geonudge as gn
from geonudge.synthetic import table

EITHER_WAY = gn.priors.Choices([-0.5, 0.5])


@pytest.fixture(scope="module")
def fitted():
    rows = table(3000, 8, 2)
    policy = gn.NudgePolicy(gn.priors.Normal(0.5, count=8), share=0.5)
    return policy.fit(rows.Y, rows.T, X=rows.X), table(4000, 8, 2, seed=1)


def test_the_plan_nears_the_best_and_its_interval_is_honest(fitted):
    policy, fresh = fitted
    truth = fresh.gains(policy.atoms_)
    best = gn.transport(truth, np.full(8, 0.5 / 8), beta=0, allow_null=True).plan() * truth
    gain = fresh.effect(policy.predict(fresh.X, T=fresh.T)).mean()
    assert gain > 0.85 * best.sum(axis=1).mean()
    assert policy.verdict_ == "supported"
    assert abs(policy.effect_.estimate - gain) < 3 * policy.effect_.standard_error


def test_nudges_are_atoms_or_zero_and_keep_the_caps_on_average(fitted):
    policy, fresh = fitted
    nudges = policy.predict(fresh.X, T=fresh.T)
    used = (nudges[:, None] == policy.atoms_).all(axis=2)
    assert np.array_equal(used.any(axis=1), nudges.any(axis=1))
    assert used.mean(axis=0).max() < 0.5 / 8 + 0.02
    assert (policy.gains(fresh.X, T=fresh.T)[used] > 0).all()


def test_scikit_learn_conventions(fitted):
    policy, fresh = fitted
    copy = clone(policy)
    assert copy.get_params() == policy.get_params()
    with pytest.raises(NotFittedError):
        copy.predict(fresh.X, T=fresh.T)
    copy.set_params(outcome_model=LinearRegression(), outcome_model__fit_intercept=False)
    assert clone(copy).outcome_model.fit_intercept is False
    assert policy.n_features_in_ == 8


def test_predict_names_what_is_wrong_with_its_input(fitted):
    policy, fresh = fitted
    with pytest.raises(gn.InputError, match="Give T to predict"):
        policy.predict(fresh.X)
    with pytest.raises(gn.InputError, match="T has 1 columns"):
        policy.predict(fresh.X, T=fresh.T[:, 0])
    with pytest.raises(gn.InputError, match="X has 7 columns"):
        policy.predict(fresh.X[:, 1:], T=fresh.T)


def test_rows_unlike_any_seen_get_no_nudge(fitted):
    policy, fresh = fitted
    assert not policy.predict(fresh.X[:50] + 20, T=fresh.T[:50]).any()


def test_a_useless_outcome_model_still_gives_a_good_plan():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    T = 0.5 * X[:, :1] + rng.normal(size=(6000, 1))
    Y = X[:, 1] * T[:, 0] + X[:, 0] + rng.normal(size=6000)
    policy = gn.NudgePolicy(EITHER_WAY, outcome_model=DummyRegressor()).fit(Y, T, X=X)
    gain = np.mean(policy.predict(X, T=T)[:, 0] * X[:, 1])
    assert gain > 0.85 * np.mean(0.5 * np.abs(X[:, 1]))
    assert abs(policy.effect_.estimate - gain) < 3 * policy.effect_.standard_error


def test_frames_with_categories_gaps_and_a_policy_on_one_covariate():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"soil": rng.choice(["clay", "sand"], 1200), "rain": rng.normal(size=1200)})
    T = pd.DataFrame({"lime": 1e6 + X.rain + rng.normal(size=1200)})
    wanted = np.where(X.soil == "clay", 1, -1)
    Y = wanted * (T.lime - 1e6) + 2 * X.rain + rng.normal(size=1200)
    X.loc[::50, "rain"] = np.nan
    policy = gn.NudgePolicy(EITHER_WAY, use_treatment=False, policy_covariates="soil")
    nudges = policy.fit(Y, T, X=X).predict(X[["rain", "soil"]].assign(other=1))
    assert np.array_equal(nudges[:, 0], 0.5 * wanted)
    assert np.ptp(policy.gains(X[X.soil == "clay"]), axis=0).max() < 1e-5


def test_bounds_hold_and_whole_numbers_stay_whole():
    rows = table(1000, 3, 1, kind="steps")
    policy = gn.NudgePolicy(gn.priors.Normal(1.0), bounds=(None, 2)).fit(rows.Y, rows.T, X=rows.X)
    nudges = policy.predict(rows.X, T=rows.T)
    assert nudges.any() and np.array_equal(nudges, np.rint(nudges))
    assert (rows.T + nudges)[nudges != 0].max() == 2


def test_no_covariates():
    rng = np.random.default_rng(0)
    T = rng.normal(size=800)
    policy = gn.NudgePolicy(EITHER_WAY).fit(-np.square(T) + rng.normal(size=800), T)
    assert policy.predict(T=[-1.5, 1.5]).tolist() == [[0.5], [-0.5]]


def test_null_worlds_are_inconclusive_and_say_so():
    for world, shape in enumerate(["ridges", "rules", "peaks"]):
        rows = table(800, 4, 1, world=world, shape=shape, strength=0)
        policy = gn.NudgePolicy(EITHER_WAY).fit(rows.Y, rows.T, X=rows.X)
        assert policy.verdict_ == "inconclusive"
        with pytest.warns(UserWarning, match="only a best guess"):
            policy.predict(rows.X, T=rows.T)


@pytest.fixture(scope="module")
def fixed_by_covariates():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    T = X.sum(axis=1) + 0.05 * rng.normal(size=2000)
    return T + X[:, 0] + 0.1 * rng.normal(size=2000), T, X


def test_poor_overlap_leaves_units_unsupported_and_is_reported(fixed_by_covariates):
    Y, T, X = fixed_by_covariates
    policy = gn.NudgePolicy(gn.priors.Choices([0.15])).fit(Y, T, X=X)
    gains, figures = policy.gains(X, T=T), policy.evidence_["overlap"]
    assert not np.isnan(gains).any() and np.isinf(gains).mean() > 0.5
    assert np.isfinite([policy.effect_.low, policy.effect_.high]).all()
    assert figures["variance_left"] < 0.01 and "variance" in policy.notes_[0]
    assert 0 < figures["effective_sample_size"] < figures["held_out_units"]
    assert 0 <= figures["clipped_share"] < 0.02


def test_poor_overlap_without_the_mask_is_inconclusive(fixed_by_covariates):
    Y, T, X = fixed_by_covariates
    policy = gn.NudgePolicy(gn.priors.Choices([0.2]), support=False).fit(Y, T, X=X)
    assert policy.verdict_ == "inconclusive"
    with pytest.warns(UserWarning, match="extrapolates"):
        gn.nudge_effect(Y, T, X=X, nudge=0.15)


def test_an_unseeded_learner_gives_the_same_nudges_in_fresh_processes():
    program = """
import geonudge as gn
from sklearn.pipeline import make_pipeline
from sklearn.tree import ExtraTreeRegressor

rows = gn.synthetic.table(300, 3, 1)
learner = make_pipeline(ExtraTreeRegressor(min_samples_leaf=10))
policy = gn.NudgePolicy(gn.priors.Choices([-0.5, 0.5]), outcome_model=learner, seed=3)
policy.fit(rows.Y, rows.T, X=rows.X)
print(policy.effect_, policy.predict(rows.X, T=rows.T).ravel().tolist())
"""
    first, second = (
        subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
        for _ in range(2)
    )
    assert first == second and b"0.5" in first


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"prior": 0.5}, "prior is 0.5"),
        ({"share": 15}, "share is 15"),
        ({"share": "half"}, "share is 'half'"),
        ({"bounds": (1, 0)}, "bounds is"),
        ({"bounds": [0, 1, 2]}, "bounds is"),
        ({"method": "Paper"}, "smoothed, paper, bottleneck"),
        ({"ratio": "exact"}, "midpoint, first_order"),
        ({"beta": -1}, "beta is -1"),
        ({"gamma": np.nan}, "gamma is nan"),
        ({"seed": None}, "seed is None"),
        ({"device": "gpu"}, "device is 'gpu'"),
        ({"policy_covariates": [7]}, "names '7'"),
        ({"outcome_model": "trees"}, "outcome_model is 'trees'"),
    ],
)
def test_bad_settings_are_refused_by_name(keys, words):
    rows = table(100, 3, 1)
    with pytest.raises(gn.InputError, match=words):
        gn.NudgePolicy(**({"prior": EITHER_WAY} | keys)).fit(rows.Y, rows.T, X=rows.X)


def test_bad_data_are_refused_by_name():
    rows = table(100, 3, 1)
    Y, T, X = rows.Y, rows.T, rows.X
    cases = {
        "first in row 0": (np.append(np.nan, Y[1:]), T, X),
        "T has 99 rows": (Y, T[1:], X),
        "Only 30 units": (Y[:30], T[:30], X[:30]),
        "is the same for all": (Y, 0 * T + 2.5, X),
        "'3' is a copy of the treatment": (Y, T, np.hstack([X, 3 * T + 1])),
        "'3' is a copy of the outcome": (Y, T, np.column_stack([X, np.exp(Y)])),
    }
    for words, data in cases.items():
        with pytest.raises(gn.InputError, match=words):
            gn.NudgePolicy(EITHER_WAY).fit(*data)
        with pytest.raises(gn.InputError, match=words):
            gn.nudge_effect(*data, nudge=0.5)


@pytest.mark.parametrize(
    ("kind", "nudge"), [("smooth", 0.5), ("zeros", 0.5), ("steps", 1), ("saturating", -0.5)]
)
def test_a_fixed_nudge_is_estimated_with_a_useless_outcome_model(kind, nudge):
    rows = table(4000, 4, 1, kind=kind, strength=3)
    effect = gn.nudge_effect(rows.Y, rows.T, X=rows.X, nudge=nudge, outcome_model=DummyRegressor())
    truth = rows.effect([nudge]).mean()
    assert abs(effect.estimate - truth) < 3 * effect.standard_error
    assert not effect.covers(0)


def test_a_fixed_nudge_by_name():
    rows = table(1500, 4, 2)
    T = pd.DataFrame(rows.T, columns=["water", "lime"])
    effect = gn.nudge_effect(rows.Y, T, X=rows.X, nudge={"lime": 0.5})
    assert abs(effect.estimate - rows.effect([0, 0.5]).mean()) < 3 * effect.standard_error < 0.1
    assert gn.nudge_effect(rows.Y, T, nudge=[0, 0]).high == 0
    for nudge, words in (({"salt": 1}, "names 'salt'"), (0.5, "each of T's 2 columns")):
        with pytest.raises(gn.InputError, match=words):
            gn.nudge_effect(rows.Y, T, nudge=nudge)


def test_groups_widen_the_interval_as_their_shared_noise_demands():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 16)
    T = rng.normal(size=100)[groups] + 0.3 * rng.normal(size=1600)
    Y = T + rng.normal(size=100)[groups] + 0.3 * rng.normal(size=1600)
    alone, grouped = (
        gn.nudge_effect(Y, T, nudge=0.3, groups=labels, outcome_model=LinearRegression())
        for labels in (None, [f"ward {group}" for group in groups])
    )
    assert grouped.standard_error > 2 * alone.standard_error
    assert grouped.covers(0.3)


def test_the_causal_derivative_is_the_mean_slope_in_each_treatments_units():
    rows, units = table(3000, 4, 2), np.array([1, 1000])
    slopes = gn.causal_derivative(rows.Y, rows.T * units, X=rows.X)
    for slope, step, unit in zip(slopes, 1e-5 * np.eye(2), units, strict=True):
        truth = rows.effect(step).mean() / 1e-5 / unit
        assert abs(slope.estimate - truth) < 3 * slope.standard_error < 0.15 / unit
    with pytest.raises(gn.InputError, match="OrthogonalLearner"):
        gn.causal_derivative(rows.Y, rows.T[:, 0] > 0, X=rows.X)
