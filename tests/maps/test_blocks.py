import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from geonudge.maps.blocks import MOST_BLOCKS, arrange, point_blocks, raster_blocks
from geonudge.maps.packing import from_bytes, to_bytes
from geonudge.nuisance.layout import Layout


@given(st.integers(8, 400), st.integers(8, 400), st.integers(1, 3))
def test_blocks_are_nested_squares_inside_one_scene(height, width, scenes):
    places = [tuple(np.indices((height, width)).reshape(2, -1))] * scenes
    blocks, sides = raster_blocks(places, [30.0] * scenes)
    assert 8 <= blocks[0].max() + 1 <= MOST_BLOCKS + 5 and sides == sorted(sides)
    scene = np.repeat(np.arange(scenes), height * width)
    for coarser in (*blocks[1:], scene):
        assert len(np.unique(blocks[0] * 1000 + coarser)) == len(np.unique(blocks[0]))


def test_enough_scenes_are_held_out_whole():
    places = [tuple(np.indices((5, 5)).reshape(2, -1))] * 8
    assert raster_blocks(places, [30.0] * 8)[0].tolist() == [np.repeat(np.arange(8), 25).tolist()]


@given(st.integers(0, 1000), st.integers(0, 6))
def test_stacked_cells_keep_their_neighbours_and_gain_none(seed, reach):
    corners = np.unique(np.random.default_rng(seed).integers(0, 300, (20, 2)), axis=0) * 64
    rows, columns = (corners.T[:, :, None] + np.indices((32, 32)).reshape(2, 1, -1)).reshape(2, -1)
    layout = arrange([(rows, columns)], 32, reach)
    assert layout.height * layout.width < 2 * len(rows)
    step = max(reach, 1)
    for image, axis in ((layout.image(rows * 1.0), 0), (layout.image(columns * 1.0), 1)):
        image = np.moveaxis(image, axis, 0)
        apart = image[step:] - image[:-step]
        assert set(apart[np.isfinite(apart)]) == {step}


def test_point_blocks_are_equal_and_compact():
    lonlat = np.random.default_rng(0).random((6400, 2))
    blocks = point_blocks(lonlat)
    assert set(np.bincount(blocks)) == {100}
    assert max(np.ptp(lonlat[blocks == block], axis=0).max() for block in range(64)) < 0.2


def test_packing_keeps_types_order_and_empty_arrays():
    strided = np.arange(12, dtype="f2").reshape(3, 4).T
    back = from_bytes(
        to_bytes({"b": (Layout(1, 2, strided), None), "a": [np.zeros((0, 3)), np.inf]})
    )
    assert list(back) == ["b", "a"] and back["b"][1] is None and back["a"][1] == np.inf
    np.testing.assert_array_equal(back["b"][0].cells, strided, strict=True)
    assert back["a"][0].shape == (0, 3)
