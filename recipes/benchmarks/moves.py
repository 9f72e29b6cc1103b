"""Moves of real New York food stores over real ZIP incomes, with made-up revenues of known truth.

    python recipes/benchmarks/moves.py [--worlds 2] [--revenues taste] [--priors 1 111]
    python recipes/benchmarks/moves.py --areas state bare
    python recipes/benchmarks/moves.py --points 150000 --revenues taste --priors 1

The areas are `city` (ZIP polygons), `state` (the gazetteer, which knows nothing of water) and
`bare` (the city with no surroundings, so that position must stand in for income). Priors are SDs
in kilometres; 111 is a degree. The best possible gain is the exact program's on the true gains,
under the same caps, over all destinations that have a ZIP income and a store within `EMPTY_M`.
`--points` copies the stores, scattered by 100 m, and measures time and memory instead.

It needs the catalog's ny_food_stores in the folder that GEONUDGE_DATA names, fetches the other
layers, and uses only geonudge's own dependencies.
"""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import shapely
import yaml
from scipy.spatial import KDTree

import geonudge as gn
from geonudge.data.catalog import fetch, read_catalog
from geonudge.data.publishers import READERS
from geonudge.maps.model import Model

CATALOG = Path(__file__).resolve().parents[2] / "data_catalog.yaml"
EMPTY_M = {"city": 1000, "bare": 1000, "state": 5000}
FLAT = pyproj.Transformer.from_crs(4326, 32618, always_xy=True)


def taste(shops, rich, east):
    """Dear shops gain from rich neighbours, and cheap ones from poor ones."""
    return np.tanh(shops["price"]) * rich + 0.3 * shops["size"]


def niche(shops, rich, east):
    """Each shop does best at an income of its own, and all do better in the west."""
    return 2 * np.exp(-((rich - 0.8 * shops["price"]) ** 2)) + 0.3 * shops["stars"] - 0.3 * east


def faint(shops, rich, east):
    """Only shops that make food care, and their floor area says which way."""
    return 0.5 * shops["makes_food"] * np.tanh(2 * shops["size"]) * rich + 0.5 * shops["stars"]


def patchy(shops, rich, east):
    """As `taste`, plus a bonus for each ZIP code that no layer explains."""
    return taste(shops, rich, east) + 0.4 * np.sin(1e4 * rich)


def flat(shops, rich, east):
    """Place does not matter, although dear shops, which earn more, stand in rich areas."""
    return shops["price"] + 0.3 * shops["stars"]


# Each revenue's mean, and the SD of its noise.
REVENUES = {
    "taste": (taste, 0.5),
    "niche": (niche, 1),
    "faint": (faint, 1),
    "patchy": (patchy, 0.5),
    "flat": (flat, 1),
}


def source(name):
    return fetch(read_catalog(CATALOG)[name], CATALOG.parent)


def metres(lonlat):
    return np.column_stack(FLAT.transform(*lonlat.T))


class Area:
    """The stores and the true income at any place, looked up without geonudge's indexes."""

    def __init__(self, name):
        self.name = name
        incomes = READERS["irs_soi"](source("irs_ny_2016")).frame.set_index("zip")["mean_income"]
        if name == "state":
            zips = READERS["gazetteer"](source("zip_gazetteer")).frame.cx[-81:-70, 39:46]
            self._centres = KDTree(metres(shapely.get_coordinates(zips.geometry)))
        else:
            zips = gpd.read_file(source("nyc_zips")).rename(columns={"MODZCTA": "zip"})
            self._polygons = zips.make_valid().to_numpy()
        self._incomes = np.append(zips["zip"].map(incomes).to_numpy(float), np.nan)
        stores = pd.read_csv(source("ny_food_stores")).dropna(subset="latitude")
        stores = stores.rename(columns={"latitude": "lon", "longitude": "lat"})
        lonlat = stores[["lon", "lat"]].to_numpy()
        self._land = gpd.read_file(source("new_york_boroughs")).to_crs(4326).union_all()
        self._in_city = shapely.intersects_xy(self._land, *lonlat.T)
        self._all_stores = KDTree(metres(lonlat))
        self.stores = stores[~np.isnan(self.income(lonlat))]

    def income(self, lonlat):
        if self.name == "state":
            return self._incomes[self._centres.query(metres(lonlat))[1]]
        found = np.full(len(lonlat), -1)
        zips, rows = shapely.STRtree(shapely.points(lonlat)).query(self._polygons, "intersects")
        found[rows] = zips
        return self._incomes[found]

    def wasteland(self, lonlat):
        """Which places are empty, and which lie in the city's waters or across its border."""
        distance, store = self._all_stores.query(metres(lonlat))
        wet = self._in_city[store] & ~shapely.intersects_xy(self._land, *lonlat.T)
        return distance > EMPTY_M[self.name], wet


