"""Plans where the benefit of thinning a pixel falls on scattered homes nearby.

python recipes/benchmarks/spillover.py [--worlds 5]
"""

import argparse
import tempfile
from pathlib import Path

import geonudge as gn
from geonudge.synthetic import asset_landscape, files


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=5)
    for seed in range(100, 100 + parser.parse_args().worlds):
        world = asset_landscape(seed=seed)
        best = world.best_spillover_effect(min(files.CHOICES), files.SHARE)
        for name, keys in {"with": {"spillover": {"radius": "90 m"}}, "without": {}}.items():
            with tempfile.TemporaryDirectory() as folder:
                result = gn.run(files.write_study(world, folder, **keys), Path(folder, "out"))
                truth = world.effect(result.maps["nudge_ndvi"].to_numpy()).mean()
            effect, test = result.summary["effect"], result.summary["evidence"].get("spillover")
            print(
                f"seed {seed}, {name:7} the key: {truth / best:.3f} of the best; true {truth:.4f},",
                f"interval {effect['low']:.4f} to {effect['high']:.4f}",
                f"; spillover detected: {test['detected']}" if test else "",
                flush=True,
            )


if __name__ == "__main__":
    main()
