"""A table's covariates as finite numbers, in the same channels on every later table."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from geonudge.data import tags
from geonudge.data.channels import Channel
from geonudge.data.files import naming
from geonudge.data.joins import plain_keys
from geonudge.data.row_reader import RowReader, check_same_names
from geonudge.errors import InputError
from geonudge.nuisance.inputs import MOST_LEVELS, Columns
from geonudge.study import Layer, Study

Kind = Literal["continuous", "indicator", "position"]
_COPY_SHARE = 0.8  # Stated ZIP codes and those of the polygons agree in most rows, not all.


@dataclass(frozen=True)
class Covariate:
    """One covariate's (n,) numbers or labels, and the keys that the study gave it."""

    name: str
    layer: Layer
    values: pd.Series
    kind: Kind = "continuous"

    def fit(self) -> dict[str, Any]:
        """The JSON-able encoding."""
        if self.layer.tags or self.layer.embedding:
            model = tags.DEFAULT_MODEL if self.layer.embedding is True else self.layer.embedding
            components = self.layer.components or tags.COMPONENTS
            return {"kind": "tags", **tags.fit_tags(self.values, components, model or None)}
        kind = "numbers" if pd.api.types.is_numeric_dtype(self.values) else "categories"
        return {"kind": kind, **Columns.fit(self._frame()).to_dict()}

    def encode(self, encoding: dict[str, Any]) -> tuple[np.ndarray, dict[str, Kind]]:
        """(n, c) float32, and the kind of each channel by its name."""
        if encoding["kind"] == "tags":
            features = tags.encode_tags(self.values, encoding)
            names = [f"{self.name}_{axis + 1}" for axis in range(features.shape[1])]
            return features, dict.fromkeys(names, "continuous")
        columns = Columns.from_dict(encoding)
        kinds: dict[str, Kind] = {}
        for name in columns.columns:
            if name in columns.levels:
                kinds |= {f"{name}={level}": "indicator" for level in columns.levels[name]}
            else:
                kinds[name] = self.kind
            if name in columns.gappy:
                kinds[f"{name} missing"] = "indicator"
        return columns.encode(self._frame()), kinds

    def notes(self, encoding: dict[str, Any]) -> list[str]:
        """What the encoding fills in or lumps together."""
        if encoding["kind"] == "numbers" and (gaps := self.values.isna().sum()):
            return [f"{self.name!r} is missing in {gaps:,} rows, which take its median."]
        if encoding["kind"] == "categories":
            labels = self._frame()[self.name].dropna()
            if others := (~labels.isin(encoding["levels"][self.name])).sum():
                return [
                    f"{self.name!r}: {others:,} rows count as one category, being outside the (at "
                    f"most {MOST_LEVELS}) commonest that the models learn from."
                ]
        return []

    def _frame(self) -> pd.DataFrame:
        if not pd.api.types.is_numeric_dtype(self.values):
            # Next year's file may spell a category in another case, or drop its leading zeros.
            return pd.DataFrame({self.name: plain_keys(self.values)})
        if self.layer.circular:
            angle = np.radians(self.values)
            return pd.DataFrame(
                {f"{self.name}_sin": np.sin(angle), f"{self.name}_cos": np.cos(angle)}
            )
        return pd.DataFrame({self.name: self.values})


@dataclass(frozen=True)
class Encoded:
    """Covariates as (n, c) float32, with a channel for each column."""

    values: np.ndarray
    channels: tuple[Channel, ...]
    encoding: dict[str, Any]
    notes: tuple[str, ...]


def read_covariates(
    study: Study, reader: RowReader, around: dict[str, np.ndarray], encoding: dict[str, Any] | None
) -> list[Covariate]:
    """The covariates, each of the kind that it has in `encoding`.

    Where rows stay in place, surroundings are covariates too. Where they move, no covariate may
    repeat their place or what is `around` it.
    """
    covariates = []
    for name, layer in (study.covariates | ({} if study.moves else study.surroundings)).items():
        kind = encoding["rules"].get(name, {}).get("kind") if encoding else None
        values = reader.values(layer, "covariates", name, kind)
        if values.isna().all():
            raise InputError(f"covariates: no row has a value of {name!r}. Fill it in or drop it.")
        covariates.append(Covariate(name, layer, values))
    if study.position:
        place = zip(("x", "y"), reader.placed("position").T, strict=True)
        covariates += [
            Covariate(f"position_{axis}", Layer(column=axis), pd.Series(values), "position")
            for axis, values in place
        ]
    if study.moves:
        places = [*reader.placed("treatment").T, *around.values()]
        for covariate in covariates:
            _check_stays_true(covariate, places)
    return covariates


def encode_covariates(
    covariates: list[Covariate], rows: int, encoding: dict[str, Any] | None
) -> Encoded:
    """Encode them as `encoding` says, or else by one fitted to them."""
    by_name = {covariate.name: covariate for covariate in covariates}
    check_same_names("covariates", by_name, encoding and encoding["order"])
    blocks, channels, notes = [np.empty((rows, 0), np.float32)], [], []
    rules = {}
    for name in encoding["order"] if encoding else by_name:
        with naming(f"covariates.{name}"):
            rules[name] = encoding["rules"][name] if encoding else by_name[name].fit()
            block, kinds = by_name[name].encode(rules[name])
            if not np.isfinite(block).all():
                raise InputError("a value is beyond ±3e38. If it marks a gap, add `nodata`.")
        blocks.append(block)
        channels += [Channel(channel, name, kind) for channel, kind in kinds.items()]
        notes += by_name[name].notes(rules[name])
    # The order is listed apart, since JSON may be saved with its keys sorted.
    fitted = {"order": list(rules), "rules": rules}
    return Encoded(np.hstack(blocks), tuple(channels), fitted, tuple(notes))


def _check_stays_true(covariate: Covariate, places: list[np.ndarray]) -> None:
    """Refuses a covariate that a move would change: holding it fixed would hide the effect."""
    of_place = covariate.layer.column is None
    if pd.api.types.is_numeric_dtype(covariate.values) and covariate.values.nunique() > 2:
        values = covariate.values.to_numpy()
        for place in places:
            both = ~np.isnan(values + place) & (place != 0)
            same = np.isclose(values[both], place[both], rtol=1e-6, atol=0)
            of_place |= same.sum() > max(_COPY_SHARE * len(same), 1)
    if of_place:
        raise InputError(
            f"covariates.{covariate.name} describes the place, which a move changes. Held fixed, "
            "it would hide the effect. Drop it from `covariates`; `surroundings` follow a move."
        )
