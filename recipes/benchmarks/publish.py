"""Time the writing of a plan's files, on a made-up store.

python recipes/benchmarks/publish.py SIDE [projects|patches|speckle]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from affine import Affine
from rasterio.crs import CRS
from scipy import ndimage

from geonudge.data.grid import Grid
from geonudge.maps.store import Status, Store, Variable, create_store

TILE = 512
SMOOTHNESS = {"projects": 4, "patches": 2, "speckle": 0}


def write_store(url, side, kind):
    """Treat 15% of the pixels. Returns the number of projects, each a patch within one tile."""
    grid = Grid((side, side), Affine(10, 0, 600_000, 0, -10, 4_400_000), CRS.from_epsg(32610))
    types = dict.fromkeys(["nudge_ndvi", "effect", "priority", "stability"], "float32")
    types |= {"status": "uint8", "project": "int32"}
    create_store(url, grid, [Variable(name, name, "", types[name]) for name in types], TILE)
    random, count = np.random.default_rng(0), 0
    for top in range(0, side, TILE):
        for left in range(0, side, TILE):
            noise = random.standard_normal((TILE, TILE), "float32")
            score = ndimage.gaussian_filter(noise, SMOOTHNESS[kind])[: side - top, : side - left]
            priority = 1 / (1 + np.exp(-1.7 * score / score.std()))
            treated = priority > 0.85
            labels, found = ndimage.label(treated)
            arrays = {
                "nudge_ndvi": treated * -0.1,
                "effect": treated * -priority,
                "priority": priority,
                "stability": treated * 0.8,
                "status": np.where(treated, Status.TREAT, Status.NO_ACTION),
                "project": treated * (labels + count),
            }
            Store(url).write(np.s_[top : top + TILE, left : left + TILE], arrays)
            count += found
    return count


def main(side, kind="projects"):
    summary = {
        "verdict": "supported",
        "kind": "raster",
        "goal": "minimize",
        "outcome": {"name": "severity"},
        "treatments": [{"name": "ndvi"}],
        "units": {"eligible": side**2, "treated": int(0.15 * side**2)},
    }
    with tempfile.TemporaryDirectory() as out:
        ranks = np.arange(1, write_store(f"{out}/plan.zarr", side, kind) + 1)
        projects = pd.DataFrame({"rank": ranks, "effect": -1.0}) if kind == "projects" else None
        wall, cpu = time.perf_counter(), time.process_time()
        from geonudge.outputs.publish import publish  # a run waits for this import too

        publish(out, summary, projects=projects)
        print(
            f"{side**2:,} pixels, {len(ranks):,} {kind}: {time.perf_counter() - wall:.1f} s, "
            f"{time.process_time() - cpu:.1f} CPU s, "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB at the peak, "
            f"a report of {Path(out, 'report.html').stat().st_size / 1e6:.1f} MB"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
