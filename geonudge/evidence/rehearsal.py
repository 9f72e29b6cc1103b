"""Each stage's plan for the sample, made under the same terms as the map, and its score."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import call

import numpy as np

from geonudge.effects.proposal import Proposal, Rule
from geonudge.effects.spillover import neighbours_mean
from geonudge.evidence.matching import Matches
from geonudge.evidence.stages import Fitted
from geonudge.evidence.trial import HeldOut, Score, Trial
from geonudge.nuisance.ratio import MOST_RATIO
from geonudge.nuisance.sample import Sample
from geonudge.nuisance.state import State
from geonudge.nuisance.threads import in_pairs
from geonudge.policy.budgets import allocate
from geonudge.policy.limits import Limits
from geonudge.policy.offers import Menu, Offer, Terms, allowed, valued
from geonudge.policy.prices import Prices
from geonudge.policy.projects import StandSums, patches
from geonudge.policy.stands import pool

# The ratio form of α costs m² gains a held-out unit. Past this many, the direct weight serves.
MOST_COUNTERFACTUALS = 60_000_000
# So it does if the planner's terms explain more than this share of what the covariates leave.
_MOST_TIED = 0.01


@dataclass(frozen=True)
class Decision:
    """An offer and each unit's `choice` (n,). `prices` is given if each unit is decided alone."""

    offer: Offer
    choice: np.ndarray
    prices: Prices | None


@dataclass(frozen=True)
class RatioWeight:
    """α on the held-out rows by the ratio model, and how many of its ratios were cut."""

    alpha: np.ndarray
    used: int
    clipped: int


