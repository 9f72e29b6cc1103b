"""The evidence's charts as data, which the report and matplotlib each draw in their own way."""

from dataclasses import dataclass

import numpy as np

PLAN_COLOUR = "#0072b2"
OTHER_COLOUR = "#6b7480"


@dataclass(frozen=True)
class Line:
    """A band over the chart's shares, with a line through it if there is an estimate."""

    label: str
    colour: str
    dash: str
    estimate: np.ndarray | None
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Lines:
    """Gains against a share from 0 to 1. `marker` is a share worth a vertical line."""

    shares: np.ndarray
    lines: tuple[Line, ...]
    x_label: str
    y_label: str
    marker: float | None
    marker_label: str


@dataclass(frozen=True)
class Bar:
    label: str
    estimate: float
    low: float
    high: float
    colour: str = OTHER_COLOUR


@dataclass(frozen=True)
class Bars:
    """Estimates with their intervals or, with `shares`, bars between 0 and 1."""

    bars: tuple[Bar, ...]
    label: str
    shares: bool = False

    @property
    def limits(self) -> tuple[float, float]:
        if self.shares:
            return 0, 1
        ends = [0, *(end for bar in self.bars for end in (bar.low, bar.estimate, bar.high))]
        margin = 0.05 * (max(ends) - min(ends)) or 1
        return min(ends) - margin, max(ends) + margin

    def place(self, value: float) -> float:
        """How far along the axis a value lies, in percent."""
        low, high = self.limits
        return round(100 * (value - low) / (high - low), 2)
