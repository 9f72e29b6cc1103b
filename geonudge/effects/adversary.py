"""The propensity's game against an adversary who reweights the covariates.

The adversary picks q from the unit ball of a Gaussian kernel's space, to push the moment
E[q(X)·θ(X)·(T − p(X))] from zero. With random features φ, its best reply has a closed form,
‖E[φ(X)·θ(X)·(T − p(X))]‖, and cannot collapse onto one row.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.special import expit

from geonudge.nuisance.kernel_axes import Coded
from geonudge.nuisance.kernel_evidence import clustered_squares

_FEATURES = 96
_NEWTON_STEPS = 3
_RIDGE = 0.5
_MULTIPLIERS = np.concatenate([[0.0], np.geomspace(1e-2, 1e3, 60)])


@dataclass(frozen=True)
class RandomFeatures:
    """Random Fourier features of a Gaussian kernel, on the covariates' ranks."""

    frequencies: np.ndarray
    phases: np.ndarray

    @classmethod
    def draw(cls, relevance: np.ndarray, random: np.random.Generator) -> "RandomFeatures":
        """Share the kernel's resolution among the covariates by their `relevance` (d,)."""
        spread = np.sqrt(2 * relevance)
        frequencies = random.normal(size=(_FEATURES, len(spread))) * spread
        return cls(frequencies, random.uniform(0, 2 * np.pi, (_FEATURES, 1)))

    def __call__(self, rows: Coded) -> np.ndarray:
        """Values (features, n) whose squares sum to about 1 on each row."""
        ranks = [axis.below.take(cells) for axis, cells in zip(rows.axes, rows.cells, strict=True)]
        angles = self.frequencies @ (12**0.5 * np.array(ranks)) + self.phases
        return np.cos(angles.astype(np.float32)) * (2 / _FEATURES) ** 0.5


def worst_moment(
    features: np.ndarray, imbalance: np.ndarray, clusters: np.ndarray
) -> tuple[float, float]:
    """The adversary's best value of E[q·imbalance], and what chance alone would give it.

    `features` are (f, n), and `clusters` (n,) are sorted.
    """
    parts = features * (imbalance / len(imbalance)).astype(features.dtype)
    return float(np.linalg.norm(parts.sum(axis=1))), float(
        clustered_squares(parts, clusters).sum() ** 0.5
    )


@dataclass(frozen=True)
class Game:
    """The rows' features (f, n), and their first log odds, T, θ and clusters, each (n,)."""

    features: np.ndarray
    log_odds: np.ndarray
    treated: np.ndarray
    effect: np.ndarray
    clusters: np.ndarray

    def play(self, rows: np.ndarray, half: np.ndarray, slack: float) -> np.ndarray:
        """The mean tilt (f,) of two games on `rows`, with the halves (n,) in swapped roles."""
        first, second = rows[half[rows]], rows[~half[rows]]
        if not (len(first) and len(second)):
            return np.zeros(len(self.features))
        return (self.solve(first, second, slack) + self.solve(second, first, slack)) / 2

    def solve(
        self, likelihood_rows: np.ndarray, moment_rows: np.ndarray, slack: float
    ) -> np.ndarray:
        """The tilt (f,) of the log odds that best predicts T on `likelihood_rows`.

        It must hold the worst moment on `moment_rows` to `slack` times its chance level. Each
        Newton step solves the linearised Lagrangian for a ladder of multipliers at once, and
        takes the smallest that meets the constraint.
        """
        fit, test = self.features[:, likelihood_rows], self.features[:, moment_rows]
        effect, tilt = self.effect[moment_rows], np.zeros(len(fit))
        for _ in range(_NEWTON_STEPS):
            propensity = expit(self.log_odds[likelihood_rows] + tilt @ fit)
            gradient = fit @ (self.treated[likelihood_rows] - propensity) - _RIDGE * tilt
            hessian = _weighted_gram(fit, propensity * (1 - propensity)) + _RIDGE * np.eye(len(fit))
            propensity = expit(self.log_odds[moment_rows] + tilt @ test)
            imbalance = effect * (self.treated[moment_rows] - propensity)
            unit = worst_moment(test, imbalance, self.clusters[moment_rows])[1] * len(effect) or 1.0
            moment = test @ imbalance / unit
            slope = _weighted_gram(test, effect * propensity * (1 - propensity)) / unit
            stiffness, basis = eigh(slope @ slope, hessian)
            pulls = basis.T @ gradient + np.outer(_MULTIPLIERS, basis.T @ slope @ moment)
            steps = (pulls / (1 + np.outer(_MULTIPLIERS, stiffness))) @ basis.T
            met = np.linalg.norm(moment - steps @ slope, axis=1) <= slack
            tilt = tilt + steps[met.argmax() if met.any() else -1]
        return tilt


def _weighted_gram(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return ((features * weights.astype(np.float32)) @ features.T).astype(float)
