"""Everything a run leaves beside its store, with summary.json last."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from geonudge.maps.store import Store, nudge_names
from geonudge.outputs.cells import open_maps
from geonudge.outputs.cogs import write_cog
from geonudge.outputs.features import Features, gather_features
from geonudge.outputs.folder import FORMAT, Folder
from geonudge.outputs.legends import Layer, Summary, plan_layers
from geonudge.outputs.patches import Cost
from geonudge.outputs.report import render_report
from geonudge.outputs.styles import raster_style
from geonudge.outputs.survey import Maps, Thumbnail, survey
from geonudge.outputs.vectors import EXPORTS, SHAPEFILE_ENDINGS, write_csv, write_geopackage
from geonudge.outputs.webmap import build_map, thumbnail_side

Write = Callable[[str, Callable[[Path], object]], None]


def publish(
    out: str | Path,
    summary: Summary,
    *,
    projects: pd.DataFrame | None = None,
    zones: pd.DataFrame | None = None,
    moves: pd.DataFrame | None = None,
    exports: Iterable[str] = (),
    context: Mapping[str, np.ndarray] | None = None,
    cost: Cost | None = None,
    keep: bool = False,
) -> None:
    """Write the GIS files, the report and the summary of the plan in ``out/plan.zarr``.

    Args:
        out: a local folder or an fsspec URL.
        summary: the content of summary.json. What an output leaves out is added to its notes.
        projects: a row for each rank in the store's ``project`` variable. Without it, a raster's
            projects are its connected patches of treated pixels.
        zones: the plan's figures in each zone, with or without shapes.
        moves: a table's treated rows, with lon, lat, to_lon and to_lat where it has them.
        exports: any of geojson, geoparquet, kml and shapefile.
        context: thumbnails of the study's layers over the whole grid, for the report's backdrop.
        cost: the money spent on each pixel of a window, if treated. It prices the patches.
        keep: leave the files that an interrupted run finished.
    """
    folder = Folder(out)
    folder.remove("summary.json")
    store, exports = Store(folder.store), list(exports)
    maps, summary = open_maps(store), _plain({**summary, "format": FORMAT})
    with folder.workshop() as workshop, ThreadPoolExecutor(3) as beside:

        def write(name: str, writer: Callable[[Path], object]) -> None:
            if not (keep and folder.has(name)):
                folder.write(name, Path(workshop), writer)

        # GDAL compresses without the GIL, which tracing outlines mostly holds.
        side = thumbnail_side(summary, context or {})
        layers = plan_layers(summary)
        drawn = [beside.submit(_write_map, write, maps, layer, side) for layer in layers if maps]
        features = gather_features(store, summary, projects, zones, moves, cost)
        skipped = _write_tables(write, features, exports)
        summary["notes"] = list(
            dict.fromkeys([*(summary.get("notes") or ()), *features.notes, *skipped])
        )
        thumbnails = [future.result() for future in drawn]

        def write_report(path: Path) -> None:
            web = build_map(maps, summary, thumbnails, features, context or {}) if maps else None
            path.write_text(render_report(summary, features, web), "utf-8")

        write("report.html", write_report)
        text = json.dumps(summary, indent=2, allow_nan=False)
        write("summary.json", lambda path: path.write_text(text + "\n"))


def file_names(treatments: Iterable[str], exports: Iterable[str]) -> list[str]:
    """Every file that `publish` may write for such a plan."""
    endings = ["csv"]
    for export in exports:
        endings += SHAPEFILE_ENDINGS if export == "shapefile" else [EXPORTS[export][0]]
    maps = [*nudge_names(treatments), "effect", "priority"]
    return [
        *(f"{name}.{ending}" for name in maps for ending in ("tif", "qml")),
        *(f"{stem}.{ending}" for stem in ("plan", "zones") for ending in endings),
        "plan.gpkg",
        "report.html",
    ]


def _write_map(write: Write, maps: Maps, layer: Layer, side: int) -> Thumbnail:
    made: list[Thumbnail] = []
    write(f"{layer.name}.tif", lambda path: made.append(write_cog(path, maps, layer, side)))
    thumbnail = made[0] if made else survey(maps, layer.name, side)
    style = raster_style(layer, thumbnail.scale)
    write(f"{layer.name}.qml", lambda path: path.write_text(style, "utf-8"))
    return thumbnail


def _write_tables(write: Write, features: Features, exports: list[str]) -> list[str]:
    """Write the tables in every format, and return a note if the exports have no shapes."""
    write("plan.gpkg", partial(write_geopackage, features=features))
    for name, table in features.layers.items():
        stem = "zones" if name == "zones" else "plan"
        write(f"{stem}.csv", partial(write_csv, table=table))
        if isinstance(table, gpd.GeoDataFrame):
            for extension, writer in (EXPORTS[export] for export in exports):
                write(f"{stem}.{extension}", partial(writer, table=table))
    if exports and not features.located:
        return [f"The table has no location, so it was not exported as {', '.join(exports)}."]
    return []


def _plain(value: Any) -> Any:
    """The value in strict JSON's terms: Python's own types, and None for NaN and infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
