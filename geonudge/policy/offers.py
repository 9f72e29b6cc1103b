"""From a rule's proposal to what the solver may choose among, under the planner's terms."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from geonudge.effects.proposal import Factored, Proposal
from geonudge.effects.spillover import credit
from geonudge.errors import InputError
from geonudge.nuisance.design import Design
from geonudge.nuisance.ground import Ground
from geonudge.nuisance.layout import Layout
from geonudge.nuisance.sample import Sample
from geonudge.nuisance.state import State
from geonudge.policy.priors import Choices, Prior
from geonudge.policy.reach import within_reach
from geonudge.policy.units import Units


@dataclass(frozen=True)
class Menu:
    """The nudges that a plan may give.

    Attributes:
        atoms: (m, d), none of them zero.
        weights: (m,) each atom's share of the prior; 0 for one that is not on offer.
        capped: whether the weights cap the atoms' use.
        bounds: (d, 2) that a nudged treatment stays inside.
        gamma, beta, seed, device: as for `allocate`.
        sizes: the least and greatest hectares of a project, if the plan is made of patches.
        blind: units come without their treatment, so the masks take them to have the usual one.
    """

    atoms: np.ndarray
    weights: np.ndarray
    capped: bool
    bounds: np.ndarray | None = None
    gamma: float = 0.0
    beta: float | None = None
    seed: int = 0
    sizes: tuple[float, float | None] | None = None
    blind: bool = False
    device: str = field(default="cpu", metadata={"stored": False})

    @classmethod
    def of(cls, prior: Prior, sample: Sample, method: str, **others: Any) -> "Menu":
        """The atoms of `prior` for `sample`, with the other attributes in `others`.

        Nudges drawn from a distribution keep to a whole-number treatment's step; choices stand as
        given. The weight of a zero atom stays with the untreated units.
        """
        steps = None if isinstance(prior, Choices) or not sample.steps.any() else sample.steps
        atoms = prior.atoms(sample.own.shape[1], others.get("seed", 0), steps)
        atoms = within_reach(atoms, prior, sample, others.get("seed", 0))
        values, weights = atoms.values[~atoms.null], atoms.weights[~atoms.null]
        if sample.yes_no:
            if values.tolist() != [[1]]:
                raise InputError(
                    f"The treatment {sample.names[0]!r} holds only 0 and 1, so its one nudge is 1. "
                    "Remove the study's `nudge`, or use the prior Choices([1])."
                )
            others["bounds"] = np.array([[1.0, 1.0]])
        # Algorithm 1 writes means of atoms, which no cap on an atom can count.
        return cls(values, weights, atoms.capped and method != "paper", **others)

    @property
    def solver(self) -> dict[str, Any]:
        return {"seed": self.seed, "gamma": self.gamma, "beta": self.beta, "device": self.device}

    def atom_counts(self, treated: float) -> np.ndarray | None:
        """The cap on each atom, when at most `treated` units are treated."""
        return treated * self.weights if self.capped else None

    def permits(self, state: State, nudges: np.ndarray) -> np.ndarray:
        """True (m, n) where a nudge keeps to the bounds, or a move ends on allowed ground."""
        if isinstance(state.space, Ground):
            return state.space.reaches(state, nudges)
        inside = np.ones((len(nudges), len(state)), bool)
        for column, (low, high) in enumerate([] if self.bounds is None else self.bounds):
            if np.isfinite([low, high]).any():
                values = state.treatment[:, column].astype(float)
                for row, nudge in zip(inside, nudges[..., column], strict=True):
                    after = values + nudge
                    row &= ((after >= low) & (after <= high)) | (nudge == 0)
        return inside


@dataclass(frozen=True)
class Terms:
    """What the planner says of each of n units. `index` is unique over the study."""

    index: np.ndarray
    eligible: np.ndarray
    area: np.ndarray | None = None
    cost: np.ndarray | None = None
    zone: np.ndarray | None = None
    benefit: np.ndarray | None = None
    stand: np.ndarray | None = None

    @classmethod
    def open(cls, count: int) -> "Terms":
        """Units that are all eligible and alike."""
        return cls(np.arange(count), np.ones(count, bool))

    def take(self, rows: Any) -> "Terms":
        given = (getattr(self, item.name) for item in fields(self))
        return Terms(*(None if values is None else values[rows] for values in given))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Offer:
    """A proposal, and which of its nudges are `allowed` (m, n)."""

    proposal: Proposal
    allowed: np.ndarray

    def units(self, terms: Terms) -> Units:
        gains = (self.proposal.scores or self.proposal.gains).dense()
        np.putmask(gains, ~self.allowed, -np.inf)
        return Units(terms.index, gains.T, None, terms.area, terms.cost, terms.zone)

    def nudges(self, choice: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        """The nudge (n, d) that each unit gets from `choice` (n,), which is −1 for none."""
        if self.proposal.nudges is not None:
            return np.where(choice[:, None] >= 0, self.proposal.nudges, 0)
        return np.vstack([atoms, np.zeros_like(atoms[0])]).take(choice, axis=0)

    def take(self, rows: np.ndarray) -> "Offer":
        """For the units at the positions `rows`."""
        return Offer(self.proposal.take(rows), self.allowed.take(rows, axis=1))


def allowed(design: Design, menu: Menu, state: State, nudges: np.ndarray) -> np.ndarray:
    """True (m, n) where the data support a nudge and the planner permits it."""
    state = state.typical() if menu.blind else state
    mask = design.allows(state, nudges) & menu.permits(state, nudges)
    if nudges.ndim == 2:
        mask[menu.weights == 0] = False
    return mask


def valued(
    proposal: Proposal,
    atoms: np.ndarray,
    benefit: np.ndarray | None,
    layout: Layout | None = None,
    kernel: np.ndarray | None = None,
) -> Proposal:
    """`proposal` with the credit for spillover in its gains, and with gains weighted by `benefit`.

    What a nudge does for a neighbour is weighted by that neighbour's benefit.
    """

    def credited(own: Factored, weights: Any) -> Factored:
        factors = own.factors * weights
        if proposal.slopes is None or layout is None or kernel is None:
            return Factored(own.loadings, factors)
        earned = layout.rows(credit(layout.image(proposal.slopes * weights), kernel))
        return Factored(np.hstack([own.loadings, atoms], dtype="f4"), np.vstack([factors, earned]))

    if benefit is None and proposal.slopes is None:
        return proposal
    scores = None
    if benefit is not None or proposal.scores is not None:
        weights = 1 if benefit is None else benefit.astype(np.float32)
        scores = credited(proposal.scores or proposal.gains, weights)
    return replace(proposal, gains=credited(proposal.gains, 1), scores=scores, slopes=None)
