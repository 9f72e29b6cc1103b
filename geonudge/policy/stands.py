"""Treatment units larger than a pixel: compact segments, their pooled gains, and projects."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from geonudge.errors import InputError
from geonudge.policy.limits import ROUNDING, is_exact
from geonudge.policy.units import Units, hashed

# How much a segment's shape counts against the evenness of its scores. 0 gives ragged threads.
_COMPACTNESS = 1.0
# Under this ratio of the greatest to the least area, free growth strands too many pixels.
_ROOMY = 2.4


def segment(
    score: np.ndarray,
    area: np.ndarray,
    min_area: float,
    max_area: float | None = None,
    zone: np.ndarray | None = None,
) -> np.ndarray:
    """Split a tile into compact, 4-connected segments of like scores, each inside one zone.

    Args:
        score: (h, w), NaN where a pixel is to join no segment.
        area: hectares of each pixel, broadcastable to (h, w).
        min_area, max_area: hectares of each segment.
        zone: (h, w) integers.

    Returns:
        (h, w) int32 labels from 0 with no gaps, and -1 for pixels in no segment.
    """
    valid = np.isfinite(score)
    labels = np.full(score.shape, -1, np.int32)
    if not valid.any():
        return labels
    areas = np.broadcast_to(area, score.shape)[valid].astype(float)
    least, most = _area_range(areas, min_area, max_area)
    labels[valid] = np.arange(len(areas))
    first, second = _touching(labels, zone)
    side = np.sqrt(max(least / areas.mean(), 1))
    rows, columns = np.nonzero(valid)
    features = np.array([_contrast(score, side)[valid], rows, columns], np.float32)
    features[1:] *= _COMPACTNESS / side
    regions = np.arange(len(areas))
    if most < _ROOMY * least:
        target = min(least + 1.5 * areas.max(), (least + most) / 2)
        cells = _lattice(rows, columns, areas, round(side), target)
        same = cells[first] == cells[second]
        regions = _components(first[same], second[same], len(areas))
        features = np.array([np.bincount(regions, f) for f in features]) / np.bincount(regions)
        first, second = regions[first], regions[second]
    regions = _grow(first, second, np.bincount(regions, areas), features, least, most)[regions]
    totals = np.bincount(regions, areas)
    kept = (totals >= least) & (totals <= most) & (np.bincount(regions) > 0)
    labels[valid] = np.where(kept, kept.cumsum() - 1, -1)[regions]
    return labels


def pool(units: Units, labels: np.ndarray) -> Units:
    """The sums over the rows of `units` that share a label (n,). Row k is label k; -1 is left out.

    An atom is allowed only where every member allows it, and none is for a label with no members.
    The index is the members' lowest. The members must share one zone.
    """
    members = np.flatnonzero(labels >= 0)
    labels = labels[members].astype(np.intp)
    count = labels.max(initial=-1) + 1
    if len(members) < len(units):
        units = units.take(members)
    size = np.bincount(labels, units.size, count).astype(np.int64)
    gains = np.array([np.bincount(labels, column, count) for column in units.gains.T], np.float32)
    gains[:, size == 0] = -np.inf
    index = np.full(count, np.iinfo(np.int64).max - 1)
    np.minimum.at(index, labels, units.index)
    area, cost = (
        v if v is None else np.bincount(labels, v, count) for v in (units.area, units.cost)
    )
    zone = None
    if units.zone is not None:
        zone = np.full(count, -1, np.int32)
        zone[labels] = units.zone
    return Units(np.where(size > 0, index, -1), gains.T, size.clip(1), area, cost, zone)


def merge(
    pairs: np.ndarray,
    areas: np.ndarray,
    atoms: np.ndarray,
    scores: np.ndarray,
    max_area: float | None = None,
) -> np.ndarray:
    """A project label (s,), from 0 with no gaps, for each of s treated segments.

    Segments that touch, as listed by position in `pairs` (k, 2), join if they have the same atom.
    Where that would exceed `max_area`, those with like `scores` join first.
    """
    first, second = np.asarray(pairs, np.intp).reshape(-1, 2).T
    alike = atoms[first] == atoms[second]
    first, second, areas = first[alike], second[alike], np.asarray(areas, float)
    projects = _components(first, second, len(areas))
    if max_area is None or not len(areas):
        return projects
    most = max_area * (1 - _margin(areas))
    large = (np.bincount(projects, areas) > most)[projects]
    features = (np.array([scores]) / (np.std(scores) or 1)).astype(np.float32)
    parts = _grow(first[large[first]], second[large[first]], areas, features, np.inf, most)
    return np.unique(np.where(large, len(areas) + parts, projects), return_inverse=True)[1]


def _margin(areas: np.ndarray) -> float:
    return 0.0 if is_exact(areas).all() else ROUNDING


def _area_range(areas: np.ndarray, min_area: float, max_area: float | None) -> tuple[float, float]:
    """The least and greatest area, drawn in so that they hold however the areas are summed."""
    margin = _margin(areas)
    least, most = min_area * (1 + margin), np.inf if max_area is None else max_area * (1 - margin)
    if max(np.ceil(least / areas.max()), 1) * areas.min() > most:
        raise InputError(
            f"No whole number of pixels of {areas.mean():.6g} ha makes a project of {min_area:g} "
            f"to {max_area:g} ha. Lower projects.min_area or raise projects.max_area."
        )
    return least, most


def _touching(labels: np.ndarray, zone: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The labels on either side of each pixel edge that a segment may cross."""
    firsts, seconds = [], []
    for here, there in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])):
        joined = (labels[here] >= 0) & (labels[there] >= 0)
        if zone is not None:
            joined &= zone[here] == zone[there]
        firsts.append(labels[here][joined])
        seconds.append(labels[there][joined])
    return np.concatenate(firsts, dtype=np.intp), np.concatenate(seconds, dtype=np.intp)


