import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geonudge.evidence.overlap import Explained
from geonudge.evidence.sensitivity import Sensitivity
from geonudge.nuisance.sample import Sample


def left_by(columns, values):
    table = np.column_stack([np.ones(len(values)), *columns])
    return values - table @ np.linalg.lstsq(table, values)[0]


@pytest.fixture(scope="module")
def linear():
    x, hidden, noise, error = np.random.default_rng(0).normal(size=(4, 2000))
    T = x + 0.7 * hidden + noise
    return x, hidden, T, T + x + 0.5 * hidden + error


def test_the_bound_equals_the_omitted_variable_bias_of_a_linear_model(linear):
    x, hidden, T, Y = linear
    short, long = (r / np.mean(r**2) for r in (left_by([x], T), left_by([x, hidden], T)))
    residual = left_by([x, T], Y)
    outcome_share = 1 - left_by([x, T, hidden], Y).var() / residual.var()
    found = Sensitivity.of(np.mean(short * Y), residual, short)
    low, _ = found.bounds(outcome_share, 1 - short.var() / long.var())
    assert low == pytest.approx(np.mean(long * Y))


@given(st.floats(1e-3, 30), st.floats(0.1, 10), st.sampled_from([-1, 1]))
def test_the_bounds_reach_zero_at_the_robustness_value(size, scale, sign):
    found = Sensitivity(sign * size, scale)
    share = found.robustness_value
    assert 0 < share < 1
    assert min(map(abs, found.bounds(share, share))) < 1e-5 * size


def test_explained_shares_are_partial_r_squared_and_name_the_benchmark(linear):
    x, hidden, T, Y = linear
    context, blocks = np.column_stack([x, hidden]), np.arange(len(T))[None]
    sample = Sample(Y, T[:, None], context, ["x", "h"], np.arange(2), blocks, ["T", "Y"])
    explained = Explained.of(sample)
    shares = explained.alone[1, 0], explained.treatment[1], explained.outcome[1]
    pairs = ([], T), ([x], T), ([x, T], Y)
    truth = [1 - left_by([*c, hidden], v).var() / left_by(c, v).var() for c, v in pairs]
    np.testing.assert_allclose(shares, truth, rtol=1e-4)
    assert Sensitivity(1.0, 1.0).figures(explained)["benchmark"]["covariate"] == "x"
