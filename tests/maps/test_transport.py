import itertools

import dask
import dask.array as da
import numpy as np
import ot
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.special import softmax

import geonudge as gn


def problem(rows, atoms, rank=None, seed=0):
    random = np.random.default_rng(seed)
    gains = random.normal(size=(rows, rank or atoms))
    if rank:
        gains = gains @ random.normal(size=(rank, atoms)) / rank**0.5
    return gains, random.dirichlet(np.full(atoms, 2.0))


def column_error(plan, weights):
    return np.abs(plan.mean(axis=0, dtype=float) - weights).sum()


def value(plan, gains):
    return (plan * np.where(plan > 0, gains, 0)).sum(dtype=float) / len(plan)


def plan_at(prices, gains, weights, beta):
    with np.errstate(divide="ignore"):
        return softmax((gains.astype(float) - prices) / beta + np.log(weights), axis=1)


@pytest.mark.parametrize("shape", [(400, 7), (60, 60), (5, 300), (1, 4), (9, 1)])
@pytest.mark.parametrize("beta", [0.05, 1.0])
def test_the_plan_is_pots(shape, beta):
    gains, weights = problem(*shape)
    masses = np.full(len(gains), 1 / len(gains))
    theirs = ot.sinkhorn(masses, weights, -gains, beta, numItermax=100_000, stopThr=1e-11)
    plan = gn.transport(gains, weights, beta=beta, tol=1e-9).plan()
    np.testing.assert_allclose(plan, theirs * len(gains), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape", [(110_000, 32), (30_000, 3), (20_000, 130, 2), (400, 400, 4), (16, 5000), (30, 30)]
)
def test_every_shape_and_precision_gives_the_plan_of_its_prices(shape, dtype):
    gains, weights = problem(*shape)
    gains = gains.astype(dtype)
    solution = gn.transport(gains, weights)
    plan = solution.plan()
    assert solution.converged
    assert plan.dtype == dtype
    assert column_error(plan, weights) <= 1e-3
    assert column_error(plan, weights) == pytest.approx(solution.residual, abs=2e-5)
    np.testing.assert_allclose(plan.sum(axis=1, dtype=float), 1, atol=1e-5)
    few = slice(None, None, len(gains) // 500 + 1)
    expected = plan_at(solution.prices, gains[few], weights, 0.02)
    np.testing.assert_allclose(plan[few], expected, atol=2e-4)


@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([1, 2, 17, 300, 20_000]),
    atoms=st.sampled_from([1, 2, 5, 24]),
    rank=st.sampled_from([None, 1, 3]),
    scale=st.sampled_from([1e-6, 1.0, 1e6]),
    offset=st.sampled_from([0, 50]),
    beta=st.sampled_from([0.003, 0.02, 2.0]),
    allow_null=st.booleans(),
)
def test_the_marginals_hold_in_any_units(seed, rows, atoms, rank, scale, offset, beta, allow_null):
    gains, weights = problem(rows, atoms, rank, seed)
    weights = weights * (0.4 if allow_null else 1)
    solution = gn.transport(
        (gains + offset) * scale, weights, beta=beta * scale, allow_null=allow_null
    )
    plan = solution.plan()
    assert plan.min() >= 0
    assert plan.sum(axis=1).max() <= 1 + 1e-6
    gaps = plan.mean(axis=0) - weights
    binding = solution.prices > 0 if allow_null else True
    assert np.where(binding, np.abs(gaps), gaps.clip(0)).sum() <= 1e-3


def test_the_value_rises_to_the_exact_programs_as_beta_falls():
    gains, weights = problem(500, 8)
    exact = -ot.emd2(np.full(500, 1 / 500), weights, -gains)
    losses = [
        exact - value(gn.transport(gains, weights, beta=beta, tol=1e-7).plan(), gains)
        for beta in (1, 0.1, 0.01, 0.001, 0)
    ]
    assert np.all(np.diff(losses) < 0)
    assert losses[-2] < 1e-4
    assert losses[-1] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("gamma", [0, 0.8])
