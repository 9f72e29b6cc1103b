import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from geonudge.nuisance.blends import Blend, Folds
from geonudge.nuisance.kernel_axes import Coded
from geonudge.nuisance.residual_trees import ResidualTrees


@given(st.integers(2, 6), st.integers(1, 9), st.integers(0, 99))
def test_folds_keep_clusters_whole_and_share_out_a_rare_arm(count, size, seed):
    random = np.random.default_rng(seed)
    clusters = random.permutation(np.arange(30 * size) // size)
    treated = (clusters < count).astype(float)
    folds = Folds.deal(clusters, treated, count, random)
    for fold, training in enumerate(folds.training):
        own = folds.labels == fold
        assert not set(clusters[own]) & set(clusters[training])
        assert len(training) + own.sum() == len(clusters)
        assert treated[own].sum() == size
        assert np.all(np.diff(clusters[training]) >= 0)


def test_a_large_table_is_shared_among_the_folds():
    random = np.random.default_rng(0)
    folds = Folds.deal(np.arange(100_000), random.integers(2, size=100_000), 5, random)
    assert {len(training) for training in folds.training} == {20_000}
    assert len(np.unique(np.concatenate(folds.training))) > 80_000


def test_weights_recover_a_known_mixture():
    random = np.random.default_rng(0)
    rows, multiplier = Coded.of(random.normal(size=(3000, 3))), random.normal(size=3000)
    target = multiplier * (rows.values @ [0.7, 0.3, 0]) + 0.1 * random.normal(size=3000)
    folds = Folds.deal(np.arange(3000), np.arange(3000) % 2, 3, random)
    blend = Blend.fit([lambda new: new.values.T] * 3, rows, folds, target, multiplier)
    np.testing.assert_allclose(blend.weights, [[0.7, 0.3, 0]] * 3, atol=0.01)
    np.testing.assert_allclose(blend.held_out, folds.held_out(blend.by_fold(rows)))


def test_trees_fit_a_corner_through_a_multiplier():
    random = np.random.default_rng(0)
    rows, multiplier = Coded.of(random.normal(size=(2000, 3))), random.choice([-0.3, 0.7], 2000)
    truth = 5.0 * (rows.values > 0).all(axis=1)
    trees = ResidualTrees.fit(rows, multiplier * truth, multiplier, np.arange(2000) < 400, seed=0)
    assert np.mean((trees.predict(rows) - truth) ** 2) < 0.1 * truth.var()