def _contrast(score: np.ndarray, side: float) -> np.ndarray:
    """`score` in units of its typical change across a segment, with outliers pulled in."""
    score = np.where(np.isfinite(score), score, np.nan)
    lag = max(round(side / 2), 1)
    steps = np.append(score[lag::3] - score[:-lag:3], score[::3, lag:] - score[::3, :-lag])
    steps = np.abs(steps[np.isfinite(steps) & (steps != 0)])
    return score / steps.mean() if len(steps) else np.zeros(score.shape)


def _lattice(
    rows: np.ndarray, columns: np.ndarray, areas: np.ndarray, height: int, target: float
) -> np.ndarray:
    """Cells (n,) of about `target` area, cut from a path that winds along strips of the tile."""
    strip, within = np.divmod(rows, height)
    order = np.lexsort((np.where(columns % 2, -within, within), columns, strip))
    # A whole number of pixels keeps the cells of an even grid all alike.
    target = max(round(target / areas.mean()), 1) * areas.mean()
    along = areas[order].cumsum() - areas[order] / 2
    starts = np.searchsorted(strip[order], strip[order])
    along -= along[starts] - areas[order][starts] / 2
    cells = np.empty(len(rows), np.int64)
    cells[order] = starts + (along // target).astype(np.int64)
    return cells


def _components(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    graph = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _grow(
    first: np.ndarray,
    second: np.ndarray,
    areas: np.ndarray,
    features: np.ndarray,
    least: float,
    most: float,
) -> np.ndarray:
    """A region (n,) for each node, by Ward merges along edges until regions reach `least` area.

    `features` is (f, n). Each round merges many regions at once, and none grows past `most`.
    """
    regions, features = np.arange(len(areas)), features.astype(np.float32)
    rounds: list[np.ndarray] = []
    while True:
        here, there = areas[first], areas[second]
        open_ = (first != second) & (np.minimum(here, there) < least) & (here + there <= most)
        if not open_.all():
            first, second, here, there = first[open_], second[open_], here[open_], there[open_]
        if not len(first):
            break
        # The hashed term orders equal costs at random, so that flat ground merges in few rounds.
        cost = (hashed(np.arange(len(first)), len(rounds)) >> np.uint64(48)).astype(np.float32)
        cost = 1e-12 * (cost + 1) + sum((f[first] - f[second]) ** 2 for f in features)
        cost *= here * there / (here + there + 1e-30)
        merged = _merges(first, second, cost, areas, min(least, most))
        totals = np.bincount(merged, areas)
        weights = areas / (totals[merged] + 1e-30)
        features = np.array([np.bincount(merged, f * weights) for f in features], np.float32)
        areas = totals
        first, second = _distinct(merged[first], merged[second])
        rounds.append(merged)
    regions = regions[: len(areas)]
    for merged in reversed(rounds):
        regions = regions[merged]
    return regions


def _merges(
    first: np.ndarray, second: np.ndarray, cost: np.ndarray, areas: np.ndarray, enough: float
) -> np.ndarray:
    """New labels (n,), once regions that are each other's cheapest neighbour have paired.

    A region whose cheapest neighbour has paired joins that pair, if all stay under `enough` area.
    """
    nodes = np.arange(len(areas))
    # A positive float's bits sort as it does, so one minimum finds the cost and the edge.
    keys = cost.view(np.int32).astype(np.int64) << 32 | np.arange(len(first))
    unset = np.iinfo(np.int64).max
    cheapest = np.full(len(areas), unset)
    np.minimum.at(cheapest, first, keys)
    np.minimum.at(cheapest, second, keys)
    ends = (first + second).take(cheapest & 0xFFFFFFFF, mode="clip")
    partner = np.where(cheapest < unset, ends - nodes, nodes)
    paired = partner[partner] == nodes
    heads = np.where(paired, np.minimum(nodes, partner), nodes)
    joined = np.where(paired[partner], heads[partner], nodes)
    heads = np.where(np.bincount(joined, areas)[joined] <= enough, joined, heads)
    return ((heads == nodes).cumsum() - 1)[heads]


def _distinct(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each edge once, without loops."""
    keys = np.sort((np.minimum(first, second) << 32 | np.maximum(first, second))[first != second])
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return keys >> 32, keys & 0xFFFFFFFF
