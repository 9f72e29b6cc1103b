"""Checks that must find nothing: a placebo treatment, and control outcomes."""

import numpy as np

from geonudge.effects.interval import Interval
from geonudge.evidence.rehearsal import Rehearsal
from geonudge.evidence.trial import Score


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
