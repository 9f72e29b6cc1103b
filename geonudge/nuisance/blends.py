"""Cross-fitted candidate models, averaged by their held-out loss."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from geonudge.nuisance.kernel_axes import Coded

Candidates = Callable[[Coded], np.ndarray]
"""Fitted models: rows to one prediction (candidates, n) from each."""

_ENOUGH_ROWS = 20_000
_ENOUGH_IN_ARM = 1000
_DOUBT = 3.0
"""The pull of the weights towards their trust, in rows' worth of squared error."""


@dataclass(frozen=True)
class Folds:
    """Each row's fold (n,), and the rows that each fold's models learn from, in cluster order."""

    labels: np.ndarray
    training: tuple[np.ndarray, ...]

    @classmethod
    def deal(
        cls, clusters: np.ndarray, treated: np.ndarray, count: int, random: np.random.Generator
    ) -> "Folds":
        """Deal whole `clusters` (n,) to folds, in order of their treated share to balance it."""
        share = np.bincount(clusters, treated) / np.bincount(clusters)
        order = np.lexsort((random.random(len(share)), share))
        labels = (np.argsort(order) % count)[clusters]
        # Large tables are shared out: each fold's models take their own stretch of a random ring.
        rarer = min(treated.mean(), 1 - treated.mean())
        most = max(_ENOUGH_ROWS, len(labels) // count, round(_ENOUGH_IN_ARM / rarer))
        ring = random.permutation(len(labels))
        turns = [np.roll(ring, -fold * len(ring) // count) for fold in range(count)]
        training = [turn[labels[turn] != fold][:most] for fold, turn in enumerate(turns)]
        return cls(labels, tuple(r[np.argsort(clusters[r], kind="stable")] for r in training))

    def held_out(self, by_fold: np.ndarray) -> np.ndarray:
        """From predictions (folds, n), each row's (n,) by the models that never saw it."""
        return by_fold[self.labels, np.arange(len(self.labels))]


@dataclass(frozen=True)
class Blend:
    """For each fold, its candidates and their `weights` (folds, candidates), which sum to 1."""

    models: tuple[Candidates, ...]
    weights: np.ndarray
    held_out: np.ndarray
    limits: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def fit(
        cls,
        models: list[Candidates],
        rows: Coded,
        folds: Folds,
        target: np.ndarray,
        multiplier: np.ndarray | float = 1.0,
        trust: tuple[float, ...] | None = None,
    ) -> "Blend":
        """Weigh each fold's `models` by the other folds' loss, (target − multiplier·prediction)².

        Where that loss cannot tell the candidates apart, their weights follow the leading entries
        of `trust`, or are equal.
        """
        members = [np.flatnonzero(folds.labels == fold) for fold in range(len(models))]
        parts = [model(rows.take(own)) for model, own in zip(models, members, strict=True)]
        candidates = np.hstack(parts)[:, np.argsort(np.concatenate(members))]
        errors = target - multiplier * candidates
        shares = np.array(trust[: len(errors)]) if trust else np.ones(len(errors))
        weights = np.array([_simplex(np.delete(errors, own, axis=1), shares) for own in members])
        return cls(tuple(models), weights, np.einsum("nc,cn->n", weights[folds.labels], candidates))

    def by_fold(self, rows: Coded) -> np.ndarray:
        """Each fold's prediction (folds, n)."""
        blended = [w @ model(rows) for w, model in zip(self.weights, self.models, strict=True)]
        return np.clip(blended, *self.limits)

    def within(self, low: float, high: float) -> "Blend":
        """The blend with every prediction held between `low` and `high`."""
        return replace(self, held_out=self.held_out.clip(low, high), limits=(low, high))


def _simplex(errors: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Weights (c,), at least 0 and summing to 1, with the least square of weights @ errors."""
    gram = errors @ errors.T
    ridge = _DOUBT / trust / errors.shape[1]
    gram = gram / (gram.diagonal().min() or 1.0) + np.diag(ridge)
    root = np.linalg.cholesky(gram)
    weights = nnls(root.T, np.linalg.solve(root, np.ones(len(gram))))[0]
    return weights / weights.sum()
