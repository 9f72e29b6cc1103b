import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression

from geonudge import InputError, OrthogonalLearner
from geonudge.synthetic.binary_tables import binary_table


def fit(table, **settings):
    return OrthogonalLearner(**settings).fit(table.outcome, table.treated, X=table.covariates)


def error(found, truth):
    return np.mean((found - truth) ** 2)


@pytest.fixture(scope="module")
def table():
    return binary_table("waves", rows=4000, seed=7)


@pytest.fixture(scope="module")
def learner(table):
    return fit(table)


@pytest.fixture(scope="module")
def small():
    return binary_table("gentle", rows=300, seed=1)


def test_recovers_every_function_on_fresh_rows(learner):
    fresh = binary_table("waves", rows=2000, seed=8)
    mean = fresh.baseline + fresh.propensity * fresh.effect
    assert error(learner.effect(fresh.covariates), fresh.effect) < 0.05 * fresh.effect.var()
    assert error(learner.propensity(fresh.covariates), fresh.propensity) < 0.003
    assert error(learner.mean_outcome(fresh.covariates), mean) < 0.02 * mean.var()


def test_averages_cover_the_truth(learner, table):
    assert learner.effect_.covers(table.effect.mean())
    assert learner.effect_on_treated_.covers(table.effect[table.treated == 1].mean())
    assert learner.effect_.standard_error < 0.05


def test_groups_partition_the_rows_in_order_of_response(learner, table):
    truths = [table.effect[group.rows].mean() for group in learner.groups_]
    assert sorted(np.concatenate([group.rows for group in learner.groups_])) == list(range(4000))
    assert np.all(np.diff(truths) > 0.4)
    for group, truth in zip(learner.groups_, truths, strict=True):
        assert abs(group.effect.estimate - truth) < 3 * group.effect.standard_error


def test_held_out_effects_come_from_each_rows_own_fold(learner, table):
    by_fold = learner.effect_by_fold(table.covariates)
    own = by_fold[learner.held_out_.folds, np.arange(4000)]
    np.testing.assert_allclose(own, learner.held_out_.effect, atol=1e-9)
    np.testing.assert_allclose(by_fold.mean(axis=0), learner.effect(table.covariates))


def test_wild_new_rows_get_tame_effects(learner, table):
    effect = learner.effect(table.covariates[:200] * 1e6)
    assert np.abs(effect).max() < 2 * np.abs(table.effect).max()


def test_survives_a_trip_to_another_process(learner, table):
    copy = pickle.loads(pickle.dumps(learner))
    assert np.array_equal(copy.effect(table.covariates[:50]), learner.effect(table.covariates[:50]))


def test_the_loop_repairs_a_wrong_propensity_class():
    table = binary_table("gentle", rows=3000, seed=3)
    linear = {"outcome_learner": LinearRegression(), "propensity_learner": LogisticRegression()}
    off, on = fit(table, rounds=0, **linear), fit(table, **linear)
    assert len(off.history_) == 1
    assert not off.converged_
    assert on.moment_before_ == off.moment_after_
    assert on.moment_after_ < 0.3 * on.moment_before_
    assert on.history_[-1].log_loss < on.history_[0].log_loss
    for name in ("effect", "propensity"):
        looped, plain = (getattr(model, name)(table.covariates) for model in (on, off))
        assert error(looped, getattr(table, name)) < 0.6 * error(plain, getattr(table, name))


def test_plugged_learners_give_the_textbook_residual_regression():
    random = np.random.default_rng(0)
    x = random.normal(size=(2000, 2)).astype(np.float32)
    treated = random.random(2000) < expit(x[:, 0])
    outcome = x[:, 0] + treated * (1 + x[:, 1]) + random.normal(size=2000)
    learners = (LinearRegression(), LogisticRegression(), LinearRegression())
    model = OrthogonalLearner(*learners, rounds=0, bound=1e-6).fit(outcome, treated, X=x)

    folds, surprise, exposure = model.held_out_.folds, np.empty(2000), np.empty(2000)
    for own in (folds == fold for fold in range(5)):
        surprise[own] = outcome[own] - LinearRegression().fit(x[~own], outcome[~own]).predict(
            x[own]
        )
        chance = LogisticRegression().fit(x[~own], treated[~own]).predict_proba(x[own])[:, 1]
        exposure[own] = treated[own] - chance
    design, rest = np.c_[np.ones(2000), x], folds != 0
    slopes = np.linalg.lstsq((design * exposure[:, None])[rest], surprise[rest])[0]
    np.testing.assert_allclose(model.effect_by_fold(x)[0], design @ slopes, atol=1e-3)


