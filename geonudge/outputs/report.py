"""report.html: one page that opens offline, with the verdict first."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from bokeh import models
from bokeh.core.types import ID
from bokeh.embed import json_item
from bokeh.plotting import figure
from bokeh.resources import Resources

from geonudge.outputs.charts import Lines
from geonudge.outputs.features import Features
from geonudge.outputs.findings import findings, gain_curve
from geonudge.outputs.legends import INK, Summary, nudge_layers, outcome_units
from geonudge.outputs.numerals import count, number, percent
from geonudge.outputs.templating import render
from geonudge.outputs.verdict import headline, main_figures, purpose, unit_word
from geonudge.outputs.webmap import MOST_SHAPES, WebMap

_MOST_ROWS = 25
_MOST_ZONES = 200


@dataclass(frozen=True)
class Table:
    """The first rows of a table of `total`, as text, under (title, units) heads."""

    heads: list[tuple[str, str]]
    rows: list[tuple[str, ...]]
    total: int


def render_report(summary: Summary, features: Features, web: WebMap | None) -> str:
    plots = [json_item(web.plot, ID("map"))] if web else []

    def embed(chart: Lines) -> str:
        """The id of the element that the chart will be drawn in."""
        target = ID(f"chart{len(plots)}")
        plots.append(json_item(_line_chart(chart), target))
        return target

    zones = features.zones
    return render(
        "report.html",
        summary=summary,
        headline=headline(summary),
        purpose=purpose(summary),
        figures=main_figures(summary),
        word=unit_word(summary),
        web=web,
        ranked=_table(features.ranked, summary, MOST_SHAPES if web else _MOST_ROWS),
        listed=_MOST_ROWS,
        item=features.item,
        zones=None if zones is None else _table(zones, summary, _MOST_ZONES),
        curve=gain_curve(summary),
        findings=findings(summary),
        embed=embed,
        plots=plots,
        bokeh=Resources(mode="inline", components=["bokeh"], log_level="warn").render_js(),
    )


def _table(table: pd.DataFrame, summary: Summary, most: int) -> Table:
    columns: dict[str, tuple[str, str, Any]] = {
        "rank": ("Rank", "", count),
        "name": ("Name", "", str),
        "row": ("Row", "from 0", str),
        "stand": ("Stand", "", str),
        "to_lat": ("New latitude", "°", "{:.5f}".format),
        "to_lon": ("New longitude", "°", "{:.5f}".format),
        "eligible": ("Eligible", f"{unit_word(summary)}s", count),
        "treated": ("Treated", f"{unit_word(summary)}s", count),
        "share": ("Share treated", "", percent),
        "area_ha": ("Area", "ha", number),
        "cost": ("Cost", "", number),
        **{layer.name: (layer.title, layer.units, number) for layer in nudge_layers(summary)},
        "effect": (
            f"Predicted change in {summary['outcome']['name']}",
            outcome_units(summary),
            number,
        ),
        "stability": ("Stability", "share of refits", percent),
    }
    names = [name for name in columns if name in table and table[name].notna().any()]
    cells = (map(columns[name][2], table[name].head(most).tolist()) for name in names)
    return Table([columns[name][:2] for name in names], list(zip(*cells, strict=True)), len(table))


def _line_chart(chart: Lines) -> Any:
    plot = figure(sizing_mode="stretch_both", tools="", toolbar_location=None)
    plot.outline_line_color = plot.xgrid.grid_line_color = None
    plot.axis.minor_tick_line_color = None
    plot.axis.major_label_text_font_size = "12px"
    plot.xaxis.formatter = models.NumeralTickFormatter(format="0.[0]%")
    plot.x_range = models.DataRange1d(range_padding=0.04)
    plot.hspan(y=0, line_color=INK)
    if chart.marker is not None:
        plot.vspan(x=chart.marker, line_color=INK, line_width=1)
    for line in reversed(chart.lines):
        plot.varea(chart.shares, line.low, line.high, color=line.colour, alpha=0.16)
        for values in (line.low, line.high) if line.estimate is None else (line.estimate,):
            plot.line(chart.shares, values, color=line.colour, line_dash=line.dash, line_width=2.2)
    return plot
