"""Small studies with known truth, and ways to vary them."""

import subprocess
import sys

import geopandas as gpd
import numpy as np
import shapely
import xarray as xr
import yaml

from geonudge.synthetic import files

WEST, NORTH, PIXEL = 700_000, 4_330_000, 30
HECTARES = 0.09  # a little more than the true ground, since UTM's scale is over 1 here


def varied(study, name, drop=(), **keys):
    """A copy of the study file, beside it, with other keys."""
    settings = yaml.safe_load(study.read_text()) | keys
    path = study.with_name(f"{name}.yaml")
    path.write_text(yaml.safe_dump({k: v for k, v in settings.items() if k not in drop}))
    return path


def write_boxes(path, boxes):
    """Polygons by name, each given as (top, bottom, left, right) in pixels."""
    shapes = [
        shapely.box(WEST + PIXEL * le, NORTH - PIXEL * b, WEST + PIXEL * r, NORTH - PIXEL * t)
        for t, b, le, r in boxes.values()
    ]
    gpd.GeoDataFrame({"name": list(boxes)}, geometry=shapes, crs="EPSG:32610").to_file(path)
    return path.name


def layer(result, name):
    return result.maps[name].to_numpy()


def treated(result):
    return layer(result, "status") == 4


def true_effect(world, result):
    return float(np.nanmean(world.effect(layer(result, "nudge_ndvi"))))


def share_of_best(world, result):
    return true_effect(world, result) / world.best_effect(files.CHOICES, files.SHARE, files.BOUNDS)


def assert_near_truth(result, truth, errors=3):
    effect = result.summary["effect"]
    assert abs(effect["estimate"] - truth) < errors * effect["standard_error"]


def assert_same_plan(one, other):
    xr.testing.assert_equal(one.maps, other.maps)
    assert one.summary["effect"] == other.summary["effect"]
    assert one.projects.to_wkt().equals(other.projects.to_wkt())


def command(*arguments):
    return [sys.executable, "-m", "geonudge", *map(str, arguments)]


def geonudge(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)
