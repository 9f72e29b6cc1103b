"""Treatment that reaches the neighbours: their mean, and the credit for what a nudge protects."""

import numpy as np


def disc(radius: float, pixel: tuple[float, float]) -> np.ndarray:
    """The kernel (a, b) of the other pixels within `radius`, for pixels of (height, width)."""
    reach = 1.01 * radius  # a projection's scale error must not drop the outermost ring
    north, east = (np.arange(-(reach // side), reach // side + 1) * side for side in pixel)
    distance = np.hypot(north[:, None], east)
    return ((distance > 0) & (distance <= reach)).astype(np.float32)


def neighbours_mean(images: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """The mean (d, h, w) over each pixel's known neighbours; its own value if it has none."""
    known = ~np.isnan(images).any(axis=0)
    counts = np.rint(_sums(known[None], kernel))
    means = _sums(np.where(known, images, 0), kernel) / counts.clip(1)
    return np.where(counts > 0, means, images).astype(np.float32)


def credit(slopes: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """What one unit of each pixel's treatment adds to its neighbours' outcomes (d, h, w).

    `slopes` (d, h, w) are the outcomes' slopes in the neighbours' mean, NaN where unknown.
    """
    known = ~np.isnan(slopes).any(axis=0)
    counts = np.rint(_sums(known[None], kernel)).clip(1)
    return _sums(np.where(known, slopes, 0) / counts, kernel).astype(np.float32)


def _sums(images: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    from scipy.fft import irfft2, next_fast_len, rfft2

    height, width = images.shape[1:]
    top, left = kernel.shape[0] // 2, kernel.shape[1] // 2
    shape = (next_fast_len(height + 2 * top), next_fast_len(width + 2 * left, real=True))
    spectrum = rfft2(images.astype(float), shape) * rfft2(kernel.astype(float), shape)
    return irfft2(spectrum, shape)[:, top : top + height, left : left + width]
