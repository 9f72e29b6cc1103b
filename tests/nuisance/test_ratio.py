import numpy as np
import pytest

from geonudge.nuisance.design import Design
from geonudge.nuisance.ratio import MOST_RATIO
from geonudge.nuisance.sample import Sample

ATOMS = np.array([[0.5, 0], [-0.5, 0], [0, 0.4], [0, -0.4], [0.3, -0.3], [-0.3, 0.3]])
COVARIANCE = np.array([[1.0, 0.3], [0.3, 0.64]])


def designed(T, X, atoms, kind="midpoint"):
    names, columns = [*"ab"[: T.shape[1]], "Y"], np.arange(X.shape[1])
    sample = Sample(T[:, 0], T, X, list(map(str, columns)), columns, np.arange(len(T))[None], names)
    design = Design.fit(sample, atoms, np.arange(len(T)) % 4, ratio=kind)
    return design, design.observe(T, X)


@pytest.mark.parametrize("kind", ["midpoint", "first_order", "score_matching"])
def test_each_kind_learns_the_gaussian_ratio_to_its_order(kind):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(5000, 3)), rng.multivariate_normal([0, 0], COVARIANCE, 5000)
    design, state = designed(X[:, :2] + np.sin(X[:, 2:]) + noise, X, ATOMS, kind)
    for atom in ATOMS:
        pull = np.linalg.solve(COVARIANCE, atom)
        # Only the midpoint form has the second-order term.
        truth = noise @ pull - (kind == "midpoint") * atom @ pull / 2
        error = design.ratio.log(state, atom) - truth
        assert abs(error.mean()) < 0.03
        assert error.std() < (0.2 if kind == "midpoint" else 0.3) * truth.std()
    assert design.ratio(state.nudged(9 * ATOMS[0]), 9 * ATOMS[0]).max() == pytest.approx(MOST_RATIO)


def test_the_midpoint_ratio_reweights_skewed_noise_of_unequal_spread():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 2))
    T = X[:, :1] + np.exp(0.3 * X[:, 1:]) * (rng.gamma(8, size=(8000, 1)) - 8) / 8**0.5
    design, state = designed(T, X, np.array([[0.4]]))
    weights = design.ratio(state, np.array([0.4]))
    assert weights.mean() == pytest.approx(1, abs=0.03)
    moved = np.average(np.tanh(T[:, 0]), weights=weights) - np.tanh(T).mean()
    assert moved == pytest.approx((np.tanh(T + 0.4) - np.tanh(T)).mean(), rel=0.1)


def test_a_treatment_handed_out_by_a_threshold_is_predicted_sharply():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    usual = 2.0 * (X[:, :1] > 0.3) * np.sign(X[:, 1:2] + 0.5)
    state = designed(usual + 0.5 * rng.normal(size=(2000, 1)), X, np.array([[0.2]]))[1]
    assert np.mean(np.square(state.dose - state.usual)) < 1.1 * 0.5**2
