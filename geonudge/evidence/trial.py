"""The value of a plan on held-out units: Δμ̂ + α·(Y − μ̂), with a weight α that fits the plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from geonudge.effects.interval import Interval, cluster_variance
from geonudge.nuisance.classified import classified_weight
from geonudge.nuisance.design import Design
from geonudge.nuisance.folds import thinned
from geonudge.nuisance.outcome import OutcomeModel
from geonudge.nuisance.sample import Sample
from geonudge.nuisance.state import State
from geonudge.nuisance.threads import in_pairs

# The outcome model's error is taken to be at most about this many times the noise, in variance.
ERROR_ALLOWANCE = 50
# The model's own prediction is balanced this much more firmly than other features.
PREDICTION_WEIGHT = 10
# Means among like units are smooth in the context, so one in this many spans them.
_MEANS_KEPT = 3
_BATCH = 16_384


class Trial:
    """One outcome model, with the rows `held` out from it.

    α must make the held-out units stand for the nudged ones: for every smooth f, the mean of α·f
    must equal the mean change of f under the plan. A first α may come from the ratio model or a
    classifier. It is then corrected by least squares, so that this holds for the outcome model's
    own hidden units and for random features. With no first α this is the direct weight, which needs
    no density: it serves moves, projects and spillover.
    """

    def __init__(
        self,
        design: Design,
        model: OutcomeModel,
        state: State,
        outcome: np.ndarray,
        held: np.ndarray,
    ) -> None:
        self.design, self.model, self.state, self.held = design, model, state, held
        batches = np.array_split(held, len(held) // _BATCH + 1)
        parts = zip(*in_pairs(lambda rows: self._split(state.take(rows)), batches), strict=True)
        self.predicted, features = map(np.concatenate, parts)
        del parts
        self.residual = outcome[held] - self.predicted
        features -= features.mean(axis=0, dtype=float).astype(np.float32)
        spread = np.sqrt(np.einsum("ij,ij->j", features, features) / len(held))
        self._scale = 1 / np.maximum(spread, 0.05 * spread[1:].mean() + 1e-12)
        self._scale[0] = PREDICTION_WEIGHT / (
            self.predicted.std() + 0.1 * self.residual.std() + 1e-30
        )
        self._features = np.multiply(features, self._scale, out=features)
        blocks = (
            block.astype(float) for block in np.array_split(features, len(held) // _BATCH + 1)
        )
        gram = sum(block.T @ block for block in blocks)
        ridge = features.shape[1] / ERROR_ALLOWANCE
        self._factor = cho_factor((gram + ridge * np.eye(features.shape[1])) / len(held))

    def weigh(
        self, nudges: np.ndarray, first: np.ndarray | None = None, most: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Δμ̂ (n,) under `nudges` (n, D), and α on the held rows.

        With `most`, only that many of the nudged units are computed, and stand for the others.
        Without it, a lumpy treatment gets its `first` α from a classifier.
        """
        changed = np.flatnonzero(nudges.any(axis=1))
        if first is None and most is None and self.design.lumpy and len(changed):
            first = classified_weight(self.state, nudges, self.held)
        rows = changed[thinned(len(changed), most or len(changed))]
        gains, shift = np.zeros(len(nudges)), np.zeros(len(self._scale))
        for batch in np.array_split(rows, len(rows) // _BATCH + 1):
            state = self.state.take(batch)
            before, after = self._describe(state), self._describe(state.nudged(nudges[batch]))
            gains[batch] = after[0] - before[0]
            shift[: after[1].shape[1]] += (after[1] - before[1]).sum(axis=0)
        stands_for = len(changed) / max(len(rows), 1)
        first = np.zeros(len(self.held)) if first is None else first - first.mean()
        lacking = shift * self._scale * stands_for / len(nudges) - self._mean(first)
        return gains * stands_for, first + self._fitted(lacking)

    def unexplained(self, values: np.ndarray) -> np.ndarray:
        """What the features leave of `values` on the held rows."""
        centred = values - values.mean()
        return centred - self._fitted(self._mean(centred))

    def _mean(self, weights: np.ndarray) -> np.ndarray:
        return np.float32(weights / len(weights)) @ self._features

    def _fitted(self, moments: np.ndarray) -> np.ndarray:
        return self._features @ np.float32(cho_solve(self._factor, moments))

    def _split(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        """The prediction, and the features less their mean among like units, then those means.

        A true α has a mean of 0 at every context. One built from such differences nearly has, so
        it also cancels confounding that no feature spans. No nudge changes the means.
        """
        predicted, features = self._describe(state)
        count = state.usual.shape[1]
        # With spillover a plan does change the means, through the neighbours' treatment.
        if count < state.treatment.shape[1]:
            return predicted, features
        typical, means = state.typical(), np.zeros_like(features)
        for step in np.vstack([self._root, -self._root]):
            means += self._describe(typical.nudged(step * state.spread))[1] / (2 * count)
        return predicted, np.hstack([features - means, means[:, ::_MEANS_KEPT]])

    @cached_property
    def _root(self) -> np.ndarray:
        """Steps (d, d) that, taken both ways, have the covariance of the doses' surprises."""
        surprise = self.state.surprise.astype(float)
        values, vectors = np.linalg.eigh(surprise.T @ surprise / len(surprise))
        return (vectors * np.sqrt(len(values) * values.clip(0))) @ vectors.T

    def _describe(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        predicted, hidden = self.model.describe(state)
        columns = [predicted[:, None] - self.model.centre, hidden, self.design.describe(state)]
        return predicted, np.hstack(columns, dtype=np.float32)


@dataclass(frozen=True)
class Score:
    """A plan's value per eligible unit.

    Attributes:
        gains: (n,) each unit's share of the models' own figure.
        weights: (n,) each held-out unit's α, scaled so that Σ weights × residual is the correction.
    """

    gains: np.ndarray
    weights: np.ndarray

    def times(self, factor: float) -> "Score":
        return Score(self.gains * factor, self.weights * factor)

    def __sub__(self, other: "Score") -> "Score":
        return Score(self.gains - other.gains, self.weights - other.weights)


class HeldOut:
    """Several trials with distinct held-out rows, pooled into one estimate."""

    def __init__(self, sample: Sample, trials: Sequence[Trial], eligible: int) -> None:
        self.sample, self.trials = sample, trials
        self.rows = np.concatenate([trial.held for trial in trials])
        self.residual = self.gather([trial.residual for trial in trials])
        self._per_unit = 1 / (max(eligible, 1) * len(self.rows))
        self._blocks = [np.unique(blocks, return_inverse=True)[1] for blocks in sample.blocks]
        self.block_counts = [len(np.unique(blocks[self.rows])) for blocks in self._blocks]

    def gather(self, by_trial: Sequence[np.ndarray]) -> np.ndarray:
        """Each trial's values on its held rows, as one vector (n,) with 0 elsewhere."""
        values = np.zeros(len(self.sample))
        values[self.rows] = np.concatenate(by_trial)
        return values

    def score(self, weighed: Sequence[tuple[np.ndarray, np.ndarray]]) -> Score:
        """From what `Trial.weigh` gave for each trial's plan."""
        gains = np.add.reduce([len(alpha) * gains for gains, alpha in weighed])
        alpha = self.gather([alpha for _, alpha in weighed])
        return Score(gains * self._per_unit, alpha * len(self.sample) * self._per_unit)

    def alpha(self, score: Score) -> np.ndarray:
        """α on the held-out rows."""
        return score.weights[self.rows] / (len(self.sample) * self._per_unit)

    def interval(self, score: Score, residual: np.ndarray | None = None) -> Interval:
        """The value with its 95% interval, for the outcome or for another `residual` (n,)."""
        return max(self.by_block_size(score, residual), key=lambda each: each.standard_error)

    def total(self, terms: np.ndarray) -> Interval:
        """The interval of Σ `terms` (n,), which are 0 off the held-out rows."""
        return self.interval(Score(np.zeros(len(terms)), np.ones(len(terms))), terms)

    def by_block_size(self, score: Score, residual: np.ndarray | None = None) -> list[Interval]:
        """The value's interval with errors clustered at each of the sample's block sizes.

        The one that counts is the least sure, so the data choose the size, on the safe side.
        """
        influence = score.weights * (self.residual if residual is None else residual)
        estimate = score.gains.sum() + influence.sum()
        influence[self.rows] -= influence.sum() / len(self.rows)
        # Where the sample is the whole raster, the models' own figure has no sampling error.
        influence += (score.gains - score.gains.mean()) * np.sqrt(1 - self.sample.share)
        intervals = []
        for blocks, held in zip(self._blocks, self.block_counts, strict=True):
            totals = np.bincount(blocks, influence)
            variance, degrees = cluster_variance(totals, None)
            variance *= (1 - 1 / len(totals)) * held / max(held - 1, 1)
            intervals.append(Interval.around(estimate, variance**0.5, min(degrees, held - 1)))
        return intervals
