"""How each method turns fitted nuisances into a rule for new units."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from geonudge.effects.correction import Correction
from geonudge.effects.gains import DirectGains, GainModel, Targets, View
from geonudge.effects.proposal import Rule
from geonudge.effects.yes_no import yes_no_targets
from geonudge.nuisance.design import Design
from geonudge.nuisance.folds import thinned
from geonudge.nuisance.ground import Ground
from geonudge.nuisance.outcome import Lesson, OutcomeModel
from geonudge.nuisance.ratio import Odds
from geonudge.nuisance.state import State
from geonudge.policy.offers import Menu

# The most gains (units × atoms) that the outcome model computes to teach the gain model.
MOST_TAUGHT = 600_000


@dataclass(frozen=True)
class Settings:
    """How to learn. `learner` is the user's own outcome model."""

    method: str = "smoothed"
    ratio: str = "midpoint"
    support: bool = True
    view: View = field(default_factory=View)
    learner: Any = None
    device: str = "cpu"


@dataclass(frozen=True)
class Nuisances:
    """A stage's fitted models, and the `lesson` whose outcomes they learned from."""

    design: Design
    model: OutcomeModel
    lesson: Lesson


def fit_rule(
    nuisances: Nuisances, everyone: State, menu: Menu, settings: Settings, earlier: Rule | None
) -> Rule:
    """The rule of `settings.method`. `everyone` may hold units whose outcomes are held out."""
    if isinstance(nuisances.design.space, Ground):
        return DirectGains(nuisances.model.stored(), menu.atoms)
    lesson = nuisances.lesson
    pupils = everyone.take(
        thinned(len(everyone), MOST_TAUGHT // int(np.clip(len(menu.atoms), 8, 40)))
    )
    start = earlier if isinstance(earlier, GainModel) else None
    targets = _targets(nuisances, pupils, menu.atoms)
    return GainModel.fit(pupils, targets, settings.view, start, lesson.seed, lesson.device)


def _targets(nuisances: Nuisances, pupils: State, atoms: np.ndarray) -> Targets:
    design, model, lesson = nuisances.design, nuisances.model, nuisances.lesson
    if isinstance(design.ratio, Odds):
        return yes_no_targets(model, lesson, pupils)
    targets = Targets.of(model, pupils, atoms)
    # The ratio is of the own treatment alone, and smooth, so it cannot correct these.
    if targets.slopes.size or design.lumpy:
        return targets
    correction = Correction.fit(design, model, lesson, atoms)
    return replace(targets, gains=targets.gains + correction(pupils)) if correction else targets
