"""Where the rows of a sample of pixels lie, relative to one another."""

from dataclasses import dataclass

import numpy as np

# Pixels this far apart count as neighbours when noise is compared.
REACH = 3
# The radii, in pixels, within which spillover is looked for.
SPILLOVER_RADII = (3, 8, 16)


@dataclass(frozen=True)
class Layout:
    """The cell (n,) of each row in an image of `height` × `width`: a raster, or its patches."""

    height: int
    width: int
    cells: np.ndarray

    def take(self, rows: np.ndarray) -> "Layout":
        return Layout(self.height, self.width, self.cells[rows])

    def image(self, values: np.ndarray, fill: float = np.nan) -> np.ndarray:
        """Values (..., n) as images (..., height, width)."""
        flat = np.full((*values.shape[:-1], self.height * self.width), fill, values.dtype)
        flat[..., self.cells] = values
        return flat.reshape(*values.shape[:-1], self.height, self.width)

    def rows(self, image: np.ndarray) -> np.ndarray:
        """Images (..., height, width) as values (..., n)."""
        return image.reshape(*image.shape[:-2], -1).take(self.cells, axis=-1)

    def neighbours(self, folds: np.ndarray, seed: int) -> np.ndarray:
        """For each row, a random nearby row (n,) of its own fold; itself if the draw finds none."""
        own = np.arange(len(self.cells))
        steps = np.random.default_rng(seed).integers(-REACH, REACH + 1, (2, len(own)))
        row, column = np.divmod(self.cells, self.width) + steps
        found = self.image(own, -1)[row.clip(0, self.height - 1), column.clip(0, self.width - 1)]
        return np.where((found >= 0) & (folds[found] == folds), found, own)
