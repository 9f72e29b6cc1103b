"""A yes/no treatment on a raster: which ground to burn in advance of a wildfire.

The landscape is made up, so the plan can be compared with the truth. Crews burnt dry ground more
often, where wildfire is worse anyway, and a burn helps most on steep slopes.

    python recipes/prescribed_burns/run.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from scipy.special import expit

import geonudge as gn
from geonudge.synthetic import files, landscapes

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out/prescribed_burns")
folder.mkdir(parents=True, exist_ok=True)
rng, shape = np.random.default_rng(0), (256, 256)
elevation, moisture = (landscapes.smooth_field(rng, shape, scale) for scale in (10, 5))
steepness = landscapes.standard(np.hypot(*np.gradient(elevation)))
burnt = landscapes.smooth_field(rng, shape, 1.5) - 0.6 * moisture > 0.7
effect = -2 * expit(1.5 * steepness)
severity = 3 - moisture + 0.5 * steepness + effect * burnt + rng.normal(size=shape)
layers = {"burnt": burnt, "severity": severity, "elevation": elevation, "moisture": moisture}
for name, values in layers.items():
    files.write_layer(folder / f"{name}.tif", values)

study = gn.Study(
    treatment=folder / "burnt.tif",
    outcome=folder / "severity.tif",
    goal="minimize",
    covariates=[folder / "elevation.tif", folder / "moisture.tif"],
    budget={"area": "600 ha"},
    projects={"min_area": "3 ha"},
)
result = gn.run(study, folder / "plan")
result.plot().savefig(folder / "map.png")
print(result.summary["message"])
print(f"True change: {(effect * result.maps['nudge_burnt'].to_numpy()).mean():.3f}")
