from unittest import mock

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio.features import rasterize
from scipy import ndimage

import geonudge
from geonudge.data.grid import Grid
from geonudge.maps.store import Status, Store
from geonudge.outputs import patches
from geonudge.outputs.outlines import trace
from geonudge.outputs.publish import publish
from geonudge.outputs.survey import blocks, survey
from tests.outputs.made_up import UTM, summary_for, write_raster

GRID = Grid((17, 23), UTM.transform, UTM.crs)
URL = "memory://patches"


def speckle(out, seed, share):
    random = np.random.default_rng(seed)
    status = np.where(random.random(GRID.shape) < share, Status.TREAT, Status.NO_ACTION)
    return write_raster(out, GRID, status, random.uniform(0.7, 1, GRID.shape))


def burn(shapes, ranks):
    return rasterize(zip(shapes, ranks, strict=True), GRID.shape, transform=GRID.transform)


@given(st.integers(0, 99), st.integers(3, 30))
def test_outlines_are_valid_and_exact_for_any_blocks(seed, side):
    ranks = np.random.default_rng(seed).choice(3, GRID.shape, p=[0.2, 0.6, 0.2]).astype("int32")
    tiles = ((window, ranks[window]) for window in blocks(GRID.shape, side))
    *outlines, absent = trace(tiles, GRID, np.array([2, 1, 3]))
    assert absent is None
    assert shapely.is_valid(outlines).all()
    np.testing.assert_array_equal(burn(outlines, [2, 1]), ranks)


@given(st.integers(0, 99), st.floats(0.1, 0.8), st.integers(7, 25), st.sampled_from([3, 1000]))
def test_patches_equal_one_labelling_of_the_whole_map(seed, share, side, most):
    arrays = speckle(URL, seed, share)
    labels, count = ndimage.label(arrays["status"] == Status.TREAT)
    totals = ndimage.sum(arrays["effect"], labels, np.arange(1, count + 1))
    order = np.argsort(totals)[:most]
    expected = np.zeros(count + 1)
    expected[order + 1] = np.arange(1, len(order) + 1)
    with mock.patch.multiple(patches, BLOCK=side, MOST_PATCHES=most):
        found = patches.find_patches(Store(f"{URL}/plan.zarr"), [], lambda window: np.array(7.0))
    table = found.table
    assert found.count == count
    np.testing.assert_array_equal(burn(table.geometry, table["rank"]), expected[labels])
    np.testing.assert_allclose(table["effect"] * table["units"], totals[order], 1e-6)
    np.testing.assert_allclose(table["cost"], 7 * table["units"])
    np.testing.assert_allclose(table["area_ha"], 0.09 * table["units"], 1e-3)


def test_a_cut_list_and_coarse_outlines_are_said_so(tmp_path):
    status = speckle(tmp_path, 0, 0.4)["status"]
    with mock.patch.multiple(patches, MOST_PATCHES=20, MOST_EDGES=30):
        publish(tmp_path, summary_for(status), exports=["shapefile", "kml", "geojson"])
    result = geonudge.open(tmp_path)
    cut, coarse = result.summary["notes"]
    assert f"{ndimage.label(status == Status.TREAT)[1]} patches" in cut
    assert "outlines follow one row and column in" in coarse
    assert len(result.projects) == 20
    assert shapely.box(*GRID.bounds()).covers(result.projects.union_all())


@pytest.mark.parametrize(("side", "step"), [(23, 1), (8, 3), (1, 23)])
def test_a_thumbnail_is_a_regular_sample_with_the_true_extremes(side, step):
    effect = speckle(URL, 1, 0.3)["effect"]
    with mock.patch("geonudge.outputs.survey.BLOCK", 5):
        thumbnail = survey(Store(f"{URL}/plan.zarr"), "effect", side)
    np.testing.assert_array_equal(thumbnail.values, effect[::step, ::step])
    np.testing.assert_array_equal(thumbnail.extremes, [effect.min(), 0])
