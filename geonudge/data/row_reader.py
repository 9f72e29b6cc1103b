"""Values for each row of a table: from its columns, or from map layers at its place."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from geonudge.data.columns import Table
from geonudge.data.conversions import read_values
from geonudge.data.fields import Field, covers, has_labels, labels_of
from geonudge.data.files import naming
from geonudge.data.locations import SWAP_REMEDY
from geonudge.data.table_sources import TableSources
from geonudge.errors import InputError
from geonudge.study import Layer

_PROBES = 2000
_SWAP_EVIDENCE = 5  # How many times more points a swap must bring onto the layer.


@dataclass(frozen=True)
class RowReader:
    """`role` is the study's key. Messages start with it, and inputs are listed under it."""

    table: Table
    lonlat: np.ndarray | None
    sources: TableSources

    def values(self, layer: Layer, role: str, name: str, kind: str | None = None) -> pd.Series:
        """(n,) float64 or labels. For `kind`, see `read_values`."""
        if layer.column is not None:
            with naming(role):
                return read_values(self.table, layer.column, layer, kind)
        field = self.field(layer, role, name, kind)
        values = field.read(self.placed(role))
        labelled = kind != "numbers" and (kind or layer.categorical or has_labels(field))
        return labels_of(field, values) if labelled else pd.Series(values)

    def numbers(self, layer: Layer, role: str, name: str | None = None) -> np.ndarray:
        """(n,) float64, with at least one value."""
        numbers = self.values(layer, role, name or role, "numbers").to_numpy(float, copy=True)
        if np.isnan(numbers).all():
            raise InputError(
                f"{role}: {name or layer.column or role!r} has no value in any row of "
                f"{self.table.label}. Fill it in; if it holds formulas, save it from a spreadsheet."
            )
        return numbers

    def mask(self, layer: Layer, role: str) -> np.ndarray:
        """(n,) float64, NaN or 0 where the mask is not set."""
        if layer.column is not None:
            return self.values(layer, role, role, "numbers").to_numpy()
        field = self.field(layer, role, role, "mask", may_miss=role == "exclude")
        return field.read(self.placed(role))

    def field(
        self, layer: Layer, role: str, name: str, kind: str | None, *, may_miss: bool = False
    ) -> Field:
        """A map layer that the points lie on, unless it `may_miss` them all."""
        lonlat = self.placed(role)
        with naming(role if name == role else f"{role}.{name}"):
            field = self.sources.field(layer, name, role, kind)
            points = lonlat[~np.isnan(lonlat[:, 0])]
            probes = points[:: 1 + len(points) // _PROBES]
            swapped = probes[np.abs(probes[:, 0]) <= 90, ::-1]
            hits, swapped_hits = (int(covers(field, some).sum()) for some in (probes, swapped))
            # Where the points and their mirror image mingle, a lake may hold only the latter.
            mingle = np.ptp(np.sign(probes[:, 0] - probes[:, 1])) > 0
            if swapped_hits > _SWAP_EVIDENCE * hits and not (may_miss and mingle):
                raise InputError(
                    f"the layer holds {hits:,} of {len(probes):,} points tried from "
                    f"{self.table.label}, but {swapped_hits:,} with x and y exchanged. "
                    + SWAP_REMEDY
                )
            if not (hits or may_miss or covers(field, points).any()):
                raise InputError(
                    f"the layer holds none of the points of {self.table.label}, such as longitude "
                    f"{points[0, 0]:.4f}, latitude {points[0, 1]:.4f}. Check the CRS of both."
                )
        return field

    def placed(self, role: str) -> np.ndarray:
        """(n, 2) the rows' places, which `role` needs."""
        if self.lonlat is None:
            raise InputError(
                f"{role} needs the place of each row, and {self.table.label} has no geometry. "
                "Add `location: {x: COLUMN, y: COLUMN}`."
            )
        return self.lonlat


def check_same_names(role: str, given: Collection[str], fitted: Collection[str] | None) -> None:
    """Refuses a study whose covariates or surroundings are not those of the fitted models."""
    if fitted is not None and set(given) != set(fitted):
        raise InputError(
            f"{role}: the models were fitted with {list(fitted)}, but this study gives "
            f"{list(given)}. Give the same names, or run the study anew."
        )
