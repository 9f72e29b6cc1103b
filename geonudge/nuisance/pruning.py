"""A narrower network that gives nearly the same outputs, found in closed form.

A dropped input or hidden unit is replaced by its regression on those that stay, so near-collinear
filters cost next to nothing to drop. This is the optimal brain surgeon (Hassibi and Stork 1993),
on whole units and with each layer's Hessian factored as in K-FAC.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import silu

from geonudge.nuisance.network import Network

# Keeps the regressions tame where units are exactly collinear, as a share of their variances.
_RIDGE = 1e-5


@dataclass(frozen=True)
class Layer:
    """A layer's `weights` (k + 1, w), its inputs' moments, and how much its outputs matter.

    An error e (w,) in the outputs costs e·`stakes`·e.
    """

    weights: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    stakes: np.ndarray

    @classmethod
    def of(cls, weights: torch.Tensor, inputs: torch.Tensor, stakes: torch.Tensor) -> "Layer":
        mean = inputs.mean(0)
        covariance = (inputs - mean).double().T @ (inputs - mean).double() / len(inputs)
        covariance.diagonal().mul_(1 + _RIDGE).add_(1e-12)
        return cls(*(x.double().cpu().numpy() for x in (weights, mean, covariance, stakes)))

    def needed(self, allowance: float, fixed: np.ndarray | None = None) -> np.ndarray:
        """The inputs that are left, the `fixed` among them, once drops have cost `allowance`."""
        slopes, precision = self.weights[:-1].copy(), np.linalg.inv(self.covariance)
        kept, free = np.ones(len(slopes), bool), np.ones(len(slopes), bool)
        free[[] if fixed is None else fixed] = False
        while kept.sum() > 1 and (open_ := np.flatnonzero(kept & free)).size:
            costs = (slopes @ self.stakes * slopes).sum(axis=1)[open_] / precision[open_, open_]
            if (allowance := allowance - costs.min()) < 0:
                break
            dropped = open_[costs.argmin()]
            share = precision[:, dropped] / precision[dropped, dropped]
            slopes -= np.outer(share, slopes[dropped])
            precision -= np.outer(share, precision[dropped])
            kept[dropped] = False
        return np.flatnonzero(kept)

    def on(self, kept: np.ndarray) -> np.ndarray:
        """The weights (len(kept) + 1, w) that best stand in for these on the `kept` inputs."""
        slopes = np.linalg.solve(
            self.covariance[np.ix_(kept, kept)], self.covariance[kept] @ self.weights[:-1]
        )
        bias = self.weights[-1] + self.mean @ self.weights[:-1] - self.mean[kept] @ slopes
        return np.vstack([slopes, bias])


def layers_of(network: Network, inputs: torch.Tensor, importance: float) -> list[Layer]:
    """A lone network's layers on raw `inputs` (n, p). `importance` scales its outputs' errors."""
    weights, values, slopes = [layer[0] for layer in network.layers], [], []
    values.append(network.standardise(inputs.clone()))
    for layer in weights[:-1]:
        sums = torch.addmm(layer[-1], values[-1], layer[:-1])
        gate = sums.sigmoid()
        values.append(silu(sums))
        slopes.append(gate + values[-1] * (1 - gate))
    stakes = [importance**2 * torch.eye(weights[-1].shape[1], device=inputs.device)]
    for layer, slope in zip(weights[:0:-1], slopes[::-1], strict=True):
        stakes.append(layer[:-1] @ stakes[-1] @ layer[:-1].T * (slope.T @ slope / len(slope)))
    return [Layer.of(*each) for each in zip(weights, values, stakes[::-1], strict=True)]


def pruned(network: Network, layers: Sequence[Layer], kept: Sequence[np.ndarray]) -> Network:
    """`network` with only the `kept` inputs of each of its `layers`."""
    outputs = [*kept[1:], np.arange(layers[-1].weights.shape[1])]
    weights = [layer.on(rows)[:, to] for layer, rows, to in zip(layers, kept, outputs, strict=True)]
    return Network(
        network.centre[kept[0]],
        network.scale[kept[0]],
        [network.centre.new_tensor(each[None]) for each in weights],
    )
