"""Time and memory of whole runs, from GeoTIFFs to all outputs, beside the floor.

The floor is one loop that reads four layers, passes them through a 3-layer, 16-wide CNN and writes
three layers. Inputs are made once in --folder, which needs 8 GB for the largest size.

    python recipes/benchmarks/scale.py [--sides 1000 3464 10980] [--variants plain projects]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
import torch
import yaml
from rasterio.windows import Window

from geonudge.synthetic import files, landscape

PATTERN, STRIP = 1500, 512
NAMES = ("ndvi", "elevation", "moisture", "soil")
TRANSFORM = rasterio.Affine(10, 0, 600_000, 0, -10, 4_400_000)


def profile(side):
    place = {"crs": "EPSG:32610", "transform": TRANSFORM, "width": side, "height": side}
    tiles = {"tiled": True, "blockxsize": 512, "blockysize": 512}
    return {"driver": "GTiff", "count": 1, "dtype": "float32", **place, **tiles}


def write_inputs(folder, side):
    """One made-up landscape, repeated over the grid with fresh noise in the outcome."""
    world, rng = landscape(min(side, PATTERN), seed=12), np.random.default_rng(0)
    layers = {"ndvi": world.treatment, "severity": world.response(world.treatment)}
    for name, pattern in (layers | world.covariates).items():
        pattern = pattern.astype("float32")[:, np.arange(side) % len(pattern)]
        with rasterio.open(folder / f"{name}.tif", "w", **profile(side)) as file:
            for top in range(0, side, STRIP):
                strip = pattern[np.arange(top, min(top + STRIP, side)) % len(pattern)]
                if name == "severity":
                    strip += 0.5 * rng.standard_normal(strip.shape, "float32")
                file.write(strip, 1, window=Window(0, top, side, len(strip)))


def write_zones(folder, side, count):
    extent = shapely.box(*(TRANSFORM @ (0, side)), *(TRANSFORM @ (side, 0)))
    seeds = np.random.default_rng(0).uniform(extent.bounds[:2], extent.bounds[2:], (count, 2))
    cells = shapely.get_parts(
        shapely.voronoi_polygons(shapely.multipoints(seeds), extend_to=extent)
    )
    frame = gpd.GeoDataFrame(geometry=shapely.intersection(cells, extent), crs=32610)
    frame.assign(name=[f"district {at}" for at in range(count)]).to_file(folder / f"{count}.gpkg")
    return {"path": f"{count}.gpkg", "field": "name", "max_share": 0.16}


def write_study(folder, side, variant):
    study = {
        "treatment": {"ndvi": "ndvi.tif"},
        "outcome": {"severity": "severity.tif"},
        "goal": "minimize",
        "covariates": {name: f"{name}.tif" for name in NAMES[1:]},
        "nudge": {"choices": list(files.CHOICES), "bounds": list(files.BOUNDS)},
        "budget": {"share": files.SHARE},
    }
    if variant == "projects":
        study |= {"projects": {"min_area": "2 ha"}, "zones": write_zones(folder, side, 50)}
    elif variant == "zones":
        study["zones"] = write_zones(folder, side, 500)
    elif variant == "atoms":
        study["nudge"] = {"choices": np.linspace(-0.15, -0.005, 30).tolist(), "weights": [1] * 30}
    elif variant == "layers":
        radii = [f"{20 * step} m" for step in range(1, 10)]
        relief = {"derive": "topographic_position"}
        study["covariates"] |= {
            f"{name} {radius}": relief | {"path": f"{name}.tif", "radius": radius}
            for name in NAMES[1:]
            for radius in radii
        }
    elif variant == "warped":
        study["grid"] = {"crs": "EPSG:3310", "resolution": "10 m"}
    elif variant == "replan":
        study["budget"] = {"share": 0.05}
    path = folder / f"{variant}.yaml"
    path.write_text(yaml.safe_dump(study))
    return path


@torch.no_grad()
def floor(folder, side):
    widths = [(4, 16), (16, 16), (16, 3)]
    steps = [[torch.nn.Conv2d(*pair, 3, padding=1), torch.nn.ReLU(True)] for pair in widths]
    network = torch.nn.Sequential(*steps[0], *steps[1], steps[2][0])
    network, start = network.to(memory_format=torch.channels_last), time.perf_counter()
    with ExitStack() as stack:
        sources = [stack.enter_context(rasterio.open(folder / f"{name}.tif")) for name in NAMES]
        paths = [folder / f"floor{at}.tif" for at in range(3)]
        targets = [stack.enter_context(rasterio.open(p, "w", **profile(side))) for p in paths]
        for _, window in sources[0].block_windows():
            block = torch.from_numpy(np.stack([file.read(1, window=window) for file in sources]))
            maps = network(block[None].contiguous(memory_format=torch.channels_last))[0]
            for file, values in zip(targets, maps.contiguous().numpy(), strict=True):
                file.write(values, 1, window=window)
    seconds = time.perf_counter() - start
    for path in paths:
        path.unlink()
    return seconds


def apart(function, *arguments):
    """In another process, since a command inherits the peak memory of the one that starts it."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(*arguments):
    """Wall seconds, CPU seconds and peak gigabytes of a command."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "geonudge", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    variants = ["plain", "replan", "projects", "zones", "atoms", "layers", "warped"]
    parser.add_argument("--sides", type=int, nargs="+", default=[1000, 3464, 10980])
    parser.add_argument("--variants", nargs="*", choices=variants, default=variants[:3])
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir(), "geonudge-scale")
    )
    options = parser.parse_args()
    for side in options.sides:
        folder = options.folder / str(side)
        if not folder.exists():
            folder.mkdir(parents=True)
            apart(write_inputs, folder, side)
        least = apart(floor, folder, side)
        print(f"{side**2 / 1e6:.0f} million pixels; the floor takes {least:.1f} s", flush=True)
        for variant in options.variants:
            study, out = write_study(folder, side, variant), folder / variant
            shutil.rmtree(out, ignore_errors=True)
            verb = ["plan", folder / "plain", "--study"] if variant == "replan" else ["run"]
            wall, cpu, peak = measure(*verb, study, "--out", out)
            figures = f"{wall:6.1f} s, {wall / least:.1f}× the floor, CPU {cpu:.0f} s"
            print(f"  {variant:9}{figures}, {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
