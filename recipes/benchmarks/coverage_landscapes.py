"""How often a landscape's interval holds the truth, and how often its plan is called supported.

Worlds take turns among the families, and between noise that is correlated over 1.5 and 8 pixels.
The truth is the effect of the map as written. With --strength 0 the treatment does nothing.

    python recipes/benchmarks/coverage_landscapes.py [--worlds 100] [--strength 0] [--side 128]
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

import geonudge as gn
from geonudge.synthetic import FAMILIES, files, landscape

RANGES = (1.5, 8)


def trial(side, strength, seed):
    family, reach = list(FAMILIES)[seed % len(FAMILIES)], RANGES[seed % len(RANGES)]
    world = landscape(side, family, seed=seed, strength=strength, noise_range=reach)
    with tempfile.TemporaryDirectory() as folder:
        study = files.write_study(world, folder, require_evidence=False)
        result = gn.run(study, Path(folder, "out"))
        truth = world.effect(result.maps["nudge_ndvi"].to_numpy()).mean()
    effect = result.summary["effect"]
    return {
        "seed": seed,
        "family": family,
        "range": reach,
        "covered": effect["low"] <= truth <= effect["high"],
        "supported": result.summary["verdict"] == "supported",
        "z": (effect["estimate"] - truth) / (effect["standard_error"] or np.nan),
        "placebo passed": result.summary["evidence"]["controls"]["placebo"]["passed"],
        "spillover seen": result.summary["evidence"]["spillover"]["detected"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"worlds": 100, "first": 1000, "side": 128, "processes": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--strength", type=float, default=1)
    options, rows = parser.parse_args(), []
    seeds = range(options.first, options.first + options.worlds)
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        for row in pool.map(partial(trial, options.side, options.strength), seeds):
            rows.append(row)
            print(*row.values(), flush=True)
    table = pd.DataFrame(rows).drop(columns="seed")
    for key in ("family", "range"):
        print(table.groupby(key).mean(numeric_only=True).round(2).to_string(), end="\n\n")
    print(table.mean(numeric_only=True).round(3).to_string(), f"\nSD of z {table['z'].std():.2f}")


if __name__ == "__main__":
    main()
