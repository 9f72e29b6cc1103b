"""Boosted trees that pick up what a smooth model leaves, and stop soon if nothing is left."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from geonudge.nuisance.kernel_axes import Coded

_FEWEST_ROWS = 200


@dataclass(frozen=True)
class ResidualTrees:
    """Trees on the covariates' ranks, in units of `scale`. A small sample gets none."""

    trees: HistGradientBoostingRegressor | None
    scale: float

    @classmethod
    def fit(
        cls,
        rows: Coded,
        residuals: np.ndarray,
        multiplier: np.ndarray | None,
        check: np.ndarray,
        seed: int,
    ) -> "ResidualTrees":
        """Lower (residuals − multiplier·trees)², while that helps the rows marked in `check`."""
        scale = float(residuals.std())
        if (~check).sum() < _FEWEST_ROWS or not (scale and check.any()):
            return cls(None, scale)
        trees = HistGradientBoostingRegressor(
            learning_rate=0.15,
            max_iter=80,
            max_leaf_nodes=12,
            min_samples_leaf=max(20, len(rows) // 200),
            early_stopping=True,
            n_iter_no_change=4,
            tol=1e-4,
            random_state=seed,
        )
        ranks, target, weights = rows.ranks(), residuals / scale, {}
        if multiplier is not None:
            target, squares = target / multiplier, multiplier**2
            weights = {"sample_weight": squares[~check], "sample_weight_val": squares[check]}
        trees.fit(ranks[~check], target[~check], X_val=ranks[check], y_val=target[check], **weights)
        return cls(trees, scale)

    def predict(self, rows: Coded) -> np.ndarray:
        if self.trees is None:
            return np.zeros(len(rows))
        return self.scale * self.trees.predict(rows.ranks())
