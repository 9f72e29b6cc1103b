"""Ridge regression in which each group of features earns its variance by marginal likelihood."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

_SMALLEST_NOISE = 1e-5
_VARIANCE_RANGE = (1e-8, 1e3)


@dataclass(frozen=True)
class Moments:
    """Sums over `rows` rows: ΦΦᵀ (m, m), Φy (m,) and y·y, for a target of variance near 1."""

    gram: np.ndarray
    cross: np.ndarray
    squares: float
    rows: int


@dataclass(frozen=True)
class Groups:
    """Runs of features, each (g,): their `sizes`, and the prior `variances` to start from.

    A group stays if it adds more log evidence than its toll. Of groups that share a label in
    `rivals`, one stays at most: near twins can otherwise fit noise with their difference.
    """

    sizes: np.ndarray
    variances: np.ndarray
    tolls: np.ndarray
    rivals: np.ndarray


@dataclass(frozen=True)
class Posterior:
    """Which groups were `kept` (g,), their prior `variances`, their coefficients and the noise."""

    kept: np.ndarray
    variances: np.ndarray
    coefficients: np.ndarray
    noise: float


def weigh_groups(moments: Moments, groups: Groups, noise: float, learn_noise: bool) -> Posterior:
    """Tune the groups' variances, starting from `noise`, and drop the groups that do not pay."""
    sizes, variances = groups.sizes, groups.variances
    group = np.repeat(np.arange(len(sizes)), sizes)
    kept = np.ones(len(sizes), dtype=bool)
    # The first cull is lenient and early: it makes the remaining inversions small.
    lenient = replace(groups, tolls=groups.tolls / 3, rivals=np.arange(len(sizes)))
    for steps, rules in ((2, lenient), (4, groups), (2, None)):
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
        if rules is not None:
            kept[_unearned(mean, covariance, owner, replace(rules, variances=used))] = False
    return Posterior(kept, variances[kept], mean, float(noise))


def clustered_squares(scores: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """The variance (k,) of each sum of `scores` (k, n), when rows of a cluster may move together.

    `clusters` (n,) must be sorted.
    """
    starts = np.flatnonzero(np.diff(clusters, prepend=-1))
    if 1 < len(starts) < len(clusters):
        # A few large clusters share any real signal, which must not count as their noise.
        sizes = np.diff(starts, append=len(clusters))
        scores = np.add.reduceat(scores, starts, axis=1) - np.outer(scores.mean(axis=1), sizes)
        scores *= (len(starts) / (len(starts) - 1)) ** 0.5
    return np.einsum("kn,kn->k", scores, scores)


def _inverse(precision: np.ndarray) -> np.ndarray:
    lower = lapack.dpotri(np.linalg.cholesky(precision), lower=True)[0]
    return lower + np.tril(lower, -1).T


def _unearned(
    mean: np.ndarray, covariance: np.ndarray, owner: np.ndarray, groups: Groups
) -> list[int]:
    """Groups to drop, weakest first. Each is judged anew, as it may inherit a twin's work."""
    live, starts, sizes = np.unique(owner, return_index=True, return_counts=True)
    spans = {g: slice(a, a + n) for g, a, n in zip(live, starts, sizes, strict=True)}
    standing = Counter(groups.rivals[live])

    def surplus(group: int) -> float:
        # The Savage-Dickey ratio: prior over posterior density at zero.
        span = spans[group]
        root = lapack.dpotrf(covariance[span, span], lower=True)[0]
        score = lapack.dtrtrs(root, mean[span], lower=True)[0]
        shrinkage = np.log(np.abs(root.diagonal()) / groups.variances[group] ** 0.5).sum()
        return score @ score / 2 + shrinkage - groups.tolls[group]

    dropped: list[int] = []
    for _ in range(2):
        for group in sorted(spans, key=surplus):
            if standing[groups.rivals[group]] > 1 or surplus(group) < 0:
                span = spans.pop(group)
                gain = np.linalg.solve(covariance[span, span], covariance[span])
                mean = mean - mean[span] @ gain
                covariance = covariance - covariance[:, span] @ gain
                standing[groups.rivals[group]] -= 1
                dropped.append(group)
    return dropped
