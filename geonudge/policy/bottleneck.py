"""The information-bottleneck policy of Marmarelis et al. (2024), Eq. 7."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from geonudge.effects.gains import MOST_RANK, View
from geonudge.effects.heads import Head
from geonudge.effects.proposal import Factored, Proposal, Rule
from geonudge.nuisance.network import tensor
from geonudge.nuisance.outcome import Lesson
from geonudge.nuisance.state import State
from geonudge.policy.offers import Menu

# The bottleneck's weight, unless the user gives one, in root mean squares of the pseudo-outcomes.
BETA = 0.5


@dataclass(frozen=True)
class Bottleneck:
    """π(ξ | u) ∝ p(ξ)·exp(s(ξ, u) / β), beside a null nudge of weight 1 and score 0.

    The scores s, `loadings` (m, r) times the `head`, are quadratic in ξ: for a normal prior, π is
    the paper's conditionally normal policy. The solver turns them into actions within the budget,
    and `gains` predicts what an action yields.
    """

    head: Head
    loadings: np.ndarray
    gains: Rule

    @classmethod
    def fit(
        cls, lesson: Lesson, view: View, pseudo: np.ndarray, menu: Menu, gains: Rule
    ) -> "Bottleneck":
        """Minimise −E_π φ + β·KL(π ‖ p) for the pseudo-outcomes (n, m), NaN where forbidden."""
        pseudo = np.nan_to_num(pseudo)
        size = float(np.sqrt(np.mean(pseudo**2))) or 1.0
        beta = BETA * size if menu.beta is None else menu.beta
        loadings, device = _quadratics(menu.atoms), lesson.device
        # The null nudge is the last column.
        basis = tensor(np.pad(loadings.T, [(0, 0), (0, 1)]), device)
        target = tensor(np.pad(pseudo / size, [(0, 0), (0, 1)]), device)
        prior = tensor(np.append(menu.weights, 1), device).clamp_min(1e-30).log().log_softmax(0)

        def loss(factors: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
            log_policy = (factors @ basis + prior).log_softmax(2)
            return (log_policy.exp() * (beta / size * (log_policy - prior) - target[rows])).sum(2)

        return cls(Head.fit(lesson, view, np.full(len(basis), beta), loss), loadings, gains)

    def propose(self, state: State) -> Proposal:
        scores = Factored(self.loadings, np.ascontiguousarray(self.head(state).T))
        return replace(self.gains.propose(state), scores=scores)


def _quadratics(atoms: np.ndarray) -> np.ndarray:
    """Orthogonal columns (m, r), of mean square 1, that span the quadratics with no constant."""
    scaled = atoms / (np.abs(atoms).max(axis=0) + 1e-300)
    first, second = np.triu_indices(atoms.shape[1])
    # Linear terms weigh more, so that they are the last to be cut.
    terms = np.hstack([100 * scaled, scaled[:, first] * scaled[:, second]])
    vectors, sizes, _ = np.linalg.svd(terms, full_matrices=False)
    rank = min(int((sizes > 1e-9 * sizes[0]).sum()), max(MOST_RANK, atoms.shape[1]))
    return (vectors[:, :rank] * len(atoms) ** 0.5).astype(np.float32)
