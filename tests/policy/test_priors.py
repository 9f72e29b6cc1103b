import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geonudge import InputError
from geonudge.policy.priors import Choices, HalfNormal, Normal, Sample, Uniform


def moments(atoms):
    mean = atoms.weights @ atoms.values
    return mean, (atoms.values - mean).T * atoms.weights @ (atoms.values - mean)


@given(st.integers(1, 5), st.integers(0, 1000))
def test_a_normal_has_its_mean_and_covariance_exactly(dimensions, seed):
    random = np.random.default_rng(seed)
    root, mean = random.normal(size=(dimensions, dimensions)), random.normal(size=dimensions)
    found = moments(Normal(cov=root @ root.T, mean=mean).atoms(dimensions, seed))
    np.testing.assert_allclose(found[0], mean, atol=1e-9)
    np.testing.assert_allclose(found[1], root @ root.T, atol=1e-9)


def test_sds_are_by_treatment_and_a_singular_covariance_stays_on_its_line():
    np.testing.assert_allclose(moments(Normal([1, 3]).atoms(2))[1], np.diag([1, 9]), atol=1e-9)
    np.testing.assert_allclose(*Normal([[1, 1], [1, 1]]).atoms(2).values.T, atol=1e-7)


def test_a_half_normal_keeps_the_sign_and_the_mean():
    atoms = HalfNormal([-2, 1]).atoms(2)
    assert (atoms.values * [-1, 1] > 0).all()
    np.testing.assert_allclose(moments(atoms)[0], np.array([-2, 1]) * (2 / np.pi) ** 0.5)


@pytest.mark.parametrize("count", [None, 33])
def test_a_uniform_fills_its_box(count):
    atoms = Uniform([0, -4], [1, 2], count).atoms(2)
    assert len(atoms.values) == (count or 32)
    assert ((atoms.values > [0, -4]) & (atoms.values < [1, 2])).all()
    np.testing.assert_allclose(moments(atoms)[0], [0.5, -1])
    np.testing.assert_allclose(moments(atoms)[1].diagonal(), [1 / 12, 3], rtol=0.05)


def test_choices_keep_their_order_and_are_capped_only_with_weights():
    atoms = Choices([2, 0, 2, -1], [1, 4, 2, 1]).atoms(1)
    assert atoms.values.ravel().tolist() == [2, 0, -1]
    assert atoms.weights.tolist() == [3 / 8, 4 / 8, 1 / 8]
    assert atoms.origins.tolist() == [0, 1, 3]
    assert atoms.null.tolist() == [False, True, False]
    assert atoms.capped
    assert not Choices([1, 2]).atoms(1).capped


def test_a_large_sample_is_thinned_to_typical_draws_of_its_own():
    draws = np.random.default_rng(0).normal([1, -50], [1, 100], (5000, 2))
    atoms = Sample(draws).atoms(2)
    assert len(atoms.values) == 32
    assert np.isin(atoms.values, draws).all()
    np.testing.assert_allclose(moments(atoms)[0] / [1, 100], [1, -0.5], atol=0.05)
    np.testing.assert_allclose(moments(atoms)[1].diagonal() ** 0.5, [1, 100], rtol=0.1)
    assert Sample([1, 1, 1, 2]).atoms(1).weights.tolist() == [0.75, 0.25]


def test_nudges_stay_on_a_treatments_step():
    atoms = Normal(2).atoms(2, steps=[1, 0])
    whole = (atoms.values == atoms.values.round()).all(axis=0)
    assert whole.tolist() == [True, False]
    with pytest.raises(InputError, match="step of 1"):
        Normal(0.01).atoms(1, steps=1)


def test_priors_are_values_and_the_seed_fixes_their_atoms():
    prior = Normal([1, 2])
    assert len({prior, copy.deepcopy(prior), Normal(np.array([1.0, 2.0]))}) == 1
    assert prior not in (Normal([1, 3]), HalfNormal([1, 2]))
    assert np.array_equal(prior.atoms(2, seed=1).values, prior.atoms(2, seed=1).values)
    assert not np.array_equal(prior.atoms(2, seed=1).values, prior.atoms(2, seed=2).values)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Normal(), "exactly one"),
        (lambda: Normal(-1), "positive"),
        (lambda: Normal(cov=[[1, 2], [2, 1]]), "semi-definite"),
        (lambda: Normal([1, 2, 3]).atoms(2), "3 numbers for 2"),
        (lambda: Normal(1, count=1), "count is 1"),
        (lambda: HalfNormal(0), "is 0"),
        (lambda: Uniform(1, 0), "lower end first"),
        (lambda: Choices([]), "shape"),
        (lambda: Choices([1, 2], [1]), "Give 2"),
        (lambda: Choices([0]).atoms(1), "is 0"),
        (lambda: Sample([1, np.nan]), "finite"),
        (lambda: Sample(["a"]), "Give numbers"),
    ],
)
def test_bad_priors_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
