import numpy as np
import pytest
from affine import Affine
from pyproj import Geod
from rasterio.crs import CRS

from geonudge.data.grid import Grid

SIXTY_NORTH = 8_399_737.89


@pytest.mark.parametrize(
    ("crs", "transform", "metres", "hectares"),
    [
        ("EPSG:3857", Affine(100, 0, 0, 0, -100, SIXTY_NORTH), (50.0, 50.1), 0.25),
        ("EPSG:2263", Affine(100, 0, 984_250, 0, -100, 200_000), (30.48, 30.48), 0.0929),
        ("EPSG:4326", Affine(0.001, 0, 10, 0, -0.001, 60), (111.4, 55.8), 0.6217),
    ],
)
def test_measures_are_true_ground_measures(crs, transform, metres, hectares):
    grid = Grid((4, 6), transform, CRS.from_user_input(crs))
    assert grid.pixel_size == pytest.approx(metres, rel=0.003)
    np.testing.assert_allclose(grid.pixel_area(grid.window), hectares, rtol=0.005)


def test_areas_of_a_continent_add_up_to_the_geodesic_area():
    grid = Grid((600, 400), Affine(0.1, 0, 0, 0, -0.1, 70), CRS.from_epsg(4326))
    edge = np.linspace(0, 40, 400)
    area, _ = Geod(ellps="WGS84").polygon_area_perimeter(
        [*edge, *edge[::-1]], [10] * 400 + [70] * 400
    )
    areas = grid.pixel_area(grid.window)
    assert areas.sum() == pytest.approx(area / 1e4, rel=1e-4)
    np.testing.assert_array_equal(grid.pixel_area((slice(7, 90), slice(3, 9))), areas[7:90, 3:9])


def test_a_crs_without_a_code_survives_the_round_trip():
    albers = CRS.from_proj4("+proj=aea +lat_1=31 +lat_2=44 +lat_0=20 +lon_0=-101 +datum=WGS84")
    grid = Grid((11, 13), Affine(30, 0, 5, 0, -30, 7), albers)
    assert Grid.from_dict(grid.to_dict()) == grid
