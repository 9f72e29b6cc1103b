"""Checks that must find nothing: a placebo treatment, control outcomes, and spillover."""

from collections.abc import Sequence

import numpy as np

from geonudge.effects.interval import Interval
from geonudge.effects.spillover import disc, neighbours_mean
from geonudge.evidence.rehearsal import Rehearsal
from geonudge.evidence.trial import Score
from geonudge.nuisance.layout import REACH

_NEIGHBOURS = disc(REACH, (1, 1))


def stands_out(interval: Interval, widths: float) -> bool:
    """Whether the estimate lies more than `widths` half-widths of its 95% interval from 0."""
    return abs(interval.estimate) > widths * (interval.high - interval.estimate)


def placebo(rehearsal: Rehearsal, score: Score) -> Interval:
    """The plan's value had the treatment been that of units a third of the way across the map.

    Each weight moves with its treatment, whole blocks together, and meets an outcome that this
    treatment cannot have caused. A value here comes from trends that span the map.
    """
    held_out, sample = rehearsal.held_out, rehearsal.sample
    rows = held_out.rows[np.lexsort((held_out.rows, sample.blocks[0, held_out.rows]))]
    weights = np.zeros(len(sample))
    weights[rows] = np.roll(score.weights[rows], len(rows) // 3)
    left = [
        sample.outcome[trial.held] - trial.model(trial.state.take(trial.held).typical())
        for trial in rehearsal.trials
    ]
    return held_out.total(weights * held_out.gather([values - values.mean() for values in left]))


def control_residual(rehearsal: Rehearsal, name: str) -> np.ndarray:
    """What the covariates leave (n,) of the control outcome `name`, scaled up for its gaps."""
    held_out = rehearsal.held_out
    known = ~np.isnan(rehearsal.sample.controls[name][held_out.rows])
    left = held_out.gather([stage.controls[name] for stage in rehearsal.fitted.stages])
    return left / max(float(known.mean()), 1e-9)


def spillover(rehearsal: Rehearsal) -> Interval | None:
    """The outcome's slope in the neighbours' mean treatment, beyond what the model knows.

    Spillover often falls on a few assets, so the slope is also taken with weight on the pixels
    whose predicted outcome is unusual. The clearest slope counts, also among several treatments.
    None for rows, and if the study models it.
    """
    sample, held_out, trials = rehearsal.sample, rehearsal.held_out, rehearsal.trials
    if sample.layout is None or sample.kernel is not None:
        return None
    images = sample.layout.image(rehearsal.state.dose.T)
    unusual = held_out.gather([(t.predicted - t.predicted.mean()) ** 2 for t in trials])
    slopes = []
    for around in sample.layout.rows(neighbours_mean(images, _NEIGHBOURS)):
        novel = held_out.gather([trial.unexplained(around[trial.held]) for trial in trials])
        for probe in (novel, novel * unusual):
            slopes.append(held_out.total(probe * held_out.residual / (probe @ novel + 1e-300)))
    return max(slopes, key=lambda slope: abs(slope.estimate) / (slope.standard_error + 1e-300))


def spillover_gain(rehearsal: Rehearsal, plans: Sequence[np.ndarray], score: Score) -> float:
    """What spillover adds to the `score` of each stage's nudges (n, d), as a rough figure.

    The score takes a nudge to come with the neighbours' treatment that goes with it in the data,
    where the plan brings its own. The gap is valued at slopes like those of `spillover`.
    """
    layout, state, held_out = rehearsal.sample.layout, rehearsal.state, rehearsal.held_out
    assert layout is not None

    def around(values: np.ndarray) -> np.ndarray:
        return layout.rows(neighbours_mean(layout.image(values.T), _NEIGHBOURS))

    predicted = rehearsal.trials[-1].model(state.typical())
    unusual = (predicted - predicted.mean()) ** 2
    kinds = np.array([np.ones(len(state)), unusual / (unusual.mean() + 1e-300)])
    observed = around(state.dose - state.usual)
    novel = [
        held_out.gather([trial.unexplained(values[trial.held]) for trial in rehearsal.trials])
        for values in around(state.dose)
    ]
    probes = (np.array(novel)[:, None] * kinds).reshape(-1, len(state))
    slopes = np.linalg.lstsq(probes.T, held_out.residual)[0]
    nudges = np.average(plans, 0, [len(trial.held) for trial in rehearsal.trials])
    brought = around(nudges) / max(rehearsal.terms.eligible.sum(), 1)
    return float(slopes @ ((brought - score.weights * observed) @ kinds.T).ravel())
