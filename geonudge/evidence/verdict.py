"""All the evidence on a plan, and whether it is enough."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from geonudge.effects.interval import Interval
from geonudge.evidence import controls
from geonudge.evidence.overlap import Explained, overlap
from geonudge.evidence.rehearsal import Rehearsal
from geonudge.evidence.rivals import Rivals
from geonudge.evidence.sensitivity import Sensitivity
from geonudge.evidence.spillover import Neighbours
from geonudge.evidence.trial import Score
from geonudge.nuisance.layout import SPILLOVER_RADII
from geonudge.nuisance.threads import in_pairs
from geonudge.policy.limits import Limits

# A control fails when it is this many half-widths from 0, and this large beside the plan's effect.
# At one half-width, sound plans would fail each control once in twenty times.
CONTROL_WIDTHS, CONTROL_SIZE = 1.4, 0.15
SPILLOVER_WIDTHS = 1.7
# The least standard error of what unmodelled spillover adds, as a share of it.
SPILLOVER_ERROR = 0.4
# The map is not quite the plan that was tested. Their gap, times this, is a further error.
DRIFT_ERROR = 1.5
LITTLE_VARIANCE = 0.1
_RIVALS = {
    "random": "Choosing at random",
    "highest_outcome": "Treating the highest predicted outcome first",
    "highest_treatment": "Treating the highest current treatment first",
    "drawn": "The plan you drew",
}


@dataclass
class Assessment:
    """A plan's held-out `effect`, in the outcome's units and sign, and what else was found.

    `reasons` say why the plan is inconclusive; `notes` do not change the verdict.
    """

    effect: Interval
    evidence: dict[str, Any] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        return "inconclusive" if self.reasons else "supported"


def assess(
    rehearsal: Rehearsal,
    limits: Limits,
    sign: int = 1,
    drawn: np.ndarray | None = None,
    scale: float = 1.0,
) -> Assessment:
    """Score the plan under `limits`, and run every check.

    `sign` is −1 if the user's outcome is to fall. `drawn` (n, d) is a plan to compare with.
    The value of the plan, and of the rules that spend as much, is multiplied by `scale`.
    """
    menu, terms, held_out = rehearsal.menu, rehearsal.terms, rehearsal.held_out
    *decisions, final = in_pairs(lambda offer: rehearsal.decide(offer, limits), rehearsal.offers)
    firsts = rehearsal.ratio_weights(decisions)
    plans = [decision.offer.nudges(decision.choice, menu.atoms) for decision in decisions]
    whole = rehearsal.score(plans, firsts)
    score = whole.times(scale)
    gain = held_out.interval(score)
    level = held_out.by_block_size(score).index(gain)
    blocks = {"count": held_out.block_counts[level], "size_m": rehearsal.sample.block_sizes[level]}
    found = Assessment(gain.times(sign), {"blocks": blocks})
    drift = found.evidence["drift"] = scale * rehearsal.drift(decisions, final)
    gain = _check_controls(found, rehearsal, score, gain, sign).widened(DRIFT_ERROR * drift)
    if (neighbours := Neighbours.of(rehearsal)) and _spills_over(found, neighbours.slope(), sign):
        gain = _with_spillover(found, gain, neighbours.added(plans, whole).times(scale), sign)
    found.effect = gain.times(sign)

    explained = Explained.of(rehearsal.sample)
    treated = float(np.mean([np.mean(decision.choice >= 0) for decision in decisions]))
    found.evidence["overlap"], reasons = overlap(rehearsal, whole, firsts, treated, explained)
    found.reasons += reasons
    supported = decisions[0].offer.allowed.any(axis=0).sum() / max(terms.eligible.sum(), 1)
    helpful = bool(treated or (decisions[0].offer.units(terms).gains > 0).any())
    _check_gain(found, gain, treated, supported, helpful)

    alpha = score.weights[held_out.rows] * len(held_out.rows)
    sensitivity = Sensitivity.of(found.effect.estimate, held_out.residual[held_out.rows], alpha)
    found.evidence["sensitivity"] = sensitivity.figures(explained)
    if rehearsal.matches:
        found.notes.append(
            "Place matters in ways that the models miss: like points near one another share their "
            "errors. The interval is wider for it, and the estimate may still be too hopeful. "
            "Add `surroundings` that tell neighbourhoods apart."
        )
    if supported:
        rivals = Rivals(rehearsal, sign)
        price = terms.area if limits.money is None else terms.cost
        found.evidence["comparisons"] = rivals.comparisons(decisions, price, drawn, scale)
        found.evidence["curves"] = rivals.curves(decisions)
        found.notes += [
            f"{_RIVALS[name]} does as well as this plan, as far as the held-out data can tell."
            for name, comparison in found.evidence["comparisons"].items()
            if comparison["as_good"] and not found.reasons
        ]
    return found


def _check_gain(
    found: Assessment, gain: Interval, treated: float, supported: float, helpful: bool
) -> None:
    figures, effect = found.evidence["overlap"], found.effect
    place = 0
    if figures["consumed_by"] is not None and figures["variance_left"] < LITTLE_VARIANCE:
        found.notes.append(
            f"The covariates leave only {figures['variance_left']:.1%} of the treatment's "
            f"variance; {figures['consumed_by']!r} takes the most. If it measures the treatment "
            "itself, remove it."
        )
    if not supported:
        reason = (
            "No eligible unit has a nudge that the data support and the bounds allow. "
            "Try smaller nudges, and check the bounds and masks."
        )
    elif not helpful:
        reason = "The held-out plan treats nothing: no nudge is predicted to help."
    elif not treated:
        reason = (
            "The limits leave no room to treat anything, so there is no plan to test. Raise the "
            "budget or the zones' caps, or lower any `projects.min_area` or `gamma`."
        )
    elif gain.low <= 0:
        # A failed control says more than an interval that it puts in doubt.
        results = found.evidence["controls"]
        place = sum(not results[name]["passed"] for name in results.keys() - {"shuffled_image"})
        reason = (
            f"On held-out data the plan changes the outcome by {effect.estimate:+.3g}, and its 95% "
            f"interval, {effect.low:+.3g} to {effect.high:+.3g}, does not show a gain."
        )
    else:
        return
    found.reasons.insert(place, reason)


def _check_controls(
    found: Assessment, rehearsal: Rehearsal, score: Score, gain: Interval, sign: int
) -> Interval:
    """Record the controls. Returns the gain that counts: what lies beyond the shuffled image's."""
    held_out, sample = rehearsal.held_out, rehearsal.sample
    results: dict[str, Any] = found.evidence.setdefault("controls", {})

    def record(name: str, value: Interval, scale: float, failure: str) -> None:
        large = abs(value.estimate) > CONTROL_SIZE * abs(gain.estimate) * scale
        failed = large and controls.stands_out(value, CONTROL_WIDTHS)
        results[name] = value.to_dict() | {"passed": not failed}
        found.reasons += [failure.format(value.estimate)] * failed

    record(
        "placebo",
        controls.placebo(rehearsal, score).times(sign),
        1,
        "A placebo failed: with the treatment shifted to other units, the plan still shows an "
        "effect of {:+.3g}. A trend that the covariates miss may be at work; add it to them.",
    )
    alone = replace(score, gains=0 * score.gains)
    if "negative_control" in sample.controls:
        left = controls.control_residual(rehearsal, "negative_control")
        record(
            "negative_control",
            held_out.interval(alone, left),
            left.std() / (held_out.residual.std() + 1e-300),
            "The negative control failed: the plan seems to change it by {:+.3g}, which it cannot. "
            "Something that the covariates miss drives both it and the treatment.",
        )
    if "shuffled_image" in sample.controls:
        left = controls.control_residual(rehearsal, "shuffled_image")
        arithmetic = held_out.interval(alone, left)
        if arithmetic.estimate > 0:
            whole, gain = found.effect, held_out.interval(score, held_out.residual - left)
            found.effect = gain.times(sign)
            (found.notes if gain.low > 0 else found.reasons).append(
                f"The outcome shares an image with the treatment. Of the plan's apparent effect of "
                f"{whole.estimate:+.3g}, arithmetic alone gives {sign * arithmetic.estimate:+.3g}, "
                "as shuffling the later image shows. The verdict counts only the rest; the effect "
                "map, the curves and the comparisons include it."
            )
        passed = arithmetic.estimate <= 0 or gain.low > 0
        results["shuffled_image"] = arithmetic.times(sign).to_dict() | {"passed": passed}
    return gain


