"""An estimate with its 95% interval, from per-unit scores."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit


@dataclass(frozen=True)
class Interval:
    """An estimate and its 95% interval, in the outcome's units."""

    estimate: float
    low: float
    high: float
    standard_error: float

    @classmethod
    def around(cls, estimate: float, standard_error: float, degrees: float) -> "Interval":
        """The Student interval with `degrees` degrees of freedom."""
        half = float(stdtrit(max(degrees, 1.0), 0.975) * standard_error)
        return cls(
            float(estimate), float(estimate - half), float(estimate + half), float(standard_error)
        )

    def times(self, factor: float) -> "Interval":
        """The same interval in other units, or with the other sign."""
        low, high = sorted((self.low * factor + 0.0, self.high * factor + 0.0))
        return Interval(self.estimate * factor + 0.0, low, high, self.standard_error * abs(factor))

    def widened(self, error: float) -> "Interval":
        """The interval with a further, independent standard `error`."""
        half = float(np.hypot(self.high - self.estimate, 1.96 * error))
        both = float(np.hypot(self.standard_error, error))
        return Interval(self.estimate, self.estimate - half, self.estimate + half, both)

    def covers(self, value: float) -> bool:
        return self.low <= value <= self.high

    def to_dict(self) -> dict[str, float]:
        return {"estimate": self.estimate, "low": self.low, "high": self.high}


def cluster_variance(influence: np.ndarray, clusters: np.ndarray | None) -> tuple[float, float]:
    """Variance of the sum of centred `influence` (n,), and its degrees of freedom.

    A few clusters often carry most of the variance, so the degrees are Satterthwaite's, from the
    kurtosis of the cluster totals, and never more than the number of clusters less one.
    """
    totals = np.asarray(influence, dtype=float)
    if clusters is not None:
        totals = np.bincount(np.unique(clusters, return_inverse=True)[1], totals)
    count = len(totals)
    squares = totals**2
    if count < 2 or not squares.any():
        return float(squares.sum()), 1.0
    degrees = 3 * squares.sum() ** 2 / (squares**2).sum()
    return float(squares.sum() * count / (count - 1)), float(min(degrees, count - 1))
