import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import multivariate_normal

from geonudge.nuisance.kernel_axes import CELLS, Axis, Coded
from geonudge.nuisance.kernel_evidence import Groups, Moments, weigh_groups
from geonudge.nuisance.kernels import fit_kernels

ROWS = 2000
ONES, LONE = np.ones((1, ROWS)), np.arange(ROWS)


@pytest.fixture(scope="module")
def rows():
    return Coded.of(np.random.default_rng(0).normal(size=(ROWS, 8)))


@pytest.mark.parametrize(
    "surface",
    [
        lambda x: np.sin(3 * x[0]),
        lambda x: 2.0 * (x[1] > 0.4),
        lambda x: x[0] * x[4] * x[7],
        lambda x: np.exp(x.sum(axis=0) / 4),
        lambda x: np.sin(x[2]) * np.cos(x[3]) * 2,
    ],
    ids=["wave", "step", "triple", "ridge", "product"],
)
def test_finds_a_surface_among_idle_covariates(rows, surface):
    truth = surface(rows.values.T)
    target = truth + 0.5 * np.random.default_rng(1).normal(size=ROWS)
    found = fit_kernels(rows, target, ONES, LONE).predict(rows)[0]
    assert np.mean((found - truth) ** 2) < 0.03 * truth.var()


def test_finds_next_to_nothing_in_noise(rows):
    noise = np.random.default_rng(2).normal(size=ROWS)
    assert fit_kernels(rows, noise, ONES, LONE).predict(rows).var() < 0.005


def test_logistic_model_gives_log_odds(rows):
    x = rows.values.T
    chance = expit(x[0] * x[1] - 0.5)
    target = (np.random.default_rng(3).random(ROWS) < chance).astype(float)
    found = expit(fit_kernels(rows, target, ONES, LONE, logistic=True).predict(rows)[0])
    assert np.mean((found - chance) ** 2) < 0.002


def test_variances_maximise_the_marginal_likelihood_and_idle_groups_go():
    random = np.random.default_rng(0)
    features = random.normal(size=(9, 80))
    target = np.r_[random.normal(size=3), 0.4 * random.normal(size=3), 0, 0, 0] @ features
    target += 0.5 * random.normal(size=80)

    def cost(logs):
        prior = np.repeat(np.exp(logs[:2]), 3)
        covariance = (features[:6].T * prior) @ features[:6] + np.exp(logs[2]) * np.eye(80)
        return -multivariate_normal(cov=covariance).logpdf(target)

    moments = Moments(features @ features.T, features @ target, target @ target, 80)
    groups = Groups(np.full(3, 3), np.ones(3), np.full(3, 2.0), np.arange(3))
    found = weigh_groups(moments, groups, 1.0, learn_noise=True)
    assert found.kept.tolist() == [True, True, False]
    expected = np.exp(minimize(cost, np.zeros(3)).x)
    np.testing.assert_allclose([*found.variances, found.noise], expected, rtol=1e-2)


@given(arrays(np.float32, st.integers(1, 60), elements=st.floats(-(2.0**40), 2.0**40, width=32)))
def test_any_column_gives_centred_bounded_features_and_ordered_cells(column):
    values = np.sort(column).astype(float)
    axis = Axis.fit(values)
    cells = axis.cells(np.r_[-1e30, values, 1e30])
    assert np.all(np.diff(cells) >= 0)
    assert 0 <= cells[0] <= cells[-1] < CELLS
    for table in axis.tables.values():
        assert np.all(np.abs(table) <= 5 + 1e-9)
        np.testing.assert_allclose(table[:, cells[1:-1]].mean(axis=1), 0, atol=1e-6)
