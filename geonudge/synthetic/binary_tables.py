"""Made-up tables with a yes/no treatment whose effect on every row is known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from geonudge.errors import InputError

Surface = Callable[[np.ndarray], np.ndarray]
"""A function of the covariates, one a row: (d, n) to (n,)."""


@dataclass(frozen=True)
class BinaryTable:
    """Rows of Y = baseline(X) + effect(X)·T + noise. Covariates are (n, d), the rest (n,)."""

    outcome: np.ndarray
    treated: np.ndarray
    covariates: np.ndarray
    effect: np.ndarray
    baseline: np.ndarray
    propensity: np.ndarray


@dataclass(frozen=True)
class _Family:
    effect: Surface
    baseline: Surface
    log_odds: Surface
    uniform: bool = False
    correlation: float = 0.0


FAMILIES = {
    "waves": _Family(
        lambda x: 1 + np.sin(1.5 * x[0]) + 0.5 * x[1] * x[2],
        lambda x: 2 * np.cos(x[0]) + x[1] * x[3] + 0.5 * x[4] ** 2 + x[5],
        lambda x: 0.8 * x[0] * x[1] + 0.6 * x[3] - 0.5 * x[2] * x[4],
    ),
    "gates": _Family(
        lambda x: (1 + expit(6 * (x[0] + 0.5))) * (1 + expit(6 * (x[1] + 0.5))) - 2,
        lambda x: 2 * np.sin(x[0] * x[2]) + (x[3] - 0.5) ** 2 + x[4] + 0.5 * x[5],
        lambda x: np.sin(x[0] * x[2]) + 0.5 * x[1] * x[3],
        uniform=True,
    ),
    "ridge": _Family(
        lambda x: 2 * np.tanh(0.5 * (x[0] + x[1] - x[2] + x[5] - 0.5 * x[7])),
        lambda x: np.logaddexp(0, x[:5].sum(axis=0)) + np.abs(x[6]),
        lambda x: 0.5 * (x[0] + x[3]) + 0.6 * x[1] * x[6] - 0.5,
        correlation=0.4,
    ),
    "bump": _Family(
        lambda x: 3 * np.exp(-((x[0] - 0.5) ** 2 + x[1] ** 2 + x[2] ** 2) / 3),
        lambda x: np.maximum(x[0] + x[3], x[4]) + 0.7 * x[1] * x[2] * x[5],
        lambda x: 0.7 * x[1] * x[2] * x[5] + 0.6 * x[0] - 0.4 * x[3] * x[4],
    ),
    "gentle": _Family(
        lambda x: 0.5 + 0.4 * x[0] + 0.25 * x[1] ** 2 - 0.2 * x[2],
        lambda x: x[:10].sum(axis=0) / 2 + np.sin(2 * x[1]) + x[0] * x[3],
        lambda x: x[0] * x[3] + 0.5 * x[1] - 0.3 * x[4] ** 2,
        uniform=True,
    ),
    "steps": _Family(
        lambda x: 1.5 * (x[0] > 0.3) - 1.0 * (x[1] > 0) * (x[2] < 0.5),
        lambda x: 2.0 * (x[3] > 0) * (x[0] > -0.5) + x[4] + 1.0 * (x[5] > 1),
        lambda x: 1.5 * (x[3] > 0) * (x[0] > -0.5) - 0.8 + 0.5 * x[1] * x[4],
    ),
    "constant": _Family(
        lambda x: np.ones_like(x[0]),
        lambda x: 2 * x[0] * x[1] + np.sin(2 * x[2]) + x[3],
        lambda x: x[0] * x[1] + 0.5 * x[3],
    ),
}
FEWEST_COVARIATES = 10


def binary_table(
    family: str = "waves", rows: int = 6000, covariates: int = 10, noise: float = 1.0, seed: int = 0
) -> BinaryTable:
    """Draw a table from one of `FAMILIES`. Covariates past the tenth are idle.

    Every family is confounded: its propensity, which has interactions and stays inside
    [0.05, 0.95], shares covariates with its baseline. `noise` is the SD of the outcome's error.
    """
    if family not in FAMILIES:
        raise InputError(f"There is no family {family!r}. Choose from {', '.join(FAMILIES)}.")
    if covariates < FEWEST_COVARIATES:
        raise InputError(f"covariates is {covariates}. Ask for at least {FEWEST_COVARIATES}.")
    world, random = FAMILIES[family], np.random.default_rng(seed)
    shape = (covariates, rows)
    x = random.uniform(-(3**0.5), 3**0.5, shape) if world.uniform else random.normal(size=shape)
    x = (1 - world.correlation) ** 0.5 * x + world.correlation**0.5 * random.normal(size=rows)
    effect, baseline = world.effect(x), world.baseline(x)
    propensity = 0.05 + 0.9 * expit(world.log_odds(x))
    treated = (random.random(rows) < propensity).astype(float)
    outcome = baseline + effect * treated + noise * random.normal(size=rows)
    return BinaryTable(outcome, treated, x.T, effect, baseline, propensity)
