"""How strong a hidden confounder must be to explain a plan's value away.

The bounds are those of Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis, "Long Story Short".
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from geonudge.evidence.overlap import Explained

STRENGTHS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3)


@dataclass(frozen=True)
class Sensitivity:
    """An `estimate`, and the `scale` √(E[residual²]·E[α²]) of its worst bias."""

    estimate: float
    scale: float

    @classmethod
    def of(cls, estimate: float, residual: np.ndarray, alpha: np.ndarray) -> "Sensitivity":
        return cls(estimate, float(np.sqrt(np.mean(residual**2) * np.mean(alpha**2))))

    def bounds(self, outcome_share: float, treatment_share: float) -> tuple[float, float]:
        """The truth's range, if a confounder explains these shares of the residual and of α."""
        bias = self.scale * (outcome_share * treatment_share / (1 - treatment_share)) ** 0.5
        return self.estimate - bias, self.estimate + bias

    @property
    def robustness_value(self) -> float:
        """The share, the same for both, at which the bounds reach 0."""
        if not self.scale:
            return 0.0
        square = (self.estimate / self.scale) ** 2
        return ((square**2 + 4 * square) ** 0.5 - square) / 2

    def figures(self, explained: Explained) -> dict[str, Any]:
        """The bounds at several strengths, and at that of the strongest observed covariate."""
        low, high = zip(*(self.bounds(strength, strength) for strength in STRENGTHS), strict=True)
        benchmark = None
        if explained.names:
            outcome, treatment = explained.outcome, explained.treatment
            best = int(np.argmax(outcome * treatment / (1 - treatment)))
            ends = self.bounds(float(outcome[best]), float(treatment[best]))
            benchmark = {
                "covariate": explained.names[best],
                "outcome_share": float(outcome[best]),
                "treatment_share": float(treatment[best]),
                **dict(zip(("low", "high"), ends, strict=True)),
            }
        return {
            "robustness_value": self.robustness_value,
            "strengths": list(STRENGTHS),
            "low": list(low),
            "high": list(high),
            "benchmark": benchmark,
        }
