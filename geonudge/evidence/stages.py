"""Learning in ordered stages, so that every score comes from blocks that its plan never saw."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace

import numpy as np

from geonudge.effects.proposal import Rule
from geonudge.nuisance.design import Design
from geonudge.nuisance.folds import FEWEST_UNITS, FOLDS, Order
from geonudge.nuisance.outcome import Lesson, OutcomeModel, fit_networks, fit_outcome
from geonudge.nuisance.sample import Sample
from geonudge.nuisance.threads import helpers
from geonudge.policy.offers import Menu
from geonudge.policy.rules import Nuisances, Settings, fit_rule

Report = Callable[[int, int], None]


@dataclass(frozen=True)
class Stage:
    """Models built wholly from earlier blocks, and the rows `held` out to score them.

    `controls` holds, for each control outcome, what the covariates leave of it on those rows.
    """

    held: np.ndarray
    outcome: OutcomeModel
    rule: Rule
    controls: dict[str, np.ndarray]


@dataclass(frozen=True)
class Fitted:
    """The final `rule`, fitted on all units, and the `stages` that stand for it in the evidence."""

    design: Design
    rule: Rule
    stages: list[Stage]


def prepare(sample: Sample, menu: Menu, settings: Settings) -> tuple[Design, Lesson, Order]:
    """Check the sample, deal its blocks, and learn the treatment's side."""
    order = Order.deal(sample.blocks[0], menu.seed)
    sample.check()
    design = Design.fit(
        sample,
        menu.atoms,
        order.folds,
        ratio=settings.ratio,
        support=settings.support,
        seed=menu.seed,
        device=settings.device,
    )
    state = design.observe(sample.treatment, sample.context)
    lesson = Lesson(
        state,
        sample.outcome,
        order.folds,
        sample.blocks[0],
        sample.layout,
        menu.seed,
        settings.device,
    )
    return design, lesson, order


def learn(
    sample: Sample, menu: Menu, settings: Settings, report: Report = lambda done, total: None
) -> Fitted:
    """Fit a rule on more and more blocks, each time going on from the last fit."""
    design, everything, order = prepare(sample, menu, settings)
    model: OutcomeModel | None = None
    models, rules = [], list[Future[Rule]]()
    # A stage's rule is taught while the next stage's outcome model learns.
    with helpers(2) as pool:
        controls = [
            pool.submit(_controls, sample, everything, order, at) for at in range(order.last)
        ]
        for stage in range(order.last + 1):
            report(stage + 1, order.last + 2)
            rows = np.flatnonzero(order.stages <= stage)
            lesson = everything.take(rows) if stage < order.last else everything
            model = fit_outcome(lesson, model, settings.learner)
            given = Nuisances(design, model, lesson), everything.state, menu, settings
            rules.append(pool.submit(fit_rule, *given, rules[-1].result if rules else None))
            models.append(model.stored())
        stages = [
            Stage(
                np.flatnonzero(order.stages == at + 1),
                models[at],
                rules[at].result(),
                left.result(),
            )
            for at, left in enumerate(controls)
        ]
        return Fitted(design, rules[-1].result(), stages)


def _controls(
    sample: Sample, everything: Lesson, order: Order, stage: int
) -> dict[str, np.ndarray]:
    training, held = order.stages <= stage, np.flatnonzero(order.stages == stage + 1)
    return {
        name: _unexplained(replace(everything, outcome=values), training, held)
        for name, values in sample.controls.items()
    }


def _unexplained(control: Lesson, training: np.ndarray, held: np.ndarray) -> np.ndarray:
    """A control outcome less its prediction from covariates alone; 0 where it is missing."""
    blind = replace(control, state=replace(control.state, dose=control.state.dose[:, :0]))
    lesson = blind.take(np.flatnonzero(training & ~np.isnan(control.outcome)))
    if np.bincount(lesson.folds, minlength=FOLDS).min() < FEWEST_UNITS // 8:
        return np.zeros(len(held))
    return np.nan_to_num(control.outcome[held] - fit_networks(lesson)(blind.state.take(held)))
