"""Cross-fitted candidate models, averaged by their held-out loss."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import HistGradientBoostingRegressor

from geonudge.nuisance.kernel_axes import Coded

Candidates = Callable[[Coded], np.ndarray]
"""Fitted models: rows to one prediction (candidates, n) from each."""

_ENOUGH_ROWS = 20_000
_FEWEST_FOR_TREES = 200


@dataclass(frozen=True)
class Folds:
    """Each row's fold (n,), and the rows that each fold's models learn from."""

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
        ring, most = random.permutation(len(labels)), max(_ENOUGH_ROWS, len(labels) // count)
        turns = [np.roll(ring, -fold * len(ring) // count) for fold in range(count)]
        training = [turn[labels[turn] != fold] for fold, turn in enumerate(turns)]
        return cls(labels, tuple(np.sort(rows[:most]) for rows in training))

    def held_out(self, by_fold: np.ndarray) -> np.ndarray:
        """From predictions (folds, n), each row's (n,) by the models that never saw it."""
        return by_fold[self.labels, np.arange(len(self.labels))]


@dataclass(frozen=True)
class Blend:
    """For each fold, its candidates and their `weights` (folds, candidates), which sum to 1."""

    models: tuple[Candidates, ...]
    weights: np.ndarray
    held_out: np.ndarray

    @classmethod
    def fit(
        cls,
        learn: Callable[[int, np.ndarray], Candidates],
        rows: Coded,
        folds: Folds,
        target: np.ndarray,
        multiplier: np.ndarray | float = 1.0,
    ) -> "Blend":
        """Call `learn(fold, training rows)`; weigh by the loss (target − multiplier·prediction)²."""
        models = tuple(learn(fold, training) for fold, training in enumerate(folds.training))
        members = [np.flatnonzero(folds.labels == fold) for fold in range(len(models))]
        parts = [model(rows.take(own)) for model, own in zip(models, members, strict=True)]
        candidates = np.hstack(parts)[:, np.argsort(np.concatenate(members))]
        errors = target - multiplier * candidates
        weights = np.array([_simplex(np.delete(errors, own, axis=1)) for own in members])
        return cls(models, weights, np.einsum("nc,cn->n", weights[folds.labels], candidates))

    def by_fold(self, rows: Coded) -> np.ndarray:
        """Each fold's prediction (folds, n)."""
        return np.array(
            [w @ model(rows) for w, model in zip(self.weights, self.models, strict=True)]
        )


def boost(
    rows: Coded, residuals: np.ndarray, multiplier: np.ndarray | None, seed: int
) -> Callable[[Coded], np.ndarray]:
    """Boosted trees g that lower (residuals − multiplier·g)². They stop soon if nothing is left."""
    if len(rows) < _FEWEST_FOR_TREES:
        return lambda new: np.zeros(len(new))
    scale = float(residuals.std()) or 1.0
    trees = HistGradientBoostingRegressor(
        learning_rate=0.15,
        max_iter=80,
        max_leaf_nodes=12,
        min_samples_leaf=max(20, len(rows) // 200),
        early_stopping=True,
        validation_fraction=0.2,
        n_iter_no_change=4,
        tol=1e-4,
        random_state=seed,
    )
    if multiplier is None:
        trees.fit(rows.ranks(), residuals / scale)
    else:
        trees.fit(rows.ranks(), residuals / scale / multiplier, sample_weight=multiplier**2)
    return lambda new: scale * trees.predict(new.ranks())


def _simplex(errors: np.ndarray) -> np.ndarray:
    """Weights (c,), at least 0 and summing to 1, with the least square of weights @ errors."""
    gram = errors @ errors.T
    # The small ridge shares the weight among candidates that the data cannot tell apart.
    gram = gram / (gram.diagonal().min() or 1.0) + 3 * np.eye(len(gram)) / errors.shape[1]
    root = np.linalg.cholesky(gram)
    weights = nnls(root.T, np.linalg.solve(root, np.ones(len(gram))))[0]
    return weights / weights.sum()
