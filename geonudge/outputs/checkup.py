"""What `geonudge check` says of a study: its layers, the units dropped, and a run's cost."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.system import CPU_COUNT

from geonudge.data.inspection import inspect_scene, thumbnails
from geonudge.data.rows import Rows, inspect_rows
from geonudge.data.scene import Scene
from geonudge.maps.passes import MOST_THREADS
from geonudge.maps.samples import sign_of
from geonudge.maps.sources import ROWS_A_TILE, tile_side
from geonudge.nuisance.sample import Sample
from geonudge.outputs.numerals import count, number
from geonudge.outputs.strays import stray_notes
from geonudge.policy.offers import Menu
from geonudge.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from xarray import Dataset


@dataclass(frozen=True)
class Checkup:
    """The findings of `check`.

    Attributes:
        layers: the name, role, units, low, high and missing share of each layer or column.
        ledger: how many units are dropped for each reason; the reasons do not overlap.
        units: the total, eligible and trainable counts. On a large grid they are estimates.
        work: what would be run, in words.
        expected: rough seconds, memory_mb and disk_mb; None for a study with no outcome.
    """

    layers: list[dict[str, Any]]
    ledger: list[dict[str, Any]]
    units: dict[str, int]
    work: list[str]
    notes: list[str]
    expected: dict[str, float] | None
    _data: Rows | Scene = field(repr=False)

    @classmethod
    def of(cls, study: Study, data: Rows | Scene, drawn: tuple[Sample, Menu] | None) -> Checkup:
        found = inspect_rows(data) if isinstance(data, Rows) else inspect_scene(data)
        units = {key: found[key] for key in ("total", "eligible", "trainable")}
        notes = [*data.notes, *["Counts come from a sample of the grid."] * found["sampled"]]
        work = [_extent(data)]
        if drawn is None:
            work.append("With no outcome, this study can only be given to `geonudge plan`.")
            return cls(found["layers"], found["ledger"], units, work, notes, None, data)
        sample, menu = drawn
        nudges = "whether to treat" if sample.yes_no else f"among {len(menu.atoms)} nudges"
        work += [
            f"Learn from {count(len(sample))} units to {study.goal} {sample.names[-1]}.",
            f"Choose {nudges} for {count(units['eligible'])} eligible units.",
        ]
        expected = _expected(study, units["total"], sample, len(menu.atoms))
        notes += stray_notes(sample, sign_of(study.goal)) + _sizes(sample, menu)
        return cls(found["layers"], found["ledger"], units, work, notes, expected, data)

    def aligned(self, chunk: int = 1024) -> Dataset | None:
        """The layers on the study's grid, as dask arrays in chunks of `chunk`; None for a table."""
        return self._data.dataset(chunk) if isinstance(self._data, Scene) else None

    def plot(self) -> Figure | None:
        """A picture of the aligned layers; None for a table."""
        from geonudge.outputs.plots import plot_layers

        return plot_layers(thumbnails(self._data)) if isinstance(self._data, Scene) else None


def _extent(data: Rows | Scene) -> str:
    if isinstance(data, Rows):
        return f"A table of {count(len(data))} rows."
    (height, width), (down, across) = data.grid.shape, data.grid.pixel_size
    return f"A grid of {count(height)} × {count(width)} pixels, each {down:.3g} × {across:.3g} m."


def _sizes(sample: Sample, menu: Menu) -> list[str]:
    """Nudges typed in the wrong units are the commonest cause of an empty plan."""
    if sample.places is not None or sample.yes_no:
        return []
    largest, spreads = np.abs(menu.atoms).max(axis=0), sample.own.std(axis=0, dtype=float)
    return [
        f"The largest nudge of {name}, {number(size)}, is {size / spread:.2g} times its standard "
        "deviation. Check the nudge's units and the layer's scale."
        for name, size, spread in zip(sample.names, largest, spreads, strict=False)
        if size and not 0.01 < size / spread < 4
    ]


def _expected(study: Study, total: int, sample: Sample, atoms: int) -> dict[str, float]:
    """From costs measured on the machine of the benchmarks page; good to a factor of about two."""
    features, threads = sample.context.shape[1], min(CPU_COUNT, MOST_THREADS)
    micros = 0.35 + 0.002 * features + 0.02 * atoms + 0.6 * (study.projects is not None)
    micros += 4 * atoms * study.moves
    learning = 5 + len(sample) ** 0.5 * (0.012 + 0.00015 * features)
    tile = min(total, ROWS_A_TILE if study.is_table else tile_side(atoms) ** 2)
    held = len(sample) * (1500 + 16 * features) + threads * tile * (8 * features + 30 * atoms)
    return {
        "seconds": learning + total * 1e-6 * (0.13 + micros / threads),
        "memory_mb": 600 + (held + min(20 * total, 4e8)) / 1e6,
        "disk_mb": 3 + (25 * total + len(sample) * (40 + 2 * features)) / 1e6,
    }
