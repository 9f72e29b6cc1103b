"""Where the solvers' large arrays live: in NumPy on the CPU, or in torch on another device.

The solvers are written once, in the calls that the two libraries share. NumPy is the quicker on
the CPU, and spares `transport` the import of torch.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

# A smaller matrix is done on the CPU before a GPU has started on it.
FEWEST_DEVICE_CELLS = 1 << 16


@dataclass(frozen=True)
class Arrays:
    """`xp` is the library that holds arrays on `device`."""

    device: str = "cpu"

    @classmethod
    def of(cls, device: str, cells: int) -> "Arrays":
        """For work on a matrix of `cells` values."""
        return cls(device if cells >= FEWEST_DEVICE_CELLS else "cpu")

    @property
    def on_host(self) -> bool:
        return self.device == "cpu"

    @property
    def xp(self) -> Any:
        return np if self.on_host else import_module("torch")

    def dot(self, left: Any, right: Any) -> Any:
        """NumPy's `@` keeps other threads waiting when its result is small."""
        return np.dot(left, right) if self.on_host else left @ right

    def empty(self, shape: Any, dtype: np.dtype) -> Any:
        return self.xp.empty(shape, dtype=getattr(self.xp, dtype.name), device=self.device)

    def put(self, values: np.ndarray) -> Any:
        if self.on_host:
            return values
        return self.xp.as_tensor(np.require(values, requirements=["C", "W"]), device=self.device)

    def get(self, values: Any) -> np.ndarray:
        return values if self.on_host else values.cpu().numpy()

    def sum_runs(self, values: Any, starts: np.ndarray) -> np.ndarray:
        """Double-precision sums (..., k) of `values` (..., n), over the runs from `starts` (k,)."""
        if self.on_host:
            return np.add.reduceat(values, starts, -1, float)
        lasts = self.put(np.append(starts[1:], values.shape[-1]) - 1)
        return np.diff(self.get(values.double().cumsum(-1)[..., lasts]), prepend=0)
