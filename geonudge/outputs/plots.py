"""Matplotlib figures of a plan, of its evidence and of a study's layers."""

import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import ScaledTranslation
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from geonudge.data.grid import Grid
from geonudge.outputs.cells import Cells
from geonudge.outputs.charts import PLAN_COLOUR, Bars, Lines
from geonudge.outputs.findings import findings, gain_curve
from geonudge.outputs.ground import ground_extent, ground_xy
from geonudge.outputs.legends import (
    GROUND,
    INK,
    PROJECT_COLOUR,
    Layer,
    Scale,
    Summary,
    input_scale,
    is_move,
    plan_layers,
)
from geonudge.outputs.numerals import number
from geonudge.outputs.survey import Maps, survey
from geonudge.outputs.verdict import headline, main_figures

_SIDE = 900
_MOST_ARROWS = 300
_MOST_DOTS = 50_000
_MOST_NUDGES = 4
_STYLE: Any = {
    "text.parse_math": False,  # a dollar sign in a layer's name is money, not TeX
    "font.size": 9,
    "text.color": INK,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.edgecolor": "#aab2ba",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.fontsize": 8,
}


def plot_plan(summary: Summary, maps: Maps | None, ranked: Callable[[int], pd.DataFrame]) -> Figure:
    """The plan at a glance. `ranked(n)` reads its first n projects or rows."""
    *nudges, effect, _ = plan_layers(summary)
    moves = is_move(summary)
    layers = [effect] if moves else [*nudges[:_MOST_NUDGES], effect]
    curve = gain_curve(summary)
    panels = (len(layers) + moves if maps else 1) + (curve is not None)
    with _panels(panels, (4.3, 5.6), headline(summary)) as (figure, axes):
        figure.supxlabel(_caption(summary), x=0.008, ha="left", fontsize=9, wrap=True)
        if maps is None:
            _draw_effects(next(axes), ranked(summary["units"]["treated"])["effect"], effect)
        else:
            if moves and isinstance(maps, Cells):
                _draw_arrows(next(axes), maps, ranked(_MOST_ARROWS))
            status = survey(maps, "status", _SIDE).values if "status" in maps else None
            for layer in layers:
                _draw_map(next(axes), maps, layer, status, legend=layer is layers[0])
        if curve:
            _draw_lines(next(axes), curve, "Gain against spend, on held-out data")
    return figure


def plot_evidence(summary: Summary) -> Figure:
    """A panel for each piece of evidence in the summary."""
    charts: dict[str, Lines | Bars | None] = {"Gain against spend": gain_curve(summary)}
    for finding in findings(summary):
        charts[finding.question + (f" ({finding.state})" if finding.state else "")] = finding.chart
    drawn = {textwrap.fill(title, 44): chart for title, chart in charts.items() if chart}
    with _panels(len(drawn), (4.5, 3.4), headline(summary)) as (figure, axes):
        for title, chart in drawn.items():
            if isinstance(chart, Lines):
                _draw_lines(next(axes), chart, title)
            else:
                _draw_bars(next(axes), chart, title)
    return figure


def plot_layers(thumbnails: Mapping[str, np.ndarray]) -> Figure:
    """A panel for each named (h, w) thumbnail of a study's layers. Missing data are white."""
    with _panels(len(thumbnails), (3.8, 3.8), "The study's layers") as (figure, axes):
        for name, values in thumbnails.items():
            panel, values = next(axes), np.asarray(values, float)
            _draw_image(panel, values, input_scale(values), values.shape, "")
            panel.set_title(name)
    return figure


