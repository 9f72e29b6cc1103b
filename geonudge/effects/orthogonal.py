"""The adversarial orthogonal learner of a yes/no treatment's effect: Y = θ(X)·T + f(X) + ε."""

import warnings
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from geonudge.effects.adversary import Game, RandomFeatures, worst_moment
from geonudge.effects.orthogonal_steps import Sample, fit_effect, fit_outcome, fit_propensity
from geonudge.effects.response_groups import HeldOut
from geonudge.errors import InputError
from geonudge.nuisance.blends import Folds
from geonudge.nuisance.inputs import Columns, as_groups, as_vector
from geonudge.nuisance.kernel_axes import Coded

FEWEST_IN_ARM = 10
MOST_ONE_SIDED = 0.1
_ALARM = 1.25
_BATCH = 20_000


@dataclass(frozen=True)
class Round:
    """One pass of the loop, measured on held-out rows. Round 0 is the first fit.

    `moment` is the adversary's best value and `chance` the size that noise alone gives it, both in
    the outcome's units. The changes are mean squares; θ's is a share of the variance of Y − E[Y|X].
    """

    moment: float
    chance: float
    log_loss: float
    propensity_change: float
    effect_change: float


class OrthogonalLearner(BaseEstimator):
    """How much a yes/no treatment changes each unit's outcome, from observational rows.

    Parameters
    ----------
    outcome_learner, propensity_learner, effect_learner
        A scikit-learn regressor for E[Y|X], a classifier for T, and a regressor for θ that takes
        `sample_weight`. By default, sparse kernel models and trees are averaged by held-out loss.
    folds
        The number of cross-fitting folds.
    rounds
        The most refits of the propensity against the adversary. 0 turns the loop off.
    slack
        The bound on the worst moment in a refit, as a multiple of the size that chance gives it.
    tolerance
        The loop has settled when both changes of a `Round` are below this.
    bound
        Propensities stay this far from 0 and 1, or a tenth of an arm's share if that is less.
    response_groups
        The number of groups of like response.

    Attributes
    ----------
    effect_, effect_on_treated_
        The doubly robust average effect, with its 95% interval, over all rows and treated rows.
    groups_
        A `ResponseGroup` for each quantile of held-out θ, lowest first.
    held_out_
        Each training row's `.effect` and `.propensity`, from models that never saw it.
    history_, converged_, moment_before_, moment_after_
        The loop's rounds, whether it settled, and the worst moment at its start and end.

    Examples
    --------
    >>> from geonudge.synthetic.binary_tables import binary_table
    >>> table = binary_table("constant", rows=2000)
    >>> learner = OrthogonalLearner().fit(table.outcome, table.treated, X=table.covariates)
    >>> learner.effect_.covers(1.0)
    True
    """

    def __init__(
        self,
        outcome_learner: Any = None,
        propensity_learner: Any = None,
        effect_learner: Any = None,
        *,
        folds: int = 5,
        rounds: int = 5,
        slack: float = 1.0,
        tolerance: float = 1e-3,
        bound: float = 0.01,
        response_groups: int = 4,
        seed: int = 0,
    ) -> None:
        self.outcome_learner = outcome_learner
        self.propensity_learner = propensity_learner
        self.effect_learner = effect_learner
        self.folds = folds
        self.rounds = rounds
        self.slack = slack
        self.tolerance = tolerance
        self.bound = bound
        self.response_groups = response_groups
        self.seed = seed

    def fit(self, Y: Any, T: Any, X: Any = None, groups: Any = None) -> "OrthogonalLearner":
        """Learn from outcomes Y (n,), treatments T (n,) of 0 and 1, and covariates X (n, d).

        Rows with the same label in `groups` (n,) share a fold, and their errors may be correlated.
        """
        # The matrices are small: threads would only wait for each other, and reorder the sums.
        with threadpool_limits(1):
            return self._fit(Y, T, X, groups)

    def _fit(self, Y: Any, T: Any, X: Any, groups: Any) -> "OrthogonalLearner":
        self._check_settings()
        outcome = as_vector(Y, "Y")
        treated, clusters = as_vector(T, "T", len(outcome)), as_groups(groups, len(outcome))
        _check_arms(treated, clusters, self.folds)
        random = np.random.default_rng(self.seed)
        self._columns = Columns.fit(X, len(outcome))
        rows = Coded.of(self._numbers(X, len(outcome)))
        folds = Folds.deal(clusters, treated, self.folds, random)
        self._axes, self._centre = rows.axes, float(outcome.mean())
        sample = Sample(rows, outcome - self._centre, treated, clusters, folds, self.seed)

        share = treated.mean()
        self._limits = (min(self.bound, share / 10), 1 - min(self.bound, (1 - share) / 10))
        self._outcome = fit_outcome(sample, self.outcome_learner)
        self._propensity = fit_propensity(sample, self.propensity_learner)
        propensity = self._iterate(sample, random)
        self._summarise(sample, propensity, random)
        return self

    def effect(self, X: Any) -> np.ndarray:
        """θ(X) (n,): the change of outcome from treating each row."""
        return self.effect_by_fold(X).mean(axis=0)

    def effect_by_fold(self, X: Any) -> np.ndarray:
        """θ(X) (folds, n) by each fold's models. Their spread shows how stable θ is."""
        return np.hstack([self._effect.by_fold(rows) for rows in self._batches(X)])

    def propensity(self, X: Any) -> np.ndarray:
        """P(T = 1|X) (n,), after the loop."""
        return np.hstack([self._mean_propensity(rows) for rows in self._batches(X)])

    def mean_outcome(self, X: Any) -> np.ndarray:
        """E[Y|X] (n,), with treatment as it is given in the data."""
        parts = []
        for rows in self._batches(X):
            level, contrast = self._outcome.level, self._outcome.contrast
            added = contrast.by_fold(rows) * self._mean_propensity(rows) if contrast else 0.0
            parts.append(self._centre + (level.by_fold(rows) + added).mean(axis=0))
        return np.hstack(parts)

    def _iterate(self, sample: Sample, random: np.random.Generator) -> np.ndarray:
        """Fit θ and refit p in turn. Returns the last held-out propensity (n,)."""
        treated, clusters, folds = sample.treated, sample.clusters, sample.folds
        propensity = first = self._bounded(self._propensity.held_out)
        effect = self._fit_effect(sample, propensity)
        signals = [treated, self._outcome.level.held_out, effect]
        self._features = RandomFeatures.draw(sample.rows.relevance(signals), random)
        features = self._features(sample.rows)
        self._tilts = np.zeros((self.folds, len(features)))
        self.history_ = [self._measure(features, sample, propensity, (propensity, effect))]
        # Where the adversary finds no more than chance would, there is nothing to correct.
        self.converged_ = self.history_[0].moment <= _ALARM * self.history_[0].chance
        half = (random.permutation(clusters.max() + 1) % 2 == 0)[clusters]
        while not self.converged_ and len(self.history_) <= self.rounds:
            before = propensity, effect
            game = Game(features, logit(first), treated, effect, clusters)
            self._tilts = np.array([game.play(t, half, self.slack) for t in folds.training])
            propensity = self._tilted(first, folds.held_out(self._tilts @ features))
            effect = self._fit_effect(sample, propensity)
            last = self._measure(features, sample, propensity, before)
            self.history_.append(last)
            self.converged_ = max(last.propensity_change, last.effect_change) < self.tolerance
        return propensity

    def _summarise(
        self, sample: Sample, propensity: np.ndarray, random: np.random.Generator
    ) -> None:
        treated = sample.treated
        effect = self._effect.held_out
        residuals = self._surprise(sample, propensity) - effect * (treated - propensity)
        one_sided = np.minimum(propensity - self._limits[0], self._limits[1] - propensity) < 1e-9
        self.held_out_ = HeldOut(
            effect, propensity, residuals, one_sided, treated, sample.clusters, sample.folds.labels
        )
        self.effect_ = self.held_out_.average(np.arange(len(effect)))
        self.effect_on_treated_ = self.held_out_.average_on_treated()
        self.groups_ = self.held_out_.groups(self.response_groups, random)
        self.moment_before_, self.moment_after_ = self.history_[0].moment, self.history_[-1].moment
        if one_sided.mean() > MOST_ONE_SIDED:
            warnings.warn(
                f"{one_sided.mean():.0%} of the rows are almost always or almost never treated, "
                "given X, so their effects are extrapolated. Fit on the rows where both occur.",
                stacklevel=3,
            )

    def _measure(
        self,
        features: np.ndarray,
        sample: Sample,
        propensity: np.ndarray,
        before: tuple[np.ndarray, np.ndarray],
    ) -> Round:
        """The round that took held-out (p, θ) from `before` to where they are now."""
        effect, order = self._effect.held_out, np.argsort(sample.clusters)
        imbalance = effect * (sample.treated - propensity)
        variance = self._surprise(sample, propensity).var() or 1.0
        return Round(
            *worst_moment(features[:, order], imbalance[order], sample.clusters[order]),
            log_loss=float(-np.log(np.where(sample.treated, propensity, 1 - propensity)).mean()),
            propensity_change=float(np.mean((propensity - before[0]) ** 2)),
            effect_change=float(np.mean((effect - before[1]) ** 2) / variance),
        )

    def _fit_effect(self, sample: Sample, propensity: np.ndarray) -> np.ndarray:
        surprise, exposure = self._surprise(sample, propensity), sample.treated - propensity
        self._effect = fit_effect(sample, self._outcome, surprise, exposure, self.effect_learner)
        return self._effect.held_out

    def _surprise(self, sample: Sample, propensity: np.ndarray) -> np.ndarray:
        """Y less its held-out E[Y|X]."""
        level, contrast = self._outcome.level, self._outcome.contrast
        return sample.outcome - level.held_out - (propensity * contrast.held_out if contrast else 0)

    def _bounded(self, propensity: np.ndarray) -> np.ndarray:
        return np.clip(propensity, *self._limits)

    def _tilted(self, propensity: np.ndarray, tilt: np.ndarray) -> np.ndarray:
        return self._bounded(expit(logit(self._bounded(propensity)) + tilt))

    def _mean_propensity(self, rows: Coded) -> np.ndarray:
        tilts = self._tilts @ self._features(rows)
        return self._bounded(self._tilted(self._propensity.by_fold(rows), tilts).mean(axis=0))

    def _numbers(self, covariates: Any, rows: int | None = None) -> np.ndarray:
        values = self._columns.encode(covariates, rows)
        return values if values.shape[1] else np.zeros((len(values), 1), dtype=values.dtype)

    def _batches(self, covariates: Any) -> list[Coded]:
        check_is_fitted(self, "effect_")
        values = self._numbers(covariates)
        if not len(values):
            raise InputError("X has no rows. Give one row for each unit to predict.")
        return [Coded.of(values[i : i + _BATCH], self._axes) for i in range(0, len(values), _BATCH)]

    def _check_settings(self) -> None:
        for name, least in (("folds", 2), ("rounds", 0), ("response_groups", 1), ("seed", 0)):
            value = getattr(self, name)
            if not isinstance(value, Integral) or value < least:
                raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")
        for name, most in (("slack", np.inf), ("tolerance", np.inf), ("bound", 0.5)):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 < float(value) < most:
                raise InputError(f"{name} is {value!r}. Give a number between 0 and {most}.")
        if self.propensity_learner is not None and not hasattr(
            self.propensity_learner, "predict_proba"
        ):
            raise InputError(
                f"propensity_learner is {self.propensity_learner!r}, which has no predict_proba. "
                "Give a classifier."
            )


def _check_arms(treated: np.ndarray, clusters: np.ndarray, folds: int) -> None:
    odd = np.flatnonzero((treated != 0) & (treated != 1))
    if len(odd):
        raise InputError(
            f"T is {treated[odd[0]]:g} in row {odd[0]}. Code a yes/no treatment as 0 and 1, "
            "or use NudgePolicy for an amount."
        )
    for value, name in ((1, "treated"), (0, "untreated")):
        arm = clusters[treated == value]
        if len(arm) < FEWEST_IN_ARM:
            raise InputError(
                f"T has {len(arm)} {name} rows. Give at least {FEWEST_IN_ARM} of each kind."
            )
        if (count := len(np.unique(arm))) < folds:
            raise InputError(
                f"The {name} rows lie in {count} groups, too few for {folds} folds. "
                "Give smaller groups, or fewer folds."
            )
