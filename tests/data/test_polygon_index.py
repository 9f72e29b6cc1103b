import pickle
from concurrent.futures import ThreadPoolExecutor

import geopandas as gpd
import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from geonudge.data.polygon_index import PolygonIndex


def one_by_one(polygons, x, y):
    found = np.full(len(x), -1)
    for position in np.argsort(shapely.area(polygons), kind="stable")[::-1]:
        found[shapely.intersects_xy(polygons[position], x, y)] = position
    return found


@given(st.integers(0, 10**6))
def test_overlaps_holes_specks_and_vertices_are_exact(seed):
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, [100, 10 ** rng.uniform(-1, 2)], (12, 2))
    radii = 10 ** rng.uniform(-2.5, 1.3, 12)
    discs = [shapely.buffer(shapely.points(centres), r, quad_segs=2) for r in (radii, radii / 2)]
    polygons = shapely.difference(*discs)
    near = centres + radii[:, None] * rng.normal(size=(200, 12, 2))
    x, y = np.vstack([*near, shapely.get_coordinates(polygons)]).T
    assert_array_equal(PolygonIndex(polygons).locate(x, y), one_by_one(polygons, x, y))


def test_unknown_and_far_points_are_outside():
    found = PolygonIndex([shapely.box(0, 0, 1, 1)]).locate([np.nan, np.inf, -1e30, 0.5], 0.5)
    assert found.tolist() == [-1, -1, -1, 0]


def test_real_zip_polygons_from_a_copy_in_threads(real_data):
    zips = gpd.read_file(real_data / "boundaries/MODZCTA_2010_WGS1984.geo.json").make_valid()
    x, y = np.random.default_rng(0).uniform(*zips.total_bounds.reshape(2, 2), (4, 10_000, 2)).T
    index = pickle.loads(pickle.dumps(PolygonIndex(zips.to_numpy())))
    with ThreadPoolExecutor(4) as pool:
        found = np.concatenate(list(pool.map(index.locate, x.T, y.T)))
    assert_array_equal(found, one_by_one(zips.to_numpy(), x.T.ravel(), y.T.ravel()))