@contextmanager
def _panels(count: int, size: tuple[float, float], title: str) -> Iterator[tuple[Figure, Any]]:
    """A figure in the house style, and an iterator that adds its panels, three to a row."""
    columns = 2 if count == 4 else min(max(count, 1), 3)
    rows = max(-(-count // columns), 1)
    with pyplot.rc_context(_STYLE):
        figure = pyplot.figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
        figure.suptitle(title, x=0.008, ha="left", fontsize=14, fontweight="bold", wrap=True)
        yield figure, (figure.add_subplot(rows, columns, place + 1) for place in range(count))


def _caption(summary: Summary) -> str:
    figures = main_figures(summary)[:2]
    return "\n".join(f"{figure.label}: {figure.value} ({figure.detail})" for figure in figures)


def _draw_map(
    axes: Axes, maps: Maps, layer: Layer, status: np.ndarray | None, legend: bool
) -> None:
    thumbnail = survey(maps, layer.name, _SIDE)
    height, width = extent = thumbnail.extent(maps.grid)
    ground = np.where(np.isnan(thumbnail.values), 0, len(GROUND)) if status is None else status
    colours = ListedColormap(["white", *(colour for _, colour in GROUND.values())])
    box = (0, width, -height, 0)
    axes.imshow(ground, colours, vmin=0, vmax=len(GROUND), extent=box, interpolation="nearest")
    if thumbnail.blank:
        axes.text(0.5, 0.5, "Nothing is prescribed", ha="center", transform=axes.transAxes)
    else:
        _draw_image(axes, thumbnail.values, thumbnail.scale, extent, layer.units)
    if legend and status is not None:
        present = (swatch for flag, swatch in GROUND.items() if flag in status)
        keys = [Patch(fc=colour, ec="#aab2ba", label=label) for label, colour in present]
        _legend_below(axes, 46, handles=keys, ncols=3, handlelength=1, columnspacing=1)
    _finish_map(axes, maps.grid, layer.title)


def _draw_image(axes: Axes, values: np.ndarray, scale: Scale, extent: Any, units: str) -> None:
    image = axes.imshow(
        np.ma.masked_where(scale.clear_zero & (values == 0), values),
        ListedColormap(scale.palette(255)),
        Normalize(scale.values[0], scale.values[-1]),
        extent=(0, extent[1], -extent[0], 0),
        interpolation="nearest",
    )
    axes.set_axis_off()
    # Inches from the middle of the map's lower edge, whatever the map's shape.
    frame: Any = axes.transAxes
    inches = axes.figure.dpi_scale_trans + ScaledTranslation(0.5, 0, frame)
    slot = axes.inset_axes((-1.5, -0.2, 3, 0.11), transform=inches)
    bar = axes.figure.colorbar(image, slot, location="bottom")
    bar.set_label(units)
    bar.ax.locator_params(nbins=5)
    bar.ax.spines[:].set_visible(False)


def _draw_arrows(axes: Axes, cells: Cells, moves: pd.DataFrame) -> None:
    dots = shapely.points(cells.points[:: len(cells.points) // _MOST_DOTS + 1])
    axes.scatter(*ground_xy(cells.grid, dots), s=2, color="#b6bdc4", linewidths=0)
    lines = moves.geometry.to_crs(cells.grid.crs).to_numpy()
    start, end = (np.array(ground_xy(cells.grid, shapely.get_point(lines, i))) for i in (0, 1))
    box = None
    if len(moves):
        true_length: Any = {"angles": "xy", "scale_units": "xy", "scale": 1}
        axes.quiver(*start, *(end - start), color=PROJECT_COLOUR, width=0.003, **true_length)
        # Over a whole state, moves within one city would be too short to see.
        tips = np.hstack([start, end])
        half = 0.6 * np.ptp(tips, axis=1).max()
        box = (tips.min(axis=1) + tips.max(axis=1))[:, None] / 2 + [-half, half]
    axes.set_aspect("equal")
    cut = len(moves) == _MOST_ARROWS
    _finish_map(axes, cells.grid, f"The first {_MOST_ARROWS:,} moves" if cut else "Moves", box)


def _finish_map(axes: Axes, grid: Grid, title: str, box: np.ndarray | None = None) -> None:
    """`box` (2, 2) holds the limits of x and of y, if not the whole grid's."""
    height, width = ground_extent(grid)
    across, up = ((0, width), (-height, 0)) if box is None else box
    metres = float(f"{(across[1] - across[0]) / 5:.1g}")
    label = f"{number(metres / 1000)} km" if metres >= 1000 else f"{number(metres)} m"
    bar = AnchoredSizeBar(axes.transData, metres, label, "lower left", pad=0.3, sep=3, color=INK)
    bar.patch.set(alpha=0.85, edgecolor="none")
    axes.add_artist(bar)
    axes.set(xlim=across, ylim=up, title=textwrap.fill(title, 44), anchor="N")
    axes.set_axis_off()


def _draw_effects(axes: Axes, effects: pd.Series, layer: Layer) -> None:
    axes.hist(effects.dropna(), bins=30, color=PLAN_COLOUR)
    axes.set(title=layer.title, xlabel=layer.units, ylabel="Treated rows")


def _draw_lines(axes: Axes, chart: Lines, title: str) -> None:
    axes.axhline(0, color=INK, linewidth=0.6)
    for line in chart.lines:
        style: Any = {"color": line.colour, "linestyle": line.dash, "linewidth": 1.8}
        axes.fill_between(chart.shares, line.low, line.high, color=line.colour, alpha=0.15, lw=0)
        rows = [line.low, line.high] if line.estimate is None else [line.estimate]
        axes.plot(chart.shares, np.transpose(rows), **style)[0].set_label(line.label)
    if chart.marker is not None:
        axes.axvline(chart.marker, color=INK, linewidth=0.8, label=chart.marker_label)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.locator_params(nbins=6)
    axes.set(title=title, xlabel=chart.x_label, ylabel=chart.y_label)
    _legend_below(axes, 32, ncols=2, columnspacing=1)


def _legend_below(axes: Axes, points: float, **options: Any) -> None:
    below = axes.transAxes + ScaledTranslation(0, -points / 72, axes.figure.dpi_scale_trans)
    place: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    axes.legend(frameon=False, **place, **options)


def _draw_bars(axes: Axes, chart: Bars, title: str) -> None:
    for row, bar in enumerate(chart.bars):
        axes.hlines(-row, bar.low, bar.high, bar.colour, linewidth=9 if chart.shares else 3)
        if not chart.shares:
            axes.plot(bar.estimate, -row, "o", color=bar.colour, markersize=8)
        place = axes.get_yaxis_transform()
        paper = {"color": "white", "pad": 0}
        axes.annotate(bar.label, (0, -row), (3, 9), place, "offset points", bbox=paper)
    if chart.shares:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.axvline(0, color=INK, linewidth=0.8, zorder=0)
    axes.locator_params(axis="x", nbins=6)
    axes.spines["left"].set_visible(False)
    axes.set(title=title, xlabel=chart.label, xlim=chart.limits, yticks=[])
    axes.set_ylim(0.5 - len(chart.bars), 0.7)
