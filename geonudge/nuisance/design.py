"""All that is learned from treatments and covariates alone.

No outcome enters it, so one fit on all units serves every stage without flattering any score.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from geonudge.nuisance.assignment import Assignment, Propensity
from geonudge.nuisance.ground import Ground, Movers
from geonudge.nuisance.network import Network, columns
from geonudge.nuisance.ratio import Odds, Ratio
from geonudge.nuisance.sample import Sample
from geonudge.nuisance.state import Amounts, State
from geonudge.nuisance.support import Envelope, Residuals, Support, Untreated, most_weight

RANDOM_FEATURES = 48
# A treatment is lumpy if one value holds this share of the units.
LUMP = 0.03


@dataclass(frozen=True)
class Design:
    """The treatment's side of the problem.

    Attributes:
        envelope, support: together the support mask; None when it is switched off.
        ratio: None for moves.
        lumpy: the treatment has steps, exact zeros or a hard edge, which no smooth ratio fits.
        features: two untrained networks whose hidden units span smooth functions of a state.
    """

    space: Amounts | Ground
    assignment: Assignment | Propensity | None
    envelope: Envelope | None = None
    support: Support | None = None
    ratio: Ratio | Odds | None = None
    lumpy: bool = False
    features: tuple[Network, ...] = ()

    @classmethod
    def fit(
        cls,
        sample: Sample,
        atoms: np.ndarray,
        folds: np.ndarray,
        *,
        ratio: str = "midpoint",
        support: bool = True,
        seed: int = 0,
        device: str = "cpu",
    ) -> "Design":
        """For nudges `atoms` (m, d), with each unit's inner fold in `folds` (n,)."""
        design = cls._observing(sample, folds, seed, device)
        state = design.observe(sample.treatment, sample.context)
        if isinstance(design.space, Ground):
            design = replace(design, support=design.space)
        elif sample.yes_no:
            design = replace(design, support=Untreated(most_weight(len(state))), ratio=Odds())
        else:
            residuals = Residuals.fit(state)
            fitted = Ratio.fit(state, atoms, residuals.whitening, folds, ratio, seed, device)
            design = replace(design, support=residuals, ratio=fitted, lumpy=_lumpy(sample.own))
        features = tuple(
            _random_network(parts, seed + 1 + index, device)
            for index, parts in enumerate(_feature_inputs(state))
        )
        if not support:
            return replace(design, support=None, features=features)
        envelope = Envelope.around(sample.context, sample.plain_columns, sample.sources)
        return replace(design, envelope=envelope, features=features)

    @classmethod
    def _observing(cls, sample: Sample, folds: np.ndarray, seed: int, device: str) -> "Design":
        if sample.places is not None:
            return cls(Ground.fit(sample.treatment, sample.places), None)
        space = Amounts(np.mean(sample.treatment, axis=0, dtype=float) * (not sample.yes_no))
        dose = space.describe(sample.treatment)[:, : sample.own.shape[1]]
        given = dose, sample.context.astype(np.float32, copy=False), folds, seed, device
        if sample.yes_no:
            return cls(space, Propensity.fit(*given))
        assignment = Assignment.fit(*given)
        return cls(space, assignment.with_cuts(*given) if sample.layout is None else assignment)

    def on(self, places: Any) -> "Design":
        """This design of moves, on the ground of a study."""
        assert isinstance(self.space, Ground)
        ground = replace(self.space, places=places)
        return replace(self, space=ground, support=self.support and ground)

    def observe(self, treatment: np.ndarray, context: np.ndarray) -> State:
        """Units with `treatment` (n, D) and `context` (n, p), as the models see them."""
        context = context.astype(np.float32, copy=False)
        usual, spread = (
            self.assignment.expect(context) if self.assignment else (context[:, :0],) * 2
        )
        kind = Movers if isinstance(self.space, Ground) else State
        return kind(self.space, treatment, self.space.describe(treatment), context, usual, spread)

    def allows(self, state: State, nudges: Any) -> np.ndarray:
        """True (m, n) where the data support each of m nudges, of shape (d,) or (n, d)."""
        if self.support is None or self.envelope is None:
            return np.ones((len(nudges), len(state)), bool)
        return self.support.allows(state, nudges) & self.envelope.holds(state.context)

    def describe(self, state: State) -> np.ndarray:
        """Random smooth features (n, q): half of the treatment alone, half with the context."""
        pairs = zip(self.features, _feature_inputs(state), strict=True)
        return np.hstack([network.describe(*parts) for network, parts in pairs])


def _feature_inputs(state: State) -> list[tuple[np.ndarray, ...]]:
    surprise = state.surprise.clip(-6, 6)
    return [(surprise, state.dose, state.usual), (surprise, state.dose, state.context)]


def _random_network(parts: tuple[np.ndarray, ...], seed: int, device: str) -> Network:
    network = Network.new(columns(parts, device), [RANDOM_FEATURES, 1], 1, seed)
    first, treatments = network.layers[0], parts[0].shape[1] + parts[1].shape[1]
    # The treatment, and the bias, weigh as much as all covariates together.
    first[:, :treatments] *= (first.shape[1] / treatments) ** 0.5
    first[:, -1] *= 1.5 * first.shape[1] ** 0.5
    return network


def _lumpy(treatment: np.ndarray) -> bool:
    for column in treatment.T:
        commonest = np.unique(column, return_counts=True)[1].max()
        if commonest > max(LUMP * len(column), 3):
            return True
        ends = np.histogram(column, 20)[0][[0, -1]]
        if ends.max() > max(LUMP * len(column), 10):
            return True
    return False
