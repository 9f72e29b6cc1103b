"""The effect of giving every unit the same nudge. No plan is learned, so all units score."""

import numpy as np

from geonudge.effects.interval import Interval
from geonudge.errors import InputError
from geonudge.evidence.stages import prepare
from geonudge.evidence.trial import HeldOut, Trial
from geonudge.nuisance.classified import classified_weight
from geonudge.nuisance.folds import FOLDS
from geonudge.nuisance.outcome import fit_outcome
from geonudge.nuisance.sample import Sample
from geonudge.policy.offers import Menu
from geonudge.policy.rules import Settings


def fixed_effects(
    sample: Sample, nudges: np.ndarray, settings: Settings, seed: int
) -> tuple[list[Interval], np.ndarray]:
    """The cross-fitted effect of each of `nudges` (m, d), and its unsupported share (m,)."""
    if sample.yes_no:
        raise InputError("T holds only 0 and 1. Use gn.OrthogonalLearner for a yes/no treatment.")
    menu = Menu(nudges, np.ones(len(nudges)), False, seed=seed)
    design, lesson, _ = prepare(sample, menu, settings)
    model, state = fit_outcome(lesson, learner=settings.learner), lesson.state
    trials = [
        Trial(design, model.member(k), state, sample.outcome, np.flatnonzero(lesson.folds == k))
        for k in range(FOLDS)
    ]
    held_out, effects = HeldOut(sample, trials, len(sample)), []
    for nudge in nudges:
        everyone = np.broadcast_to(nudge, sample.own.shape)
        if design.lumpy or design.ratio is None:
            alpha = classified_weight(state, everyone, np.arange(len(state)))
        else:
            alpha = design.ratio(state, nudge) - 1
        weighed = [trial.weigh(everyone, alpha[trial.held]) for trial in trials]
        effects.append(held_out.interval(held_out.score(weighed)))
    return effects, 1 - design.allows(state, nudges).mean(axis=1)
