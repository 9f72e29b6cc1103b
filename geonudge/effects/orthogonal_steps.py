"""The cross-fitted models of the orthogonal learner: outcome, propensity and effect."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from geonudge.nuisance.blends import Blend, Candidates, Folds, boost
from geonudge.nuisance.inputs import seeded
from geonudge.nuisance.kernel_axes import Coded
from geonudge.nuisance.kernels import KernelModel, fit_kernels


@dataclass(frozen=True)
class Sample:
    """The training rows, with a centred `outcome` (n,) and `treated` (n,) of 0 and 1."""

    rows: Coded
    outcome: np.ndarray
    treated: np.ndarray
    folds: Folds
    seed: int


@dataclass(frozen=True)
class Arms:
    """For each fold, a model of the outcome with and without treatment.

    Its blocks are what both arms share, what only the treated have, and what only the others have.
    """

    models: tuple[KernelModel, ...]

    def predict(self, fold: int, rows: Coded) -> tuple[np.ndarray, np.ndarray]:
        """The untreated outcome (n,), and what treatment adds to it (n,)."""
        shared, treated, untreated = self.models[fold].predict(rows)
        return shared + untreated, treated - untreated


@dataclass(frozen=True)
class Outcome:
    """E[Y|X], as `level` + p·`contrast`. The contrast is 0 where a learner fits E[Y|X] directly."""

    level: Blend
    contrast: Blend | None


def fit_outcome(sample: Sample, learner: Any) -> Outcome:
    """Model both arms, whose mixture is E[Y|X]: it is often far simpler than E[Y|X] itself."""
    rows, outcome, treated, folds = sample.rows, sample.outcome, sample.treated, sample.folds
    if learner is not None:

        def learn_mean(fold: int, training: np.ndarray) -> Candidates:
            model = seeded(learner, sample.seed).fit(rows.values[training], outcome[training])
            return lambda new: model.predict(new.values)[None]

        return Outcome(Blend.fit(learn_mean, rows, folds, outcome), None)

    blocks = np.array([np.ones_like(treated), treated, 1 - treated])
    arms = Arms(tuple(fit_kernels(rows.take(t), outcome[t], blocks[:, t]) for t in folds.training))

    def learn_contrast(fold: int, training: np.ndarray) -> Candidates:
        return lambda new: arms.predict(fold, new)[1][None]

    def learn_level(fold: int, training: np.ndarray) -> Candidates:
        seen = rows.take(training)
        level, contrast = arms.predict(fold, seen)
        residuals = outcome[training] - level - treated[training] * contrast
        trees = boost(seen, residuals, None, sample.seed + fold)
        return lambda new: arms.predict(fold, new)[0] + np.outer([0, 1], trees(new))

    contrast = Blend.fit(learn_contrast, rows, folds, outcome)
    level = Blend.fit(learn_level, rows, folds, outcome - treated * contrast.held_out)
    return Outcome(level, contrast)


def fit_propensity(sample: Sample, learner: Any) -> Blend:
    """P(T = 1|X), not yet bounded: kernel logistic regression, with and without trees on top."""

    def learn(fold: int, training: np.ndarray) -> Candidates:
        seen, treated = sample.rows.take(training), sample.treated[training]
        if learner is not None:
            model = seeded(learner, sample.seed).fit(seen.values, treated.astype(int))
            return lambda new: model.predict_proba(new.values)[:, 1][None]
        kernels = fit_kernels(seen, treated, np.ones((1, len(seen))), logistic=True)
        trees = boost(seen, treated - expit(kernels.predict(seen)[0]), None, sample.seed + fold)

        def predict(new: Coded) -> np.ndarray:
            smooth = expit(kernels.predict(new)[0])
            return np.array([smooth, smooth + trees(new), np.full(len(new), treated.mean())])

        return predict

    return Blend.fit(learn, sample.rows, sample.folds, sample.treated)


def fit_effect(
    sample: Sample, outcome: Outcome, surprise: np.ndarray, exposure: np.ndarray, learner: Any
) -> Blend:
    """θ by the residual loss (surprise − θ·exposure)², of held-out Y − E[Y|X] and T − p, each (n,)."""

    def learn(fold: int, training: np.ndarray) -> Candidates:
        seen, target, multiplier = (
            sample.rows.take(training),
            surprise[training],
            exposure[training],
        )
        if learner is not None:
            model = seeded(learner, sample.seed)
            model.fit(seen.values, target / multiplier, sample_weight=multiplier**2)
            return lambda new: model.predict(new.values)[None]
        constant = target @ multiplier / (multiplier @ multiplier)
        kernels = fit_kernels(seen, target, multiplier[None])
        residuals = target - multiplier * kernels.predict(seen)[0]
        trees = boost(seen, residuals, multiplier, sample.seed + fold)

        def predict(new: Coded) -> np.ndarray:
            smooth = kernels.predict(new)[0]
            own = [np.full(len(new), constant), smooth, smooth + trees(new)]
            return np.vstack(
                [*own, outcome.contrast.models[fold](new)] if outcome.contrast else own
            )

        return predict

    return Blend.fit(learn, sample.rows, sample.folds, surprise, exposure)
