"""Ridge regression in which each group of features earns its own variance by marginal likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

_SMALLEST_NOISE = 1e-5
_VARIANCE_RANGE = (1e-8, 1e3)


@dataclass(frozen=True)
class Moments:
    """Weighted sums over `rows` rows: ΦΦᵀ (m, m), Φy (m,) and y·y, for a target of variance near 1."""

    gram: np.ndarray
    cross: np.ndarray
    squares: float
    rows: int


@dataclass(frozen=True)
class Posterior:
    """Which groups were `kept` (g,), their prior `variances`, their coefficients and the noise."""

    kept: np.ndarray
    variances: np.ndarray
    coefficients: np.ndarray
    noise: float


def weigh_groups(
    moments: Moments,
    sizes: np.ndarray,
    variances: np.ndarray,
    tolls: np.ndarray,
    noise: float,
    learn_noise: bool,
) -> Posterior:
    """Tune the groups' `variances`, and drop each group that adds less log evidence than its toll.

    Groups are runs of `sizes` (g,) features. `variances` (g,) and `noise` are where to start.
    """
    group = np.repeat(np.arange(len(sizes)), sizes)
    kept = np.ones(len(sizes), dtype=bool)
    # The first cull is lenient and early: it makes the remaining inversions small.
    for steps, strictness in ((3, 0.0), (4, 1.0), (2, None)):
        live = np.flatnonzero(kept[group])
        gram, cross, owner = moments.gram[np.ix_(live, live)], moments.cross[live], group[live]
        for _ in range(steps):
            covariance = _inverse(gram / noise + np.diag(1 / variances[owner]))
            mean = covariance @ cross / noise
            used = variances
            freedom = np.maximum(1 - covariance.diagonal() / variances[owner], 1e-12)
            # MacKay's fixed point: squared size over degrees of freedom.
            size, spent = (np.bincount(owner, part, len(sizes)) for part in (mean**2, freedom))
            variances = np.clip(size / np.maximum(spent, 1e-12), *_VARIANCE_RANGE)
            if learn_noise:
                misfit = moments.squares - 2 * mean @ cross + mean @ gram @ mean
                noise = max(misfit / max(moments.rows - freedom.sum(), 1), _SMALLEST_NOISE)
        if strictness is not None:
            bars = np.where(np.isinf(tolls), tolls, strictness * np.nan_to_num(tolls))
            kept[_unearned(mean, covariance, owner, used, bars)] = False
    return Posterior(kept, variances[kept], mean, float(noise))


def _inverse(precision: np.ndarray) -> np.ndarray:
    lower = lapack.dpotri(np.linalg.cholesky(precision), lower=True)[0]
    return lower + np.tril(lower, -1).T


def _unearned(
    mean: np.ndarray,
    covariance: np.ndarray,
    owner: np.ndarray,
    variances: np.ndarray,
    tolls: np.ndarray,
) -> list[int]:
    """Groups to drop, weakest first. Each is judged anew, as it may inherit a dropped twin's work."""
    groups, starts, sizes = np.unique(owner, return_index=True, return_counts=True)
    spans = {g: slice(a, a + n) for g, a, n in zip(groups, starts, sizes, strict=True)}

    def surplus(group: int) -> float:
        # The Savage-Dickey ratio: prior over posterior density at zero.
        span = spans[group]
        root = lapack.dpotrf(covariance[span, span], lower=True)[0]
        score = lapack.dtrtrs(root, mean[span], lower=True)[0]
        shrinkage = np.log(np.abs(root.diagonal()) / variances[group] ** 0.5).sum()
        return score @ score / 2 + shrinkage - tolls[group]

    dropped = []
    for first, group in sorted((surplus(group), group) for group in spans):
        if first < 0 and surplus(group) < 0:
            span = spans[group]
            gain = np.linalg.inv(covariance[span, span]) @ covariance[span]
            mean = mean - mean[span] @ gain
            covariance = covariance - covariance[:, span] @ gain
            dropped.append(group)
    return dropped
