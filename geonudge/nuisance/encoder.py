"""The convolutional front of the networks: each pixel's surroundings, at several scales.

The filters are fixed, and the first layer of each network learns how to combine them, so its
kernels are free within their span and reach 63 pixels across. Pixels can then be trained on as
rows. Every filter is a sum of shifted slices, so a pixel's values do not depend on the window
it was computed in. No treatment layer enters here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from geonudge.nuisance.network import tensor

HALO = 32
LEVELS = 5
_FINE = HALO - 8  # the part of the halo that `spread` and `rough` do not reach
# Features of a continuous layer, most useful first: studies with many layers keep only the first.
# Level k is a tent filter 2^(k+1) − 1 pixels wide; level 0 is the layer itself.
BANK = (
    ("mean", 0), ("mean", 2), ("mean", 4), ("east", 1), ("south", 1), ("steep", 1),
    ("mean", 1), ("mean", 3), ("spread", 2), ("east", 3), ("south", 3), ("mean", 5),
    ("east", 0), ("south", 0), ("steep", 0), ("east", 2), ("south", 2), ("steep", 2),
    ("spread", 1), ("spread", 3), ("rough", 2), ("rough", 3),
)  # fmt: skip
INDICATOR_BANK = (("mean", 0), ("mean", 2), ("mean", 4), ("mean", 1), ("mean", 3))
MOST_FEATURES = 192
# Features a power of two apart in memory would evict each other from the processor's cache.
_STAGGER = 1040

Bank = Sequence[tuple[str, int]]


@dataclass(frozen=True)
class Encoder:
    """Turns channels (c, h, w) into features (p, h − 2·HALO, w − 2·HALO).

    `kinds` gives each channel's kind: continuous, indicator or position. `centres` and `scales`
    are fixed at training, so that nothing is normalised by tile. `chosen` holds each channel's
    filters, if it is to have only some.
    """

    kinds: Sequence[str]
    centres: Sequence[float]
    scales: Sequence[float]
    chosen: list[Bank] | None = field(default=None, metadata={"stored": False})

    @classmethod
    def fit(cls, kinds: Sequence[str], values: np.ndarray) -> "Encoder":
        """From a sample of channel values (c, n), with NaN for gaps."""
        known = np.ma.masked_invalid(values.astype(float))
        centres, scales = known.mean(axis=1).filled(0), known.std(axis=1).filled(0)
        return cls(list(kinds), centres.tolist(), np.where(scales > 0, scales, 1).tolist())

    def only(self, kept: np.ndarray) -> "Encoder":
        """The encoder of the features at the sorted places `kept`."""
        wanted = iter(np.isin(np.arange(len(self.sources)), kept))
        return replace(self, chosen=[[f for f in bank if next(wanted)] for bank in self.banks])

    @property
    def banks(self) -> list[Bank]:
        """The filters of each channel."""
        if self.chosen is not None:
            return self.chosen
        full = {"continuous": BANK, "indicator": INDICATOR_BANK, "position": BANK[:1]}
        depth = len(BANK)
        while depth > 2 and sum(len(full[kind][:depth]) for kind in self.kinds) > MOST_FEATURES:
            depth -= 1
        return [full[kind][:depth] for kind in self.kinds]

    @property
    def sources(self) -> np.ndarray:
        """The channel (p,) of each feature. A channel's first feature is its own value."""
        return np.repeat(np.arange(len(self.kinds)), [len(bank) for bank in self.banks])

    def __call__(self, channels: np.ndarray, device: str = "cpu") -> np.ndarray:
        """Features of the pixels inside the halo. A gap counts as the layer's local mean."""
        height, width = (side - 2 * HALO for side in channels.shape[-2:])
        layers = tensor(channels, device)
        rows = layers.new_empty((len(self.sources), height * width + _STAGGER))
        features = rows[:, :-_STAGGER].unflatten(1, (height, width))
        targets = iter(features)
        for layer, centre, scale, bank in zip(
            layers, self.centres, self.scales, self.banks, strict=True
        ):
            pyramid = _Pyramid((layer - centre).div_(scale))
            for name, level in bank:
                getattr(pyramid, name)(level, next(targets))
        return features.cpu().numpy()


