import fsspec
import numpy as np

import geonudge
from geonudge.maps.store import Variable, create_store, open_store
from geonudge.outputs.publish import publish
from tests.outputs.made_up import UTM, raster_plan


def test_a_bucket_gets_the_same_plan_as_a_folder(bucket, published):
    url, local = f"{bucket}/fire", published("projects").out
    arrays, summary, extras = raster_plan(url)
    publish(url, summary, **extras)
    result = geonudge.open(url)
    assert result.summary == geonudge.open(local).summary
    assert result.projects.equals(geonudge.open(local).projects)
    np.testing.assert_array_equal(result.maps.nudge_ndvi, arrays["nudge_ndvi"])
    copy = fsspec.filesystem("s3").cat_file(f"{url}/effect.tif")
    assert copy == (local / "effect.tif").read_bytes()

    create_store(f"{url}/plan.zarr", UTM, [Variable("effect", "effect", "")], 64)
    assert open_store(f"{url}/plan.zarr").effect.count() == 0
