"""A raster study's layers on one grid, read lazily by window."""

import weakref
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from geonudge.data.bands import Reader
from geonudge.data.channels import Channel, Encoding, encode, fit_encoding
from geonudge.data.files import naming
from geonudge.data.grid import Window, overlap, window_shape
from geonudge.data.raster_files import close_files
from geonudge.data.readers import is_set
from geonudge.data.records import Source, record
from geonudge.data.site import Site, check_learnable, open_site
from geonudge.errors import InputError
from geonudge.study import Study

if TYPE_CHECKING:
    import geopandas as gpd
    import xarray as xr

__all__ = ["Channel", "Scene", "open_scene", "training_scenes"]


class Scene:
    """Picklable and thread-safe. A window may overhang the grid, and never changes a value.

    Values are float32, with NaN for no data.
    """

    def __init__(self, study: Study, site: Site, encoding: Encoding, name: str = "") -> None:
        self.name = name
        self.grid = site.grid
        self.encoding = encoding
        self.treatment_names = tuple(encoding["treatments"])
        if set(self.treatment_names) != set(study.treatment):
            raise InputError(
                f"the models were fitted with the treatment [{', '.join(self.treatment_names)}], "
                f"and this study has [{', '.join(study.treatment)}]. Give layers of the same names."
            )
        self.outcome_name = next(iter(study.outcome), None)
        self.channels, self._covariates = encode(site.covariates, site.grid, encoding, site.notes)
        self.notes = list(dict.fromkeys(site.notes))
        self.layers = site.layers
        """Each layer on the grid, by role and name."""
        stated = {
            name: layer.units for role in site.layers.values() for name, layer in role.items()
        }
        self.units = {name: units or "" for name, units in stated.items()} | study.units
        self._regions = site.regions
        self._sources = [
            Source(f"{name}: {label}" if name else label, role, item, study.folder)
            for role, layers in self.layers.items()
            for label, layer in layers.items()
            for item in layer.inputs
        ]
        weakref.finalize(self, close_files)

    def has(self, role: str) -> bool:
        """Whether there is a layer for `role`, such as "outcome", "cost" or "shuffled_outcome"."""
        return role in self.layers

    def treatment(self, window: Window) -> np.ndarray:
        """(d, h, w)"""
        readers = [self.layers["treatment"][name].read for name in self.treatment_names]
        return self._stack(readers, len(readers), window)

    def covariates(self, window: Window) -> np.ndarray:
        """(c, h, w), in the order of `channels`."""
        return self._stack(self._covariates, len(self.channels), window)

    def outcome(self, window: Window) -> np.ndarray:
        """(h, w), NaN outside `train_within`."""
        return self._single("outcome", window)

    def shuffled_outcome(self, window: Window) -> np.ndarray:
        """(h, w) the outcome as it would be with the later image from elsewhere on the map."""
        return self._single("shuffled_outcome", window)

    def negative_control(self, window: Window) -> np.ndarray:
        return self._single("negative_control", window)

    def cost(self, window: Window) -> np.ndarray:
        """(h, w) money per hectare."""
        return self._single("cost", window)

    def benefit(self, window: Window) -> np.ndarray:
        return self._single("benefit", window)

    def compare(self, window: Window) -> np.ndarray:
        """(d, h, w) the user's own nudges, 0 where there is none."""
        readers = [self.layers["compare"][f"drawn {name}"].read for name in self.treatment_names]
        return self._stack(readers, len(readers), window)

    def eligible(self, window: Window) -> np.ndarray:
        """(h, w) whether a pixel is on the grid and passes the masks, with data or not."""
        passes = np.zeros(window_shape(window), bool)
        if parts := overlap(window, self.grid.shape):
            passes[parts[1]] = True
            for role, wanted in (("eligible", True), ("exclude", False)):
                for mask in self.layers.get(role, {}).values():
                    passes[parts[1]] &= is_set(mask.read(parts[0])) == wanted
        return passes

    def zones(self, window: Window) -> np.ndarray:
        """(h, w) int32 positions in `zone_names`, -1 outside."""
        return np.nan_to_num(self._single("zones", window), nan=-1).astype(np.int32)

    def stands(self, window: Window) -> np.ndarray:
        """(h, w) int32 positions in `stand_names`, -1 outside."""
        return np.nan_to_num(self._single("stands", window), nan=-1).astype(np.int32)

    @property
    def zone_names(self) -> tuple[str, ...]:
        return self._regions["zones"].names if self.has("zones") else ()

    @property
    def stand_names(self) -> tuple[str, ...]:
        return self._regions["stands"].names if self.has("stands") else ()

    def zone_shapes(self) -> "gpd.GeoDataFrame":
        """One row for each of `zone_names`, in the grid's CRS."""
        return self._regions["zones"].shapes()

    def inputs(self) -> list[dict[str, Any]]:
        """{name, role, path, sha256} of each file or in-memory object that a layer reads."""
        return [dict(entry) for entry in self._inputs]

    def dataset(self, chunk: int = 1024) -> "xr.Dataset":
        """The aligned layers, as lazy arrays in chunks of `chunk` pixels a side."""
        from geonudge.data.lazy import lazy_dataset

        readers = {
            name if role != "shuffled_outcome" else role: partial(self._one, layer.read)
            for role, layers in self.layers.items()
            for name, layer in layers.items()
        }
        return lazy_dataset(readers, self.units, self.grid, chunk)

    @cached_property
    def _inputs(self) -> list[dict[str, Any]]:
        return record(self._sources)

    def _single(self, role: str, window: Window) -> np.ndarray:
        if not self.has(role):
            return np.full(window_shape(window), np.nan, np.float32)
        (layer,) = self.layers[role].values()
        return self._one(layer.read, window)

    def _one(self, read: Reader, window: Window) -> np.ndarray:
        return self._stack([read], 1, window)[0]

    def _stack(self, readers: Sequence[Reader], count: int, window: Window) -> np.ndarray:
        stack = np.full((count, *window_shape(window)), np.nan, np.float32)
        if parts := overlap(window, self.grid.shape):
            (inside, (rows, columns)), start = parts, 0
            for read in readers:
                values = read(inside).reshape(-1, *window_shape(inside))
                stack[start : start + len(values), rows, columns] = values
                start += len(values)
        return stack


