"""Run every kind of study on the CPU and on a device, and fail where they differ.

python -m tests.devices.compare FOLDER simulated|cuda
"""

import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from geonudge.nuisance import network, training
from geonudge.policy import arrays
from geonudge.synthetic import files, landscape, table
from tests.devices import simulated
from tests.pipeline.worlds import varied, write_boxes
from tests.stored.record import write_studies


def limited_study(folder):
    """Caps on atoms, zones and money, which take every branch of the price solver."""
    study = files.write_study(landscape(64, seed=1), folder)
    zones = write_boxes(folder / "zones.gpkg", {"a": (0, 30, 0, 64), "b": (30, 60, 0, 64)})
    nudge = {"choices": list(files.CHOICES), "weights": [1, 1, 1], "cost_factors": [1, 2, 3]}
    return varied(
        study,
        "study",
        nudge=nudge,
        zones={"path": zones, "field": "name", "max_share": 0.14},
        budget={"share": 0.15, "total": 80, "cost": 1},
        require_evidence=False,
    )


def compare_runs(gn, study):
    on_cpu = gn.run(varied(study, "cpu", device="cpu"), study.parent / "cpu")
    on_device = gn.run(study, study.parent / "device")
    moved = gn.plan(on_cpu, study, study.parent / "moved")
    for other, least in ((on_device, 0.9), (moved, 0.99)):
        assert (other.maps["status"] == on_cpu.maps["status"]).mean() >= least, study
        ours, theirs = (each.summary["effect"] for each in (other, on_cpu))
        assert abs(ours["estimate"] - theirs["estimate"]) <= theirs["standard_error"], study


def compare_transports(gn):
    rng = np.random.default_rng(0)
    for shape, dtype, null in (
        ((9000, 8), "f4", False),
        ((300, 9), "f8", True),
        ((8, 9000), "f8", False),
    ):
        gains, weights = rng.normal(size=shape).astype(dtype), rng.uniform(1, 2, shape[1])
        gains[0, 0] = -np.inf
        plans = [
            gn.transport(gains, weights, tol=1e-4, allow_null=null, device=device).plan()
            for device in ("cpu", "auto")
        ]
        assert plans[1].dtype == plans[0].dtype and plans[1][0, 0] == 0
        assert np.abs(plans[0] - plans[1]).sum(axis=1).mean() < 2e-3


def compare_policies(gn):
    rows, prior = table(1000, 4, 2), gn.priors.Normal(0.5)
    effects = [
        gn.NudgePolicy(prior, device=device).fit(rows.Y, rows.T, X=rows.X).effect_
        for device in ("cpu", "auto")
    ]
    assert abs(effects[0].estimate - effects[1].estimate) < effects[0].standard_error


def main(folder, device):
    if device == simulated.DEVICE:
        simulated.register()
    network.choose_device = lambda name: name if name == "cpu" else device
    arrays.FEWEST_DEVICE_CELLS = 0
    usual = training.Schedule.for_rows
    training.Schedule.for_rows = lambda *given, **keys: replace(usual(*given, **keys), steps=20)
    import geonudge as gn

    write_studies(folder)
    limited_study(folder / "raster")
    compare_transports(gn)
    compare_policies(gn)
    with mock.patch("geonudge.maps.mapping.PRUNED_FROM", 0):
        for study in sorted(folder.glob("*/study.yaml")):
            compare_runs(gn, study)
    if device == simulated.DEVICE:
        # One operator each of training, the encoder, pruning and the two solvers.
        missing = {"lerp_", "sqrt_", "sigmoid", "cumsum", "amax"} - set(simulated.CALLS)
        assert not missing, missing


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