def _spills_over(found: Assessment, slope: Interval, sign: int) -> bool:
    detected = controls.stands_out(slope, SPILLOVER_WIDTHS)
    found.evidence["spillover"] = slope.times(sign).to_dict() | {"detected": detected}
    return detected


def _with_spillover(found: Assessment, gain: Interval, extra: Interval, sign: int) -> Interval:
    """`extra` is rough, so it can lower the gain that is shown, but never raise it."""
    added = extra.estimate
    found.evidence["spillover"]["effect"] = sign * added
    found.notes.append(
        "The data show spillover: the neighbours' treatment predicts a pixel's outcome. It changes "
        f"this plan's effect by roughly {sign * added:+.2g}, counting what reaches up to "
        f"{max(SPILLOVER_RADII)} pixels. The "
        "interval allows for that; the effect map, the curves and the comparisons do not. The plan "
        "counts only a pixel's own treatment, so it may be far from the best. "
        "Add `spillover: {radius: ...}` to count both."
    )
    estimate, low, high = (end + added for end in (gain.estimate, gain.low, gain.high))
    moved = Interval(estimate, low, high, gain.standard_error).widened(
        max(SPILLOVER_ERROR * abs(added), extra.standard_error)
    )
    return moved if added < 0 else replace(moved, estimate=gain.estimate, low=gain.low)