@pytest.mark.parametrize("beta", [0, 1e-4])
def test_the_null_nudge_gives_the_linear_programs_value(gamma, beta):
    gains, weights = problem(60, 4)
    uses = np.vstack([np.kron(np.eye(60), np.ones(4)), np.tile(np.eye(4), 60) / 60])
    best = -linprog((gamma - gains).ravel() / 60, uses, np.r_[np.ones(60), 0.6 * weights]).fun
    solution = gn.transport(gains, 0.6 * weights, beta=beta, tol=1e-6, allow_null=True, gamma=gamma)
    assert value(solution.plan(), gains - gamma) == pytest.approx(best, abs=1e-4)
    dual = (gains - gamma - solution.prices).max(axis=1).clip(0).mean()
    assert dual + 0.6 * weights @ solution.prices == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("allow_null", [False, True])
@pytest.mark.parametrize("beta", [0, 0.05])
def test_a_unit_and_an_atom_of_no_weight_change_nothing(beta, allow_null):
    gains, weights = problem(41, 6)
    weights[2] = 0
    weights /= weights.sum()
    settings = {"beta": beta, "tol": 1e-9, "allow_null": allow_null}
    whole = gn.transport(gains, weights, unit_weights=np.arange(41) > 0, **settings)
    without = gn.transport(np.delete(gains[1:], 2, axis=1), np.delete(weights, 2), **settings)
    assert np.isfinite(whole.plan()).all()
    assert np.isfinite(whole.prices).all()
    assert not whole.plan()[:, 2].any()
    np.testing.assert_allclose(np.delete(whole.plan()[1:], 2, axis=1), without.plan(), atol=1e-6)


@pytest.mark.parametrize("rows", [200, 20_000])
def test_huge_float32_gains_at_a_tiny_beta(rows):
    gains = np.random.default_rng(0).uniform(-1000, 1000, (rows, 5)).astype(np.float32)
    weights = np.full(5, 0.1)
    plan = gn.transport(gains, weights, beta=0.001, allow_null=True).plan()
    exact = gn.transport(gains, weights, beta=0, allow_null=True).plan()
    assert value(plan, gains) == pytest.approx(value(exact, gains), rel=2e-3)
    for beta in (0, 0.001):
        idle = gn.transport(-np.abs(gains) - 1, weights, beta=beta, allow_null=True)
        assert not idle.plan().any()


@pytest.mark.parametrize("beta", [0, 0.001])
def test_a_solve_cut_short_says_so_and_gives_no_plan(beta):
    solution = gn.transport(*problem(300, 20, 2), beta=beta, max_iter=2)
    assert not solution.converged
    assert solution.iterations <= 2
    assert 1e-3 < solution.residual <= 2
    with pytest.raises(gn.ConvergenceError, match=f"{solution.residual:.3g}"):
        solution.plan()


@pytest.mark.parametrize("beta", [0, 1e-3])
@pytest.mark.parametrize("seed", range(3))
def test_forbidden_pairs_get_no_mass_and_the_value_is_brute_forces(seed, beta):
    gains, _ = problem(6, 3, seed=seed)
    gains[np.arange(6), np.arange(6) % 3] = -np.inf
    best = max(gains[np.arange(6), p].mean() for p in itertools.permutations([0, 0, 1, 1, 2, 2]))
    plan = gn.transport(gains, beta=beta, tol=1e-6).plan()
    assert not plan[np.isinf(gains)].any()
    assert value(plan, gains) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("atoms", [8, 80])
def test_forbidden_pairs_of_a_tall_matrix_get_no_mass(atoms):
    gains, weights = problem(20_000, atoms)
    forbidden = np.random.default_rng(1).random(gains.shape) < 0.3
    forbidden[:, 0] = False
    plan = gn.transport(np.ma.array(gains, mask=forbidden), weights).plan()
    assert not plan[forbidden].any()
    assert column_error(plan, weights) <= 1e-3


def test_weights_that_the_forbidden_pairs_put_out_of_reach():
    gains = np.array([[0, -np.inf], [0, -np.inf], [0, -np.inf], [0, 0]])
    solution = gn.transport(gains)
    assert not solution.converged
    assert solution.residual == pytest.approx(0.5, abs=0.01)
    with pytest.raises(gn.InputError, match="no unit to take it"):
        gn.transport(gains, beta=0)