def test_clustered_noise_widens_the_interval_and_is_not_learnt():
    random = np.random.default_rng(0)
    blocks = random.permutation(np.arange(3000) // 50)
    x = random.normal(size=(60, 5))[blocks] + 0.1 * random.normal(size=(3000, 5))
    treated = (random.random(60) < 0.5)[blocks]
    outcome = random.normal(size=60)[blocks] + 0.3 * random.normal(size=3000)
    model = OrthogonalLearner().fit(outcome, treated, X=x, groups=blocks)
    assert pd.Series(model.held_out_.folds).groupby(blocks).nunique().max() == 1
    assert model.effect_.covers(0)
    assert model.effect_.standard_error > 0.2  # 2 / √60, against 2 / √3000 for lone rows
    assert model.effect(x).std() < 0.3


def test_a_few_large_groups_do_not_hide_what_varies_inside_them(table):
    blocks = np.arange(4000) % 8
    model = OrthogonalLearner().fit(table.outcome, table.treated, table.covariates, blocks)
    assert error(model.effect(table.covariates), table.effect) < 0.05 * table.effect.var()


def test_a_steep_baseline_in_a_few_edge_rows_is_not_read_as_an_effect():
    table = binary_table("constant", rows=2000, seed=4)
    edge = np.argsort(table.covariates[:, 6])[-3:]
    table.outcome[edge] += [20, 40, 80]
    errors = np.abs(fit(table).effect(table.covariates) - table.effect)
    assert errors.max() < 10  # half of the smallest outlier
    assert np.median(errors) < 0.2


def test_a_small_group_that_responds_hugely_keeps_its_effect():
    random = np.random.default_rng(0)
    rare, treated = np.arange(2000) < 30, random.random(2000) < 0.5
    x = np.c_[rare, random.normal(size=2000)]
    model = OrthogonalLearner().fit(20 * rare * treated + random.normal(size=2000), treated, X=x)
    assert model.effect(x)[rare].mean() == pytest.approx(20, rel=0.15)


def test_frames_with_text_gaps_and_reordered_columns():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"soil": random.choice(["clay", "sand"], 800), "slope": random.random(800)}
    )
    frame.loc[::9, "slope"], frame["country"] = np.nan, 1
    treated, truth = pd.Series(random.random(800) < 0.5), 2.0 * (frame.soil == "sand")
    model = OrthogonalLearner().fit(truth * treated + 0.2 * random.normal(size=800), treated, frame)
    assert error(model.effect(frame[["country", "slope", "soil"]]), truth) < 0.01


def test_the_seed_fixes_the_result_and_units_do_not_matter(small):
    model = fit(small, seed=3)
    again = clone(model).fit(small.outcome, small.treated, X=small.covariates)
    scaled = clone(model).fit(1e6 * small.outcome + 5e8, small.treated, X=small.covariates / 1024)
    effect = model.effect(small.covariates)
    assert np.array_equal(again.effect(small.covariates), effect)
    np.testing.assert_allclose(scaled.effect(small.covariates / 1024) / 1e6, effect, atol=1e-3)


def test_without_covariates_it_is_a_difference_of_means(small):
    model = OrthogonalLearner().fit(small.outcome, small.treated)
    gap = small.outcome[small.treated == 1].mean() - small.outcome[small.treated == 0].mean()
    assert model.effect_.estimate == pytest.approx(gap, abs=0.02)


@pytest.mark.parametrize("size", [0.0, 2.0])
def test_an_outcome_without_noise(small, size):
    model = OrthogonalLearner().fit(3 + size * small.treated, small.treated, X=small.covariates)
    np.testing.assert_allclose(model.effect(small.covariates), size, atol=1e-3)


def test_no_overlap_warns_and_claims_nothing():
    random = np.random.default_rng(0)
    x = random.normal(size=1000)
    with pytest.warns(UserWarning, match="extrapolated"):
        model = OrthogonalLearner().fit(x + random.normal(size=1000), x > 0, X=x)
    assert model.effect_.standard_error > 0.25
    assert model.effect_.covers(0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"T": np.arange(300) % 3}, "T is 2 in row 2"),
        ({"T": np.arange(300) < 4}, "4 treated rows"),
        ({"T": np.ones(300)}, "0 untreated rows"),
        ({"Y": np.full(300, np.nan)}, "Y is missing"),
        ({"X": np.ones((7, 2))}, "X has 7 rows"),
        ({"groups": np.arange(300) % 3}, "3 groups, too few for 5 folds"),
    ],
)
def test_bad_data_is_refused(small, change, message):
    data = {"Y": small.outcome, "T": small.treated, "X": small.covariates} | change
    with pytest.raises(InputError, match=message):
        OrthogonalLearner().fit(**data)


@pytest.mark.parametrize(
    "setting", [{"folds": 1}, {"bound": 0.5}, {"propensity_learner": LinearRegression()}]
)
def test_bad_settings_are_refused(small, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        fit(small, **setting)


def test_must_be_fitted_first(small):
    with pytest.raises(NotFittedError):
        OrthogonalLearner().effect(small.covariates)


def test_ihdp(real_data):
    rows = np.loadtxt(real_data / "tabular/ihdp/ihdp_npci_5.csv", delimiter=",")
    model = OrthogonalLearner().fit(rows[:, 1], rows[:, 0], X=rows[:, 5:])
    truth = rows[:, 4] - rows[:, 3]
    assert error(model.effect(rows[:, 5:]), truth) < 0.1 * truth.var()
