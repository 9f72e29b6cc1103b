"""The plan's tables with their shapes: ranked projects or rows, and zones."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geonudge.maps.store import Store
from geonudge.outputs.legends import Summary, nudge_layers, outcome_units
from geonudge.outputs.outlines import trace
from geonudge.outputs.patches import Cost, find_patches
from geonudge.outputs.survey import BLOCK, blocks


@dataclass(frozen=True)
class Features:
    """`ranked` is the layer called `name`: projects for a raster, moves for a table."""

    name: str
    ranked: pd.DataFrame
    zones: pd.DataFrame | None
    notes: tuple[str, ...]

    @property
    def located(self) -> bool:
        return isinstance(self.ranked, gpd.GeoDataFrame)

    @property
    def item(self) -> str:
        """What a reader calls one of the ranked rows."""
        if self.name == "projects":
            return "project"
        return "move" if "to_lon" in self.ranked else "row"

    @property
    def layers(self) -> dict[str, pd.DataFrame]:
        return {self.name: self.ranked} | ({} if self.zones is None else {"zones": self.zones})


def gather_features(
    store: Store,
    summary: Summary,
    projects: pd.DataFrame | None,
    zones: pd.DataFrame | None,
    moves: pd.DataFrame | None,
    cost: Cost | None,
) -> Features:
    name = "projects"
    notes: list[str] = []
    if summary["kind"] != "raster":
        if moves is None:
            raise ValueError("A table's plan needs its treated rows, as `moves`.")
        name, ranked = "moves", _place(moves)
    elif projects is not None:
        ranked = _outline(store, projects)
    else:
        ranked, notes = _patches(store, summary, cost)
    ranked = _with_units(ranked.sort_values("rank", ignore_index=True), summary)
    zones = None if zones is None else _with_units(zones, summary)
    return Features(name, ranked, zones, tuple(notes))


def _outline(store: Store, projects: pd.DataFrame) -> gpd.GeoDataFrame:
    grid = store.grid
    windows = blocks(grid.shape, BLOCK) if len(projects) else ()
    ranks = ((window, store.read(window, ["project"])["project"]) for window in windows)
    outlines = trace(ranks, grid, projects["rank"].to_numpy())
    return gpd.GeoDataFrame(projects, geometry=outlines, crs=grid.crs)


def _patches(store: Store, summary: Summary, cost: Cost | None) -> tuple[pd.DataFrame, list[str]]:
    patches = find_patches(store, [layer.name for layer in nudge_layers(summary)], cost)
    notes = []
    if patches.count > len(patches.table):
        notes.append(
            f"The treated pixels form {patches.count:,} patches. The project list holds the "
            f"{len(patches.table):,} with the greatest total effect "
            f"({patches.table['area_ha'].sum():,.0f} ha); the GeoTIFFs hold the whole plan. "
            "Set `projects: {min_area: ...}` for fewer, larger projects."
        )
    if patches.step > 1:
        notes.append(
            f"The patches are so ragged that their outlines follow one row and column in "
            f"{patches.step}, and a small patch may have none. Their figures and the GeoTIFFs "
            "are exact."
        )
    return patches.table, notes


def _place(moves: pd.DataFrame) -> pd.DataFrame:
    """An arrow for each row that moves, or a point for each row that is treated where it is."""
    if "lon" not in moves:
        return moves
    origins = moves[["lon", "lat"]].to_numpy(float)
    placed = np.isfinite(origins).all(axis=1)
    shapes = np.full(len(moves), None)
    if "to_lon" in moves:
        steps = moves[["to_lon", "to_lat"]].to_numpy(float) - origins
        steps[:, 0] -= 360 * np.round(steps[:, 0] / 360)  # the short way over the 180th meridian
        shapes[placed] = shapely.linestrings(np.stack([origins, origins + steps], axis=1)[placed])
    else:
        shapes[placed] = shapely.points(origins[placed])
    return gpd.GeoDataFrame(moves, geometry=shapes, crs="EPSG:4326")


def _with_units(table: pd.DataFrame, summary: Summary) -> pd.DataFrame:
    """Units go in columns, the one place that every format keeps."""
    units = {"effect": outcome_units(summary)}
    units |= {layer.name: layer.units for layer in nudge_layers(summary)}
    return table.assign(**{f"units_of_{name}": units[name] for name in units if name in table})
