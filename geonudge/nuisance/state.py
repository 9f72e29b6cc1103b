"""Units as the models see them, and what a nudge does to them."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np


class Space(Protocol):
    """What treatments are: how they are nudged, and which numbers describe them to a model."""

    def shift(self, treatment: np.ndarray, nudges: np.ndarray) -> np.ndarray:
        """The treatments (n, D) after `nudges` of shape (d,) or (n, d)."""

    def describe(self, treatment: np.ndarray) -> np.ndarray:
        """Float32 features (n, e) of treatments."""


@dataclass(frozen=True)
class Amounts:
    """Treatments to which a nudge is added. `origin` (D,) keeps large values exact in float32.

    With spillover, the neighbours' means follow the unit's own treatments as further columns.
    A nudge with fewer columns leaves them as they are.
    """

    origin: np.ndarray

    def shift(self, treatment: np.ndarray, nudges: np.ndarray) -> np.ndarray:
        shifted = treatment.astype(float)
        shifted[:, : nudges.shape[-1]] += nudges
        return shifted

    def describe(self, treatment: np.ndarray) -> np.ndarray:
        return (treatment - self.origin).astype(np.float32)


@dataclass(frozen=True)
class State:
    """Units at some treatment.

    Attributes:
        treatment: (n, D) in the user's units.
        dose: (n, e) the treatment as `space` describes it.
        context: (n, p) covariates, or the encoder's features.
        usual, spread: (n, d) the mean and SD of the dose among units with the same context.
    """

    space: Space
    treatment: np.ndarray
    dose: np.ndarray
    context: np.ndarray
    usual: np.ndarray
    spread: np.ndarray

    def __len__(self) -> int:
        return len(self.treatment)

    @property
    def inputs(self) -> tuple[np.ndarray, ...]:
        """The networks' inputs. The usual dose among them makes confounding easy to learn."""
        return self.dose, self.usual, self.context

    @property
    def surprise(self) -> np.ndarray:
        """How far (n, d) each unit's own dose lies from the usual one, in SDs."""
        return (self.dose[:, : self.usual.shape[1]] - self.usual) / self.spread

    def take(self, rows: Any) -> "State":
        arrays = (self.treatment, self.dose, self.context, self.usual, self.spread)
        return State(self.space, *(array[rows] for array in arrays))

    def nudged(self, nudges: np.ndarray) -> "State":
        """The same units after `nudges` of shape (d,) or (n, d)."""
        treatment = self.space.shift(self.treatment, nudges)
        return replace(self, treatment=treatment, dose=self.space.describe(treatment))

    def typical(self) -> "State":
        """The same units at their usual treatment."""
        gap = self.usual - self.dose[:, : self.usual.shape[1]]
        return self.nudged(gap) if gap.size else self
