"""The report's map. Its size is bounded, whatever the size of the plan.

It is drawn in ground metres from the grid's north-west corner, so that any CRS keeps its shape.
No text of the user's enters bokeh, which would read some of it as TeX: the page shows it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely
from bokeh import models
from bokeh.models.annotations.legends import ScaleBar
from bokeh.plotting import figure

from geonudge.data.grid import Grid
from geonudge.outputs.cells import Cells
from geonudge.outputs.features import Features
from geonudge.outputs.ground import ground_extent, ground_xy, on_ground
from geonudge.outputs.legends import (
    GROUND,
    INK,
    PROJECT_COLOUR,
    STABILITY,
    Layer,
    Scale,
    Summary,
    backdrop_scale,
    plan_layers,
)
from geonudge.outputs.survey import Maps, Thumbnail, survey

MOST_SHAPES = 1000
_MOST_PIXELS = 4_000_000
_MOST_BACKDROPS = 4
_MOST_DOTS = 20_000
_MOST_VERTICES = 100_000
_RING_VERTICES = 20  # what a ring adds to the page, beside its own vertices
_NUMBERED = 10
_CLEAR = "#00000000"


@dataclass(frozen=True)
class Choice:
    """A layer to switch to. `key` names its renderer; its legend is a scale or some swatches."""

    key: str
    title: str
    units: str = ""
    scale: Scale | None = None
    swatches: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class WebMap:
    plot: Any
    layers: list[Choice]
    backdrops: list[Choice]
    has_zones: bool
    step: int


def thumbnail_side(summary: Summary, context: Mapping[str, np.ndarray]) -> int:
    """The side at which all images of the map together stay within their share of the page."""
    images = len(plan_layers(summary)) + 2 + min(len(context), _MOST_BACKDROPS)
    return min(1024, int((_MOST_PIXELS / images) ** 0.5))


def build_map(
    maps: Maps,
    summary: Summary,
    thumbnails: Sequence[Thumbnail],
    features: Features,
    context: Mapping[str, np.ndarray],
) -> WebMap:
    """The map, given a thumbnail of each of the plan's layers."""
    grid, side = maps.grid, thumbnail_side(summary, context)
    plot = _frame(grid)
    shown = list(zip(plan_layers(summary), thumbnails, strict=True))
    if STABILITY.name in maps:
        shown.append((STABILITY, survey(maps, STABILITY.name, side)))
    backdrops = [] if isinstance(maps, Cells) else _backdrops(plot, maps, context, side)
    layers = [_layer(plot, grid, f"layer{index}", *pair) for index, pair in enumerate(shown)]
    if isinstance(maps, Cells):
        dots = maps.points[:: len(maps.points) // _MOST_DOTS + 1]
        x, y = ground_xy(grid, shapely.points(dots))
        plot.scatter(x, y, size=2.5, color="#7d8690", alpha=0.45, line_color=None)
    zones = features.zones
    has_zones = zones is not None and "geometry" in zones
    if zones is not None and has_zones:
        rings = _rings(grid, zones.geometry.to_crs(grid.crs).to_numpy(), _MOST_VERTICES // 2)
        style = {"fill_color": None, "line_color": INK, "line_width": 1.3}
        plot.multi_polygons(source=models.ColumnDataSource(rings), name="zones", **style)
    _ranked(plot, grid, features.ranked.head(MOST_SHAPES))
    return WebMap(plot, layers, backdrops, has_zones, thumbnails[0].step)


def _frame(grid: Grid) -> Any:
    height, width = ground_extent(grid)
    zoom = models.WheelZoomTool(zoom_on_axis=False)
    plot = figure(
        name="map",
        sizing_mode="stretch_both",
        # The page fits these to the frame's shape.
        x_range=models.Range1d(start=0, end=width),
        y_range=models.Range1d(start=-height, end=0),
        tools=[models.PanTool(), zoom],
        active_scroll=zoom,
        toolbar_location=None,
        min_border=0,
        outline_line_color=None,
    )
    plot.axis.visible = plot.grid.visible = False
    bar = ScaleBar(
        range=plot.x_range,
        unit="m",
        location="bottom_left",
        bar_length=0.15,
        bar_line_color=INK,
        background_fill_alpha=0.8,
        border_line_color=None,
    )
    plot.add_layout(bar)
    return plot


def _backdrops(plot: Any, maps: Maps, context: Mapping[str, np.ndarray], side: int) -> list[Choice]:
    grid, status = maps.grid, survey(maps, "status", side)
    codes = status.values.astype("uint8")
    palette = [_CLEAR, *(colour for _, colour in GROUND.values())]
    _image(plot, "backdrop0", codes, palette, status.extent(grid))
    swatches = [swatch for flag, swatch in GROUND.items() if flag in codes]
    choices = [Choice("backdrop0", "Eligibility", swatches=swatches)]
    for index, (name, values) in enumerate(list(context.items())[:_MOST_BACKDROPS], 1):
        step = -(-max(values.shape) // side)
        values, key = np.asarray(values[::step, ::step], float), f"backdrop{index}"
        scale = backdrop_scale(values)
        _image(plot, key, *_coded(values, scale), ground_extent(grid))
        choices.append(Choice(key, name, scale=scale))
    return choices


def _layer(plot: Any, grid: Grid, key: str, layer: Layer, thumbnail: Thumbnail) -> Choice:
    scale = thumbnail.scale
    _image(plot, key, *_coded(thumbnail.values, scale), thumbnail.extent(grid))
    return Choice(key, layer.title, layer.units, None if thumbnail.blank else scale)


def _coded(values: np.ndarray, scale: Scale) -> tuple[np.ndarray, list[str]]:
    """A byte for each pixel, 0 where nothing is drawn, and the colour of each byte."""
    low, high = scale.values[0], scale.values[-1]
    codes = 1 + np.rint(254 * np.clip((values - low) / (high - low), 0, 1))
    hidden = np.isnan(values) | (scale.clear_zero & (values == 0))
    return np.where(hidden, 0, codes).astype("uint8"), [_CLEAR, *scale.palette(255)]


def _image(plot: Any, key: str, codes: np.ndarray, palette: list[str], extent: Any) -> None:
    mapper = models.LinearColorMapper(palette=palette, low=-0.5, high=len(palette) - 0.5)
    place = {"x": 0, "y": 0, "dh": extent[0], "dw": extent[1]}
    corner = {"origin": "top_left", "anchor": "top_left"}
    plot.image(image=[codes], color_mapper=mapper, name=key, visible=False, **place, **corner)


def _ranked(plot: Any, grid: Grid, table: pd.DataFrame) -> None:
    """Projects, arrows or points that answer a click, with the first few numbered."""
    shapes = table.geometry.to_crs(grid.crs).to_numpy()
    x, y = ground_xy(grid, shapely.point_on_surface(shapes))
    bounds = shapely.bounds(on_ground(grid, shapes))
    columns = {"x": x, "y": y, "reach": (bounds[:, 2:] - bounds[:, :2]).max(axis=1)}
    source = models.ColumnDataSource(columns, name="ranked")
    marks = {"source": source, "name": "shapes", "nonselection_alpha": 1}
    if "to_lon" in table:
        end_x, end_y = ground_xy(grid, shapely.get_point(shapes, 1))
        x, y = ground_xy(grid, shapely.get_point(shapes, 0))
        angle = np.arctan2(end_y - y, end_x - x) - np.pi / 2
        source.data.update(x=x, y=y, end_x=end_x, end_y=end_y, angle=angle)
        marks |= {"color": PROJECT_COLOUR, "selection_color": INK}
        plot.segment("x", "y", "end_x", "end_y", line_width=1.4, **marks)
        plot.scatter("end_x", "end_y", marker="triangle", angle="angle", size=6, **marks)
    elif "lon" in table:
        plot.scatter("x", "y", size=6, color=PROJECT_COLOUR, selection_color=INK, **marks)
    else:
        source.data.update(_rings(grid, shapes, _MOST_VERTICES))
        chosen = {"fill_color": "#ffd400", "fill_alpha": 0.6, "line_width": 2.5}
        plot.multi_polygons(
            source=source,
            name="shapes",
            fill_alpha=0,
            line_color=INK,
            line_width=0.6,
        )
        outlines = plot.renderers[-1]
        outlines.nonselection_glyph = None
        outlines.selection_glyph = outlines.glyph.clone(**chosen)
    first = np.arange(min(_NUMBERED, len(table)))
    source.data["label"] = [str(rank) for rank in table["rank"]]
    view = models.CDSView(filter=models.IndexFilter(indices=first.tolist()))
    badge = {"source": source, "view": view, "name": "shapes"}
    disc = {"size": 19, "fill_color": "white", "line_color": INK, "selection_fill_color": "#ffd400"}
    plot.scatter("x", "y", nonselection_alpha=1, **disc, **badge)
    font = {"text_font_size": "11px", "text_font_style": "bold", "text_color": INK}
    plot.text("x", "y", "label", anchor="center", nonselection_text_alpha=1, **font, **badge)
    targets = [
        mark for mark in plot.select(name="shapes") if not isinstance(mark.glyph, models.Text)
    ]
    plot.add_tools(models.TapTool(renderers=targets, mode="replace"))


def _rings(grid: Grid, shapes: np.ndarray, budget: int) -> dict[str, list]:
    """Bokeh's nested coordinates of polygons, keeping the largest rings that fit the budget."""
    parts, owner = shapely.get_parts(on_ground(grid, shapes), return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    order = np.argsort(-shapely.area(shapely.polygons(rings)), kind="stable")
    order = order[: budget // _RING_VERTICES]
    if shapely.get_num_coordinates(rings[order]).sum() > budget:
        tolerance = max(ground_extent(grid)) / 2000
        rings[order] = shapely.simplify(rings[order], tolerance, preserve_topology=False)
    sizes = shapely.get_num_coordinates(rings[order]) + _RING_VERTICES
    order, sizes = order[sizes <= budget], sizes[sizes <= budget]
    polygons: dict[int, list[np.ndarray]] = {}
    for index in np.sort(order[np.cumsum(sizes) <= budget]):
        # A hole is drawn only with its shell, which comes just before it.
        if index == 0 or part[index] != part[index - 1] or part[index] in polygons:
            points = shapely.get_coordinates(rings[index]).astype("float32")
            polygons.setdefault(part[index], []).append(points)
    nested: dict[str, list] = {"xs": [[] for _ in shapes], "ys": [[] for _ in shapes]}
    for number, polygon in polygons.items():
        for axis, column in enumerate(nested.values()):
            column[owner[number]].append([ring[:, axis] for ring in polygon])
    return nested
