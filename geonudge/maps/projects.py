"""Treated patches and stands, joined across tiles into ranked projects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from geonudge.maps.cache import tile_name
from geonudge.maps.passes import Passes, shape_of
from geonudge.maps.scoring import Candidates, Record, ScoredTiles
from geonudge.maps.store import Slices, Status, Store
from geonudge.policy.stands import merge


@dataclass(frozen=True)
class Pieces:
    """The treated patches of a tile, or its parts of treated stands.

    Attributes:
        keys: (k,) sorted, and distinct over the study unless they are stands.
        atom, score: (k,) the nudge, and the sum of the gains that the solver saw.
        sums: (·, k) of the columns that were given.
        touching: (j, 2) keys of pieces that share a side.
        rim: the keys along the top, left, bottom and right of the tile; −1 where untreated.
    """

    keys: np.ndarray
    atom: np.ndarray
    score: np.ndarray
    sums: np.ndarray
    touching: np.ndarray
    rim: list[np.ndarray]

    @classmethod
    def of(
        cls, tile: Slices, found: Candidates, rows: np.ndarray, atom: np.ndarray, sums: np.ndarray
    ) -> "Pieces":
        """From the treated `rows` (n,), their atoms (n,), and columns (·, n) to be summed."""
        own = _keys(tile, found.patch, found.terms.stand)[rows]
        keys, first, piece = np.unique(own, return_index=True, return_inverse=True)
        image = np.full(shape_of(tile), -1)
        image.ravel()[found.cells[rows]] = own
        pairs = []
        for one, other in ((image[1:], image[:-1]), (image[:, 1:], image[:, :-1])):
            differ = (one != other) & (one >= 0) & (other >= 0)
            pairs.append(np.column_stack([one[differ], other[differ]]))
        return cls(
            keys,
            atom[first],
            np.bincount(piece, found.units.gains[rows, atom], len(keys)),
            np.array([np.bincount(piece, column, len(keys)) for column in sums]),
            np.vstack(pairs),
            [image[0].copy(), image[:, 0].copy(), image[-1].copy(), image[:, -1].copy()],
        )


def rank_projects(
    tiles: ScoredTiles,
    store: str,
    pieces: Sequence[Pieces | None],
    columns: Sequence[str],
    sizes: tuple[float, float | None] | None,
    passes: Passes,
) -> pd.DataFrame:
    """Write the `project` map, and return a row for each rank: the most gain for its cost first.

    `pieces` has an entry for each tile. Their `columns` start with units, area_ha and cost; the
    others are averaged. Touching patches with one nudge join, up to the greatest of `sizes`.
    """
    found = [part for part in pieces if part is not None and len(part.keys)]
    if not found:
        return pd.DataFrame({name: np.zeros(0) for name in ["rank", *columns]})
    table = pd.DataFrame(np.hstack([part.sums for part in found]).T, columns=columns)
    table["score"] = np.concatenate([part.score for part in found])
    keys, first, piece = np.unique(
        np.concatenate([part.keys for part in found]), return_index=True, return_inverse=True
    )
    table, project = table.groupby(piece).sum(), np.arange(len(keys))
    stands = tiles.source.scene.stand_names  # type: ignore[union-attr]
    if not stands:
        assert sizes is not None
        pairs = np.vstack([*(part.touching for part in found), *_seams(tiles.source.tiles, pieces)])
        atoms = np.concatenate([part.atom for part in found])[first]
        areas = table["area_ha"].to_numpy()
        scores = table["score"].to_numpy() / areas
        project = merge(np.searchsorted(keys, pairs), areas, atoms, scores, sizes[1])
        table = table.groupby(project).sum()
    price = table["cost"] if table["cost"].any() else table["units"]
    order = np.argsort(-(table.pop("score") / price).to_numpy(), kind="stable")
    ranks = np.argsort(order).astype(np.int32) + 1
    write = partial(_write_ranks, tiles, store, keys, ranks[project])
    windows = zip(tiles.source.tiles, pieces, strict=True)
    list(passes.over("Numbering projects", write, [tile for tile, part in windows if part]))
    means = list(columns[3:])
    table[means] = table[means].div(table["units"], axis=0)
    table = table[[*columns[1:], "units"]].astype({"units": int})
    table.insert(0, "rank", ranks)
    if stands:
        table.insert(1, "stand", [stands[key] for key in keys])
    return table.iloc[order].reset_index(drop=True)


def _keys(tile: Slices, patch: np.ndarray | None, stand: np.ndarray | None) -> np.ndarray:
    if patch is None:
        assert stand is not None
        return stand.astype(np.int64)
    return tile[0].start << 42 | tile[1].start << 20 | patch.astype(np.int64)


def _seams(tiles: Sequence[Slices], pieces: Sequence[Pieces | None]) -> list[np.ndarray]:
    """The keys (j, 2) that touch across each edge between two tiles."""
    placed = [(tile, part) for tile, part in zip(tiles, pieces, strict=True) if part]
    by_corner = {(rows.start, columns.start): part for (rows, columns), part in placed}
    pairs = []
    for (rows, columns), part in placed:
        for side, corner in enumerate([(rows.stop, columns.start), (rows.start, columns.stop)]):
            if corner in by_corner:
                both = np.column_stack([part.rim[2 + side], by_corner[corner].rim[side]])
                pairs.append(both[(both >= 0).all(axis=1)])
    return pairs


def _write_ranks(
    tiles: ScoredTiles, url: str, keys: np.ndarray, ranks: np.ndarray, tile: Slices
) -> None:
    store = Store(url)
    if store.holds(tile, "project"):
        return
    record: Record = tiles.cache.read(tile_name("scored", tile))
    cells = np.flatnonzero(record.status == Status.TREAT)
    treated = store.read(tile, ["status"])["status"].ravel()[cells] == Status.TREAT
    image = np.zeros(shape_of(tile), np.int32)
    own = _keys(tile, record.patch, record.stand)[treated]
    image.ravel()[cells[treated]] = ranks[np.searchsorted(keys, own)]
    store.write(tile, {"project": image})
