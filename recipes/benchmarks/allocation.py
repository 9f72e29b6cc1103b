"""Time the allocation of a budget over a large made-up raster, and bound its loss.

    python recipes/benchmarks/allocation.py [--million 12]

The share of the best is a lower bound: the plan's gain over the dual bound at its own prices.
"""

import argparse
import pickle
import time
import tracemalloc
from collections.abc import Callable, Iterator

import numpy as np

from geonudge.policy.budgets import Allocation, Limits, Units, allocate_chunks
from geonudge.policy.limits import Bounds

TILE = 512 * 512
SAMPLE = 200_000
# Atoms, whether each is capped, zones, and whether money is limited.
CASES = [
    (3, False, 0, False),
    (3, False, 50, True),
    (16, True, 0, False),
    (3, False, 5000, False),
    (32, True, 5000, True),
]


class Raster:
    """Tiles of gains that rise and then level off with the dose, in zones of unequal promise."""

    def __init__(self, tiles: int, atoms: int, zones: int) -> None:
        rng = np.random.default_rng(0)
        self.tiles, self.zones, self.sweeps = tiles, max(zones, 1), 0
        self.doses = np.arange(1, atoms + 1, dtype=np.float32)[:, None] / atoms
        self.slopes, self.bends, self.costs = rng.random((3, 2 * TILE + 1), np.float32)
        self.promise = rng.uniform(0.5, 1.5, self.zones).astype(np.float32)

    def units(self, index: np.ndarray) -> Units:
        zone = (index * self.zones // (self.tiles * TILE)).astype(np.int32)
        slopes = (self.slopes[index % len(self.slopes)] * 4 - 1) * self.promise[zone]
        gains = (slopes - self.bends[index % (2 * TILE - 1)] * self.doses) * self.doses
        return Units(index, gains.T, cost=0.5 + self.costs[index % (2 * TILE - 3)], zone=zone)

    def sweep(self, function: Callable) -> Iterator:
        self.sweeps += 1
        return (function(self.units(np.arange(TILE) + k * TILE)) for k in range(self.tiles))


def limits_of(count: int, atoms: int, capped: bool, zones: int, money: bool) -> Limits:
    return Limits(
        count=0.15 * count,
        atom_counts=np.full(atoms, 0.15 * count / atoms) if capped else None,
        money=0.13 * count if money else None,
        zone_caps={"count": np.full(zones, 0.2 * count / zones)} if zones else {},
        zone_floors={"count": np.full(zones, 0.05 * count / zones)} if zones else {},
    )


def share_of_best(raster: Raster, allocation: Allocation, limits: Limits) -> float:
    bounds = Bounds.of(limits, len(raster.doses))
    gain, surplus, usage = 0.0, 0.0, np.zeros(len(bounds.high))
    for tile in raster.sweep(lambda tile: tile):
        choice = allocation.choose(tile)
        gain += tile.gains[choice >= 0, choice[choice >= 0]].sum(dtype=float)
        surplus += allocation.prices.surplus(tile).max(axis=1).clip(0).sum()
        usage += bounds.usage(tile, choice)
    if bounds.excess(usage).any():
        raise SystemExit("A limit is broken.")
    return gain / (surplus + bounds.unspent(0 * usage, allocation.prices.vector))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--million", type=float, default=12, help="units, in millions")
    tiles = max(round(parser.parse_args().million * 1e6 / TILE), 1)
    count = tiles * TILE
    index = np.sort(np.random.default_rng(1).choice(count, SAMPLE, replace=False))
    print("| Atoms | Zones | Money | Passes | Seconds | Peak, MB | Plan, MB | Share of the best |")
    print("|---|---|---|---|---|---|---|---|")
    for atoms, capped, zones, money in CASES:
        raster, limits = Raster(tiles, atoms, zones), limits_of(count, atoms, capped, zones, money)
        tracemalloc.start()
        start = time.perf_counter()
        allocation = allocate_chunks(raster.units(index), SAMPLE / count, raster.sweep, limits)
        seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"| {atoms}{', capped' * capped} | {zones:,} | {'yes' if money else 'no'} "
            f"| {raster.sweeps} | {seconds:.1f} | {peak / 1e6:.0f} "
            f"| {len(pickle.dumps(allocation)) / 1e6:.1f} "
            f"| {share_of_best(raster, allocation, limits):.5f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
