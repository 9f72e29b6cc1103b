"""From a layer's keys to its values on the grid."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from geonudge.data.alignment import own_grid
from geonudge.data.bands import Band, Range, within
from geonudge.data.grid import Grid
from geonudge.data.grid_layers import CLASSES, SMOOTH, GridLayer, merged, place_bands
from geonudge.data.images import open_image
from geonudge.data.indices import CHANGES
from geonudge.data.provenance import Origin, combine
from geonudge.data.readers import Formula
from geonudge.data.sampling import is_yes_no
from geonudge.data.screening import screen
from geonudge.data.sources import Sources, is_vector, scaled, stored_keys
from geonudge.data.terrain import TERRAIN_UNITS, derive_terrain
from geonudge.errors import InputError
from geonudge.study.layers import Layer

Use = Literal["treatment", "amount", "classes"]
"""What a layer is wanted for. Masks and zones are classes."""

_FEET = ("ft", "foot", "feet", "us survey foot", "us-ft", "ftus")


def native_bands(keys: Layer, sources: Sources) -> list[Band]:
    """The stored bands behind a resolved layer; none for vectors."""
    if image := keys.image or keys.before:
        change = CHANGES.get(keys.derive or "")
        wanted = change.inputs[0] if change else keys.derive or str(keys.band)
        return open_image(image, sources).native_bands(wanted)
    return [] if is_vector(keys) else sources.stored_bands(keys)


def build_layer(keys: Layer, sources: Sources, grid: Grid, use: Use = "amount") -> GridLayer:
    """A resolved layer on `grid`."""
    if keys.column is not None:
        raise InputError(f"`column: {keys.column}` is for studies with a `table`. Give a `path`.")
    if keys.before is not None or keys.image is not None:
        layer = _from_images(keys, sources, grid)
    elif is_vector(keys):
        layer = _from_features(keys, grid)
    else:
        layer = _from_raster(keys, sources, grid, use)
    # A name under `images` says which image a ready-made layer came from, not which bands.
    declared = frozenset(keys.made_from)
    origin = Origin(declared - sources.study.images.keys(), declared, keys.date)
    layer = replace(layer, origin=combine([layer.origin, origin]), units=keys.units or layer.units)
    if {keys.valid, keys.above, keys.below, keys.values, keys.fill} == {None}:
        return layer
    if layer.labels is not None:
        raise InputError(f"the field {keys.field} holds text, so only `values` can test it.")
    finish = partial(_finish, keys.valid, keys.fill, keys.above, keys.below, _wanted(keys))
    return replace(layer, read=Formula(finish, [layer.read]), parts=())


def _from_images(keys: Layer, sources: Sources, grid: Grid) -> GridLayer:
    if keys.image is not None:
        layer = open_image(keys.image, sources).layer(keys.derive or str(keys.band), grid)
        return replace(
            layer, read=Formula(partial(_rescale, keys.scale, keys.offset), [layer.read])
        )
    change = CHANGES[str(keys.derive)]
    before, after = (
        open_image(image, sources).layer(change.inputs[0], grid)
        for image in (keys.before, keys.after)
        if image is not None
    )
    first, last = before.origin.date, after.origin.date
    if before.origin.bands & after.origin.bands or (first and last and first >= last):
        raise InputError("`after` is not later than `before`. Swap them, or give another image.")
    function = partial(_change, change.function, keys.scale, keys.offset)
    layer = merged(Formula(function, [before.read, after.read]), [before, after], change.units)
    return replace(layer, parts=(before, after))


def _rescale(scale: float | None, offset: float | None, values: np.ndarray) -> np.ndarray:
    return values * (scale or 1) + (offset or 0)


def _change(
    function: Callable[..., np.ndarray],
    scale: float | None,
    offset: float | None,
    *indices: np.ndarray,
) -> np.ndarray:
    return _rescale(scale, offset, function(*indices))


def _from_features(keys: Layer, grid: Grid) -> GridLayer:
    from geonudge.data.features import feature_layer

    if keys.derive in TERRAIN_UNITS:
        raise InputError(f"{keys.derive} is derived from a raster of elevations, not from vectors.")
    return feature_layer(keys, grid)


def _from_raster(keys: Layer, sources: Sources, grid: Grid, use: Use) -> GridLayer:
    if keys.derive == "distance":
        raise InputError("distance is measured to points, lines or polygons: give a vector file.")
    if keys.field or keys.layer:
        raise InputError("`field` and `layer` are for vector files. A raster has a `band`.")
    amounts = keys.derive or keys.above is not None or keys.below is not None
    classes = keys.categorical or keys.values is not None or (use == "classes" and not amounts)
    decided = classes or keys.valid is not None or "nodata" in keys.model_fields_set
    valid = None if keys.derive else keys.valid
    # An elevation and the terrain derived from it are then warped once between them.
    placing = grid, keys.resampling, keys.circular, classes, use == "treatment"
    shared = stored_keys(keys), valid, decided, placing
    if shared not in sources.placed:
        bands = [
            scaled(screen(band, sources.notes, zero_may_be_fill=not decided), keys)
            for band in sources.stored_bands(keys)
        ]
        if valid:
            # Before resampling, so that invalid values do not bleed into their neighbours.
            bands = [band.map(partial(within, valid)) for band in bands]
        if use == "treatment" and own_grid(bands[0]) != grid:
            classes = classes or is_yes_no(bands[0].inside, bands[0].window)
        sources.placed[shared] = _place(bands, keys, grid, CLASSES if classes else SMOOTH)
    layer = sources.placed[shared]
    if keys.derive is None:
        return layer
    if (layer.units or "").lower() in _FEET:
        raise InputError(f"{keys.path or 'the DEM'} is in {layer.units}. Add `scale: 0.3048`.")
    read = derive_terrain(keys.derive, layer.read, grid, keys.radius)
    return replace(layer, read=read, units=TERRAIN_UNITS[keys.derive])


def _place(bands: list[Band], keys: Layer, grid: Grid, usual: tuple[str, str]) -> GridLayer:
    resampling = (keys.resampling,) * 2 if keys.resampling else usual
    if not keys.circular:
        return place_bands(bands, keys.data, grid, resampling)
    sine, cosine = (
        place_bands([band.map(partial(_turn, wave)) for band in bands], keys.data, grid, resampling)
        for wave in (np.sin, np.cos)
    )
    return replace(sine, read=Formula(_direction, [sine.read, cosine.read]), units="degrees")


def _turn(wave: np.ufunc, degrees: np.ndarray) -> np.ndarray:
    return wave(np.radians(degrees))


def _direction(sine: np.ndarray, cosine: np.ndarray) -> np.ndarray:
    return np.degrees(np.arctan2(sine, cosine)) % 360


def _wanted(keys: Layer) -> tuple[float, ...] | None:
    """The `values` to look for in a raster. Features are picked by theirs before burning."""
    if keys.values is None or is_vector(keys):
        return None
    try:
        return tuple(map(float, keys.values))
    except ValueError:
        raise InputError(f"a raster holds numbers, not {list(keys.values)}: give codes.") from None


def _finish(
    valid: Range | None,
    fill: float | None,
    above: float | None,
    below: float | None,
    wanted: tuple[float, ...] | None,
    values: np.ndarray,
) -> np.ndarray:
    if valid is not None:
        values = within(valid, values)
    if fill is not None:
        values = np.where(np.isnan(values), fill, values)
    tests = [
        *([] if above is None else [values > above]),
        *([] if below is None else [values < below]),
        *([] if wanted is None else [np.isin(values, np.array(wanted, values.dtype))]),
    ]
    if not tests:
        return values
    return np.where(np.isnan(values), values, np.all(tests, axis=0))
