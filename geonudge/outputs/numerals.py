"""Numbers as a reader wants them: few digits, a real minus sign, and a dash for none."""

import math
from collections.abc import Mapping
from typing import Any

NONE = "–"


def number(value: Any, digits: int = 3) -> str:
    """`digits` significant digits, but never fewer than the whole part has.

    >>> number(-0.14159), number(1234567.8), number(None)
    ('−0.142', '1,234,568', '–')
    """
    if value is None or not math.isfinite(value):
        return NONE
    large = abs(float(f"{value:.{digits}g}")) >= 10 ** (digits - 1)
    text = f"{value:,.0f}" if large else f"{value + 0.0:.{digits}g}"
    return text.replace("-", "−")


def count(value: Any) -> str:
    return NONE if value is None or not math.isfinite(value) else f"{value:,.0f}"


def percent(share: Any) -> str:
    return NONE if share is None or not math.isfinite(share) else f"{number(100 * share, 2)}%"


def span(interval: Mapping[str, Any]) -> str:
    return f"{number(interval.get('low'))} to {number(interval.get('high'))}"
