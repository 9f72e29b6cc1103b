"""Made-up landscapes in which the effect of every nudge is known.

Vegetation (the treatment) and fire severity (the outcome) both depend on neighbourhood features
of the terrain, so a naive comparison is confounded. Less severity is better.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit

Response = Callable[[np.ndarray], np.ndarray]
Parts = tuple[np.ndarray, Response]


@dataclass(frozen=True)
class Landscape:
    """Layers of shape (h, w), and the noise-free outcome as a function of the treatment."""

    covariates: dict[str, np.ndarray]
    treatment: np.ndarray
    outcome: np.ndarray
    response: Response

    def effect(self, nudges: np.ndarray | float) -> np.ndarray:
        """The true change of each pixel's outcome under `nudges`; NaN counts as none."""
        return self.response(self.treatment + np.nan_to_num(nudges)) - self.response(self.treatment)

    def best_effect(
        self, choices: Sequence[float], share: float, bounds: tuple[float, float] = (0, 1)
    ) -> float:
        """The mean change per pixel under the best plan that treats at most `share` of them."""
        best = np.zeros(self.treatment.shape)
        for choice in choices:
            after = self.treatment + choice
            inside = (after >= bounds[0]) & (after <= bounds[1])
            best = np.minimum(best, np.where(inside, self.effect(choice), 0))
        ranked = np.sort(best[np.isfinite(self.outcome)])
        return float(ranked[: int(share * len(ranked))].sum() / len(ranked))

    def best_spillover_effect(self, nudge: float, share: float, reach: int = 3) -> float:
        """As `best_effect`, for a response that is linear in the treatment within `reach` pixels.

        Pixels far enough apart are nudged together, and each is credited with the change near it.
        """
        side, worth = 2 * reach + 1, np.zeros(self.treatment.shape)
        for row, column in np.ndindex(side, side):
            nudges = np.zeros(worth.shape)
            nudges[row::side, column::side] = nudge
            near = ndimage.uniform_filter(self.effect(nudges), side, mode="constant") * side**2
            worth[row::side, column::side] = near[row::side, column::side]
        return float(np.sort(worth, axis=None)[: int(share * worth.size)].sum() / worth.size)


def standard(layer: np.ndarray) -> np.ndarray:
    return (layer - np.nanmean(layer)) / np.nanstd(layer)


def smooth_field(rng: np.random.Generator, shape: tuple[int, ...], scale: float) -> np.ndarray:
    """Standardised noise, correlated over about `scale` pixels."""
    return standard(ndimage.gaussian_filter(rng.normal(size=shape), scale, mode="wrap"))


def _mean(layer: np.ndarray, width: int) -> np.ndarray:
    return standard(ndimage.uniform_filter(layer, width))


def _slope(layer: np.ndarray, scale: float = 0) -> np.ndarray:
    return standard(np.hypot(*np.gradient(ndimage.gaussian_filter(layer, scale))))


def _facing(layer: np.ndarray, axis: int, scale: float = 0) -> np.ndarray:
    return standard(np.gradient(ndimage.gaussian_filter(layer, scale), axis=axis))


def _ridges(elevation: np.ndarray, moisture: np.ndarray, soil: np.ndarray) -> Parts:
    wet, steep = _mean(moisture, 9), _slope(elevation, 1)
    ridge = standard(elevation - ndimage.uniform_filter(elevation, 15))
    hazard = 0.3 + 1.7 * expit(1.5 * steep + ridge - wet)
    return wet - 0.6 * ridge + 0.4 * soil, lambda t: 0.5 * ridge - 0.7 * wet + 2 * hazard * t**2


def _threshold(elevation: np.ndarray, moisture: np.ndarray, soil: np.ndarray) -> Parts:
    wet, south = _mean(moisture, 5), _facing(elevation, 0, 2)
    tipping = 0.55 + 0.08 * np.tanh(_mean(soil, 11))
    hazard = np.logaddexp(0, 0.5 + south - 0.5 * wet)
    base = 0.6 * np.sin(1.5 * wet) + 0.4 * south * elevation
    return 0.8 * wet - 0.7 * south, lambda t: base + 1.5 * hazard * expit(10 * (t - tipping))


def _upwind(elevation: np.ndarray, moisture: np.ndarray, soil: np.ndarray) -> Parts:
    dry = -standard(ndimage.shift(ndimage.uniform_filter(moisture, 7), (0, 4), mode="nearest"))
    high = _mean(elevation, 21)
    slope = 1 + np.tanh(dry) + 0.6 * np.tanh(high * soil)
    return high - 0.7 * dry, lambda t: 0.8 * high + 0.3 * dry**2 + 1.5 * slope * np.log(0.3 + t**2)


def _optimum(elevation: np.ndarray, moisture: np.ndarray, soil: np.ndarray) -> Parts:
    spread = ndimage.uniform_filter(elevation**2, 7) - ndimage.uniform_filter(elevation, 7) ** 2
    rough, wet = standard(np.sqrt(spread.clip(0))), _mean(moisture, 13)
    ideal = 0.45 + 0.15 * np.tanh(wet - 0.7 * rough)
    return 0.7 * wet + 0.5 * rough + 0.5 * soil, lambda t: 0.6 * rough + 7 * (t - ideal) ** 2 - wet


def _patches(elevation: np.ndarray, moisture: np.ndarray, soil: np.ndarray) -> Parts:
    rich, east = _mean(soil, 7), _facing(elevation, 1, 1)
    hazard = 0.6 + 1.2 * (rich > 0.3) + 0.9 * (east > 0) * expit(-2 * moisture)
    return rich + 0.6 * moisture, lambda t: 0.7 * np.abs(east) - 0.8 * rich + 1.5 * hazard * t**1.5