class Rehearsal:
    """The stages of `fitted`, ready to plan for `sample` under `terms` and to be scored."""

    def __init__(self, fitted: Fitted, sample: Sample, menu: Menu, terms: Terms) -> None:
        self.fitted, self.sample, self.menu, self.terms = fitted, sample, menu, terms
        self.state = fitted.design.observe(sample.treatment, sample.context)
        self.trials = [
            Trial(fitted.design, stage.outcome, self.state, sample.outcome, stage.held)
            for stage in fitted.stages
        ]
        self.held_out = HeldOut(sample, self.trials, int(terms.eligible.sum()))
        self.matches = Matches.where_needed(self.trials)

    @cached_property
    def offers(self) -> list[Offer]:
        """What each stage's rule offers the sample, and last the final rule."""
        rules = [*(stage.rule for stage in self.fitted.stages), self.fitted.rule]
        steps = [partial(rule.propose, self.state) for rule in rules]
        mask, *proposals = in_pairs(call, [partial(self._allowed, self.state, None), *steps])
        return [self._offer(proposal, mask) for proposal in proposals]

    def _offer(self, proposal: Proposal, of_atoms: np.ndarray) -> Offer:
        sample = self.sample
        mask = of_atoms if proposal.nudges is None else self._allowed(self.state, proposal)
        proposal = valued(
            proposal, self.menu.atoms, self.terms.benefit, sample.layout, sample.kernel
        )
        return Offer(proposal, mask & self.terms.eligible)

    def decide(self, offer: Offer, limits: Limits) -> Decision:
        """The plan for `offer` under `limits`."""
        units, stand = offer.units(self.terms), self.terms.stand
        if stand is not None:
            by_stand, _ = StandSums.of(units, stand).allocate(stand.max() + 1, limits, self.menu)
            choice = by_stand[stand]
            taken = offer.allowed[choice, np.arange(len(choice))]
            return Decision(offer, np.where(taken, choice, -1), None)
        if self.menu.sizes is not None and self.sample.layout is not None:
            labels = patches(units, self.sample.layout, self.menu.sizes)
            pooled = pool(units, labels)
            by_patch = allocate(pooled, limits, **self.menu.solver).choose(pooled)
            return Decision(offer, np.append(by_patch, -1)[labels], None)
        allocation = allocate(units, limits, **self.menu.solver)
        alone = self.sample.kernel is None and offer.proposal.nudges is None
        return Decision(offer, allocation.choose(units), allocation.prices if alone else None)

    def drift(self, decisions: Sequence[Decision], final: Decision) -> float:
        """How much more the final rule expects, per eligible unit, of its plan than of these."""
        values = [
            final.offer.proposal.gains.at(d.choice).sum(dtype=float) for d in (final, *decisions)
        ]
        tested = np.average(values[1:], weights=[len(trial.held) for trial in self.trials])
        return float(abs(values[0] - tested) / max(self.terms.eligible.sum(), 1))

    def score(
        self,
        plans: Sequence[np.ndarray],
        firsts: Sequence[RatioWeight] | None = None,
        most: int | None = None,
    ) -> Score:
        """The held-out score of each stage's nudges (n, d). See `Trial.weigh`."""
        alphas = [first.alpha for first in firsts] if firsts else [None] * len(plans)
        if self.matches:
            alphas = [each.alpha(plan) for each, plan in zip(self.matches, plans, strict=True)]
        return self.held_out.score(
            [
                trial.weigh(self._with_neighbours(nudges), alpha, most)
                for trial, nudges, alpha in zip(self.trials, plans, alphas, strict=True)
            ]
        )

    def ratio_weights(self, decisions: Sequence[Decision]) -> list[RatioWeight] | None:
        """α = Σ_ξ π(ξ | T − ξ, X)·η_ξ − 1 for each stage, where the ratio model can give it."""
        design, cells = self.fitted.design, len(self.held_out.rows) * len(self.menu.atoms) ** 2
        if design.ratio is None or design.lumpy or cells > MOST_COUNTERFACTUALS:
            return None
        if any(decision.prices is None for decision in decisions) or self._terms_follow_treatment():
            return None
        pairs = zip(self.fitted.stages, decisions, strict=True)
        return [self._ratio_weight(stage.rule, stage.held, decision) for stage, decision in pairs]

    def _terms_follow_treatment(self) -> bool:
        """Whether a mask, zone, cost or benefit follows the treatment or outcome of like units.

        The ratio form asks what the plan would do for a unit at another treatment, under that
        unit's own terms. With a mask such as "NDVI above 0.6", those would not be the same.
        """
        rows = self.held_out.rows
        terms, state = self.terms.take(rows), self.state
        doses = state.surprise if state.usual.size else state.dose
        surprise = np.column_stack([doses[rows], self.held_out.residual[rows]])
        surprise -= surprise.mean(axis=0)
        groupings = [terms.eligible, terms.zone] + [
            np.digitize(amounts, np.quantile(amounts, np.arange(1, 8) / 8), right=True)
            for amounts in (terms.cost, terms.benefit)
            if amounts is not None
        ]
        for labels in (labels for labels in groupings if labels is not None):
            _, group, counts = np.unique(labels, return_inverse=True, return_counts=True)
            by_chance = (len(counts) + 8) / len(group)
            for values in surprise.T:
                between = (np.bincount(group, values) ** 2 / counts).sum()
                if between > (_MOST_TIED + by_chance) * (values @ values):
                    return True
        return False

    def _ratio_weight(self, rule: Rule, held: np.ndarray, decision: Decision) -> RatioWeight:
        ratio, atoms = self.fitted.design.ratio, self.menu.atoms
        assert ratio is not None and decision.prices is not None
        state, terms = self.state.take(held), self.terms.take(held)
        alpha, used, clipped = -1.0 * (decision.choice[held] >= 0), 0, 0
        for index in np.unique(decision.choice[decision.choice >= 0]):
            source = state.nudged(-atoms[index])
            proposal = valued(rule.propose(source), atoms, terms.benefit)
            offer = Offer(proposal, self._allowed(source, proposal) & terms.eligible)
            arrivals = np.flatnonzero(decision.prices.choose(offer.units(terms)) == index)
            weights = ratio(state.take(arrivals), atoms[index])
            alpha[arrivals] += weights
            used, clipped = (
                used + len(arrivals),
                clipped + int((weights > 0.999 * MOST_RATIO).sum()),
            )
        return RatioWeight(alpha, used, clipped)

    def _allowed(self, state: State, proposal: Proposal | None) -> np.ndarray:
        nudges = self.menu.atoms if proposal is None else proposal.options(self.menu.atoms)
        return allowed(self.fitted.design, self.menu, state, nudges)

    def _with_neighbours(self, nudges: np.ndarray) -> np.ndarray:
        layout, kernel = self.sample.layout, self.sample.kernel
        if layout is None or kernel is None:
            return nudges
        around = layout.rows(neighbours_mean(layout.image(nudges.T), kernel)).T
        return np.hstack(
            [nudges, np.where(np.abs(around) > 1e-9 * np.abs(nudges).max(), around, 0)]
        )
