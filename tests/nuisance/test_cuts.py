import numpy as np

from geonudge.nuisance.cuts import Cuts


def test_the_strongest_cuts_are_the_true_thresholds_and_spare_indicators():
    rng = np.random.default_rng(0)
    X, dose = np.float32(rng.normal(size=(2000, 4))), rng.normal(size=(2000, 1))
    X[:, 3] = X[:, 3] > 0
    Y = 2 * (X[:, 0] > 0.5) + 1.5 * (X[:, 2] > -0.3) + 3 * X[:, 3] + 3 * (dose[:, 0] > 0)
    cuts = Cuts.find(dose, X, Y + 0.3 * rng.normal(size=2000), 0)
    assert cuts.columns[:2].tolist() == [0, 2] and 3 not in cuts.columns
    np.testing.assert_allclose(cuts.values[:2], [0.5, -0.3], atol=0.05)
    assert set(cuts.among(np.array([2])).columns) == {2}
    assert np.array_equal(cuts.beside(X)[:, 4], X[:, 0] > cuts.values[0])


def test_there_are_no_cuts_without_graded_covariates():
    values = np.arange(100.0)
    assert Cuts.find(values[:, None], np.zeros((100, 0)), values, 0)(np.zeros((5, 0))) == ()
