"""Training of small networks, with no settings to tune."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from geonudge.nuisance.network import Network

# The loss of each row (members, n), from a network and row numbers (members, n).
Loss = Callable[[Network, torch.Tensor], torch.Tensor]

CHECKS = 10
MOST_CHECKED_ROWS = 8192
WIDEST_ROTATION = 320
# Weights of an input above this size are hardly shrunk, so that real effects keep their size.
KNEE = 0.04


@dataclass(frozen=True)
class Schedule:
    """How long and how hard to train. `sparsity` and `decay` shrink weights at each step."""

    steps: int
    batch: int
    rate: float = 0.02
    sparsity: float = 0.0
    decay: float = 0.0

    @classmethod
    def for_rows(cls, rows: int, effort: float = 1.0, noisy: bool = True) -> "Schedule":
        """A schedule for `rows` rows. `effort` scales the steps; exact targets need no shrinking.

        A chance pattern in the rows pulls on a batch's gradient as √(batch / rows), so that is
        the unit in which weights are shrunk.
        """
        batch = 128 if rows < 4000 else 256 if rows < 50_000 else 512
        steps = max(10 * CHECKS, int(effort * min(40 * rows**0.3, 1600)))
        chance = min(batch / rows, 1) ** 0.5 * (1 if noisy else 0.1)
        return cls(steps, batch, sparsity=1.5 * chance, decay=0.6 * chance)


class _Soap:
    """Adam in the eigenbasis of a layer's gradients (SOAP; Vyas et al. 2024).

    Filters of neighbouring scales are nearly collinear, and plain Adam crawls on them.
    """

    def __init__(self, layer: torch.Tensor) -> None:
        members, inputs, outputs = layer.shape
        self.count = 0
        self.momentum, self.variance = torch.zeros_like(layer), torch.zeros_like(layer)
        self.sides = [
            layer.new_zeros((members, size, size)) if 1 < size <= WIDEST_ROTATION else None
            for size in (inputs, outputs)
        ]
        self.bases: list[torch.Tensor | None] = [None, None]

    def direction(self, gradient: torch.Tensor) -> torch.Tensor:
        self.count += 1
        if self.count % 2:
            self._track(gradient)
        rotated = self._rotate(gradient)
        self.momentum.lerp_(rotated, 0.1)
        self.variance.lerp_(rotated.square(), max(0.02, 1 / self.count))
        return self._rotate(self.momentum / self.variance.sqrt().add_(1e-10), back=True)

    def _track(self, gradient: torch.Tensor) -> None:
        for side, matrix in zip(self.sides, (gradient, gradient.mT), strict=True):
            if side is not None:
                side.baddbmm_(matrix, matrix.mT, beta=0.95)
        if self.count in (5, 15) or self.count % 40 == 39:
            momentum = self._rotate(self.momentum, back=True)
            old, self.bases = self.bases, [_eigenvectors(side) for side in self.sides]
            self.momentum = self._rotate(momentum)
            left, right = (_overlap(*pair) for pair in zip(old, self.bases, strict=True))
            self.variance = _sandwich(left, self.variance, right)

    def _rotate(self, matrix: torch.Tensor, back: bool = False) -> torch.Tensor:
        left, right = (base.mT if back and base is not None else base for base in self.bases)
        return _sandwich(left, matrix, right)


def _eigenvectors(side: torch.Tensor | None) -> torch.Tensor | None:
    if side is None:
        return None
    scaled = side / side.amax((1, 2), keepdim=True).clamp_min(1e-30)
    return torch.linalg.eigh(scaled + 1e-6 * torch.eye(side.shape[1], device=side.device))[1]


def _overlap(old: torch.Tensor | None, new: torch.Tensor | None) -> torch.Tensor | None:
    return None if new is None else (new if old is None else old.mT @ new).square()


def _sandwich(
    left: torch.Tensor | None, matrix: torch.Tensor, right: torch.Tensor | None
) -> torch.Tensor:
    matrix = matrix if left is None else torch.bmm(left.mT, matrix)
    return matrix if right is None else torch.bmm(matrix, right)


def _shrink(layers: list[torch.Tensor], rate: float, schedule: Schedule, free: int) -> None:
    """Weight decay, and a group lasso that drops idle inputs and spares the strong ones."""
    for layer in layers:
        layer[:, :-1].mul_(1 - rate * schedule.decay)
    inputs = layers[0][:, free:-1]
    size = inputs.square().mean(2, keepdim=True).sqrt_().add_(1e-12)
    pull = rate * schedule.sparsity / (1 + size / KNEE)
    inputs.mul_((1 - pull / size).clamp_min_(0))


def train(
    network: Network,
    loss: Loss,
    folds: np.ndarray,
    schedule: Schedule,
    seed: int,
    free: int = 0,
) -> Network:
    """A trained copy of `network`.

    Member k never learns from the rows whose entry in `folds` is k, and keeps the weights that
    did best on them. The first `free` inputs escape the group lasso.
    """
    rng, device = np.random.default_rng(seed), network.device
    members = range(network.members)
    batches = _draw(rng, [folds != k for k in members], schedule.steps * schedule.batch).to(device)
    held = [folds == k for k in members]
    checked = _draw(rng, held, min(MOST_CHECKED_ROWS, max(map(np.sum, held)))).to(device)
    layers = [layer.clone().requires_grad_() for layer in network.layers]
    live, optimisers = replace(network, layers=layers), [_Soap(layer) for layer in layers]
    kept = [layer.clone() for layer in network.layers]
    least = torch.full((network.members,), torch.inf, device=device)
    for step in range(1, schedule.steps + 1):
        rows = batches[:, (step - 1) * schedule.batch : step * schedule.batch]
        gradients = torch.autograd.grad(loss(live, rows).mean(1).sum(), layers)
        rate = schedule.rate * min(step / 20, 1, 1.4 * (1.01 - step / schedule.steps))
        with torch.no_grad():
            for layer, optimiser, gradient in zip(layers, optimisers, gradients, strict=True):
                layer.sub_(optimiser.direction(gradient), alpha=rate)
            _shrink(layers, rate, schedule, free)
            if checked.numel() and (schedule.steps - step) % (schedule.steps // CHECKS) == 0:
                score = loss(live, checked).mean(1)
                better, least = score < least, torch.minimum(score, least)
                for best, layer in zip(kept, layers, strict=True):
                    best[better] = layer[better]
    return replace(network, layers=kept if checked.numel() else [x.detach() for x in layers])


def _draw(rng: np.random.Generator, masks: list[np.ndarray], count: int) -> torch.Tensor:
    """`count` row numbers from each mask, in shuffled passes."""
    draws = []
    for mask in masks:
        rows = np.flatnonzero(mask)
        passes = [rng.permutation(rows) for _ in range(count // max(len(rows), 1) + 1)]
        draws.append(np.concatenate(passes)[:count])
    return torch.from_numpy(np.stack(draws))
