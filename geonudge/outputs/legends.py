"""What each map shows, and in which colours: one description for QGIS, the report and plots."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from geonudge.maps.store import Status, nudge_names

Summary = Mapping[str, Any]

# Colour-blind-safe ramps from ColorBrewer (Cynthia Brewer), and cividis, from weak to strong.
_GREENS = ("#a1d99b", "#41ab5d", "#00441b")
_PURPLES = ("#d4b9da", "#a468b4", "#40004b")
_BLUES = ("#9ecae1", "#3182bd", "#08306b")
_ORANGES = ("#fdae6b", "#e6550d", "#7f2704")
_CIVIDIS = ("#fee838", "#bcaf6f", "#7d7c78", "#434e6c", "#00224e")
_GREYS = ("#fafafa", "#a6a6a6")
INK = "#1c2733"
PROJECT_COLOUR = "#b3400a"
GROUND = {
    Status.INELIGIBLE: ("Not eligible", "#c4c8cc"),
    Status.UNSUPPORTED: ("Too little data to judge", "#f0d9a8"),
    Status.NO_ACTION: ("No action", "#f1f1ec"),
}


@dataclass(frozen=True)
class Layer:
    """A variable of the store, as a planner reads it."""

    name: str
    title: str
    units: str


@dataclass(frozen=True)
class Scale:
    """Colours at ascending values, blended in between. With `clear_zero`, 0 is not drawn."""

    values: tuple[float, ...]
    colours: tuple[str, ...]
    clear_zero: bool = False

    def palette(self, count: int) -> list[str]:
        """Colours at `count` even steps from the lowest value to the highest."""
        return self.colours_at(np.linspace(self.values[0], self.values[-1], count))

    def colours_at(self, values: Any) -> list[str]:
        channels = np.array([list(bytes.fromhex(colour[1:])) for colour in self.colours]).T
        mixed = np.column_stack([np.interp(values, self.values, part) for part in channels])
        return ["#" + bytes(row).hex() for row in mixed.round().astype("uint8")]


def outcome_units(summary: Summary) -> str:
    return _units(summary["outcome"])


def is_move(summary: Summary) -> bool:
    names = [treatment["name"] for treatment in summary["treatments"]]
    return summary["kind"] == "points" and names == ["east", "north"]


def nudge_layers(summary: Summary) -> list[Layer]:
    treatments = summary["treatments"]
    names = nudge_names(treatment["name"] for treatment in treatments)
    verb = "Move" if is_move(summary) else "Prescribed change in"
    return [
        Layer(name, f"{verb} {treatment['name']}", _units(treatment))
        for name, treatment in zip(names, treatments, strict=True)
    ]


def plan_layers(summary: Summary) -> list[Layer]:
    """The maps that get a GeoTIFF each."""
    effect = f"Predicted change in {summary['outcome']['name']}"
    return [
        *nudge_layers(summary),
        Layer("effect", effect, outcome_units(summary)),
        Layer("priority", "Priority", "0 to 1, higher first"),
    ]


STABILITY = Layer("stability", "Stability", "share of refits that choose the place")


def scale_for(name: str, values: np.ndarray) -> Scale:
    """The scale of a variable of the store, given a sample of it that holds its extremes."""
    if name == "priority":
        return _even(0, 1, _CIVIDIS)
    if name == "stability":
        return _even(0, 1, ("#f2f0f7", "#9e9ac8", "#3f007d"), clear_zero=True)
    values = values[np.isfinite(values) & (values != 0)]
    if name == "effect":
        # A few extreme effects would leave all others pale.
        return _signed(values, 0.98, _BLUES, _ORANGES if (values < 0).any() else _BLUES)
    return _signed(values, 1, _PURPLES, _GREENS)


def backdrop_scale(values: np.ndarray, colours: tuple[str, ...] = _GREYS) -> Scale:
    """A scale for one of the study's own layers, over its middle 96%."""
    known = values[np.isfinite(values)].astype(float)
    low, high = np.quantile(known, [0.02, 0.98]) if known.size else (0, 1)
    if low == high:
        low, high = known.min(), known.max()
    return _even(low, high if high > low else low + 1, colours)


def input_scale(values: np.ndarray) -> Scale:
    return backdrop_scale(values, _CIVIDIS[::-1])


def _units(variable: Mapping[str, Any]) -> str:
    return variable.get("units") or f"units of {variable['name']}"


def _even(low: float, high: float, colours: tuple[str, ...], clear_zero: bool = False) -> Scale:
    return Scale(tuple(np.linspace(low, high, len(colours)).tolist()), colours, clear_zero)


def _signed(
    values: np.ndarray, share: float, below: tuple[str, ...], above: tuple[str, ...]
) -> Scale:
    """Darker away from zero, with a hue for each sign, reaching `share` of the values."""
    reach = float(np.quantile(np.abs(values), share)) if values.size else 1.0
    if not (values < 0).any():
        return _even(0, reach, above, clear_zero=True)
    if not (values > 0).any():
        return _even(-reach, 0, below[::-1], clear_zero=True)
    ends = reach * np.array([-1, -0.5, -0.02, 0.02, 0.5, 1])
    return Scale(tuple(ends.tolist()), below[::-1] + above, clear_zero=True)
