"""The bounded sample that models learn from: a small study whole, or cells of a large one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from geonudge.data.grid import Window
from geonudge.data.rows import Rows
from geonudge.data.sampling import tiles
from geonudge.data.scene import Scene
from geonudge.errors import InputError
from geonudge.maps.blocks import arrange, point_blocks, raster_blocks
from geonudge.maps.passes import Passes, shape_of
from geonudge.maps.sources import TILE, Pixels, TableRows
from geonudge.nuisance.encoder import Encoder
from geonudge.nuisance.folds import thinned
from geonudge.nuisance.sample import MOST_UNITS, Sample
from geonudge.policy.units import hashed
from geonudge.study import Study

CELLS = (32, 64, 128)
_SCALING_CELLS = 24
_CONTROLS = {"negative_control": "negative_control", "shuffled_image": "shuffled_outcome"}


@dataclass(frozen=True)
class Origin:
    """Where a sample's units came from.

    Attributes:
        shape: of the study's own grid or table.
        index: (n,) each unit's flat position there; −1 for a unit of another scene.
        area: (n,) hectares, for pixels.
        pixel_sizes: the side of a pixel in each scene, in metres.
        cell: the side of the sampled cells in pixels; None if nothing was left out.
    """

    shape: tuple[int, ...]
    index: np.ndarray
    area: np.ndarray | None = None
    pixel_sizes: tuple[float, ...] = ()
    cell: int | None = None


def sign_of(goal: str) -> int:
    return 1 if goal == "maximize" else -1


def pixel_side(scene: Scene) -> float:
    return float(np.sqrt(np.prod(scene.grid.pixel_size)))


def cell_side(study: Study, scene: Scene) -> int:
    """Sampled cells must be wide enough to hold a few projects, or a pixel's neighbours."""
    radius = study.spillover.radius if study.spillover else 0
    project = 100 * (study.projects.min_area or 0) ** 0.5 if study.projects else 0
    needed = max(8 * radius, 2.5 * project) / pixel_side(scene)
    return next((side for side in CELLS if side >= needed), CELLS[-1])


def sample_rows(study: Study, rows: Rows) -> tuple[Sample, Origin]:
    if rows.outcome is None or rows.outcome_name is None:
        raise InputError("there is no `outcome` to learn from: name its column.")
    seen = TableRows(rows).observe((slice(0, len(rows)),))
    usable = np.flatnonzero((rows.trainable & ~np.isnan(rows.outcome))[seen.cells])
    seen = seen.take(usable[thinned(len(usable), MOST_UNITS, study.seed)])
    index = seen.cells
    blocks = [index if rows.cluster is None else rows.cluster[index]]
    if rows.lonlat is not None:
        blocks.append(point_blocks(rows.lonlat[index]))
    control = rows.negative_control
    sample = Sample(
        sign_of(study.goal) * rows.outcome[index].astype(float),
        np.ascontiguousarray(seen.treatment),
        np.ascontiguousarray(seen.context),
        [channel.layer for channel in rows.channels],
        np.arange(len(rows.channels)),
        np.array(blocks),
        [*rows.treatment_names, rows.outcome_name],
        [None] * len(blocks),
        # Places are what they are, as a raster's pixels; other rows stand for more of their kind.
        0.0 if rows.lonlat is None else len(index) / max(len(usable), 1),
        {} if control is None else {"negative_control": control[index].astype(float)},
        places=rows.places,
    )
    return sample, Origin((len(rows),), index)


