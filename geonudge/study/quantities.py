"""Numbers as people type them: `2e6`, `15%`, `500 ha`, `2 km`, `1,200 acres`."""

import math
import numbers
import re
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

HECTARES = {
    **dict.fromkeys(("ha", "hectare", "hectares"), 1.0),
    **dict.fromkeys(("ac", "acre", "acres"), 0.40468564224),
    **dict.fromkeys(("km2", "sqkm"), 100.0),
    **dict.fromkeys(("m2", "sqm"), 1e-4),
    **dict.fromkeys(("mi2", "sqmi"), 258.9988110336),
    **dict.fromkeys(("ft2", "sqft"), 9.290304e-6),
}
METRES = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("km", "kilometre", "kilometres", "kilometer", "kilometers"), 1000.0),
    **dict.fromkeys(("ft", "foot", "feet"), 0.3048),
    **dict.fromkeys(("mi", "mile", "miles"), 1609.344),
}

_QUANTITY = re.compile(r"([-+]?[\d.][\d.,_]*(?:e[-+]?\d+)?)\s*(.*)")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
# Inside [brackets] YAML splits -0,05 into "-0" and "05".
_HALF_OF_A_NUMBER = re.compile(r"-0|[-+]?0\d+")


def parse_quantity(value: Any, units: Mapping[str, float] | None = None) -> float:
    """A finite number in the base unit of `units`; a bare number is already in that unit.

    >>> parse_quantity("2 km", METRES), parse_quantity("1,200")
    (2000.0, 1200.0)
    """
    units = units or {}
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise ValueError(f"{value!r} is not a number")
    number = _parse_text(value, units) if isinstance(value, str) else float(value)
    if not math.isfinite(number):
        raise ValueError(f"{value!r} is not a finite number")
    return number


def _parse_text(text: str, units: Mapping[str, float]) -> float:
    known = f"; the units are {', '.join(units)}" if units else ", with no unit"
    match = _QUANTITY.fullmatch(text.strip().lower().replace("−", "-"))
    if match is None:
        raise ValueError(f"{text!r} is not a number: write it like 0.15 or 2e6{known}")
    digits, unit = match[1], re.sub(r"[\s^]", "", match[2]).replace("²", "2")
    if _THOUSANDS.fullmatch(digits):
        digits = digits.replace(",", "")
    if "," in digits or digits.count(".") > 1 or _HALF_OF_A_NUMBER.fullmatch(digits):
        raise ValueError(
            f"{text!r} looks like a number with a decimal comma or grouped digits: "
            "write it like 0.05 or 1200"
        )
    if unit and unit not in units:
        raise ValueError(f"{text!r} has the unknown unit {match[2]!r}: write a number{known}")
    return float(digits) * units.get(unit, 1.0)


def _parse_share(value: Any) -> float:
    share = parse_quantity(value, {"%": 0.01})
    if not 0 <= share <= 1:
        raise ValueError(f"{value!r} is not a share: write 0.15 or 15% for fifteen in a hundred")
    return share


def _parse_limit(value: Any) -> float | None:
    """One end of a range, with None for an open end."""
    if value is None or str(value).lower().lstrip("+-") == "inf":
        return None
    return parse_quantity(value)


_TYPED = WithJsonSchema({"type": ["number", "string"]})

Number = Annotated[float, BeforeValidator(parse_quantity), _TYPED]
Amount = Annotated[float, Field(ge=0), BeforeValidator(parse_quantity), _TYPED]
Share = Annotated[float, BeforeValidator(_parse_share), _TYPED]
Hectares = Annotated[
    float, Field(ge=0), BeforeValidator(partial(parse_quantity, units=HECTARES)), _TYPED
]
Metres = Annotated[
    float, Field(gt=0), BeforeValidator(partial(parse_quantity, units=METRES)), _TYPED
]
Limit = Annotated[float | None, BeforeValidator(_parse_limit)]
