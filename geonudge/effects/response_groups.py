"""Average effects of a yes/no treatment: on all rows, the treated, and groups of like response."""

from dataclasses import dataclass

import numpy as np

from geonudge.effects.interval import Interval, cluster_variance


@dataclass(frozen=True)
class ResponseGroup:
    """The training `rows` whose held-out θ ranks alike, their mean θ, and their measured effect."""

    rows: np.ndarray
    predicted: float
    effect: Interval


@dataclass(frozen=True)
class HeldOut:
    """Each training row's predictions (n,) by models that never saw it.

    `residuals` are Y less its prediction given T and X. `one_sided` marks the rows whose
    propensity lies at a bound: rows like them are almost always, or almost never, treated.
    """

    effect: np.ndarray
    propensity: np.ndarray
    residuals: np.ndarray
    one_sided: np.ndarray
    treated: np.ndarray
    clusters: np.ndarray
    folds: np.ndarray

    def average(self, rows: np.ndarray) -> Interval:
        """The doubly robust mean effect over the positions `rows`."""
        spread = self.propensity * (1 - self.propensity)
        scores = (self.effect + (self.treated - self.propensity) / spread * self.residuals)[rows]
        unseen = (self.one_sided / spread)[rows].sum() / len(rows) ** 2
        influence = (scores - scores.mean()) / len(rows)
        return self._interval(scores.mean(), influence, self.clusters[rows], unseen)

    def average_on_treated(self) -> Interval:
        """The doubly robust mean effect over the treated rows."""
        count, odds = self.treated.sum(), self.propensity / (1 - self.propensity)
        scores = np.where(self.treated, self.effect + self.residuals, -odds * self.residuals)
        estimate = scores.sum() / count
        unseen = (self.one_sided * self.propensity * odds).sum() / count**2
        influence = (scores - estimate * self.treated) / count
        return self._interval(estimate, influence, self.clusters, unseen)

    def groups(self, count: int, random: np.random.Generator) -> tuple[ResponseGroup, ...]:
        """`count` groups of equal size, from the lowest θ to the highest.

        Rows are ranked inside their fold. Across folds, a model's level reflects the other folds'
        noise, and would sort rows by the opposite of their own.
        """
        labels = np.empty(len(self.effect), dtype=int)
        for fold in np.unique(self.folds):
            rows = random.permutation(np.flatnonzero(self.folds == fold))
            ranked = rows[np.argsort(self.effect[rows], kind="stable")]
            labels[ranked] = np.arange(len(rows)) * count // len(rows)
        members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        return tuple(
            ResponseGroup(rows, float(self.effect[rows].mean()), self.average(rows))
            for rows in members
        )

    def _interval(
        self, estimate: float, influence: np.ndarray, clusters: np.ndarray, unseen: float
    ) -> Interval:
        # One-sided rows seldom show their large weights, so their expected variance is added.
        variance, degrees = cluster_variance(influence, clusters)
        return Interval.around(estimate, (variance + unseen * self.residuals.var()) ** 0.5, degrees)
