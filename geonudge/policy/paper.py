"""Algorithm 1 of Marmarelis et al. (2024): transport on raw pseudo-outcomes, then a regression."""

from dataclasses import dataclass, replace

import numpy as np

from geonudge.effects.gains import Targets, View
from geonudge.effects.heads import Head
from geonudge.effects.proposal import Factored, Proposal, Rule
from geonudge.nuisance.network import tensor
from geonudge.nuisance.outcome import Lesson, OutcomeModel
from geonudge.nuisance.state import State
from geonudge.policy.offers import Menu
from geonudge.policy.transport import solve

BATCH = 1024
# The entropy's weight, unless the user gives one, in SDs of the pseudo-outcomes.
BETA = 0.05


def prescriptions(gains: np.ndarray, menu: Menu) -> np.ndarray:
    """Each unit's mean nudge (n, d), by Eq. 10 and 11 on random batches of `gains` (n, m).

    A forbidden pair is NaN. With a beta of 0, each batch is solved exactly.
    """
    known = gains[~np.isnan(gains)]
    spread = float(known.std()) if known.size else 0.0
    beta = BETA * (spread or 1.0) if menu.beta is None else menu.beta
    means = np.empty((len(gains), menu.atoms.shape[1]))
    order = np.random.default_rng(menu.seed).permutation(len(gains))
    for rows in np.array_split(order, max(len(gains) // BATCH, 1)):
        batch = np.nan_to_num(gains[rows], nan=-np.inf)
        solution = solve(batch, menu.weights, beta=beta, allow_null=True, gamma=menu.gamma)
        means[rows] = solution.plan() @ menu.atoms
    return means


@dataclass(frozen=True)
class MeanNudge:
    """Eq. 12: the regression of the prescriptions on U.

    It stays within the atoms' range, `low` to `high`, and on a whole-number treatment's `steps`.
    """

    head: Head
    centre: np.ndarray
    low: np.ndarray
    high: np.ndarray
    steps: np.ndarray

    @classmethod
    def fit(cls, lesson: Lesson, view: View, gains: np.ndarray, menu: Menu) -> "MeanNudge":
        """From the pseudo-outcomes `gains` (n, m) of the lesson's units."""
        means, atoms = prescriptions(gains, menu), menu.atoms
        centre, scale = means.mean(axis=0), means.std(axis=0) + 1e-30
        target = tensor((means - centre) / scale, lesson.device)
        head = Head.fit(lesson, view, scale, lambda out, rows: (out - target[rows]).square().sum(2))
        seen = np.vstack([lesson.state.treatment, atoms])
        whole = (seen == np.rint(seen)).all(axis=0)
        steps = np.where(whole, np.gcd.reduce(atoms.astype(np.int64), axis=0), 0)
        return cls(head, centre, atoms.min(axis=0).clip(max=0), atoms.max(axis=0).clip(0), steps)

    def __call__(self, state: State) -> np.ndarray:
        """The nudges (n, d)."""
        nudges = np.clip(self.head(state) + self.centre, self.low, self.high)
        stepped = np.rint(nudges / self.steps.clip(1)) * self.steps + 0.0
        return np.where(self.steps > 0, stepped, nudges)


@dataclass(frozen=True)
class MeanRule:
    """Each unit is offered its own `nudge`.

    `gains` predicts what that nudge yields, which ranks the units for a budget. It is a gain model
    with one atom, or for moves the outcome model itself.
    """

    nudge: MeanNudge
    gains: Rule | OutcomeModel

    def propose(self, state: State) -> Proposal:
        nudges = self.nudge(state)
        if isinstance(self.gains, OutcomeModel):
            targets = Targets.of(self.gains, state, nudges[None])
            proposal = Proposal(Factored.whole(np.nan_to_num(targets.gains.T)), targets.spread)
        else:
            proposal = self.gains.propose(state)
        gains = Factored.whole(proposal.gains.dense() * nudges.any(axis=1))
        return replace(proposal, gains=gains, nudges=nudges)
