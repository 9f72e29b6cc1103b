"""How each method turns fitted nuisances into a rule for new units."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from geonudge.effects.correction import Correction, pseudo_outcomes
from geonudge.effects.gains import DirectGains, GainModel, Targets, View
from geonudge.effects.proposal import Rule
from geonudge.effects.yes_no import yes_no_targets
from geonudge.errors import InputError
from geonudge.nuisance.design import Design
from geonudge.nuisance.folds import thinned
from geonudge.nuisance.ground import Ground
from geonudge.nuisance.outcome import Lesson, OutcomeModel
from geonudge.nuisance.ratio import Odds
from geonudge.nuisance.state import State
from geonudge.policy.bottleneck import Bottleneck
from geonudge.policy.offers import Menu, allowed
from geonudge.policy.paper import MeanNudge, MeanRule

METHODS = ("smoothed", "paper", "bottleneck")
# The most gains (units × atoms) that the outcome model computes to teach the gain model.
MOST_TAUGHT = 600_000
MOST_TAUGHT_BY_TREES = 20_000


@dataclass(frozen=True)
class Settings:
    """How to learn. `learner` is the user's own outcome model."""

    method: str = "smoothed"
    ratio: str = "midpoint"
    support: bool = True
    view: View = field(default_factory=View)
    learner: Any = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"method is {self.method!r}. Use one of {', '.join(METHODS)}.")
        able = all(hasattr(self.learner, name) for name in ("fit", "predict", "get_params"))
        if self.learner is not None and (not able or isinstance(self.learner, type)):
            raise InputError(
                f"outcome_model is {self.learner!r}. Give a scikit-learn-style regressor, such as "
                "HistGradientBoostingRegressor()."
            )


@dataclass(frozen=True)
class Nuisances:
    """A stage's fitted models, and the `lesson` whose outcomes they learned from."""

    design: Design
    model: OutcomeModel
    lesson: Lesson


def fit_rule(
    nuisances: Nuisances,
    everyone: State,
    menu: Menu,
    settings: Settings,
    earlier: Callable[[], Rule] | None,
) -> Rule:
    """The rule of `settings.method`. `everyone` may hold units whose outcomes are held out.

    `earlier` gives the last stage's rule to go on from. It is asked late, as it may have to wait.
    """
    design, model = nuisances.design, nuisances.model
    moves = isinstance(design.space, Ground)
    view = replace(settings.view, extras=model.extras)
    # Trees are far slower to ask than the networks.
    most = min(_most_units(menu), MOST_TAUGHT_BY_TREES) if model.learners else _most_units(menu)
    pupils = everyone.take(thinned(len(everyone), most))

    def taught(targets: Targets) -> GainModel:
        lesson, rule = nuisances.lesson, earlier() if earlier else None
        last = rule.gains if isinstance(rule, MeanRule | Bottleneck) else rule
        start = last if isinstance(last, GainModel) and last.view.extras is view.extras else None
        return GainModel.fit(pupils, targets, view, start, lesson.seed, lesson.device)

    def gains() -> Rule:
        if moves:
            return DirectGains(model.stored(), menu.atoms)
        return taught(_targets(nuisances, pupils, menu.atoms))

    if settings.method == "smoothed":
        return gains()
    _check_method(settings.method, design, everyone, menu)
    lesson = nuisances.lesson.take(thinned(len(nuisances.lesson.outcome), _most_units(menu)))
    pseudo = pseudo_outcomes(design, model, lesson, menu.atoms)
    if moves:
        pseudo[~allowed(design, menu, lesson.state, menu.atoms).T] = np.nan
    # φ is unbiased given X alone, so these policies may not read T. Moves have no ratio: their φ is
    # the outcome model's own gain, and the best move depends on where the unit stands.
    blind = replace(view, treatment=moves)
    if settings.method == "bottleneck":
        return Bottleneck.fit(lesson, blind, pseudo, menu, gains())
    nudge = MeanNudge.fit(lesson, blind, pseudo, menu)
    if moves:
        return MeanRule(nudge, model.stored())
    return MeanRule(nudge, taught(Targets.of(model, pupils, nudge(pupils)[None])))


def _most_units(menu: Menu) -> int:
    return MOST_TAUGHT // int(np.clip(len(menu.atoms), 8, 40))


def _check_method(method: str, design: Design, state: State, menu: Menu) -> None:
    remedy = "Use the method 'smoothed'."
    if isinstance(design.ratio, Odds):
        raise InputError(f"The method {method!r} needs amounts, not a yes/no treatment. {remedy}")
    if state.treatment.shape[1] > menu.atoms.shape[1]:
        raise InputError(f"The method {method!r} assumes that there is no spillover. {remedy}")
    if method == "bottleneck" and menu.beta == 0:
        raise InputError("beta is 0, which removes the bottleneck. Give a positive one, or none.")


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
