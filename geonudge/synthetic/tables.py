"""Made-up tables with continuous treatments, in which the effect of every nudge is known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

TREATMENT_KINDS = ("smooth", "zeros", "steps", "saturating")


@dataclass(frozen=True)
class Table:
    """Rows of outcome Y (n,), treatments T (n, d) and covariates X (n, p). More Y is better."""

    Y: np.ndarray
    T: np.ndarray
    X: np.ndarray
    response: Callable[[np.ndarray], np.ndarray]

    def effect(self, nudges: np.ndarray) -> np.ndarray:
        """The true change of each row's outcome under `nudges`, of shape (n, d) or (d,)."""
        return self.response(self.T + nudges) - self.response(self.T)

    def gains(self, atoms: np.ndarray) -> np.ndarray:
        """The true gain (n, m) of each of the nudges `atoms` (m, d)."""
        return np.column_stack([self.effect(atom) for atom in atoms])


def table(
    rows: int = 10_000,
    covariates: int = 20,
    treatments: int = 2,
    *,
    world: int = 0,
    seed: int = 0,
    strength: float = 1.0,
    kind: str = "smooth",
) -> Table:
    """Confounded treatments with skewed noise, and a curved response that differs by row.

    `world` fixes the functions and `seed` the rows, so another seed gives fresh rows of the same
    world. `strength` scales the treatments' effect. `kind` is one of `TREATMENT_KINDS`: the
    treatments may have 30% exact zeros, whole-number steps, or a ceiling that many rows near.
    """
    laws, rng = np.random.default_rng([world, 0]), np.random.default_rng([world, 1, seed])
    X = rng.normal(size=(rows, covariates))

    def direction() -> np.ndarray:
        weights = laws.normal(size=3)
        used = laws.choice(min(covariates, 8), 3, replace=covariates < 3)
        return X[:, used] @ weights / np.linalg.norm(weights)

    drivers = np.column_stack([direction() + 0.5 * np.sin(direction()) for _ in range(treatments)])
    latent = 0.7 * drivers + (rng.gamma(4, size=(rows, treatments)) - 4) * 0.4
    T = {
        "smooth": latent,
        "zeros": np.maximum(latent + 0.6, 0),
        "steps": np.round(1.5 * latent),
        "saturating": 4 * expit(1.5 * latent + 1.5) - 3,
    }[kind]
    base = drivers.sum(axis=1) + np.sin(2 * direction()) + 0.5 * direction() * direction()
    slopes = np.column_stack([0.3 + np.tanh(1.5 * direction()) for _ in range(treatments)])
    bend = 0.1 + 0.2 * expit(2 * direction())

    def response(values: np.ndarray) -> np.ndarray:
        curved = (slopes * values).sum(axis=1) - bend * np.sqrt(1 + values**2).sum(axis=1)
        return base + strength * (curved + 0.3 * np.sin(values.sum(axis=1)))

    return Table(response(T) + rng.normal(size=rows), T, X, response)
