"""A finished run, opened from its folder."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geonudge.errors import InputError
from geonudge.maps.store import Store, open_store
from geonudge.outputs.folder import FORMAT, Folder
from geonudge.outputs.templating import render
from geonudge.outputs.verdict import headline, main_figures

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A run's folder (`path`) and the content of its summary.json. The rest is read on demand."""

    path: str
    summary: dict[str, Any]
    _written: bytes

    @cached_property
    def maps(self) -> xr.Dataset:
        """The lazy variables of plan.zarr, on ``(y, x)`` or ``(unit,)``."""
        return open_store(self._folder().store)

    @cached_property
    def projects(self) -> pd.DataFrame:
        """The ranked projects, or a table's treated rows, with their shapes if they have any."""
        return self._read_layer()

    def plot(self) -> Figure:
        """The map of nudges, beside their predicted effect and the gain against spend."""
        from geonudge.outputs.cells import open_maps
        from geonudge.outputs.plots import plot_plan

        return plot_plan(self.summary, open_maps(Store(self._folder().store)), self._read_layer)

    def plot_evidence(self) -> Figure:
        """A panel for each piece of evidence."""
        from geonudge.outputs.plots import plot_evidence

        return plot_evidence(self.summary)

    def __repr__(self) -> str:
        return f"<Result in {self.path}: {headline(self.summary)}>"

    def _repr_html_(self) -> str:
        return render(
            "notebook.html",
            summary=self.summary,
            headline=headline(self.summary),
            figures=main_figures(self.summary),
            report=f"{self.path}/report.html",
        )

    def _folder(self) -> Folder:
        """The folder, as long as it still holds the plan that `summary` describes."""
        if open(self.path)._written != self._written:
            raise InputError(
                f"{self.path} has been given another plan since this result was opened. Open it "
                "again with `geonudge.open`, and give each plan that you keep a folder of its own."
            )
        return Folder(self.path)

    def _read_layer(self, most: int | None = None) -> pd.DataFrame:
        import pyogrio

        layer = "projects" if self.summary["kind"] == "raster" else "moves"
        with self._folder().local_copy("plan.gpkg") as path:
            return pyogrio.read_dataframe(path, layer=layer, max_features=most)


def open(path: str | Path) -> Result:
    """Open the folder that `run` or `plan` wrote, at a path or an fsspec URL."""
    folder = Folder(path)
    if not folder.has("summary.json"):
        if folder.has("plan.zarr") or folder.has("model"):
            raise InputError(
                f"{path} holds an unfinished run: it has no summary.json. "
                "Run the same command again to finish it."
            )
        raise InputError(
            f"{path} is not a geonudge run: it has no summary.json. "
            "Give the folder that was passed to `geonudge run` as --out."
        )
    written = folder.read("summary.json")
    try:
        summary = json.loads(written)
        version, _ = int(summary["format"]), summary["verdict"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path}/summary.json is damaged, or was not written by geonudge. "
            "Give the folder of a finished run, or run the study again."
        ) from error
    if version > FORMAT:
        raise InputError(
            f"{path}/summary.json has format {version}, and this geonudge reads up to {FORMAT}. "
            "Upgrade geonudge."
        )
    if not folder.has("plan.zarr/.zmetadata"):
        raise InputError(f"{path} has lost its plan.zarr. Copy the whole folder, or run it again.")
    return Result(folder.url, summary, written)
