import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from geonudge.nuisance.encoder import BANK, HALO, MOST_FEATURES, Encoder

PLAIN = Encoder(["continuous"], [0.0], [1.0])
INSIDE = np.s_[HALO:-HALO, HALO:-HALO]


def noise(seed, side=2 * HALO + 40):
    return np.random.default_rng(seed).normal(size=(1, side, side)).astype("float32")


def test_means_are_tent_filters():
    image = noise(0)
    features = PLAIN(image)
    for level in range(6):
        tent = 2**level - np.abs(np.arange(1 - 2**level, 2**level))
        expected = ndimage.convolve(image[0].astype(float), np.outer(tent, tent) / tent.sum() ** 2)
        np.testing.assert_allclose(
            features[BANK.index(("mean", level))], expected[INSIDE], atol=1e-6
        )


@given(st.integers(0, 99), st.integers(0, 20), st.integers(0, 20))
def test_a_pixels_features_do_not_depend_on_its_window(seed, top, left):
    image = noise(seed)
    assert np.array_equal(PLAIN(image[:, top:, left:]), PLAIN(image)[:, top:, left:])


@given(st.sets(st.integers(0, 26), min_size=1))
def test_a_choice_of_features_keeps_their_values(kept):
    encoder, kept = Encoder(["continuous", "indicator"], [0, 0], [1, 1]), np.array(sorted(kept))
    image = np.vstack([noise(0), noise(1)])
    image[0, 40:45, 50:] = np.nan
    assert np.array_equal(encoder.only(kept)(image), encoder(image)[kept])


def test_a_gap_does_not_spread_or_bias_its_neighbours():
    image = np.full_like(noise(0), 3)
    image[0, 40:60, :50] = np.nan
    features, whole = PLAIN(image), PLAIN(np.full_like(image, 3))
    np.testing.assert_allclose(features, whole, atol=2e-3)


def test_many_layers_keep_the_features_bounded():
    many = Encoder(["continuous"] * 30 + ["indicator"] * 6, [0.0] * 36, [1.0] * 36)
    assert len(many.sources) <= MOST_FEATURES and set(many.sources) == set(range(36))
