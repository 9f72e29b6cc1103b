"""How treatment was given out: its mean and spread at each context."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch.nn.functional import binary_cross_entropy_with_logits

from geonudge.nuisance.cuts import Cuts
from geonudge.nuisance.folds import thinned
from geonudge.nuisance.network import Network, columns, tensor
from geonudge.nuisance.training import Schedule, train

WIDTHS = (16, 16)
# The spread at one context differs from the overall one by a factor of e^±1.2 at most.
MOST_LOG_SPREAD = 1.2
LEAST_CHANCE = 1e-3
CUTS_EACH, MOST_CUT_ROWS = 10, 3000


@dataclass(frozen=True)
class Assignment:
    """A linear fit, and a network for what it leaves and for the spread.

    The linear part keeps the residual exact where covariates nearly fix the treatment.
    """

    slopes: np.ndarray
    level: np.ndarray
    scale: np.ndarray
    network: Network
    cuts: Cuts = field(default_factory=Cuts)

    @classmethod
    def fit(
        cls, dose: np.ndarray, context: np.ndarray, folds: np.ndarray, seed: int, device: str
    ) -> "Assignment":
        """From doses (n, d) and contexts (n, p). Fold 0 stops the training and sets the scale."""
        inputs = columns([context], device)
        network = Network.new(inputs, [*WIDTHS, 2 * dose.shape[1]], 1, seed)
        inputs = network.standardise(inputs)
        standard = _ridge(inputs, tensor(dose, device), torch.from_numpy(folds == 0).to(device))
        slopes = (standard / network.scale[:, None]).cpu().numpy()
        left = dose - context @ slopes
        level, scale = left.mean(axis=0), left.std(axis=0) + 1e-6 * dose.std(axis=0)
        target = tensor((left - level) / scale, device)

        def loss(net: Network, rows: torch.Tensor) -> torch.Tensor:
            mean, spread = net.at(inputs, rows).chunk(2, dim=2)
            square, spread = (target[rows] - mean).square(), _bounded(spread, torch)
            return (square + 0.2 * (square.detach() * (-2 * spread).exp() + 2 * spread)).sum(2)

        network = train(network, loss, folds, Schedule.for_rows(len(dose), 0.5), seed)
        return cls(slopes, level, scale, network)

    def with_cuts(
        self, dose: np.ndarray, context: np.ndarray, folds: np.ndarray, seed: int, device: str
    ) -> "Assignment":
        """A fit that is also given thresholds on the context, if that does better on fold 0.

        Treatments are often handed out by such rules, and a blurred jump confounds.
        """
        rows, held = np.flatnonzero(folds != 0), folds == 0
        rows = rows[thinned(len(rows), MOST_CUT_ROWS)]
        cuts = Cuts.join(
            [Cuts.find(dose[rows, :0], context[rows], t, seed, CUTS_EACH) for t in dose[rows].T]
        )
        if not len(cuts.columns):
            return self
        other = replace(self.fit(dose, cuts.beside(context), folds, seed, device), cuts=cuts)
        errors = [
            np.square((dose[held] - fit.expect(context[held])[0]) / self.scale)
            for fit in (self, other)
        ]
        saved = (errors[0] - errors[1]).sum(axis=1)
        return other if saved.mean() > 0.5 * saved.std() / len(saved) ** 0.5 else self

    def expect(self, context: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and SD (n, d) of the dose."""
        context = self.cuts.beside(context)
        mean, spread = np.split(self.network.predict(context)[0], 2, axis=1)
        usual = context @ self.slopes + (self.level + self.scale * mean)
        return usual, self.scale * np.exp(_bounded(spread, np))


@dataclass(frozen=True)
class Propensity:
    """The chance of a yes/no treatment."""

    network: Network

    @classmethod
    def fit(
        cls, dose: np.ndarray, context: np.ndarray, folds: np.ndarray, seed: int, device: str
    ) -> "Propensity":
        inputs, target = columns([context], device), tensor(dose, device)
        network = Network.new(inputs, [*WIDTHS, 1], folds.max() + 1, seed)
        network.layers[-1][:, -1] = target.mean().logit()
        inputs = network.standardise(inputs)

        def loss(net: Network, rows: torch.Tensor) -> torch.Tensor:
            logits = net.at(inputs, rows)
            return binary_cross_entropy_with_logits(logits, target[rows], reduction="none")[..., 0]

        return cls(train(network, loss, folds, Schedule.for_rows(len(dose), 0.5), seed))

    def expect(self, context: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and SD (n, 1) of the treatment."""
        logits = self.network.predict(context).mean(axis=0)
        chance = expit(logits).clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
        return chance, np.sqrt(chance * (1 - chance))


def _bounded(log_spread: Any, library: Any) -> Any:
    return MOST_LOG_SPREAD * library.tanh(log_spread / MOST_LOG_SPREAD)


def _ridge(inputs: torch.Tensor, targets: torch.Tensor, held: torch.Tensor) -> torch.Tensor:
    """Slopes (p, d), each column with the penalty that does best on the `held` rows."""
    targets = targets - targets.mean(0)
    grams, moments = zip(
        *(
            (inputs[rows].T @ inputs[rows], inputs[rows].T @ targets[rows])
            for rows in (~held, held)
        ),
        strict=True,
    )
    values, vectors = torch.linalg.eigh(grams[0].double())
    penalties = len(inputs) * torch.logspace(-5, 3, 9, device=inputs.device)
    shrunk = (vectors.T @ moments[0].double()) / (values.clamp_min(0) + penalties[:, None])[
        ..., None
    ]
    slopes = (vectors @ shrunk).float()
    best = (slopes * (grams[1] @ slopes - 2 * moments[1])).sum(1).argmin(0)
    return slopes[best, :, torch.arange(len(best))].T