class World:
    """Shops whose made-up price level follows their ZIP's income, and their revenue."""

    def __init__(self, area, revenue, seed, points=None):
        rng, stores = np.random.default_rng(seed), area.stores
        self.lonlat = stores[["lon", "lat"]].to_numpy()
        if points:
            rows = rng.integers(len(stores), size=2 * points)
            lonlat = self.lonlat[rows] + rng.normal(0, 0.001, (len(rows), 2))
            kept = np.flatnonzero(~np.isnan(area.income(lonlat)))[:points]
            stores, self.lonlat = stores.iloc[rows[kept]], lonlat[kept]
        self.area, (self._mean, noise), count = area, REVENUES[revenue], len(stores)
        logs = np.log(area.income(self.lonlat))
        self._centre, self._spread = logs.mean(), logs.std()
        self.shops = {
            "price": 0.4 * (logs - self._centre) / self._spread + rng.normal(size=count),
            "stars": rng.normal(size=count),
            "size": np.log(stores["Square Footage"].replace(0, 1500).to_numpy() / 1500),
            "makes_food": stores["Establishment Type"].str.contains("C").to_numpy(float),
        }
        self.before = self.revenue(self.lonlat)
        self.frame = pd.DataFrame(self.shops | dict(zip("xy", self.lonlat.T, strict=True)))
        self.frame["revenue"] = self.before + noise * rng.normal(size=count)

    def revenue(self, lonlat):
        rich = (np.log(self.area.income(lonlat)) - self._centre) / self._spread
        return self._mean(self.shops, rich, np.tanh(5 * (lonlat[:, 0] + 73.9))) + 0 * rich

    def ends(self, steps):
        east, north = np.broadcast_to(steps, self.lonlat.shape).T
        bearing, length = np.degrees(np.arctan2(east, north)), np.hypot(east, north)
        return np.column_stack(pyproj.Geod(ellps="WGS84").fwd(*self.lonlat.T, bearing, length)[:2])

    def best(self, result):
        """The best mean gain with the moves and caps that `result` had."""
        menu, gains = Model.load(f"{result.path}/model").menu, []
        for ends in map(self.ends, menu.atoms):
            empty, wet = self.area.wasteland(ends)
            gains.append(np.where(empty | wet, np.nan, self.revenue(ends) - self.before))
        gains = np.nan_to_num(np.column_stack(gains), nan=-1e3)
        plan = gn.transport(gains, menu.weights, beta=0, allow_null=True).plan()
        return (plan * gains).sum() / len(gains)

    def study(self, folder, prior_km, seed):
        self.frame.to_csv(folder / "shops.csv", index=False)
        zips = "zip_gazetteer" if self.area.name == "state" else "nyc_zips"
        income = {"source": zips, "table": {"source": "irs_ny_2016"}, "table_key": "zip"}
        study = {
            "catalog": str(CATALOG),
            "table": "shops.csv",
            "location": {"x": "x", "y": "y"},
            "treatment": "location",
            "outcome": "revenue",
            "goal": "maximize",
            "covariates": list(self.shops),
            "surroundings": {"income": income | {"field": "mean_income"}},
            "nudge": {"normal": f"{prior_km} km"},
            "require_evidence": False,
            "seed": seed,
        }
        if self.area.name == "bare":
            del study["surroundings"]
        (folder / "study.yaml").write_text(yaml.safe_dump(study))
        return folder / "study.yaml"


def judge(world, result):
    """A row of the table. A shop that ends where no income is known is taken to gain nothing."""
    steps = np.nan_to_num(result.maps[["nudge_east", "nudge_north"]].to_dataarray().to_numpy().T)
    ends, moved, effect = world.ends(steps), steps.any(axis=1), result.summary["effect"]
    truth, best = (
        np.nan_to_num(world.revenue(ends) - world.before).mean(),
        world.best(result),
    )
    empty, wet = (lost.sum() / max(moved.sum(), 1) for lost in world.area.wasteland(ends[moved]))
    error = effect["standard_error"]
    return [
        f"{moved.mean():.1%}",
        f"{truth / best:.2f}" if best > 1e-9 else "",
        f"{empty:.2%} | {wet:.2%} | {truth:.4f} | {effect['estimate']:.4f} ± {error:.4f}",
        f"{(effect['estimate'] - truth) / error:+.1f}" if error else "",
        result.summary["verdict"],
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--areas", nargs="+", default=["city"], choices=EMPTY_M)
    parser.add_argument("--revenues", nargs="+", default=list(REVENUES), choices=REVENUES)
    parser.add_argument("--priors", nargs="+", type=float, default=[1, 111])
    parser.add_argument("--worlds", type=int, default=1)
    parser.add_argument("--first-world", type=int, default=0)
    parser.add_argument("--points", type=int)
    given = parser.parse_args()
    if not given.points:
        print(
            "| Area | Revenue | Prior, km | Moved | Share of best | Empty | Water | Truth ", end=""
        )
        print("| Estimate ± SE | Error in SEs | Verdict |\n" + "|---" * 11 + "|")
    seeds = range(given.first_world, given.first_world + given.worlds)
    for area in map(Area, given.areas):
        for revenue, prior_km, seed in itertools.product(given.revenues, given.priors, seeds):
            world = World(area, revenue, seed, given.points)
            with tempfile.TemporaryDirectory() as folder:
                study, out = world.study(Path(folder), prior_km, seed), f"{folder}/out"
                if given.points:
                    command = [sys.executable, "-m", "geonudge", "run", study, "--out", out]
                    start = time.perf_counter()
                    subprocess.run(command, check=True)
                    wall = time.perf_counter() - start
                    used = resource.getrusage(resource.RUSAGE_CHILDREN)
                    seconds, peak = used.ru_utime + used.ru_stime, used.ru_maxrss / 1e6
                    figures = f"{wall:.0f} s, CPU {seconds:.0f} s, {peak:.2f} GB"
                    print(f"{len(world.frame):,} points: {figures}")
                    return
                figures = judge(world, gn.run(study, out, progress=False))
            print("|", " | ".join([area.name, revenue, f"{prior_km:g}", *figures]), "|", flush=True)


if __name__ == "__main__":
    main()
