"""The verdict and the plan's main figures, in a planner's words."""

from dataclasses import dataclass
from typing import Any

from geonudge.outputs.legends import Summary, is_move, outcome_units
from geonudge.outputs.numerals import count, number, percent, span


@dataclass(frozen=True)
class Figure:
    label: str
    value: str
    detail: str


def unit_word(summary: Summary) -> str:
    return {"raster": "pixel", "points": "place"}.get(summary["kind"], "row")


def is_complete(interval: Any) -> bool:
    """Whether an estimate and both ends of its interval are there."""
    return all((interval or {}).get(key) is not None for key in ("estimate", "low", "high"))


def headline(summary: Summary) -> str:
    treated = summary["units"]["treated"]
    if summary["verdict"] != "supported":
        if treated:
            return "The data do not support this plan: it is only a best guess"
        return "The data do not support a plan, so none is given"
    if not treated:
        return "Nothing is prescribed under these limits"
    if summary.get("basis") == "inherited":
        return "A prediction from models that the data supported elsewhere"
    return "The data support this plan"


def purpose(summary: Summary) -> str:
    names = [treatment["name"] for treatment in summary["treatments"]]
    action = "move" if is_move(summary) else f"change {', '.join(names)}"
    aim = "lower" if summary["goal"] == "minimize" else "raise"
    return f"Where to {action}, to {aim} {summary['outcome']['name']}"


def main_figures(summary: Summary) -> list[Figure]:
    word, units, spend = unit_word(summary), summary["units"], summary.get("spend") or {}
    outcome = summary["outcome"]["name"]
    each = f"{outcome_units(summary)}, averaged over all eligible {word}s"
    figures = []
    if summary.get("basis") == "inherited":
        predicted = _signed(summary.get("effect_predicted"))
        figures.append(
            Figure(f"Predicted change in {outcome}", predicted, f"{each}; untested here")
        )
    elif is_complete(summary.get("effect")):
        effect, each = summary["effect"], f"{each} with an outcome"
        if summary["verdict"] == "supported":
            detail = f"{each}; 95% interval {span(effect)}"
            figures.append(Figure(f"Change in {outcome}", _signed(effect["estimate"]), detail))
        else:  # a single number in large type would be quoted as a result
            label = f"Change in {outcome} under the best guess"
            figures.append(
                Figure(label, span(effect), f"{each}; 95% interval, not to be relied on")
            )
    share = percent(units["treated"] / max(units["eligible"], 1))
    detail = f"{count(units['treated'])} of {count(units['eligible'])} eligible {word}s"
    figures.append(Figure("Treated", share, detail))
    if spend.get("area_ha"):
        projects = summary.get("projects")
        detail = f"in {count(projects)} project{'s' * (projects != 1)}" if projects else "of ground"
        figures.append(Figure("Area", f"{number(spend['area_ha'])} ha", detail))
    if spend.get("cost"):
        figures.append(Figure("Cost", number(spend["cost"]), "in the budget's currency"))
    return figures


def _signed(change: float | None) -> str:
    return ("+" if change and change > 0 else "") + number(change)
