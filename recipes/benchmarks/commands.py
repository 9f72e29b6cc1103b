"""Wall time of each command and public function, on a small and a large input.

python recipes/benchmarks/commands.py
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import geonudge as gn
from geonudge import pipeline
from geonudge.maps import mapping
from geonudge.synthetic import binary_table, files, landscape, table

EXPORTS = ["geojson", "geoparquet", "kml", "shapefile"]


def timed(label, function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    print(f"{label:44}{time.perf_counter() - start:7.2f} s", flush=True)
    return result


def command(label, *arguments):
    words = [sys.executable, "-m", "geonudge", *map(str, arguments)]
    timed(
        f"geonudge {arguments[0]} {label}", subprocess.run, words, check=True, capture_output=True
    )


def rasters(folder, side):
    world, size = landscape(side, "waves", seed=31), f"{side}²"
    study = files.write_study(world, folder / "first")
    other = files.write_study(world, folder / "other", budget={"share": 0.05})
    exported = files.write_study(world, folder / "gis", projects={"min_area": 2}, exports=EXPORTS)
    command(size, "check", study, "--picture", folder / "layers.png")
    command(size, "run", study, "--out", folder / "a")
    command(f"{size}, finished before", "run", study, "--out", folder / "a")
    command(size, "plan", folder / "a", "--study", other, "--out", folder / "b")
    timed(f"gn.check {size}", pipeline.check, study)
    result = timed(f"gn.run {size}", pipeline.run, study, folder / "c")
    timed(f"gn.plan {size}", pipeline.plan, result, other, folder / "d")
    timed(
        f"gn.plan {size}, projects and all exports", pipeline.plan, result, exported, folder / "e"
    )
    timed(f"gn.open, and load the maps {size}", lambda: gn.open(folder / "c").maps.load())
    timed(f"result.plot {size}", lambda: result.plot().savefig(folder / "map.png"))


def rows(count):
    world, binary, size = table(count, 20, 2, seed=31), binary_table(rows=count), f"{count:,} rows"
    data = (world.Y, world.T, world.X)
    policy = timed(f"NudgePolicy.fit {size}", gn.NudgePolicy(gn.priors.Normal(0.5)).fit, *data)
    timed(f"NudgePolicy.predict {size}", policy.predict, world.X, world.T)
    timed(f"nudge_effect {size}", gn.nudge_effect, *data, nudge=[0.5, 0])
    timed(f"causal_derivative {size}", gn.causal_derivative, *data)
    data = (binary.outcome, binary.treated, binary.covariates)
    timed(f"OrthogonalLearner.fit {size}", gn.OrthogonalLearner().fit, *data)


def main():
    mapping.evaluate = partial(timed, "  of the next, the evidence", mapping.evaluate)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command("", "--help")
        command("", "init", folder / "study.yaml")
        command("", "demo", "--out", folder / "demo")
        for side in (100, 1000):
            rasters(folder / str(side), side)
    for count in (10_000, 1_000_000):
        rows(count)


if __name__ == "__main__":
    main()
