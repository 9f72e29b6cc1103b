import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from geonudge import InputError
from geonudge.policy.stands import merge, pool, segment
from geonudge.policy.units import Units


def field(seed, shape=(60, 70), sigma=4):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)


@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    gaps=st.sampled_from([0, 0.1, 0.6, 1]),
    least=st.sampled_from([0.05, 0.5, 2]),
    ratio=st.sampled_from([None, 2, 5]),
    flat=st.booleans(),
)
def test_segments_are_connected_sized_and_inside_one_zone(seed, shape, gaps, least, ratio, flat):
    random = np.random.default_rng(seed)
    score = np.where(random.random(shape) < gaps, np.nan, 1 if flat else field(seed, shape))
    area = np.broadcast_to(np.linspace(0.085, 0.095, shape[0])[:, None], shape)
    zone, most = (field(seed + 1, shape) > 0).astype(int), ratio and ratio * least
    labels = segment(score, area, least, most, zone)
    assert (labels[np.isnan(score)] == -1).all()
    for label in range(labels.max() + 1):
        inside = labels == label
        assert ndimage.label(inside)[1] == 1
        assert least <= area[inside].sum() <= (most or np.inf)
        assert np.ptp(zone[inside]) == 0


@pytest.mark.parametrize(("most", "covered"), [(None, 1), (6, 0.97), (3, 0.85), (2.2, 0.8)])
def test_little_ground_is_stranded(most, covered):
    assert (segment(field(0, (120, 120)), 0.09, 2, most) >= 0).mean() >= covered


@pytest.mark.parametrize("seed", range(3))
def test_the_best_segments_are_compact_and_keep_most_of_the_best_pixels_gain(seed):
    score = field(seed, (120, 120))
    labels = segment(score, 0.09, 2)
    sizes = np.bincount(labels.ravel())
    means = (np.bincount(labels.ravel(), score.ravel()) / sizes)[labels]
    assert np.sort(means, None)[-2000:].sum() > 0.9 * np.sort(score, None)[-2000:].sum()
    boxes = [labels[box].size for box in ndimage.find_objects(labels + 1)]
    assert np.median(sizes / boxes) > 0.4  # a diagonal thread of 2 ha fills 0.16 of its box


def test_a_range_that_no_count_of_pixels_meets_is_refused():
    with pytest.raises(InputError, match="No whole number of pixels"):
        segment(field(0), 1.0, 2.2, 2.8)


def test_a_pool_sums_its_members_and_allows_only_what_all_allow():
    gains = np.array([[1, 2], [3, -np.inf], [5, 6], [7, 8]], np.float32)
    units = Units(
        np.array([9, 4, 6, 2]), gains, area=np.arange(1.0, 5), zone=np.array([1, 1, 0, 2])
    )
    pooled = pool(units, np.array([0, 0, -1, 2]))
    assert pooled.gains.tolist() == [[4, -np.inf], [-np.inf, -np.inf], [7, 8]]
    for name, expected in {"index": [4, 2], "size": [2, 1], "area": [3, 4], "zone": [1, 2]}.items():
        assert getattr(pooled, name)[::2].tolist() == expected
    assert len(pool(units, np.full(4, -1))) == 0


def test_touching_segments_with_one_nudge_merge_by_like_scores():
    chain, areas = np.c_[np.arange(4), np.arange(1, 5)], np.ones(5)
    atoms, scores = np.array([0, 0, 0, 0, 1]), np.array([1, 1.1, 5, 5.1, 5])
    assert merge(chain, areas, atoms, scores).tolist() == [0, 0, 0, 0, 1]
    capped = merge(chain, areas, atoms, scores, max_area=2)
    assert (np.diff(capped) != 0).tolist() == [False, True, False, True]


@given(st.integers(0, 10**6), st.integers(0, 60), st.floats(3, 12))
def test_no_merge_exceeds_the_greatest_area_or_jumps_a_gap(seed, count, most):
    random = np.random.default_rng(seed)
    areas, atoms = random.uniform(1, 3, count), random.integers(0, 2, count)
    pairs = np.c_[np.arange(count - 1), np.arange(1, count)]
    projects = merge(pairs, areas, atoms, random.random(count), most)
    assert len(projects) == count
    for project in range(projects.max(initial=-1) + 1):
        members = np.flatnonzero(projects == project)
        assert areas[members].sum() <= most
        assert np.ptp(atoms[members]) == 0
        assert np.ptp(members) == len(members) - 1
