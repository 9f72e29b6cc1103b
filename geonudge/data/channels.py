"""Covariate layers as the numbered channels that models read."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from geonudge.data.alignment import transformer
from geonudge.data.bands import Reader
from geonudge.data.files import naming
from geonudge.data.grid import Grid, Window
from geonudge.data.grid_layers import GridLayer
from geonudge.data.limits import MAX_CLASSES, refuse_over
from geonudge.data.readers import Formula, label_text
from geonudge.data.sampling import sample
from geonudge.errors import InputError
from geonudge.study.layers import Layer

# Rarer classes share the channel values of no class at all.
MAX_INDICATORS = 32

Encoding = dict[str, Any]
Covariates = Mapping[str, tuple[Layer, GridLayer]]


@dataclass(frozen=True)
class Channel:
    name: str
    layer: str
    kind: Literal["continuous", "indicator", "position"]


def _kind(keys: Layer, layer: GridLayer) -> str:
    if keys.categorical or layer.labels is not None:
        return "categorical"
    return "circular" if keys.circular else "continuous"


def _count_classes(layer: GridLayer) -> Counter[str]:
    values = sample(layer.read, layer.window)
    codes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    remedy = "Remove `categorical` if the layer holds amounts, or merge classes."
    refuse_over(len(codes), MAX_CLASSES, "classes", remedy)
    names = (
        layer.labels[int(code)] if layer.labels else label_text(code) for code in codes.tolist()
    )
    return Counter(dict(zip(names, counts.tolist(), strict=True)))


def fit_encoding(scenes: list[Covariates], position: Grid | None) -> Encoding:
    """How covariates become channels, with the classes found in all of `scenes`."""
    entries = []
    for name, (keys, layer) in scenes[0].items():
        entry: dict[str, Any] = {"name": name, "kind": _kind(keys, layer)}
        if entry["kind"] == "categorical":
            with naming(f"covariates.{name}"):
                counts = sum((_count_classes(scene[name][1]) for scene in scenes), Counter())
            entry["classes"] = sorted(label for label, _ in counts.most_common(MAX_INDICATORS))
        entries.append(entry)
    return {"covariates": entries, "position": position and position.to_dict()}


def encode(
    covariates: Covariates, grid: Grid, encoding: Encoding, notes: list[str]
) -> tuple[tuple[Channel, ...], list[Reader]]:
    """The channels, and readers that each give one (h, w) or several (k, h, w) of them."""
    expected = [entry["name"] for entry in encoding["covariates"]]
    if set(expected) != set(covariates):
        raise InputError(
            f"the models were fitted with the covariates [{', '.join(expected)}], and this study "
            f"has [{', '.join(covariates)}]. Give layers of the same names."
        )
    channels: list[Channel] = []
    readers: list[Reader] = []
    for entry in encoding["covariates"]:
        name, (keys, layer) = entry["name"], covariates[entry["name"]]
        if (kind := _kind(keys, layer)) != entry["kind"]:
            raise InputError(f"covariates.{name} is {kind}, and was {entry['kind']} when fitted.")
        if kind == "continuous":
            channels.append(Channel(name, name, "continuous"))
            readers.append(layer.read)
        elif kind == "circular":
            channels += [Channel(f"{name}_{wave}", name, "continuous") for wave in ("sin", "cos")]
            readers.append(Formula(_waves, [layer.read]))
        else:
            channels += [
                Channel(f"{name}={label}", name, "indicator") for label in entry["classes"]
            ]
            readers.append(_indicators(name, layer, entry["classes"], notes))
    if encoding["position"]:
        channels += [Channel(axis, "position", "position") for axis in ("x", "y")]
        readers.append(partial(_position, grid, Grid.from_dict(encoding["position"])))
    return tuple(channels), readers


def _waves(degrees: np.ndarray) -> np.ndarray:
    radians = np.radians(degrees)
    return np.stack([np.sin(radians), np.cos(radians)])


def _indicators(name: str, layer: GridLayer, classes: list[str], notes: list[str]) -> Reader:
    with naming(f"covariates.{name}"):
        others = sorted(_count_classes(layer).keys() - set(classes))
    if others:
        listed = ", ".join(others[:10]) + ", ..." * (len(others) > 10)
        notes.append(f"{name}: rare or unseen classes are read as one class, 'other': {listed}.")
    if layer.labels is None:
        codes = [_number(label) for label in classes]
    else:
        codes = [layer.labels.index(label) if label in layer.labels else -1 for label in classes]
    return Formula(partial(_one_hot, np.array(codes, float)), [layer.read])


def _number(label: str) -> float:
    try:
        return float(label)
    except ValueError:
        raise InputError(f"the class {label!r} was text when fitted: give that field.") from None


def _one_hot(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    # Adding 0 × values carries the gaps over.
    return (values == codes.astype(values.dtype)[:, None, None]) + values * 0


def _position(grid: Grid, fitted: Grid, window: Window) -> np.ndarray:
    """x and y from the centre of the grid that the models were fitted on, in half its length."""
    x, y = grid.centres(window)
    if grid.crs != fitted.crs:
        x, y = transformer(grid.crs.to_wkt(), fitted.crs.to_wkt()).transform(x, y)
    west, south, east, north = fitted.bounds()
    half = max(east - west, north - south) / 2
    return np.stack([x - (west + east) / 2, y - (south + north) / 2]) / half
