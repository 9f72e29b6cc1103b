"""Regret on made-up landscapes, beside what an expert would build. Needs lightgbm.

Regret is 1 minus the share of the best possible gain. The peer is LightGBM on hand-made focal
means, differences and gradients at several scales, then POT. With GEONUDGE_DATA set, two more
worlds put a made-up outcome on real terrain.

    python recipes/benchmarks/regret.py [--seeds 0 1] [--worlds ridges waves] [--forest]
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import ot
import pandas as pd
import rasterio
from lightgbm import LGBMRegressor, early_stopping
from scipy import ndimage

import geonudge as gn
from geonudge.synthetic import FAMILIES, files, landscape

CHOICES = np.array(files.CHOICES)
REAL = ("american_fire", "station_fire")


def make_world(name, seed):
    if name in FAMILIES:
        return landscape(384, name, seed=seed)
    data = Path(os.environ["GEONUDGE_DATA"])
    if name == "american_fire":
        with rasterio.open(data / "fire-american-2013/american_2013_stack.tif") as stack:
            band = dict(zip(stack.descriptions, stack.read(), strict=True))
        return landscape(seed=seed, terrain=band["elev"], treatment=band["preFire_ndvi"] / 1000)
    with rasterio.open(data / "fire-station-2009/dem.tif") as dem:
        return landscape(family="valleys", seed=seed, terrain=dem.read(1))


def hand_made_features(world):
    features = []
    for layer in world.covariates.values():
        nearest = ndimage.distance_transform_edt(
            np.isnan(layer), return_distances=False, return_indices=True
        )
        layer = layer[tuple(nearest)]
        features.append(layer)
        for width in (3, 7, 15, 31):
            mean = ndimage.uniform_filter(layer, width)
            down, across = np.gradient(mean)
            features += [mean, layer - mean, down, across, np.hypot(down, across)]
    return np.stack(features, axis=-1)


def lightgbm_gains(features, treatment, outcome, blocks, seed):
    """Boosted trees, stopped early on held-out blocks and then refitted on all pixels."""
    rows, held = np.column_stack([treatment, features]), blocks % 5 == 0
    model = LGBMRegressor(n_estimators=800, learning_rate=0.08, n_jobs=1, verbose=-1)
    model.set_params(min_child_samples=50, colsample_bytree=0.7, max_bin=127, random_state=seed)
    stop = early_stopping(40, verbose=False)
    model.fit(rows[~held], outcome[~held], eval_set=[(rows[held], outcome[held])], callbacks=[stop])
    model.set_params(n_estimators=model.best_iteration_).fit(rows, outcome)
    predict = model.booster_.predict
    after = [predict(np.column_stack([treatment + choice, features])) for choice in CHOICES]
    return predict(rows)[:, None] - np.column_stack(after)


def forest_gains(features, treatment, outcome, blocks, seed):
    from econml.dml import CausalForestDML

    some = np.random.default_rng(seed).permutation(len(outcome))[:40_000]
    trees = LGBMRegressor(n_estimators=200, n_jobs=1, verbose=-1)
    forest = CausalForestDML(model_y=trees, model_t=trees, min_samples_leaf=20, random_state=seed)
    forest.max_features, forest.n_jobs = 0.3, 1
    forest.fit(outcome[some], treatment[some], X=features[some], groups=blocks[some])
    return -forest.effect(features)[:, None] * CHOICES


def peer_nudges(world, learner, seed):
    known = np.isfinite(world.outcome + world.treatment)
    rows, columns = np.indices(known.shape) // 24
    blocks = np.random.default_rng(seed).permutation(10_000)[(100 * rows + columns)[known]]
    treatment = world.treatment[known]
    gains = learner(hand_made_features(world)[known], treatment, world.outcome[known], blocks, seed)
    gains[treatment[:, None] + CHOICES < files.BOUNDS[0]] = -1
    best, count = gains.max(axis=1), len(treatment)
    costs = np.column_stack([-best, 0 * best]) / best.std()
    plan = ot.sinkhorn(np.full(count, 1 / count), [files.SHARE, 1 - files.SHARE], costs, 0.2)
    chosen = np.argsort(-plan[:, 0] / plan[:, 1])[: int(files.SHARE * count)]
    nudges = np.zeros(known.shape)
    nudges.ravel()[np.flatnonzero(known)[chosen]] = CHOICES[gains[chosen].argmax(axis=1)]
    return nudges


def own_nudges(world):
    with tempfile.TemporaryDirectory() as folder:
        result = gn.run(files.write_study(world, folder), Path(folder, "out"))
        return result.maps["nudge_ndvi"].to_numpy(), result.summary["effect"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    worlds = [*FAMILIES, *(REAL if "GEONUDGE_DATA" in os.environ else ())]
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--worlds", nargs="+", default=worlds)
    parser.add_argument("--forest", action="store_true", help="add EconML's causal forest")
    options, rows = parser.parse_args(), []
    peers = {"lightgbm": lightgbm_gains} | ({"forest": forest_gains} if options.forest else {})
    for name in options.worlds:
        for seed in options.seeds:
            world = make_world(name, seed)
            best = world.best_effect(files.CHOICES, files.SHARE, files.BOUNDS)
            start = time.process_time()
            nudges, effect = own_nudges(world)
            truth = np.nanmean(world.effect(nudges))
            row = {
                "world": name,
                "geonudge": 1 - truth / best,
                "cpu s": time.process_time() - start,
            }
            row["covered"] = effect["low"] <= truth <= effect["high"]
            for peer, learner in peers.items():
                start = time.process_time()
                row[peer] = 1 - np.nanmean(world.effect(peer_nudges(world, learner, seed))) / best
                row[f"{peer} cpu s"] = time.process_time() - start
            rows.append(row)
            print(pd.DataFrame([row]).round(4).to_string(header=False, index=False))
    table = pd.DataFrame(rows).groupby("world", sort=False).mean()
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
