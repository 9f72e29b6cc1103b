"""Projects for a plan made pixel by pixel: its connected patches of treated pixels, ranked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from geonudge.data.grid import Grid, Window
from geonudge.maps.store import Status, Store
from geonudge.outputs.outlines import trace
from geonudge.outputs.survey import BLOCK, blocks

Cost = Callable[[Window], np.ndarray]

MOST_PATCHES = 20_000
MOST_EDGES = 4_000_000
"""Pixel edges that are traced. Beyond it, outlines follow a thinner grid."""
_JOINING_COST = 15  # an edge of a patch that spans blocks takes this many times as long


@dataclass(frozen=True)
class Patches:
    """The listed patches, how many there are in all, and the step of their outlines in pixels."""

    table: gpd.GeoDataFrame
    count: int
    step: int


def find_patches(store: Store, nudges: Sequence[str], cost: Cost | None) -> Patches:
    """Rank patches by their total effect, and outline the first `MOST_PATCHES` of them.

    Pixels are connected through their sides. `cost` gives the money spent on each pixel.
    """
    grid = store.grid
    means = ["effect", *(["stability"] if "stability" in store else []), *nudges]
    pieces, links, piece_count = _measure_pieces(store, grid, means[1:], cost)
    at = np.searchsorted(pieces.index, links)
    graph = coo_array((np.ones(at.shape[1]), tuple(at)), shape=(len(pieces),) * 2)
    patch_count, patch = connected_components(graph, directed=False)
    sums = pieces.groupby(patch).sum(min_count=1)
    listed = sums.loc[sums["effect"].abs().sort_values(ascending=False, kind="stable").index]
    listed = listed.head(MOST_PATCHES)
    ranks = np.arange(1, len(listed) + 1)
    rank_of_patch = np.zeros(patch_count, "int32")
    rank_of_patch[listed.index] = ranks
    joined = np.bincount(patch)[listed.index] > 1
    work = listed["edges"] @ np.where(joined, _JOINING_COST, 1)
    step = max(1, int(np.ceil(np.sqrt(work / MOST_EDGES))))
    ranked = _ranked_blocks(store, grid, pieces.index.to_numpy(), rank_of_patch[patch])
    table = listed[["area_ha", "cost", *means, "units"]].reset_index(drop=True)
    table[means] = table[means].div(table["units"], axis=0)
    table.insert(0, "rank", ranks)
    outlined = gpd.GeoDataFrame(table, geometry=trace(ranked, grid, ranks, step), crs=grid.crs)
    return Patches(outlined, piece_count - len(pieces) + patch_count, step)


def _label(store: Store, grid: Grid) -> Iterator[tuple[Window, np.ndarray, int, int]]:
    """Each block's pieces of patches, numbered from 1; their count; and the count before them."""
    before = 0
    for window in blocks(grid.shape, BLOCK):
        labels, count = ndimage.label(store.read(window, ["status"])["status"] == Status.TREAT)
        yield window, labels, count, before
        before += count


def _measure_pieces(
    store: Store, grid: Grid, names: Sequence[str], cost: Cost | None
) -> tuple[pd.DataFrame, np.ndarray, int]:
    """Sums over each piece that may be listed, (2, k) pairs that touch, and the count of all."""
    kept, links, best = [], [np.empty((2, 0), int)], np.zeros(MOST_PATCHES)
    above, beside = np.zeros(grid.shape[1], int), np.zeros(grid.shape[0], int)
    for window, labels, count, before in _label(store, grid):
        rows, columns = window
        rim = [labels[0], labels[:, 0], labels[-1], labels[:, -1]]
        top, left, bottom, right = (np.where(edge > 0, edge + np.int64(before), 0) for edge in rim)
        for pair in (np.stack([above[columns], top]), np.stack([beside[rows], left])):
            links.append(np.unique(pair[:, pair.all(axis=0)], axis=1))
        above[columns], beside[rows] = bottom, right
        treated = np.flatnonzero(labels > 0)
        piece = labels.ravel()[treated] - 1
        effects = store.read(window, ["effect"])["effect"].ravel()[treated]
        effects = np.bincount(piece, effects, count)
        # A piece away from the rim is a whole patch, so only the best so far can make the list.
        wanted = np.zeros(count + 1, bool)
        wanted[np.concatenate(rim)] = True
        wanted, sizes = wanted[1:], np.abs(effects)
        best = np.sort(np.append(best, sizes[~wanted & (sizes >= best[0])]))[-MOST_PATCHES:]
        wanted |= sizes >= best[0]
        sums = _sums(store, grid, window, labels, treated[wanted[piece]], names, cost)
        kept.append(sums.assign(effect=effects[wanted]).set_axis(sums.index + before))
        total = before + count
    return pd.concat(kept), np.concatenate(links, axis=1), total


def _sums(
    store: Store,
    grid: Grid,
    window: Window,
    labels: np.ndarray,
    cells: np.ndarray,
    names: Sequence[str],
    cost: Cost | None,
) -> pd.DataFrame:
    """By label, over the whole pieces that lie at the flat `cells`."""
    flat, width = labels.ravel(), labels.shape[1]
    found = np.flatnonzero(np.bincount(flat[cells]))
    piece = np.searchsorted(found, flat[cells])

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(piece, np.broadcast_to(values, labels.shape).ravel()[cells])

    to_left = (flat[cells - 1] > 0) & (cells % width > 0)
    above = (flat[cells - width] > 0) & (cells >= width)
    sums = {name: total(store.read(window, [name])[name]) for name in names}
    sums["area_ha"] = total(grid.pixel_area(window))
    sums["cost"] = total(cost(window)) if cost else np.full(len(found), np.nan)
    edges = np.bincount(piece, 4 - 2 * to_left - 2 * above)
    return pd.DataFrame(sums, found, dtype=float).assign(units=np.bincount(piece), edges=edges)


def _ranked_blocks(
    store: Store, grid: Grid, pieces: np.ndarray, ranks: np.ndarray
) -> Iterator[tuple[Window, np.ndarray]]:
    for window, labels, count, before in _label(store, grid):
        here = slice(*np.searchsorted(pieces, [before + 1, before + count + 1]))
        rank_of_label = np.zeros(count + 1, "int32")
        rank_of_label[pieces[here] - before] = ranks[here]
        yield window, rank_of_label[labels]
