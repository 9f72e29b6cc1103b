"""Each piece of evidence, explained for a planner who is no statistician, with its chart."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from geonudge.outputs.charts import OTHER_COLOUR, PLAN_COLOUR, Bar, Bars, Line, Lines
from geonudge.outputs.legends import Summary, outcome_units
from geonudge.outputs.numerals import count, number, percent, span
from geonudge.outputs.verdict import is_complete, unit_word

State = Literal["passed", "failed", "caution"]

# Okabe and Ito's colours. The dashes tell the rules apart in black and white.
_RULES = {
    "plan": ("This plan", PLAN_COLOUR, "solid"),
    "random": ("At random", OTHER_COLOUR, "dotted"),
    "highest_outcome": ("Highest predicted outcome first", "#d55e00", "dashed"),
    "highest_treatment": ("Highest treatment first", "#009e73", "dashdot"),
    "drawn": ("The plan you drew", "#cc79a7", "dashed"),
}
_CONTROLS = {
    "placebo": (
        "Does a fake treatment show an effect?",
        "The treatment was shifted to other places or rows, where it cannot have caused anything, "
        "and the estimate was repeated. An effect here would point to a hidden trend.",
    ),
    "negative_control": (
        "Does it seem to change what it cannot?",
        "The estimate was repeated on an outcome that the treatment cannot affect. An effect here "
        "would point to a hidden common cause.",
    ),
    "shuffled_image": (
        "Is the effect only arithmetic?",
        "The outcome is computed in part from the same image as the treatment. It was recomputed "
        "with the later image shuffled. An effect that survives comes from the formula and not "
        "from the ground.",
    ),
}


@dataclass(frozen=True)
class Finding:
    """A question, its answer for this study, and how to read it. Only tests have a `state`."""

    question: str
    answer: str
    explanation: str
    chart: Lines | Bars | None
    state: State | None = None


def gain_curve(summary: Summary) -> Lines | None:
    """Gain against spend, for the plan and the simple rules."""
    curves = _evidence(summary, "curves")
    rules = [rule for rule in _RULES if curves.get("rules", {}).get(rule)]
    if not rules:
        return None
    lines = tuple(
        Line(*_rule(summary, rule), _gain(summary, curve["estimate"]), *_gain_band(summary, curve))
        for rule, curve in ((rule, curves["rules"][rule]) for rule in rules)
    )
    x_label = f"Share of eligible {unit_word(summary)}s treated"
    spent = (summary.get("spend") or {}).get("share") or None
    shares = np.array(curves["share"], float)
    return Lines(shares, lines, x_label, _gain_label(summary), spent, "This plan's spend")


def findings(summary: Summary) -> list[Finding]:
    """Whatever evidence the summary holds, most decisive first."""
    parts = (_value, _comparisons, _controls, _overlap, _sensitivity, _spillover, _stability)
    return [finding for part in parts for finding in part(summary)]


def _value(summary: Summary) -> Iterator[Finding]:
    if not is_complete(summary.get("effect")):
        return
    bar = _gain_bar(summary, summary["effect"], *_rule(summary, "plan")[:2])
    explanation = (
        "The plan was scored on data that played no part in making it. The bar is the 95% "
        "interval: the range of values that these data leave plausible."
    )
    if size := _evidence(summary, "blocks").get("size_m"):
        explanation += (
            " Neighbours are alike, so the interval counts blocks and not single places: "
            f"{count(_evidence(summary, 'blocks').get('count'))} blocks, {count(size)} m across."
        )
    state: State = "passed"
    answer = "Yes: the whole interval lies on the side of a gain."
    if bar.low <= 0:
        state, answer = "failed", "Not clearly: the data leave room for no gain, or for a loss."
    elif summary["verdict"] != "supported":
        state, answer = "caution", "It seems to, but other evidence says not to trust the estimate."
    question = "Does the plan help, on data it never saw?"
    yield Finding(question, answer, explanation, Bars((bar,), _gain_label(summary)), state)


def _comparisons(summary: Summary) -> Iterator[Finding]:
    rivals = {
        _RULES[rule][0]: rival
        for rule, rival in _evidence(summary, "comparisons").items()
        if rival and is_complete(rival.get("difference"))
    }
    if not rivals:
        return
    as_good = [f"“{label}”" for label, rival in rivals.items() if rival.get("as_good")]
    bars = tuple(_gain_bar(summary, rival["difference"], label) for label, rival in rivals.items())
    yield Finding(
        "Would a simple rule do as well?",
        f"Possibly: the plan is not shown to beat {' or '.join(as_good)}."
        if as_good
        else "No: the plan does better than each rule tried.",
        "Each rule was given the same budget and scored on the same data. A bar wholly to the "
        "right of zero means that the plan does better than that rule.",
        Bars(bars, f"The plan's lead over the rule ({outcome_units(summary)})"),
        "caution" if as_good else "passed",
    )


def _controls(summary: Summary) -> Iterator[Finding]:
    for name, control in _evidence(summary, "controls").items():
        if not is_complete(control):
            continue
        bars = [Bar(name.replace("_", " ").capitalize(), *_ends(control))]
        label = "Change in the control outcome, in its own units"
        if name != "negative_control":
            label = f"Change in {summary['outcome']['name']} ({outcome_units(summary)})"
            if is_complete(summary.get("effect")):
                bars.insert(
                    0, Bar(_rule(summary, "plan")[0], *_ends(summary["effect"]), PLAN_COLOUR)
                )
        question, explanation = _CONTROLS[name]
        yield Finding(
            question,
            _control_answer(name, control),
            explanation,
            Bars(tuple(bars), label),
            "passed" if control["passed"] else "failed",
        )


def _control_answer(name: str, control: Summary) -> str:
    if name == "shuffled_image":
        rest = "The plan's gain lies beyond it." if control["passed"] else "No clear gain is left."
        return f"Arithmetic alone gives {span(control)}. {rest}"
    if control["passed"]:
        return "No: the test finds nothing that would explain the plan's effect."
    return f"Yes: it finds {span(control)} where there should be nothing."


def _overlap(summary: Summary) -> Iterator[Finding]:
    overlap = _evidence(summary, "overlap")
    left, effective = overlap.get("variance_left"), overlap.get("effective_sample_size")
    held_out, word = overlap.get("held_out_units"), unit_word(summary)
    shares, answer = {}, []
    if left is not None:
        shares["Treatment variation left"] = left
        answer.append(f"Among like {word}s, {percent(left)} of the treatment's variation is left.")
        if overlap.get("consumed_by"):
            answer.append(f"The covariate that takes most is {overlap['consumed_by']}.")
    if effective is not None and held_out:
        shares["Effective share of the test data"] = effective / held_out
        answer.append(f"The {count(held_out)} test {word}s count as {count(effective)}.")
    if overlap.get("clipped_share") is not None:
        shares["Weights that were capped"] = overlap["clipped_share"]
    explanation = (
        f"An effect is learned from {word}s that are alike but differ in the treatment. The less "
        "they differ, the more the plan leans on a few of them, whose weights are then capped."
    )
    if overlap.get("mean_weight") is not None:
        explanation += f" The mean weight, {number(overlap['mean_weight'], 2)}, should be near 0."
    if shares:
        question = "Is there enough to compare?"
        yield Finding(question, " ".join(answer), explanation, _share_bars(shares))


def _sensitivity(summary: Summary) -> Iterator[Finding]:
    sensitivity = _evidence(summary, "sensitivity")
    robustness = sensitivity.get("robustness_value")
    if robustness is None:
        return
    answer = (
        f"To erase the estimated effect, a factor missing from the data would have to explain "
        f"{percent(robustness)} of what is left unexplained in both the treatment and the outcome."
    )
    if benchmark := sensitivity.get("benchmark"):
        answer += (
            f" The strongest measured one, {benchmark['covariate']}, explains "
            f"{percent(benchmark.get('treatment_share'))} and "
            f"{percent(benchmark.get('outcome_share'))}. With a hidden factor as strong, the "
            f"change would be {span(benchmark)}."
        )
    chart = None
    if sensitivity.get("strengths") is not None:
        band = Line("Possible gain", PLAN_COLOUR, "solid", None, *_gain_band(summary, sensitivity))
        strengths = np.array(sensitivity["strengths"], float)
        marker = robustness if robustness <= strengths.max(initial=0) else None
        labels = "Strength of the hidden factor", _gain_label(summary)
        chart = Lines(strengths, (band,), *labels, marker, "Enough to erase the effect")
    yield Finding(
        "Could something unmeasured explain it?",
        answer,
        "No test can rule this out: the data were observed, not from an experiment. Ask people "
        "who know the ground whether so strong a factor could have been left out.",
        chart,
    )


def _spillover(summary: Summary) -> Iterator[Finding]:
    spillover = _evidence(summary, "spillover")
    if is_complete(spillover):
        label = f"Change in {summary['outcome']['name']} for each unit more nearby"
        yield Finding(
            "Does treating one place affect its neighbours?",
            "Yes, the data show it." if spillover["detected"] else "The data show no sign of it.",
            "The plan credits a place with its neighbours' gain only if the study sets a "
            "spillover radius. Where there is spillover, set one.",
            Bars((Bar("Neighbours' treatment", *_ends(spillover)),), label),
            "caution" if spillover["detected"] else "passed",
        )


def _stability(summary: Summary) -> Iterator[Finding]:
    share = _evidence(summary, "stability").get("mean_treated")
    if share is not None and summary["units"]["treated"]:
        yield Finding(
            "Would other data pick the same places?",
            f"A treated {unit_word(summary)} is chosen by {percent(share)} of refits, on average.",
            "The models were fitted again on different parts of the data. Places that every "
            "refit chooses are the safest to start with.",
            _share_bars({"Chosen again": share}),
        )


def _rule(summary: Summary, name: str) -> tuple[str, str, str]:
    label, colour, dash = _RULES[name]
    guess = name == "plan" and summary["verdict"] != "supported"
    return "The best guess" if guess else label, colour, dash


def _evidence(summary: Summary, name: str) -> dict[str, Any]:
    return (summary.get("evidence") or {}).get(name) or {}


def _ends(interval: Summary) -> tuple[float, float, float]:
    return interval["estimate"], interval["low"], interval["high"]


def _gain(summary: Summary, change: Any) -> np.ndarray:
    """A change of outcome, signed so that more is better."""
    return np.array(change, float) * (-1 if summary["goal"] == "minimize" else 1)


def _gain_band(summary: Summary, interval: Summary) -> tuple[np.ndarray, np.ndarray]:
    ends = _gain(summary, interval["low"]), _gain(summary, interval["high"])
    return np.minimum(*ends), np.maximum(*ends)


def _gain_bar(summary: Summary, interval: Summary, label: str, colour: str = OTHER_COLOUR) -> Bar:
    low, high = _gain_band(summary, interval)
    return Bar(label, float(_gain(summary, interval["estimate"])), float(low), float(high), colour)


def _gain_label(summary: Summary) -> str:
    change = "Fall" if summary["goal"] == "minimize" else "Rise"
    units = summary["outcome"].get("units")
    return f"{change} in mean {summary['outcome']['name']}" + (f" ({units})" if units else "")


def _share_bars(shares: dict[str, float]) -> Bars:
    bars = (Bar(label, share, 0, min(share, 1), PLAN_COLOUR) for label, share in shares.items())
    return Bars(tuple(bars), "Share", shares=True)
