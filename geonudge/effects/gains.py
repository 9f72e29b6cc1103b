"""The gain model: one small network that gives the gain of every nudge at once.

It is taught by the outcome model and its doubly robust correction, so a unit's own outcome never
picks its nudge. It is the only model that meets every pixel, and the rule for new data.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from geonudge.effects.proposal import Factored, Proposal
from geonudge.errors import InputError
from geonudge.nuisance.extras import Extras
from geonudge.nuisance.network import Network, columns, tensor
from geonudge.nuisance.outcome import OutcomeModel
from geonudge.nuisance.state import State
from geonudge.nuisance.training import Schedule, train

WIDTHS = (32, 32)
MOST_RANK = 16
# The share of the gains' variance that the factors may leave out.
DROPPED = 2e-4
# The spread matters less than the gains, and must not take the network's capacity.
SPREAD_WEIGHT = 0.1


@dataclass(frozen=True)
class View:
    """What a rule may look at: the current treatment or not, and all context or some columns."""

    treatment: bool = True
    columns: np.ndarray | None = None
    extras: Extras = field(default_factory=Extras)

    @classmethod
    def of(cls, treatment: bool, names: Sequence[str] | None, sources: Sequence[str]) -> "View":
        """The view of the covariates `names`, where `sources` names each column's covariate."""
        if names is None:
            return cls(treatment)
        if unknown := [name for name in names if name not in sources]:
            raise InputError(
                f"policy_covariates names {unknown[0]!r}, which is no covariate. "
                f"Choose among {', '.join(list(dict.fromkeys(sources))[:20])}."
            )
        return cls(treatment, np.flatnonzero(np.isin(sources, names)))

    def __call__(self, state: State) -> tuple[np.ndarray, ...]:
        dose = state.dose if self.treatment else state.dose[:, :0]
        if self.columns is None:
            return dose, state.usual, state.context, *self.extras(state.context)
        return dose, state.context[:, self.columns], *self.extras.among(self.columns)(state.context)


@dataclass(frozen=True)
class Targets:
    """What is taught for n units: gains (n, m), their spread (n,), spillover slopes (n, d or 0)."""

    gains: np.ndarray
    spread: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of_refits(cls, gains: np.ndarray, slopes: np.ndarray | None = None) -> "Targets":
        """From the gains (refits, n, m) of several refits."""
        mean = gains.mean(axis=0)
        at_best = gains[:, np.arange(len(mean)), np.nan_to_num(mean, nan=-np.inf).argmax(axis=1)]
        return cls(mean, at_best.std(axis=0, ddof=1), mean[:, :0] if slopes is None else slopes)

    @classmethod
    def of(cls, model: OutcomeModel, state: State, atoms: np.ndarray) -> "Targets":
        """The outcome model's own gains, for `atoms` (m, d) or each unit's own (m, n, d)."""
        before = model.members(state)
        gains = np.empty((*before.shape, len(atoms)), np.float32)
        for index, atom in enumerate(atoms):
            gains[..., index] = model.members(state.nudged(atom)) - before
        own = atoms.shape[-1]
        if state.treatment.shape[1] == own:
            return cls.of_refits(gains)
        # A plan treats about a third of a treated pixel's neighbours, so slopes are taken there.
        largest = atoms[np.abs(atoms).argmax(axis=0), np.arange(own)]
        steps = np.where(largest == 0, 1, largest / 3)
        moved = (model(state.nudged(row)) for row in np.hstack([0 * np.eye(own), np.diag(steps)]))
        return cls.of_refits(gains, (np.column_stack([*moved]) - before.mean(0)[:, None]) / steps)


@dataclass(frozen=True)
class GainModel:
    """A network whose outputs are r factors, the log of the spread, and any slopes.

    `loadings` (m, r) turn the factors into gains; `centre` and `scale` restore the outputs' units.
    """

    network: Network
    view: View
    loadings: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(
        cls,
        state: State,
        targets: Targets,
        view: View,
        earlier: "GainModel | None" = None,
        seed: int = 0,
        device: str = "cpu",
    ) -> "GainModel":
        """Learn `targets` at `state`, going on from the hidden layers of an `earlier` fit."""
        loadings = _loadings(targets.gains)
        size = (
            float(np.sqrt(targets.gains.var(axis=0).mean())) + 1e-3 * targets.spread.mean() + 1e-30
        )
        spread = np.log(targets.spread + 0.3 * targets.spread.mean() + 1e-6 * size)
        outputs = np.column_stack([targets.gains @ loadings, spread, targets.slopes])
        scale = np.concatenate(
            [
                np.full(loadings.shape[1], size * len(loadings) ** 0.5 / 2),
                [1 / SPREAD_WEIGHT],
                targets.slopes.std(axis=0) + 1e-30,
            ]
        )
        centre = outputs.mean(axis=0)
        inputs, target = columns(view(state), device), tensor((outputs - centre) / scale, device)
        network = Network.new(inputs, [*WIDTHS, outputs.shape[1]], 1, seed)
        if earlier is not None:
            network = replace(
                earlier.network, layers=[*earlier.network.layers[:-1], network.layers[-1]]
            )
        inputs = network.standardise(inputs)

        def loss(net: Network, rows: torch.Tensor) -> torch.Tensor:
            return (net.at(inputs, rows) - target[rows]).square().sum(2)

        # A rule that may not see all that its teacher sees is left with noise, and can overfit.
        blind = not view.treatment or view.columns is not None
        schedule = Schedule.for_rows(len(state), 0.7, noisy=blind)
        network = train(network, loss, np.full(len(state), -1), schedule, seed)
        return cls(network, view, loadings, centre.astype("f4"), scale.astype("f4"))

    def propose(self, state: State) -> Proposal:
        standard = self.network.predict(*self.view(state))[0]
        outputs = np.multiply(standard.T, self.scale[:, None], order="C")
        outputs += self.centre[:, None]
        rank = self.loadings.shape[1]
        slopes = outputs[rank + 1 :] if len(outputs) > rank + 1 else None
        spread = np.exp(outputs[rank].clip(max=60))
        return Proposal(Factored(self.loadings, outputs[:rank]), spread, slopes)


@dataclass(frozen=True)
class DirectGains:
    """Gains read straight from the outcome networks, at each nudged treatment.

    This is the rule for moves: surroundings jump at borders, so their gains have no low rank.
    """

    model: OutcomeModel
    atoms: np.ndarray

    def propose(self, state: State) -> Proposal:
        targets = Targets.of(self.model, state, self.atoms)
        return Proposal(Factored.whole(np.nan_to_num(targets.gains.T)), targets.spread)


def _loadings(gains: np.ndarray) -> np.ndarray:
    """Orthonormal columns (m, r) that span the gains of all atoms."""
    if gains.shape[1] <= 4:
        return np.eye(gains.shape[1], dtype=np.float32)
    some = gains[:: max(1, len(gains) // 5000)].astype(float)
    _, sizes, rows = np.linalg.svd(some, full_matrices=False)
    left = np.cumsum(sizes[::-1] ** 2)[::-1]
    rank = int(np.clip((left > DROPPED * some.var(axis=0).sum() * len(some)).sum(), 1, MOST_RANK))
    return np.ascontiguousarray(rows[:rank].T, dtype=np.float32)
