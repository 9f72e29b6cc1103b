"""Record runs of the present format, for later releases to keep reading. Never replace an old one.

python -m tests.stored.record
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import geonudge as gn
from geonudge.maps.model import FORMAT
from geonudge.synthetic import files, landscape

KEPT = {"summary.json", "plan.zarr", "model"}


def write_studies(folder):
    covariates = {"moisture": "moisture.tif"}
    files.write_study(
        landscape(40), folder / "raster", covariates=covariates, require_evidence=False
    )
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(400, 4)), columns=["lon", "lat", "size", "dose"])
    rows[["lon", "lat"]] /= 100
    rows["done"] = rng.integers(0, 2, 400)
    rows["gain"] = rows["size"] * (rows["dose"] + rows["done"]) + 100 * rows["lat"]
    plain = {"table": "rows.csv", "outcome": "gain", "covariates": ["size"], "goal": "maximize"}
    amounts = {"treatment": ["dose"], "nudge": {"choices": [-0.3, 0.3]}}
    tables = {
        "paper": amounts | {"method": "paper"},
        "bottleneck": amounts | {"method": "bottleneck"},
        "yes-no": {"treatment": ["done"]},
        "moves": {
            "treatment": "location",
            "location": {"x": "lon", "y": "lat"},
            "nudge": {"choices": [[0, 300], [300, 0]]},
        },
    }
    for name, keys in tables.items():
        (folder / name).mkdir()
        rows.round(5).to_csv(folder / name / "rows.csv", index=False)
        study = plain | keys | {"budget": {"share": 0.3}, "require_evidence": False}
        (folder / name / "study.yaml").write_text(yaml.safe_dump(study))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_studies(Path(scratch))
        for study in Path(scratch).glob("*/study.yaml"):
            out = Path(gn.run(study, study.parent / "run").path)
            for path in out.iterdir():
                if path.name not in KEPT:
                    path.unlink()
        shutil.make_archive(Path(__file__).with_name(f"format-{FORMAT}"), "xztar", scratch)
