"""Pixels and table rows behind one face: windows of units, as the models and the solver need."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geonudge.data.grid import Window, grow
from geonudge.data.rows import Rows
from geonudge.data.sampling import tiles
from geonudge.data.scene import Scene
from geonudge.effects.spillover import disc, neighbours_mean
from geonudge.errors import InputError
from geonudge.maps.passes import count_cells, shape_of
from geonudge.maps.store import Slices
from geonudge.nuisance.encoder import HALO, Encoder
from geonudge.policy.offers import Terms

TILE = 512
ROWS_A_TILE = 2**15
_PICTURE_SIDE = 800


def tile_side(atoms: int) -> int:
    """A tile's gains must fit in memory, so many atoms get smaller tiles."""
    return TILE if atoms <= 48 else TILE // 2 if atoms <= 256 else TILE // 4


def pick(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """`values` (..., N) at the sorted `cells`, with no copy if that is all of them."""
    return values if len(cells) == values.shape[-1] else values.take(cells, axis=-1)


@dataclass(frozen=True)
class Observed:
    """The units of a window that have data: their flat `cells` (n,), and (n, ·) arrays."""

    cells: np.ndarray
    treatment: np.ndarray
    context: np.ndarray

    def take(self, rows: np.ndarray) -> "Observed":
        return Observed(
            pick(self.cells, rows), pick(self.treatment.T, rows).T, pick(self.context.T, rows).T
        )


@dataclass(frozen=True)
class Pixels:
    """A scene's pixels. `radius` is that of the spillover, in metres."""

    scene: Scene
    encoder: Encoder
    radius: float | None = None
    tile: int = TILE
    device: str = "cpu"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scene.grid.shape

    @property
    def tiles(self) -> list[Window]:
        return list(tiles(self.scene.grid.window, self.tile))

    @cached_property
    def kernel(self) -> np.ndarray | None:
        if self.radius is None:
            return None
        kernel = disc(self.radius, self.scene.grid.pixel_size)
        if not kernel.any():
            raise InputError(
                f"spillover.radius is {self.radius:g} m, less than a pixel. "
                f"Give at least {min(self.scene.grid.pixel_size):.0f} m, or remove it."
            )
        return kernel

    def around(self, window: Slices) -> Window:
        """`window` with the pixels that its treatment can spill over to."""
        rows, columns = (1, 1) if self.kernel is None else self.kernel.shape
        return grow((window[0], window[1]), rows // 2, columns // 2)

    def observe(self, window: Window) -> Observed:
        treatment = self.scene.treatment(self.around(window))
        if self.kernel is not None:
            both = np.vstack([treatment, neighbours_mean(treatment, self.kernel)])
            top, left = (side // 2 for side in self.kernel.shape)
            height, width = shape_of(window)
            treatment = both[:, top : top + height, left : left + width]
        gaps = np.isnan(treatment).any(axis=0)
        features = np.empty((len(self.encoder.sources), 0), np.float32)
        if not gaps.all():
            channels = self.scene.covariates(grow(window, HALO, HALO))
            gaps |= np.isnan(channels[:, HALO:-HALO, HALO:-HALO]).any(axis=0)
        if not gaps.all():
            features = self.encoder(channels, self.device).reshape(-1, gaps.size)
        cells = np.flatnonzero(~gaps)
        treatment = treatment.reshape(len(treatment), -1)
        return Observed(cells, pick(treatment, cells).T, pick(features, cells).T)

    def index(self, window: Window, cells: np.ndarray) -> np.ndarray:
        """Each cell's flat position in the whole grid."""
        rows, columns = (np.arange(side.start, side.stop) for side in window)
        return pick((rows[:, None] * self.shape[1] + columns).ravel(), cells)

    def area(self, window: Window, cells: np.ndarray) -> np.ndarray:
        return pick(self.scene.grid.pixel_area(window).ravel(), cells)

    def terms(self, window: Window, cells: np.ndarray) -> Terms:
        """Cost and benefit are NaN where they are unknown."""
        scene = self.scene

        def read(role: str) -> np.ndarray | None:
            return pick(getattr(scene, role)(window).ravel(), cells) if scene.has(role) else None

        area, cost = self.area(window, cells), read("cost")
        return Terms(
            self.index(window, cells),
            pick(scene.eligible(window).ravel(), cells),
            area,
            None if cost is None else cost * area,
            read("zones"),
            read("benefit"),
            read("stands"),
        )

    def glimpse(self, tile: Window, seen: Observed, cells: np.ndarray) -> np.ndarray:
        """The `backdrops` (k, h, w) on the tile's part of a coarse lattice. See `picture`.

        `cells` (n,) are the places of the `seen` units in the tile, −1 outside it.
        """
        rows = np.full(count_cells(tile) + 1, -1, np.int32)
        rows[cells] = np.arange(len(cells), dtype=np.int32)
        lattice = tuple(slice(-side.start % self._stride, None, self._stride) for side in tile)
        rows = rows[:-1].reshape(shape_of(tile))[lattice]
        images = np.full((len(self.backdrops), *rows.shape), np.nan, np.float32)
        found, encoder = rows[rows >= 0], self.encoder
        for image, channel in zip(images, self.backdrops.values(), strict=True):
            if channel is None:
                image[rows >= 0] = seen.treatment[found, 0]
            else:
                standard = seen.context[found, np.searchsorted(encoder.sources, channel)]
                image[rows >= 0] = encoder.centres[channel] + encoder.scales[channel] * standard
        return images

    def picture(self, glimpses: list[np.ndarray]) -> dict[str, np.ndarray]:
        """Small images of the first layers over the whole grid, from the glimpses of all tiles."""
        across = -(-self.shape[1] // self.tile)
        whole = np.block([glimpses[at : at + across] for at in range(0, len(glimpses), across)])
        return dict(zip(self.backdrops, whole, strict=True))

    @property
    def backdrops(self) -> dict[str, int | None]:
        """The first treatment, and the channels of the first plain covariates."""
        plain = [
            (channel.name, place)
            for place, channel in enumerate(self.scene.channels)
            if channel.kind == "continuous" and channel.name == channel.layer
        ]
        return {self.scene.treatment_names[0]: None, **dict(plain[:3])}

    @property
    def _stride(self) -> int:
        return -(-max(self.shape) // _PICTURE_SIDE)

    def drawn(self, window: Window, cells: np.ndarray) -> np.ndarray | None:
        """The nudges (n, d) of the user's own plan."""
        if not self.scene.has("compare"):
            return None
        nudges = self.scene.compare(window)
        return np.nan_to_num(nudges.reshape(len(nudges), -1)[:, cells].T)


@dataclass(frozen=True)
class TableRows:
    """A table's rows, with the methods of `Pixels`."""

    rows: Rows
    tile: int = ROWS_A_TILE
    kernel = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows),)

    @property
    def tiles(self) -> list[Slices]:
        count = len(self.rows)
        return [(slice(at, min(at + self.tile, count)),) for at in range(0, count, self.tile)]

    def around(self, window: Slices) -> Slices:
        return window

    def observe(self, window: Slices) -> Observed:
        treatment, places = self.rows.treatment[window], self.rows.places
        gaps = np.isnan(treatment).any(axis=1)
        if places is not None:
            gaps |= np.isnan(places.describe(treatment)).any(axis=1)
        cells = np.flatnonzero(~gaps)
        return Observed(cells, treatment[cells], self.rows.covariates[window][cells])

    def index(self, window: Slices, cells: np.ndarray) -> np.ndarray:
        return window[0].start + cells

    def area(self, window: Slices, cells: np.ndarray) -> None:
        return None

    def terms(self, window: Slices, cells: np.ndarray) -> Terms:
        rows = self.rows
        index, given = self.index(window, cells), (rows.cost, rows.zones, rows.benefit)
        cost, zone, benefit = (None if values is None else values[index] for values in given)
        return Terms(index, rows.eligible[index], None, cost, zone, benefit)

    def glimpse(self, tile: Slices, seen: Observed, cells: np.ndarray) -> np.ndarray:
        return np.zeros(0)

    def picture(self, glimpses: list[np.ndarray]) -> dict[str, np.ndarray]:
        return {}

    def drawn(self, window: Slices, cells: np.ndarray) -> np.ndarray | None:
        return None if self.rows.compare is None else self.rows.compare[window][cells]


Source = Pixels | TableRows
