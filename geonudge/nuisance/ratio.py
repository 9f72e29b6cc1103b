"""The propensity ratio η_ξ(t, x) = f(t − ξ | x) / f(t | x), by probabilistic classification."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn.functional import softplus

from geonudge.errors import InputError
from geonudge.nuisance.network import Network, columns, tensor
from geonudge.nuisance.state import State
from geonudge.nuisance.training import Schedule, train

KINDS = ("midpoint", "first_order", "score_matching")
WIDTHS = (16, 16)
PAIRS = 60_000
# Ratios are cut here, and every cut one is counted.
MOST_RATIO = 100.0


@dataclass(frozen=True)
class Ratio:
    """log η = temperature · ξ·g(t − ξ/2, x), or ξ·g(t, x) for the first-order kinds.

    g = −∇log f is that of a normal residual plus a network's correction, so it starts near the
    truth. The midpoint form is exact for a normal treatment.
    """

    kind: str
    whitening: np.ndarray
    network: Network
    temperature: float = 1.0

    @classmethod
    def fit(
        cls,
        state: State,
        atoms: np.ndarray,
        whitening: np.ndarray,
        folds: np.ndarray,
        kind: str,
        seed: int,
        device: str,
    ) -> "Ratio":
        """Learn to tell nudged units from observed ones. Fold 0 sets the temperature."""
        if kind not in KINDS:
            raise InputError(f"ratio is {kind!r}. Use one of {', '.join(KINDS)}.")
        rng = np.random.default_rng(seed)
        rows = np.resize(rng.permutation(len(state)), PAIRS)
        before = replace(state, context=state.context[:, :0]).take(rows)
        nudges = atoms[rng.integers(len(atoms), size=PAIRS)]
        steps = (nudges / before.spread) @ whitening
        inputs = columns(_inputs(before, whitening), device)
        ratio = cls(kind, whitening, Network.new(inputs, [*WIDTHS, len(whitening)], 1, seed))
        if kind == "score_matching":
            size = np.sqrt(np.mean(steps**2))
            noise = rng.normal(size=steps.shape)
            blurred = before.nudged(size * noise @ np.linalg.inv(whitening) * before.spread)
            slope = ratio._slope_at(blurred)
            target = tensor(noise, device)

            def loss(net: Network, rows: torch.Tensor) -> torch.Tensor:
                return (size * slope(net, rows) - target[rows]).square().sum(2)
        else:
            moved = ratio._slope_at(before.nudged((1 - ratio._back) * nudges))
            still = ratio._slope_at(before.nudged(-ratio._back * nudges))
            step = tensor(steps, device)

            def loss(net: Network, rows: torch.Tensor) -> torch.Tensor:
                logits = [(slope(net, rows) * step[rows]).sum(2) for slope in (moved, still)]
                return softplus(-logits[0]) + softplus(logits[1])

        schedule = replace(Schedule.for_rows(len(state), 0.2), batch=512, rate=0.01, sparsity=0)
        ratio = replace(ratio, network=train(ratio.network, loss, folds[rows], schedule, seed))
        held = folds[rows] == 0
        return ratio._calibrated(before.take(held), nudges[held])

    def __call__(self, state: State, nudges: np.ndarray) -> np.ndarray:
        """η (n,) for `nudges` of shape (d,) or (n, d), at most `MOST_RATIO`."""
        return np.exp(np.minimum(self.log(state, nudges), np.log(MOST_RATIO)))

    def log(self, state: State, nudges: np.ndarray) -> np.ndarray:
        return (self.slope(state.nudged(-self._back * nudges)) * nudges).sum(axis=1)

    def slope(self, state: State) -> np.ndarray:
        """g (n, d), which is also the weight of the average causal derivative."""
        parts = _inputs(state, self.whitening)
        whitened = parts[0] + self.network.predict(*parts)[0]
        return self.temperature * (whitened @ self.whitening) / state.spread

    @property
    def _back(self) -> float:
        return 0.5 if self.kind == "midpoint" else 0.0

    def _slope_at(self, state: State) -> Callable[[Network, torch.Tensor], torch.Tensor]:
        raw = columns(_inputs(state, self.whitening), self.network.device)
        normal, inputs = raw[:, : len(self.whitening)], self.network.standardise(raw.clone())
        return lambda net, rows: normal[rows] + net.at(inputs, rows)

    def _calibrated(self, state: State, nudges: np.ndarray) -> "Ratio":
        margins = np.append(self.log(state.nudged(nudges), nudges), -self.log(state, nudges))
        temperatures = np.geomspace(0.5, 2, 41)
        losses = [np.logaddexp(0, -temperature * margins).mean() for temperature in temperatures]
        return replace(self, temperature=float(temperatures[np.argmin(losses)]))


@dataclass(frozen=True)
class Odds:
    """The ratio for treating untreated units: each treated one stands for (1 − p)/p of them."""

    def __call__(self, state: State, nudges: np.ndarray) -> np.ndarray:
        chance = state.usual[:, 0]
        return np.minimum(state.treatment[:, 0] * (1 - chance) / chance, MOST_RATIO)


def _inputs(state: State, whitening: np.ndarray) -> tuple[np.ndarray, ...]:
    return state.surprise @ whitening, state.dose[:, : len(whitening)], state.usual