def sample_scenes(
    study: Study, scenes: Sequence[Scene], passes: Passes, device: str
) -> tuple[Sample, Origin, Encoder]:
    """Each scene gives at most an equal part of the sample."""
    first, side, sign = scenes[0], cell_side(study, scenes[0]), sign_of(study.goal)
    censuses = [_Census.of(scene, side, study.seed, passes) for scene in scenes]
    values = np.hstack([census.covariates(_SCALING_CELLS) for census in censuses])
    encoder = Encoder.fit([channel.kind for channel in first.channels], values)
    radius = study.spillover.radius if study.spillover else None
    sources = [Pixels(scene, encoder, radius, device=device) for scene in scenes]
    parts, shares = zip(
        *(
            census.draw(source, MOST_UNITS // len(scenes), passes)
            for census, source in zip(censuses, sources, strict=True)
        ),
        strict=True,
    )
    units = _joined(parts)
    places = [
        np.divmod(part["index"], scene.grid.shape[1])
        for part, scene in zip(parts, scenes, strict=True)
    ]
    kernel = sources[0].kernel
    sizes = tuple(map(pixel_side, scenes))
    blocks, block_sizes = raster_blocks(places, sizes)
    controls = {name: units[role] for name, role in _CONTROLS.items()}
    controls["shuffled_image"] *= sign
    sample = Sample(
        sign * units["outcome"],
        units["treatment"],
        units["context"],
        [first.channels[channel].layer for channel in encoder.sources],
        np.flatnonzero(np.diff(encoder.sources, prepend=-1)),
        blocks,
        [*first.treatment_names, first.outcome_name or "outcome"],
        block_sizes,
        shares[0] if len(scenes) == 1 else 0.0,
        {name: values for name, values in controls.items() if not np.isnan(values).all()},
        arrange(places, side, 0 if kernel is None else max(kernel.shape) // 2),
        kernel,
    )
    own = len(parts[0]["index"]) if not first.name else 0
    index = np.where(np.arange(len(sample)) < own, units["index"], -1)
    cell = side if min(shares) < 1 else None
    return sample, Origin(first.grid.shape, index, units["area"], sizes, cell), encoder


@dataclass(frozen=True)
class _Census:
    """The square cells of a scene that have outcomes, in a random order, and their counts."""

    scene: Scene
    side: int
    rows: np.ndarray
    columns: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, scene: Scene, side: int, seed: int, passes: Passes) -> "_Census":
        windows = list(tiles(scene.grid.window, TILE))
        counts = np.zeros([-(-length // side) for length in scene.grid.shape], np.int32)
        counted = passes.over("Finding outcomes", partial(_count, scene, side), windows)
        for (rows, columns), block in zip(windows, counted, strict=True):
            top, left = rows.start // side, columns.start // side
            counts[top : top + block.shape[0], left : left + block.shape[1]] = block
        cells = np.flatnonzero(counts)
        cells = cells[np.argsort(hashed(cells, seed, stream=20))]
        return cls(scene, side, *np.divmod(cells, counts.shape[1]), counts.ravel()[cells])

    def covariates(self, enough: int) -> np.ndarray:
        """The channels (c, n) of the first cells that have them all."""
        found = [np.empty((len(self.scene.channels), 0), np.float32)]
        for top, left in zip(self.rows * self.side, self.columns * self.side, strict=True):
            window = slice(top, top + self.side), slice(left, left + self.side)
            values = self.scene.covariates(window).reshape(-1, self.side**2)
            if (known := ~np.isnan(values).any(axis=0)).any():
                found.append(values[:, known])
            if len(found) > enough:
                break
        return np.hstack(found)

    def draw(self, source: Pixels, most: int, passes: Passes) -> tuple[dict[str, Any], float]:
        """The units of as many cells as give about `most`, and their share of all units.

        Cells are added while gaps in the other layers leave the sample short.
        """
        parts: list[dict[str, Any]] = []
        totals, used, got = self.counts.cumsum(), 0, 0
        while used < len(totals) and got < 0.7 * most:
            spent = totals[used - 1] if used else 0
            wanted = most * min(spent / max(got, 1), 8 * spent / most) if used else most
            until = max(int(np.searchsorted(totals, wanted, side="right")), used + 1)
            chosen = np.column_stack([self.rows[used:until], self.columns[used:until]])
            read = partial(_read_cells, source, chosen, self.side)
            parts += passes.over("Sampling", read, self._windows(chosen))
            used, got = until, sum(len(part["index"]) for part in parts)
        if not got:
            where = f"scenes.{self.scene.name}: " if self.scene.name else ""
            raise InputError(
                f"{where}no pixel has a treatment, an outcome and all covariates. "
                "`geonudge check` shows which layer has the gaps."
            )
        units = _joined(parts)
        order = np.argsort(units["index"])
        share = float(totals[used - 1] / totals[-1])
        return {name: values[order] for name, values in units.items()}, share

    def _windows(self, chosen: np.ndarray) -> list[Window]:
        """The box around the chosen cells of each tile."""
        _, tile = np.unique(chosen // (TILE // self.side), axis=0, return_inverse=True)
        low, high = np.full((tile.max() + 1, 2), chosen.max()), np.zeros((tile.max() + 1, 2), int)
        np.minimum.at(low, tile.ravel(), chosen)
        np.maximum.at(high, tile.ravel(), chosen + 1)
        boxes = np.hstack([low, high]) * self.side
        return [(slice(top, end), slice(left, right)) for top, left, end, right in boxes.tolist()]


def _count(scene: Scene, side: int, window: Window) -> np.ndarray:
    known = ~np.isnan(scene.outcome(window))
    known = np.pad(known, [(0, -length % side) for length in known.shape])
    by_row = known.reshape(-1, side, known.shape[1]).sum(axis=1, dtype=np.int16)
    return by_row.reshape(len(by_row), -1, side).sum(axis=2)


def _read_cells(source: Pixels, chosen: np.ndarray, side: int, window: Window) -> dict[str, Any]:
    scene, shape = source.scene, np.array(shape_of(window)) // side
    local = chosen - [window[0].start // side, window[1].start // side]
    wanted = np.zeros(shape, bool)
    wanted[tuple(local[((local >= 0) & (local < shape)).all(axis=1)].T)] = True
    outcome = scene.outcome(window).ravel()
    usable = wanted.repeat(side, 0).repeat(side, 1).ravel() & ~np.isnan(outcome)
    seen = source.observe(window)
    seen = seen.take(np.flatnonzero(usable[seen.cells]))
    controls = {role: getattr(scene, role)(window).ravel() for role in _CONTROLS.values()}
    outcomes = {"outcome": outcome} | controls
    return {name: values[seen.cells].astype(float) for name, values in outcomes.items()} | {
        "index": source.index(window, seen.cells),
        "area": source.area(window, seen.cells),
        "treatment": seen.treatment,
        # Features are standardised, so half precision keeps them, at half the size in `model/`.
        "context": seen.context.clip(-6e4, 6e4).astype(np.float16, order="C"),
    }


def _joined(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