def _valleys(elevation: np.ndarray, moisture: np.ndarray, soil: np.ndarray) -> Parts:
    valley = standard(ndimage.gaussian_filter(elevation, 8) - ndimage.gaussian_filter(elevation, 2))
    steep = _mean(_slope(elevation), 9)
    hazard = np.exp(0.5 * np.tanh(steep) - 0.4 * np.tanh(valley * _mean(moisture, 3)))
    return valley + 0.5 * steep, lambda t: valley + 0.3 * soil - 4 * hazard * np.exp(-2 * t)


def _waves(elevation: np.ndarray, moisture: np.ndarray, soil: np.ndarray) -> Parts:
    wet, north = _mean(moisture, 17), -_facing(elevation, 0, 4)
    hazard = 1 + 0.7 * np.sin(1.2 * north) + 0.4 * np.tanh(standard(soil - _mean(soil, 9)))
    return 1.2 * wet + 0.6 * north, lambda t: 1.2 * wet + hazard * (2 * t + 0.25 * np.sin(8 * t))


@dataclass(frozen=True)
class Family:
    """What sets a kind of landscape apart. Scales and ranges are in pixels."""

    parts: Callable[[np.ndarray, np.ndarray, np.ndarray], Parts]
    scale: float
    confounding: float
    noise: float
    noise_range: float


FAMILIES = {
    "ridges": Family(_ridges, scale=6, confounding=0.5, noise=0.5, noise_range=1.5),
    "threshold": Family(_threshold, scale=4, confounding=0.6, noise=0.7, noise_range=0),
    "upwind": Family(_upwind, scale=8, confounding=0.5, noise=0.6, noise_range=4),
    "optimum": Family(_optimum, scale=3, confounding=0.4, noise=1.0, noise_range=0),
    "patches": Family(_patches, scale=5, confounding=0.6, noise=0.5, noise_range=2),
    "valleys": Family(_valleys, scale=4, confounding=0.7, noise=0.3, noise_range=8),
    "waves": Family(_waves, scale=10, confounding=0.5, noise=0.8, noise_range=1),
}


def landscape(
    size: int = 384,
    family: str = "ridges",
    *,
    seed: int = 0,
    strength: float = 1.0,
    noise_range: float | None = None,
    terrain: np.ndarray | None = None,
    treatment: np.ndarray | None = None,
) -> Landscape:
    """A confounded landscape of `size` × `size` pixels, from one of `FAMILIES`.

    `strength` scales the treatment's effect: 0 leaves confounding alone. Half of the noise's
    variance is correlated over `noise_range` pixels. Real `terrain` and a real `treatment`
    (between 0 and 1) may replace the made-up ones; their gaps stay gaps.
    """
    kind, rng = FAMILIES[family], np.random.default_rng(seed)
    shape = (size, size) if terrain is None else terrain.shape

    def field(scale: float, texture: float) -> np.ndarray:
        coarse, fine = smooth_field(rng, shape, scale), smooth_field(rng, shape, scale / 4)
        return standard(coarse + texture * fine)

    gaps = np.zeros(shape, bool) if terrain is None else np.isnan(terrain)
    if terrain is None:
        elevation = field(2 * kind.scale, 0.15)
    else:
        nearest = ndimage.distance_transform_edt(gaps, return_distances=False, return_indices=True)
        elevation = standard(terrain[tuple(nearest)].astype(float))
    moisture, soil = field(kind.scale, 0.6), field(kind.scale / 2, 0.4)
    driver, full = kind.parts(elevation, moisture, soil)
    if treatment is None:
        chance = 0.4 * smooth_field(rng, shape, 2) + 0.3 * rng.normal(size=shape)
        treatment = expit(0.2 + kind.confounding * standard(driver) + chance)
    typical = full(np.full(shape, np.nanmean(treatment)))

    def response(values: np.ndarray) -> np.ndarray:
        return typical + strength * (full(values.clip(0)) - typical)

    reach = kind.noise_range if noise_range is None else noise_range
    noise = kind.noise * (rng.normal(size=shape) + smooth_field(rng, shape, reach)) / np.sqrt(2)
    blank = np.where(gaps, np.nan, 0)
    covariates = {"elevation": 1200 + 300 * elevation, "moisture": moisture, "soil": soil}
    return Landscape(
        {name: layer + blank for name, layer in covariates.items()},
        treatment + blank,
        response(treatment) + noise + blank,
        response,
    )


def asset_landscape(size: int = 256, *, seed: int = 0, radius: int = 3) -> Landscape:
    """Scattered homes, whose losses grow with the vegetation within `radius` pixels of them."""
    rng, shape = np.random.default_rng(seed), (size, size)
    moisture = smooth_field(rng, shape, 5)
    homes = (rng.random(shape) < 0.02 * expit(2 * smooth_field(rng, shape, 8))).astype(float)
    chance = 0.4 * smooth_field(rng, shape, 2) + 0.3 * rng.normal(size=shape)
    treatment = expit(0.2 + 0.5 * moisture + chance)
    offsets = np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1])
    disc = ((offsets > 0) & (offsets <= radius)).astype(float)
    neighbours = ndimage.convolve(np.ones(shape), disc, mode="constant")

    def response(values: np.ndarray) -> np.ndarray:
        around = ndimage.convolve(values, disc, mode="constant") / neighbours
        return 0.3 * values + 40 * homes * around - 0.5 * moisture

    outcome = response(treatment) + 0.5 * rng.normal(size=shape)
    return Landscape({"moisture": moisture, "homes": homes}, treatment, outcome, response)
