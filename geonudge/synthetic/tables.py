"""Made-up tables with continuous treatments, in which the effect of every nudge is known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import expit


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


@dataclass(frozen=True)
class _Laws:
    """What a shape draws: covariates, latent treatments, the outcome's three parts."""

    X: np.ndarray
    latent: np.ndarray
    base: np.ndarray
    effect: Callable[[np.ndarray], np.ndarray]
    noise: np.ndarray


def table(
    rows: int = 10_000,
    covariates: int = 20,
    treatments: int = 2,
    *,
    world: int = 0,
    seed: int = 0,
    strength: float = 1.0,
    kind: str = "smooth",
    shape: str = "ridges",
) -> Table:
    """Confounded treatments with skewed noise, and a curved response that differs by row.

    `world` fixes the functions and `seed` the rows, so another seed gives fresh rows of the same
    world. `strength` scales the treatments' effect. `kind` is "smooth", or gives the treatments
    30% exact "zeros", whole-number "steps", or a "saturating" ceiling that many rows near.
    `shape` is one of `TABLE_SHAPES`:

    - "ridges": smooth functions of a few normal covariates.
    - "rules": thresholds on skewed and yes/no covariates, with unequal spreads.
    - "peaks": each row has its own best dose, set by all of its correlated covariates, and the
      outcome's noise has heavy tails.
    - "waves": products and sines of the treatments and uniform covariates.
    """
    laws, rng = np.random.default_rng([world, 0]), np.random.default_rng([world, 1, seed])
    drawn = TABLE_SHAPES[shape](laws, rng, rows, covariates, treatments)
    T = {
        "smooth": drawn.latent,
        "zeros": np.maximum(drawn.latent + 0.6, 0),
        "steps": np.round(1.5 * drawn.latent),
        "saturating": 4 * expit(1.5 * drawn.latent + 1.5) - 3,
    }[kind]

    def response(values: np.ndarray) -> np.ndarray:
        return drawn.base + strength * drawn.effect(values)

    return Table(response(T) + drawn.noise, T, drawn.X, response)


def _skewed(rng: Generator, rows: int, columns: int) -> np.ndarray:
    """Noise with a mean of 0 and an SD of 0.8."""
    return (rng.gamma(4, size=(rows, columns)) - 4) * 0.4


def _ridges(laws: Generator, rng: Generator, rows: int, covariates: int, treatments: int) -> _Laws:
    X = rng.normal(size=(rows, covariates))

    def direction() -> np.ndarray:
        weights = laws.normal(size=3)
        used = laws.choice(min(covariates, 8), 3, replace=covariates < 3)
        return X[:, used] @ weights / np.linalg.norm(weights)

    drivers = np.column_stack([direction() + 0.5 * np.sin(direction()) for _ in range(treatments)])
    latent = 0.7 * drivers + _skewed(rng, rows, treatments)
    base = drivers.sum(axis=1) + np.sin(2 * direction()) + 0.5 * direction() * direction()
    slopes = np.column_stack([0.3 + np.tanh(1.5 * direction()) for _ in range(treatments)])
    bend = 0.1 + 0.2 * expit(2 * direction())

    def effect(values: np.ndarray) -> np.ndarray:
        curved = (slopes * values).sum(axis=1) - bend * np.sqrt(1 + values**2).sum(axis=1)
        return curved + 0.3 * np.sin(values.sum(axis=1))

    return _Laws(X, latent, base, effect, rng.normal(size=rows))


def _rules(laws: Generator, rng: Generator, rows: int, covariates: int, treatments: int) -> _Laws:
    scores = rng.normal(size=(rows, covariates))
    X = scores.copy()
    X[:, 1::3], X[:, 2::3] = np.exp(0.7 * scores[:, 1::3]), scores[:, 2::3] > 0

    def rule() -> np.ndarray:
        column = laws.integers(min(covariates, 9))
        cut = laws.uniform(-0.7, 0.7) * (column % 3 != 2)
        return laws.choice([-1, 1]) * np.sign(scores[:, column] - cut)

    def each(draw: Callable[[], np.ndarray]) -> np.ndarray:
        return np.column_stack([draw() for _ in range(treatments)])

    drivers = each(lambda: 0.5 * rule() + 0.4 * rule() * rule())
    latent = drivers + _skewed(rng, rows, treatments) * each(lambda: 1 + 0.25 * rule())
    base = 1.5 * drivers.sum(axis=1) + 0.7 * rule() * rule() + 0.5 * rule()
    slopes = each(lambda: 0.1 + 0.4 * rule() + 0.3 * rule() * rule())
    knees = each(lambda: 0.5 + 0.5 * rule())

    def effect(values: np.ndarray) -> np.ndarray:
        return (slopes * values - 0.4 * np.maximum(values - knees, 0)).sum(axis=1)

    return _Laws(X, latent, base, effect, rng.normal(size=rows) * (1 + 0.4 * rule()))


def _peaks(laws: Generator, rng: Generator, rows: int, covariates: int, treatments: int) -> _Laws:
    mixing = np.eye(covariates) + laws.normal(size=(covariates, covariates)) / covariates**0.5
    scores = rng.normal(size=(rows, covariates))

    def directions(count: int) -> np.ndarray:
        weights = mixing @ laws.normal(size=(covariates, count))
        return scores @ (weights / np.linalg.norm(weights, axis=0))

    drivers, noise = directions(treatments), _skewed(rng, rows, treatments)
    latent = 0.7 * drivers + 0.8 * noise + 0.4 * noise.mean(axis=1, keepdims=True)
    other, height = directions(2).T
    base = drivers.sum(axis=1) + 0.5 * np.abs(other)
    best = 0.4 * drivers + 0.7 * directions(treatments)

    def effect(values: np.ndarray) -> np.ndarray:
        return (2.5 + np.tanh(height)) * np.exp(-np.square(values - best).mean(axis=1) / 1.5)

    return _Laws(scores @ mixing, latent, base, effect, 0.7 * rng.standard_t(4, size=rows))


def _waves(laws: Generator, rng: Generator, rows: int, covariates: int, treatments: int) -> _Laws:
    X = rng.uniform(-(3**0.5), 3**0.5, size=(rows, covariates))

    def pick(count: int = treatments) -> np.ndarray:
        return X[:, laws.integers(min(covariates, 10), size=count)]

    drivers = 0.6 * pick() + 0.4 * np.sin(2 * pick()) + 0.25 * pick() * pick()
    a, b, c = pick(3).T
    base = 1.2 * drivers.sum(axis=1) + np.sin(1.5 * a * b) + 0.5 * c**2
    phases, slopes = pick(), 0.3 * pick() * pick()

    def effect(values: np.ndarray) -> np.ndarray:
        crossed = 0.2 * np.tanh(values).prod(axis=1)
        return (0.6 * np.sin(1.3 * values + phases) + slopes * values).sum(axis=1) + crossed

    latent = drivers + _skewed(rng, rows, treatments)
    return _Laws(X, latent, base, effect, rng.exponential(size=rows) - 1)


TABLE_SHAPES = {"ridges": _ridges, "rules": _rules, "peaks": _peaks, "waves": _waves}
