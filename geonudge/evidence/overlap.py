"""How much the treatment varies among like units, and what each covariate explains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from geonudge.evidence.rehearsal import RatioWeight, Rehearsal
from geonudge.evidence.trial import Score
from geonudge.nuisance.folds import thinned
from geonudge.nuisance.sample import Sample

FEWEST_EFFECTIVE = 20
MOST_CLIPPED = 0.02
# The ratio weights may miss this share of the treated units before the value is distrusted.
MOST_MISSED = 0.25
_MOST_CELLS = 2_000_000


@dataclass(frozen=True)
class Explained:
    """Linear shares of variance, for each covariate in `names`.

    Attributes:
        alone: (k, d) of each treatment, by that covariate alone.
        treatment: (k,) of what the other covariates leave of the treatment that it explains best.
        outcome: (k,) of what the treatment and the other covariates leave of the outcome.
    """

    names: list[str]
    alone: np.ndarray
    treatment: np.ndarray
    outcome: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> "Explained":
        rows = thinned(len(sample), max(2000, _MOST_CELLS // (sample.context.shape[1] + 1)))
        table = np.hstack([sample.context[rows], sample.own[rows], sample.outcome[rows, None]])
        table = (table - table.mean(axis=0)) / (table.std(axis=0) + 1e-30)
        gram = table.T @ table / len(rows) + 1e-6 * np.eye(table.shape[1])
        names, sources = list(dict.fromkeys(sample.sources)), np.array(sample.sources)
        groups = [np.flatnonzero(sources == name) for name in names]
        own = np.arange(len(sources), len(gram) - 1)
        alone = [
            (gram[g][:, own] * np.linalg.solve(gram[g][:, g], gram[g][:, own])).sum(axis=0)
            for g in groups
        ]
        treatment = [_partial(gram, np.append(np.arange(len(sources)), t), groups) for t in own]
        outcome = _partial(gram, np.arange(len(gram)), groups)
        return cls(names, np.reshape(alone, (-1, len(own))), np.max(treatment, axis=0), outcome)


def _partial(gram: np.ndarray, columns: np.ndarray, groups: Sequence[np.ndarray]) -> np.ndarray:
    """The partial R² of each group of columns, for the last of `columns` given the others."""
    inverse = np.linalg.inv(gram[columns][:, columns])
    shares = [inverse[-1, g] @ np.linalg.solve(inverse[g][:, g], inverse[g, -1]) for g in groups]
    return np.clip(np.array(shares) / inverse[-1, -1], 0, 0.999)


def overlap(
    rehearsal: Rehearsal,
    score: Score,
    firsts: Sequence[RatioWeight] | None,
    treated: float,
    explained: Explained,
) -> tuple[dict[str, Any], list[str]]:
    """The overlap figures, and why they cannot carry a plan that treats a share `treated`."""
    held_out, state = rehearsal.held_out, rehearsal.state
    weights = 1 + held_out.alpha(score)
    figures: dict[str, Any] = {
        "variance_left": None,
        "consumed_by": None,
        "effective_sample_size": float(weights.sum() ** 2 / (weights @ weights)),
        "held_out_units": len(weights),
        "clipped_share": 0.0,
        "mean_weight": float(weights.mean() - 1),
    }
    if state.usual.size:
        own = state.dose[:, : state.usual.shape[1]]
        left = ((own - state.usual).var(axis=0) / own.var(axis=0)).clip(0, 1)
        figures["variance_left"] = float(left.min())
        if explained.names:
            figures["consumed_by"] = explained.names[explained.alone[:, left.argmin()].argmax()]
    reasons = []
    if firsts:
        mean = held_out.total(held_out.gather([first.alpha for first in firsts]) / len(weights))
        clipped = sum(first.clipped for first in firsts) / max(sum(f.used for f in firsts), 1)
        figures |= {"clipped_share": clipped, "mean_weight": mean.estimate}
        if abs(mean.estimate) > max(MOST_MISSED * treated, 3 * mean.standard_error):
            reasons.append(
                "The held-out units cannot stand for the treated ones: their mean weight is "
                f"{mean.estimate:+.2f}, where it should be near 0. Try smaller nudges."
            )
        if clipped > MOST_CLIPPED:
            reasons.append(
                f"The nudges lead to levels that were rarely observed: {clipped:.0%} of the "
                "weights had to be cut. Try smaller nudges."
            )
    if figures["effective_sample_size"] < min(FEWEST_EFFECTIVE, len(weights) / 4):
        reasons.append(
            f"The estimate rests on the equivalent of {figures['effective_sample_size']:.0f} "
            "held-out units. Try smaller nudges, or give more data."
        )
    return figures, reasons
