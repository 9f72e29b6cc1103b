"""The plan beside simple rules that spend the same: gain against spend, and paired differences."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from geonudge.effects.interval import Interval
from geonudge.evidence.rehearsal import Decision, Rehearsal
from geonudge.evidence.trial import Score
from geonudge.nuisance.folds import thinned
from geonudge.nuisance.threads import in_pairs
from geonudge.policy.budgets import allocate
from geonudge.policy.limits import Limits

SHARES = (0.05, 0.15, 0.3, 0.5, 0.75, 1.0)
# Nudged units that are computed for a point of a curve, and for a comparison.
CURVE_UNITS, COMPARED_UNITS = 2000, 20_000
_PRICED_UNITS = 2000


class Rivals:
    """Rules that hand out the plan's own mix of nudges in another order.

    They keep the same masks and spend as much on each nudge, so only the targeting differs.
    """

    def __init__(self, rehearsal: Rehearsal, sign: int) -> None:
        self._rehearsal, self._sign = rehearsal, sign
        state = rehearsal.state
        shuffled = np.random.default_rng(rehearsal.menu.seed).permutation(len(state))
        fixed = {"random": shuffled}
        if rehearsal.sample.places is None and not rehearsal.sample.yes_no:
            fixed["highest_treatment"] = _highest_first(state.treatment[:, 0], shuffled)
        self._orders = [
            fixed | {"highest_outcome": _highest_first(sign * stage.outcome(state), shuffled)}
            for stage in rehearsal.fitted.stages
        ]

    def comparisons(
        self,
        decisions: Sequence[Decision],
        price: np.ndarray | None,
        drawn: np.ndarray | None,
        scale: float,
    ) -> dict[str, Any]:
        """Each rule's effect at the plan's spend, times `scale`, and that of a `drawn` plan.

        A unit costs `price` (n,).
        """
        scores = {
            name: score.times(scale)
            for name, score in self._scores(decisions, price, COMPARED_UNITS).items()
        }
        if drawn is not None:
            scores["drawn"] = self._rehearsal.score([drawn] * len(decisions))
        plan, interval = scores.pop("plan"), self._rehearsal.held_out.interval
        return {
            name: {
                "effect": interval(score).times(self._sign).to_dict(),
                "difference": (lead := interval(plan - score)).times(self._sign).to_dict(),
                "as_good": bool(lead.low <= 0),
            }
            for name, score in scores.items()
        }

    def curves(self, decisions: Sequence[Decision]) -> dict[str, Any]:
        """The effect of each rule as the share of treated units grows, unit by unit."""
        rules: dict[str, dict[str, list[float]]] = {}
        for points in in_pairs(partial(self._points, decisions), SHARES):
            for name, point in points.items():
                for key, value in point.to_dict().items():
                    rules.setdefault(name, {}).setdefault(key, [0.0]).append(value)
        return {"share": [0.0, *SHARES], "rules": rules}

    def _points(self, decisions: Sequence[Decision], share: float) -> dict[str, Interval]:
        at_share = [self._at_share(decision, share) for decision in decisions]
        return {
            name: self._rehearsal.held_out.interval(score).times(self._sign)
            for name, score in self._scores(at_share, None, CURVE_UNITS).items()
        }

    def _at_share(self, decision: Decision, share: float) -> Decision:
        menu, terms = self._rehearsal.menu, self._rehearsal.terms
        units = decision.offer.units(terms)
        rows = np.flatnonzero(terms.eligible)
        rows = rows[thinned(len(rows), _PRICED_UNITS)]
        limits = Limits(count=share * len(rows), atom_counts=menu.atom_counts(share * len(rows)))
        prices = allocate(units.take(rows), limits, **menu.solver).prices
        return replace(decision, choice=prices.choose(units))

    def _scores(
        self, decisions: Sequence[Decision], price: np.ndarray | None, most: int
    ) -> dict[str, Score]:
        choices = {"plan": [decision.choice for decision in decisions]} | {
            name: [
                _in_order(decision, orders[name], price)
                for decision, orders in zip(decisions, self._orders, strict=True)
            ]
            for name in self._orders[0]
        }
        atoms = self._rehearsal.menu.atoms
        return {
            name: self._rehearsal.score(
                [
                    d.offer.nudges(choice, atoms)
                    for d, choice in zip(decisions, by_stage, strict=True)
                ],
                most=most,
            )
            for name, by_stage in choices.items()
        }


def _highest_first(values: np.ndarray, shuffled: np.ndarray) -> np.ndarray:
    return shuffled[np.argsort(-values[shuffled], kind="stable")]


def _in_order(decision: Decision, order: np.ndarray, price: np.ndarray | None) -> np.ndarray:
    """The plan's nudges, the most useful first, to the units that come first in `order`."""
    price = np.ones(len(order)) if price is None else price
    gains, treated = decision.offer.proposal.gains, decision.choice >= 0
    spent = np.bincount(decision.choice[treated], price[treated], len(gains.loadings))
    typical = gains.loadings @ gains.factors.mean(axis=1)
    choice = np.full(len(order), -1, np.int16)
    for atom in np.argsort(-typical):
        if spent[atom]:
            open_rows = order[decision.offer.allowed[atom, order] & (choice[order] < 0)]
            affordable = np.cumsum(price[open_rows]) <= spent[atom] * (1 + 1e-9)
            choice[open_rows[affordable]] = atom
    return choice
