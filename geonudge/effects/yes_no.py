"""θ(X) of a yes/no treatment, as the target of a gain model with one atom."""

from dataclasses import replace

import numpy as np

from geonudge.effects.gains import Targets
from geonudge.nuisance.folds import FOLDS, thinned
from geonudge.nuisance.outcome import Lesson, OutcomeModel
from geonudge.nuisance.state import State

MOST_ROWS = 10_000
# Before the data speak, each of the two teachers is given half of the weight, give or take this.
WEIGHT_SD = 0.3


def yes_no_targets(model: OutcomeModel, lesson: Lesson, pupils: State) -> Targets:
    """The orthogonal learner's θ and the outcome model's, averaged by held-out residual loss."""
    from geonudge.effects.orthogonal import FEWEST_IN_ARM, OrthogonalLearner

    targets = Targets.of(model, _at(pupils, 0), np.ones((1, 1)))
    lesson = lesson.take(thinned(len(lesson.outcome), MOST_ROWS))
    state, folds = lesson.state, lesson.folds
    treated = state.treatment[:, 0]
    arms = np.bincount(2 * folds + treated.astype(int), minlength=2 * FOLDS)
    if arms.min() < FEWEST_IN_ARM or not state.context.size:
        return targets
    learner = OrthogonalLearner(seed=lesson.seed)
    # This is a helper thread, which is capped already and must not search the loaded libraries.
    learner._fit(lesson.outcome, treated, state.context, lesson.blocks)
    untreated, effect = (model.out_of_fold(_at(state, arm), folds) for arm in (0, 1))
    effect -= untreated
    residual = lesson.outcome - untreated - effect * treated
    step = (learner.held_out_.effect - effect) * (treated - state.usual[:, 0])
    doubt = residual.var() / WEIGHT_SD**2
    weight = np.clip((residual @ step + doubt / 2) / (step @ step + doubt), 0, 1)
    other = Targets.of_refits(learner.effect_by_fold(pupils.context)[..., None])
    return replace(
        targets,
        gains=(1 - weight) * targets.gains + weight * other.gains,
        spread=(1 - weight) * targets.spread + weight * other.spread,
    )


def _at(state: State, arm: int) -> State:
    return state.nudged(arm - state.treatment[:, :1])