def _crop(image: torch.Tensor, height: int, width: int) -> torch.Tensor:
    top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
    return image[top : top + height, left : left + width]


def _blur(image: torch.Tensor, step: int) -> torch.Tensor:
    """The kernel (1, 2, 1)/4 with taps `step` apart, on both axes. Each side loses `step`."""
    pairs = image[step:] + image[:-step]
    rows = pairs[step:] + pairs[:-step]
    pairs = rows[:, step:] + rows[:, :-step]
    return (pairs[:, step:] + pairs[:, :-step]).mul_(1 / 16)


class _Cascade:
    """An image blurred at doubling scales, each level made when first asked for."""

    def __init__(self, image: torch.Tensor) -> None:
        self.levels = [image]

    def __getitem__(self, level: int) -> torch.Tensor:
        while len(self.levels) <= level:
            self.levels.append(_blur(self.levels[-1], 2 ** (len(self.levels) - 1)))
        return self.levels[level]


class _Pyramid:
    """The filters of one standardised layer, each written into the middle part `out`.

    Means skip gaps, so that a gap does not spread.
    """

    def __init__(self, layer: torch.Tensor) -> None:
        self.known = _Cascade((~layer.isnan()).float()) if layer.sum().isnan() else None
        filled = layer if self.known is None else layer.nan_to_num()
        self.values, self.squares = _Cascade(filled), _Cascade(_trim(filled, _FINE).square())
        self.means: dict[int, torch.Tensor] = {}
        self.slopes: _Cascade | None = None

    def mean(self, level: int, out: torch.Tensor) -> None:
        out.copy_(_crop(self._mean(level), *out.shape))

    def east(self, level: int, out: torch.Tensor) -> torch.Tensor:
        step = _step(level)
        mean = _crop(self._mean(level), out.shape[0], out.shape[1] + 2 * step)
        return torch.sub(mean[:, 2 * step :], mean[:, : -2 * step], out=out)

    def south(self, level: int, out: torch.Tensor) -> torch.Tensor:
        step = _step(level)
        mean = _crop(self._mean(level), out.shape[0] + 2 * step, out.shape[1])
        return torch.sub(mean[2 * step :], mean[: -2 * step], out=out)

    def steep(self, level: int, out: torch.Tensor) -> torch.Tensor:
        south = self.south(level, torch.empty_like(out)).square_()
        return self.east(level, out).square_().add_(south).sqrt_()

    def spread(self, level: int, out: torch.Tensor) -> None:
        mean = self._average(self.values, level, out.shape)
        torch.sub(self._average(self.squares, level, out.shape), mean.square(), out=out)
        out.clamp_min_(0).sqrt_()

    def rough(self, level: int, out: torch.Tensor) -> None:
        if self.slopes is None:
            slope = self.steep(0, torch.empty_like(self.squares[0]))
            if self.known is not None:
                slope.mul_(_trim(self.known[0], _FINE))
            self.slopes = _Cascade(slope)
        out.copy_(self._average(self.slopes, level, out.shape))

    def _average(self, sums: _Cascade, level: int, shape: Sequence[int]) -> torch.Tensor:
        if self.known is None:
            return _crop(sums[level], *shape)
        return _crop(sums[level], *shape) / _crop(self.known[level], *shape).clamp_min(1e-12)

    def _mean(self, level: int) -> torch.Tensor:
        if level not in self.means:
            mean = self._average(self.values, level, self.values[level].shape)
            if self.known is not None and level < LEVELS:
                wider = self._mean(level + 1)
                margin = (mean.shape[0] - wider.shape[0]) // 2
                wider = torch.nn.functional.pad(wider, (margin,) * 4)
                mean = mean.addcmul_(1 - self.known[level].ceil(), wider)
            self.means[level] = mean
        return self.means[level]


def _trim(image: torch.Tensor, margin: int) -> torch.Tensor:
    return image[margin:-margin, margin:-margin]


def _step(level: int) -> int:
    return max(1, 2 ** (level - 1))
