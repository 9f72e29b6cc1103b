"""Bands and indices of satellite images on the grid: scaled, masked, and a median over dates."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from geonudge.data import indices
from geonudge.data.alignment import covered
from geonudge.data.bands import Band
from geonudge.data.files import naming
from geonudge.data.grid import Grid
from geonudge.data.grid_layers import SMOOTH, GridLayer, merged, place_bands
from geonudge.data.products import NOT_REFLECTANCE, find_products
from geonudge.data.provenance import Origin, combine
from geonudge.data.readers import Formula
from geonudge.data.sampling import sample
from geonudge.data.sensors import Product, obscured
from geonudge.data.sources import Sources, scaled
from geonudge.errors import InputError
from geonudge.study.layers import Image, Raster
from geonudge.study.section import suggest

_FORMULAS = (
    "Sentinel-2 is stored × 0.0001, less 0.1 from baseline 04.00; "
    "Landsat Collection 2 is stored × 0.0000275, less 0.2."
)
# Dark water dips a little below zero in any product; land does so only under a wrong offset.
_NEGATIVE, _NEGATIVE_SHARE = -0.01, 0.25
# Without its offset, a band is 0.1 or 0.2 too bright throughout.
_NEVER_DARK = 0.09
_RANGES = {"thermal": (180, 380), "ndvi": (-1, 1), "nbr": (-1, 1)}


@dataclass(frozen=True)
class OpenImage:
    """An image's products, ready to give layers."""

    name: str | None
    """Its name under `images`. One described in place is known by its files alone."""
    keys: Image
    products: list[Product]
    sources: Sources

    def native_bands(self, wanted: str) -> list[Band]:
        """The stored bands behind an index or band, for choosing a grid."""
        return [band for product in self.products for band in self._native(product, wanted)]

    def layer(self, wanted: str, grid: Grid) -> GridLayer:
        """An index or band: the median of its clear values over the products."""
        products = [
            product
            for product in self.products
            if any(covered(band, grid) for band in self._native(product, wanted))
        ]
        # With none on the grid, placing the first one says where it lies.
        dates = [self._one_date(item, wanted, grid) for item in products or self.products[:1]]
        read = (
            Formula(indices.median, [date.read for date in dates]) if dates[1:] else dates[0].read
        )
        recipe = indices.INDICES.get(wanted)
        units = recipe.units if recipe else "K" if wanted == "thermal" else "reflectance"
        layer = merged(read, dates, units)
        named = Origin(images=frozenset([self.name] if self.name else []))
        return replace(layer, origin=combine([layer.origin, named]))

    def _needs(self, product: Product, wanted: str) -> tuple[str, ...]:
        recipe = None if wanted in product.bands else indices.INDICES.get(wanted)
        needed = recipe.inputs if recipe else (wanted,)
        for band in needed:
            if band not in product.bands:
                raise InputError(
                    f"{wanted} needs the {band} band, and {product.name} has only: "
                    f"{', '.join(product.bands) or 'none'}. Add the band's file."
                )
        return needed

    def _open(self, keys: Raster) -> list[Band]:
        return self.sources.stored_bands(self.sources.resolve(keys))

    def _native(self, product: Product, wanted: str) -> list[Band]:
        needed = self._needs(product, wanted)
        return [band for name in needed for band in self._open(product.bands[name])]

    def _one_date(self, product: Product, wanted: str, grid: Grid) -> GridLayer:
        needed = self._needs(product, wanted)
        clouds = self._clouds(product, grid)
        parts = [self._band(product, name, grid, clouds) for name in needed]
        read = parts[0].read
        if needed != (wanted,):
            read = Formula(indices.INDICES[wanted].function, [part.read for part in parts])
        layer = merged(Formula(_clear, [read, clouds.read]) if clouds else read, parts, None)
        return replace(
            layer,
            origin=replace(layer.origin, date=product.date),
            inputs=(*layer.inputs, *(clouds.inputs if clouds else ()), *product.metadata),
        )

    def _clouds(self, product: Product, grid: Grid) -> GridLayer | None:
        if (keys := product.clouds) is None:
            return None
        rule = partial(obscured, product.sensor, keys.keep, self.keys.water)
        bands = [band.map(rule) for band in self._open(keys)]
        # A coarser pixel is obscured if any part of it is.
        return place_bands(bands, keys.data, grid, ("nearest", "max"))

    def _band(self, product: Product, name: str, grid: Grid, clouds: GridLayer | None) -> GridLayer:
        keys = product.bands[name]
        bands = self._open(keys)
        reflective = name not in NOT_REFLECTANCE
        if product.sensor == "sentinel2" and reflective and keys.offset is None:
            raise InputError(
                f"{bands[0].name} comes with no processing baseline, which decides its offset. "
                "Add `offset: -0.1` to the image for baseline 04.00 or later (its darkest pixels "
                "are then near 1000), else `offset: 0`."
            )
        bands = [scaled(band, keys) for band in bands]
        if name == "thermal" and product.planck:
            bands = [
                band.map(partial(indices.brightness_kelvin, *product.planck)) for band in bands
            ]
            self.sources.notes.append(
                f"{product.name} is a Level-1 product: its temperature is a brightness "
                "temperature, and nothing is corrected for the atmosphere."
            )
        layer = place_bands(bands, keys.data, grid, SMOOTH)
        read = Formula(_clear, [layer.read, clouds.read]) if clouds else layer.read
        values = sample(read, layer.window, most=512**2)
        _check_scale(name, bands[0].name, values)
        darkest = np.fmin.reduce(values, axis=None)
        if reflective and name != "nir" and not keys.offset and darkest > _NEVER_DARK:
            self.sources.notes.append(
                f"{bands[0].name} is nowhere darker than {darkest:.2f}. Unless the land is that "
                f"bright, its `offset` is missing. {_FORMULAS}"
            )
        return layer


def _clear(values: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    return np.where(hidden == 0, values, np.nan)


def _check_scale(band: str, file: str, values: np.ndarray) -> None:
    """Refuses values that cannot be what the band claims to hold."""
    values = values[~np.isnan(values)]
    if not values.size:
        return
    middle, (low, high) = np.median(values), _RANGES.get(band, (-np.inf, 1.6))
    if not low <= middle <= high:
        meant = {"thermal": "kelvin"}.get(band, band if band in _RANGES else "reflectance")
        raise InputError(
            f"{file} has the median {middle:g}, which is not {meant}. Give its `scale` and "
            f"`offset`, or the image's `sensor`. {_FORMULAS}"
        )
    if band not in _RANGES and (share := np.mean(values < _NEGATIVE)) > _NEGATIVE_SHARE:
        raise InputError(
            f"{file} comes out negative in {share:.0%} of its pixels, so its offset seems to have "
            "been applied already. Add `offset: 0` to the image."
        )


def open_image(keys: Image, sources: Sources) -> OpenImage:
    """The image that a layer names under `images`, or describes itself."""
    named = sources.study.images
    name = keys.path if isinstance(keys.path, str) else ""
    if name in named:
        own = {key: getattr(keys, key) for key in keys.model_fields_set - {"path"}}
        keys = named[name].model_copy(update=own)
    elif named and name.isidentifier() and not (sources.study.folder / name).exists():
        raise InputError(f"there is no image {name!r} under `images`. {suggest(name, named)}")
    with naming(f"image {name}" if name in named else "image"):
        keys = sources.resolve(keys)
        products = find_products(keys, sources.study)
    return OpenImage(name if name in named else None, keys, products, sources)
