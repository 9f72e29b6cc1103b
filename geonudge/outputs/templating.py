"""The templates of the report and the styles. Every value is escaped, so text stays text."""

from typing import Any

import jinja2

from geonudge.outputs.numerals import count, number, percent

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("geonudge.outputs"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"number": number, "percent": percent, "whole": count}
# Bokeh defines a model at its first mention, so the keys must keep their order.
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)