def open_scene(study: Study, encoding: Encoding | None = None) -> Scene:
    """The scene to plan on. With the `encoding` of a fitted run, it has that run's channels."""
    if encoding is None and study.scenes:
        encoding = training_scenes(study)[0].encoding
    site = open_site(study)
    if encoding is None and study.outcome:
        check_learnable(site)
    return Scene(study, site, encoding or _fit(study, [site]))


def training_scenes(study: Study) -> list[Scene]:
    """The scenes with an outcome: the study's own first, then its `scenes`. One encoding."""
    if not study.scenes:
        if not study.outcome:
            raise InputError("there is no `outcome` to learn from: add one, or add `scenes`.")
        return [open_scene(study)]
    studies = ({"": study} if study.outcome else {}) | {
        name: study.for_scene(name) for name in study.scenes
    }
    sites = {}
    for name, own in studies.items():
        with naming(f"scenes.{name}" if name else "the study's own scene"):
            sites[name] = open_site(own)
            check_learnable(sites[name])
    _check_alike(sites)
    encoding = _fit(study, list(sites.values()))
    return [Scene(studies[name], site, encoding, name) for name, site in sites.items()]


def _fit(study: Study, sites: list[Site]) -> Encoding:
    position = sites[0].grid if study.position else None
    encoding = fit_encoding([site.covariates for site in sites], position)
    return {"treatments": list(study.treatment), **encoding}


def _check_alike(sites: dict[str, Site]) -> None:
    """Refuses scenes that repeat an outcome: a copy would pass for held-out evidence."""
    seen: dict[object, str] = {}
    for name, site in sites.items():
        place = site.role("outcome")[0].origin.bands, site.grid.bounds()
        within = tuple(mask.origin.bands for mask in site.role("train_within"))
        if (other := seen.setdefault((place, within), name)) != name:
            raise InputError(
                f"scenes.{name} has the same outcome as {other or 'the study itself'}. "
                "Give it its own `outcome` or `images`."
            )
