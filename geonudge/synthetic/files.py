"""A made-up landscape as GeoTIFFs and a study file."""

from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import yaml
from affine import Affine

from geonudge.synthetic.landscapes import Landscape

CHOICES, BOUNDS, SHARE = (-0.05, -0.1, -0.15), (0.1, 1.0), 0.15
_PLACE = {"crs": "EPSG:32610", "transform": Affine(30, 0, 700_000, 0, -30, 4_330_000)}


def write_layer(path: Path, values: np.ndarray) -> None:
    """A GeoTIFF of 30 m pixels, at the same corner of California for every layer."""
    height, width = values.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, 1, dtype="float32", nodata=np.nan, tiled=True, **_PLACE
    ) as file:
        file.write(values.astype("float32"), 1)


def write_study(world: Landscape, folder: str | Path, **keys: Any) -> Path:
    """Write the layers of `world` and a study of thinning it, with any other `keys`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    layers = {"ndvi": world.treatment, "severity": world.outcome, **world.covariates}
    for name, values in layers.items():
        write_layer(folder / f"{name}.tif", values)
    study = {
        "treatment": {"ndvi": "ndvi.tif"},
        "outcome": {"severity": "severity.tif"},
        "goal": "minimize",
        "covariates": {name: f"{name}.tif" for name in world.covariates},
        "nudge": {"choices": list(CHOICES), "bounds": list(BOUNDS)},
        "budget": {"share": SHARE},
    }
    path = folder / "study.yaml"
    path.write_text(yaml.safe_dump(study | keys, sort_keys=False, default_flow_style=None))
    return path
