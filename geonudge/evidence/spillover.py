"""Spillover that a study leaves out: whether the held-out data show it, and what it adds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geonudge.effects.interval import Interval
from geonudge.effects.spillover import disc, neighbours_mean
from geonudge.evidence.rehearsal import Rehearsal
from geonudge.evidence.trial import Score
from geonudge.nuisance.layout import SPILLOVER_RADII


@dataclass(frozen=True)
class Neighbours:
    """A raster's held-out residuals, beside the neighbours' mean treatment at several radii.

    Attributes:
        means: (radii, d, n) of the treatment less its usual value, which the models know already.
        novel: (radii, d, n) what the models' features leave of those; 0 off the held rows.
    """

    rehearsal: Rehearsal
    means: np.ndarray
    novel: np.ndarray

    @classmethod
    def of(cls, rehearsal: Rehearsal) -> "Neighbours | None":
        """None for rows, and if the study models spillover."""
        if rehearsal.sample.layout is None or rehearsal.sample.kernel is not None:
            return None
        gather, trials = rehearsal.held_out.gather, rehearsal.trials
        means = _around(rehearsal, rehearsal.state.dose - rehearsal.state.usual)
        novel = [
            gather([trial.unexplained(values[trial.held]) for trial in trials])
            for values in np.concatenate(means)
        ]
        return cls(rehearsal, means, np.reshape(novel, means.shape))

    def slope(self) -> Interval:
        """The outcome's clearest slope in a mean, among the radii and the treatments.

        Spillover often falls on a few assets, so each slope is also taken with weight on the pixels
        whose predicted outcome is unusual.
        """
        held_out, trials = self.rehearsal.held_out, self.rehearsal.trials
        unusual = held_out.gather([(t.predicted - t.predicted.mean()) ** 2 for t in trials])
        slopes = [
            held_out.total(probe * held_out.residual / (probe @ novel + 1e-300))
            for novel in np.concatenate(self.novel)
            for probe in (novel, novel * unusual)
        ]
        return max(slopes, key=lambda slope: abs(slope.estimate) / (slope.standard_error + 1e-300))

    def added(self, plans: Sequence[np.ndarray], score: Score) -> Interval:
        """What spillover adds to the `score` of each stage's nudges (n, d), as a rough figure.

        The score takes a nudge to come with the neighbours' treatment that goes with it in the
        data, where the plan brings its own. The gap is valued at the residuals' slopes.
        """
        rehearsal, state = self.rehearsal, self.rehearsal.state
        held_out, predicted = rehearsal.held_out, rehearsal.trials[-1].model(state.typical())
        unusual = (predicted - predicted.mean()) ** 2
        kinds = np.array([np.ones(len(state)), unusual / (unusual.mean() + 1e-300)])
        nudges = np.average(plans, 0, [len(trial.held) for trial in rehearsal.trials])
        brought = _around(rehearsal, nudges) / max(rehearsal.terms.eligible.sum(), 1)
        gaps = (brought - score.weights * self.means) @ kinds.T
        probes = (self.novel[:, :, None] * kinds).reshape(-1, len(state))
        weights = np.linalg.lstsq(probes @ probes.T, gaps.ravel())[0] @ probes
        return held_out.total(weights * held_out.residual)


def _around(rehearsal: Rehearsal, values: np.ndarray) -> np.ndarray:
    """The neighbours' means (radii, d, n) of `values` (n, d)."""
    layout = rehearsal.sample.layout
    assert layout is not None
    images = layout.image(values.T)
    return np.array(
        [layout.rows(neighbours_mean(images, disc(r, (1, 1)))) for r in SPILLOVER_RADII]
    )
