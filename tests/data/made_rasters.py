"""Small rasters, polygons and studies for the tests of raster input."""

import functools
import http.server
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine

from geonudge.data.scene import open_scene
from geonudge.study import Study

UTM = "EPSG:32610"
WEST, NORTH = 500_000, 4_300_000
TRANSFORM = Affine(30, 0, WEST, 0, -30, NORTH)


def noise(shape=(40, 50), seed=0):
    return np.random.default_rng(seed).uniform(0.1, 0.9, shape).astype(np.float32)


def write(path, values, transform=TRANSFORM, crs=UTM, *, scale=None, names=None, **profile):
    values = np.asarray(values).reshape(-1, *np.shape(values)[-2:])
    count, height, width = values.shape
    path.parent.mkdir(parents=True, exist_ok=True)
    profile = {"driver": "GTiff", "transform": transform, "crs": crs, **profile}
    with rasterio.open(
        path, "w", count=count, height=height, width=width, dtype=values.dtype, **profile
    ) as file:
        file.write(values)
        if scale:
            file.scales = [scale] * count
        if names:
            file.descriptions = names
    return path


def boxes(*pixel_boxes, **fields):
    """Rectangles given as (left, top, right, bottom) in pixels of the usual grid."""
    shapes = [
        shapely.box(*TRANSFORM @ (left, bottom), *TRANSFORM @ (right, top))
        for left, top, right, bottom in pixel_boxes
    ]
    return gpd.GeoDataFrame(fields, geometry=shapes, crs=UTM)


def scene_of(treatment, **keys):
    return open_scene(Study(treatment={"t": treatment}, goal="maximize", **keys))


def read(treatment, **keys):
    """A layer's values on its own grid."""
    scene = scene_of(treatment, **keys)
    return scene.treatment(scene.grid.window)[0]


def read_beside(treatment, covariate, **keys):
    """A layer's channels on the grid of `treatment`."""
    scene = scene_of(treatment, covariates={"x": covariate}, **keys)
    return scene.covariates(scene.grid.window)


class Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class FilesInRanges(Files):
    def do_GET(self):
        path = Path(self.translate_path(self.path))
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not (wanted and path.is_file()):
            return super().do_GET()
        content, start = path.read_bytes(), int(wanted[1])
        part = content[start : int(wanted[2]) + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        return self.wfile.write(part)


def _server(folder, handler):
    handle = functools.partial(handler, directory=folder)
    return http.server.ThreadingHTTPServer(("127.0.0.1", 0), handle)


@contextmanager
def serving_ranges(folder):
    """A server in a process of its own: GDAL holds the GIL during some requests."""
    command = [sys.executable, "-m", "tests.data.made_rasters", folder]
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.terminate()


@contextmanager
def serving(folder, handler=Files):
    """The address of a loopback server of `folder`."""
    with _server(folder, handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


if __name__ == "__main__":
    ranges = _server(sys.argv[1], FilesInRanges)
    print(ranges.server_port, flush=True)
    ranges.serve_forever()
