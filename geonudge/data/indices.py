"""Spectral indices, and changes between two images. Inputs are reflectances or kelvin."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Recipe(NamedTuple):
    inputs: tuple[str, ...]
    function: Callable[..., np.ndarray]
    units: str


def normalised_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between -1 and 1. A negative reflectance, as over water, gives no data."""
    return np.where((first >= 0) & (second >= 0), (first - second) / (first + second), np.nan)


def enhanced_vegetation(nir: np.ndarray, red: np.ndarray, blue: np.ndarray) -> np.ndarray:
    """Huete et al. (2002). Over snow and cloud its denominator nears 0, which gives no data."""
    index = 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1)
    return np.where(np.abs(index) <= 1.25, index, np.nan)


def celsius(kelvin: np.ndarray) -> np.ndarray:
    return kelvin - 273.15


def brightness_kelvin(first: float, second: float, radiance: np.ndarray) -> np.ndarray:
    """Planck's law with a thermal band's constants K1 and K2."""
    return second / np.log(first / np.where(radiance > 0, radiance, np.nan) + 1)


def relativised_burn(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Parks et al. (2014), from the two NBRs."""
    return (before - after) / (before + 1.001)


def median(*dates: np.ndarray) -> np.ndarray:
    """Each pixel's median over the dates that have data."""
    ordered = np.sort(dates, axis=0)
    count = np.sum(~np.isnan(ordered), axis=0)
    middle = np.stack([np.maximum(count - 1, 0) // 2, count // 2])
    return np.take_along_axis(ordered, middle, axis=0).mean(axis=0)


INDICES = {
    "ndvi": Recipe(("nir", "red"), normalised_difference, "NDVI"),
    "nbr": Recipe(("nir", "swir2"), normalised_difference, "NBR"),
    "ndmi": Recipe(("nir", "swir1"), normalised_difference, "NDMI"),
    "evi": Recipe(("nir", "red", "blue"), enhanced_vegetation, "EVI"),
    "surface_temperature": Recipe(("thermal",), celsius, "°C"),
}
CHANGES = {
    "dnbr": Recipe(("nbr",), np.subtract, "dNBR"),
    "rbr": Recipe(("nbr",), relativised_burn, "RBR"),
    "dndvi": Recipe(("ndvi",), np.subtract, "dNDVI"),
}
