"""Thresholds on covariates, found by boosted trees and given to the networks as indicators.

Trees place a jump exactly but are jagged in the treatment, and gains are differences in it.
Networks are smooth in the treatment but blur a jump. Networks with the trees' cuts do both.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

MOST_CUTS = 32
# Splits of a column that lie within this share of the rows of each other count as one.
NEAR = 0.015


@dataclass(frozen=True)
class Cuts:
    """For each of k indicators, a column of the context and the value that it must exceed."""

    columns: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    values: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))

    @classmethod
    def find(
        cls,
        dose: np.ndarray,
        context: np.ndarray,
        outcome: np.ndarray,
        seed: int,
        most: int = MOST_CUTS,
    ) -> "Cuts":
        """The splits of `context` (n, p) that explain the most of `outcome` (n,)."""
        from sklearn.ensemble import GradientBoostingRegressor

        graded = np.flatnonzero([len(np.unique(column)) > 2 for column in context.T])
        if not len(graded):
            return cls()
        table = np.hstack([context, dose])
        trees = GradientBoostingRegressor(
            n_estimators=most + 8,
            learning_rate=0.25,
            max_depth=4,
            min_samples_leaf=20,
            max_features=min(table.shape[1] // 2 + 1, 10),
            random_state=seed,
        ).fit(table, (outcome - outcome.mean()) / (outcome.std() or 1))
        splits = np.hstack([_splits(each.tree_, graded) for each in trees.estimators_[:, 0]])
        columns, values, gains = splits[0].astype(np.int64), splits[1], splits[2]
        ranks = (context[:, columns] <= values).mean(axis=0)
        near = (columns == columns[:, None]) & (np.abs(ranks - ranks[:, None]) < NEAR)
        kept: list[int] = []
        while len(kept) < most and (gains > 0).any():
            group = near[(near @ gains).argmax()]
            kept.append(int((group * gains).argmax()))
            gains[group] = 0
        return cls(columns[kept], values[kept].astype(np.float32))

    @classmethod
    def join(cls, parts: Sequence["Cuts"]) -> "Cuts":
        return cls(*map(np.concatenate, zip(*((p.columns, p.values) for p in parts), strict=True)))

    def beside(self, context: np.ndarray) -> np.ndarray:
        """`context`, followed by the indicators."""
        return np.hstack([context, *self(context)]) if len(self.columns) else context

    def among(self, columns: np.ndarray) -> "Cuts":
        """The cuts on these `columns`."""
        kept = np.isin(self.columns, columns)
        return Cuts(self.columns[kept], self.values[kept])

    def __call__(self, context: np.ndarray) -> tuple[np.ndarray, ...]:
        """A network's further inputs: the indicators (n, k), or nothing."""
        if not len(self.columns):
            return ()
        return ((context[:, self.columns] > self.values).astype(np.float32),)


def _splits(tree: Any, columns: np.ndarray) -> np.ndarray:
    """The column, value and gain (3, k) of a tree's splits on `columns`."""
    nodes, loss = np.isin(tree.feature, columns), tree.impurity * tree.n_node_samples
    gains = loss - loss[tree.children_left] - loss[tree.children_right]
    return np.array([tree.feature, tree.threshold, gains])[:, nodes]