@pytest.mark.parametrize("beta", [0, 0.02])
def test_tied_gains_keep_the_caps(beta):
    caps = np.full(3, 0.05)
    plan = gn.transport(np.ones((100, 3)), caps, beta=beta, tol=1e-10, allow_null=True).plan()
    np.testing.assert_allclose(plan.mean(axis=0), caps, atol=1e-10)


def test_sorted_rows_and_rare_outliers_do_not_mislead_the_sample():
    gains, weights = problem(40_000, 10, 1)
    gains = gains[np.argsort(gains[:, 0])]
    gains[::5001] *= 1e4
    assert column_error(gn.transport(gains, weights).plan(), weights) <= 1e-3


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_gains_are_left_alone_and_each_plan_is_the_callers_own(order):
    gains, weights = problem(20_000, 8)
    gains = np.asarray(gains, np.float32, order=order)
    gains.flags.writeable = False
    solution = gn.transport(gains, weights)
    first = solution.plan()
    kept = first.copy()
    first[:] = 7
    np.testing.assert_allclose(solution.plan(), kept, atol=1e-4)
    assert (first == 7).all()


@pytest.mark.parametrize("chunks", [(700, 6), (333, 2), ((1, 0, 1999), 6)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dask_gives_numpys_plan_lazily(chunks, dtype):
    gains, weights = problem(2000, 6)
    gains = gains.astype(dtype)
    with dask.config.set(scheduler="synchronous"):
        solution = gn.transport(da.from_array(gains, chunks), weights, beta=0.1, tol=1e-7)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("the plan was computed")):
        plan = solution.plan()
    assert plan.dtype == plan.compute().dtype == dtype
    np.testing.assert_allclose(
        plan, gn.transport(gains, weights, beta=0.1, tol=1e-7).plan(), 0, 1e-5
    )


def test_a_filtered_tall_dask_array_with_the_null_nudge():
    gains, weights = problem(40_000, 8)
    lazy = da.from_array(gains, (10_000, 8))
    plan = gn.transport(lazy[lazy[:, 0] > -1], 0.2 * weights, allow_null=True).plan().compute()
    assert len(plan) == (gains[:, 0] > -1).sum()
    assert column_error(plan, 0.2 * weights) <= 1e-3


def test_a_series_of_weights_follows_the_frames_labels():
    frame = pd.DataFrame(problem(50, 2)[0], columns=["thin", "burn"])
    plan = gn.transport(frame, pd.Series({"burn": 3, "thin": 1})).plan()
    assert column_error(plan, [0.25, 0.75]) <= 1e-3


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("shape", [(40, 3), (30_000, 8), (20_000, 70), (38, 3000)])
@pytest.mark.parametrize("lazy", [False, True])
def test_a_bad_gain_is_named_by_its_row(bad, shape, lazy):
    gains, weights = problem(*shape)
    gains[-3, 1] = bad
    with pytest.raises(gn.InputError, match=f"{bad} in row {len(gains) - 3}"):
        gn.transport(da.from_array(gains, (len(gains) // 2, -1)) if lazy else gains, weights)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gains": [1, 2]}, "shape"),
        ({"gains": np.zeros((0, 2))}, "shape"),
        ({"gains": [["a", "b"]]}, "only numbers"),
        ({"gains": [[0, 1], [-np.inf, -np.inf]]}, "Row 1 .* forbids every atom"),
        ({"gains": [[0, 1], [np.nan, 0]], "beta": 0}, "nan in row 1"),
        ({"weights": [1, 1, 1]}, "Give 2"),
        ({"weights": [1, -1]}, "none negative"),
        ({"weights": [1, np.nan]}, "finite"),
        ({"unit_weights": [0, 0]}, "not all 0"),
        ({"beta": -1}, "beta is -1"),
        ({"gamma": np.nan}, "gamma is nan"),
        ({"tol": 0}, "tol is 0"),
        ({"max_iter": 0}, "max_iter is 0"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(gn.InputError, match=message):
        gn.transport(**{"gains": np.eye(2)} | change)
