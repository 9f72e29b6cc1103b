"""The cross-fitted models of the orthogonal learner: outcome, propensity and effect.

Fitted candidates are partial calls of the functions at the end, so that a learner can be copied
or sent to another process.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from geonudge.nuisance.blends import Blend, Candidates, Folds
from geonudge.nuisance.inputs import seeded
from geonudge.nuisance.kernel_axes import Coded
from geonudge.nuisance.kernels import KernelModel, fit_kernels
from geonudge.nuisance.residual_trees import ResidualTrees

# Constant, kernels, kernels with trees, and the outcome model's own contrast. The last is usually
# the best, since it pools both arms and pays for no held-out errors in its target.
_TRUST_IN_EFFECTS = (0.1, 0.25, 0.1, 0.55)
_HANDFUL = 10


@dataclass(frozen=True)
class Sample:
    """The training rows, with a centred `outcome`, `treated` of 0 and 1, and `clusters`: (n,)."""

    rows: Coded
    outcome: np.ndarray
    treated: np.ndarray
    clusters: np.ndarray
    folds: Folds
    seed: int

    def parts(self) -> Iterator["Part"]:
        """For each fold, what its models learn from."""
        for fold, places in enumerate(self.folds.training):
            check = self.folds.labels[places] == (fold + 1) % len(self.folds.training)
            columns = (self.outcome[places], self.treated[places], self.clusters[places])
            yield Part(fold, places, self.rows.take(places), *columns, check, self.seed)


@dataclass(frozen=True)
class Part:
    """The rows at `places` of a sample. Those marked in `check` are whole clusters."""

    fold: int
    places: np.ndarray
    rows: Coded
    outcome: np.ndarray
    treated: np.ndarray
    clusters: np.ndarray
    check: np.ndarray
    seed: int

    def trees(self, residuals: np.ndarray, multiplier: np.ndarray | None = None) -> ResidualTrees:
        return ResidualTrees.fit(self.rows, residuals, multiplier, self.check, self.seed)


@dataclass(frozen=True)
class Outcome:
    """E[Y|X], as `level` + p·`contrast`. There is no contrast if a learner fits E[Y|X] directly."""

    level: Blend
    contrast: Blend | None


def fit_outcome(sample: Sample, learner: Any) -> Outcome:
    """Model both arms, whose mixture is E[Y|X]: each is often far simpler than the mixture.

    The blocks are what both arms share, what only the treated have, and what only the others have.
    """
    levels: list[Candidates] = []
    contrasts: list[Candidates] = []
    for part in sample.parts():
        if learner is not None:
            model = seeded(learner, sample.seed).fit(part.rows.values, part.outcome)
            levels.append(partial(_plugged, model.predict))
            continue
        blocks = np.array([np.ones_like(part.treated), part.treated, 1 - part.treated])
        arms = fit_kernels(part.rows, part.outcome, blocks, part.clusters)
        residuals = part.outcome - (blocks * arms.predict(part.rows)).sum(axis=0)
        levels.append(partial(_levels, arms, part.trees(residuals)))
        contrasts.append(partial(_contrast, arms))
    contrast = (
        Blend.fit(contrasts, sample.rows, sample.folds, sample.outcome) if contrasts else None
    )
    target = sample.outcome - (sample.treated * contrast.held_out if contrast else 0)
    return Outcome(Blend.fit(levels, sample.rows, sample.folds, target), contrast)


def fit_propensity(sample: Sample, learner: Any) -> Blend:
    """P(T = 1|X), not yet bounded: kernel logistic regression, with and without trees on top."""

    def learn(part: Part) -> Candidates:
        if learner is not None:
            model = seeded(learner, sample.seed).fit(part.rows.values, part.treated.astype(int))
            return partial(_plugged, model.predict_proba)
        ones = np.ones((1, len(part.rows)))
        kernels = fit_kernels(part.rows, part.treated, ones, part.clusters, logistic=True)
        trees = part.trees(part.treated - expit(kernels.predict(part.rows)[0]))
        return partial(_chances, part.treated.mean(), kernels, trees)

    models = [learn(part) for part in sample.parts()]
    return Blend.fit(models, sample.rows, sample.folds, sample.treated)


def fit_effect(
    sample: Sample, outcome: Outcome, surprise: np.ndarray, exposure: np.ndarray, learner: Any
) -> Blend:
    """θ by the loss (surprise − θ·exposure)², of held-out Y − E[Y|X] and T − p, each (n,)."""
    if outcome.contrast and learner is None:
        explained = outcome.contrast.held_out * exposure
        reach = _reach(surprise - explained)
        surprise = surprise.clip(explained - reach, explained + reach)

    def learn(part: Part) -> Candidates:
        target, multiplier = surprise[part.places], exposure[part.places]
        if learner is not None:
            model = seeded(learner, sample.seed)
            model.fit(part.rows.values, target / multiplier, sample_weight=multiplier**2)
            return partial(_plugged, model.predict)
        constant = target @ multiplier / (multiplier @ multiplier)
        kernels = fit_kernels(part.rows, target, multiplier[None], part.clusters)
        trees = part.trees(target - multiplier * kernels.predict(part.rows)[0], multiplier)
        contrast = outcome.contrast.models[part.fold] if outcome.contrast else None
        return partial(_effects, constant, kernels, trees, contrast)

    models = [learn(part) for part in sample.parts()]
    blend = Blend.fit(models, sample.rows, sample.folds, surprise, exposure, _TRUST_IN_EFFECTS)
    if learner is not None:
        return blend
    middle = float(np.median(blend.held_out))
    reach = _reach(blend.held_out - middle)
    return blend.within(middle - reach, middle + reach)


def _reach(deviations: np.ndarray) -> float:
    """A bound that at most a handful of far outliers among `deviations` (n,) exceed.

    Such rows mostly lie at the edge of the data, where a model cannot tell a steep baseline from
    a huge effect. The average effects still count their outcomes in full.
    """
    rank = min(_HANDFUL, len(deviations) // 50 + 1)
    return 2 * float(np.partition(np.abs(deviations), -rank)[-rank])


def _plugged(predict: Callable[[np.ndarray], np.ndarray], rows: Coded) -> np.ndarray:
    """A regressor's only column, or a classifier's last."""
    return np.reshape(predict(rows.values), (len(rows), -1)).T[-1:].astype(float)


def _levels(arms: KernelModel, trees: ResidualTrees, rows: Coded) -> np.ndarray:
    shared, _, untreated = arms.predict(rows)
    return np.array([shared + untreated, shared + untreated + trees.predict(rows)])


def _contrast(arms: KernelModel, rows: Coded) -> np.ndarray:
    _, treated, untreated = arms.predict(rows)
    return (treated - untreated)[None]


def _chances(share: float, kernels: KernelModel, trees: ResidualTrees, rows: Coded) -> np.ndarray:
    smooth = expit(kernels.predict(rows)[0])
    return np.array([np.full(len(rows), share), smooth, smooth + trees.predict(rows)])


def _effects(
    constant: float,
    kernels: KernelModel,
    trees: ResidualTrees,
    contrast: Candidates | None,
    rows: Coded,
) -> np.ndarray:
    smooth = kernels.predict(rows)[0]
    own = [np.full(len(rows), constant), smooth, smooth + trees.predict(rows)]
    return np.vstack([*own, contrast(rows)] if contrast else own)
