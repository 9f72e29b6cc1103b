"""The models of the tile pass, pruned to the filters and hidden units that matter.

Most of a trained network's inputs carry little but fitted noise. Without them a pixel takes a
fraction of the arithmetic, and its gains change by less than they do between refits.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from geonudge.effects.gains import GainModel
from geonudge.effects.proposal import Rule
from geonudge.nuisance.assignment import Assignment
from geonudge.nuisance.cuts import Cuts
from geonudge.nuisance.design import Design
from geonudge.nuisance.folds import thinned
from geonudge.nuisance.network import columns, tensor
from geonudge.nuisance.pruning import Layer, layers_of, pruned
from geonudge.nuisance.sample import Sample
from geonudge.nuisance.state import State

# The gains' mean squared change, at most: that between refits, and this share of their variance.
MOST_OF_VARIANCE = 0.025
# The same for the usual treatment, as a share of the variance around it.
MOST_OF_RESIDUAL = 0.03
# No unit's change may pass this many SDs, however rare its kind.
MOST_PEAK = 1.0
# Of the predicted gain from treating the best twentieth of the units, and from treating all.
LEAST_KEPT = 0.98
# How each network's allowance is split among its layers.
_PARTS = (0.5, 0.3, 0.2)
_ROWS = 16_384


@dataclass(frozen=True)
class Light:
    """A design and a rule that read only the `kept` columns of the context."""

    kept: np.ndarray
    design: Design
    rule: Rule

    @classmethod
    def whole(cls, design: Design, rule: Rule, sample: Sample) -> "Light":
        return cls(np.arange(sample.context.shape[1]), design, rule)


def lighten(design: Design, rule: Rule, sample: Sample) -> Light:
    """The narrowest models that keep to the limits on `sample`, which may be those given."""
    if not (isinstance(rule, GainModel) and isinstance(design.assignment, Assignment)):
        return Light.whole(design, rule, sample)
    if rule.view.columns is not None or not rule.view.treatment:
        return Light.whole(design, rule, sample)
    rows = thinned(len(sample), _ROWS)
    state = design.observe(sample.treatment[rows], sample.context[rows])
    pruner = _Pruner(design, design.assignment, rule, state, sample.plain_columns)
    state = design.observe(sample.treatment, sample.context)
    whole = rule.propose(state).gains.dense()
    for boldness in (0.7, 0.4, 0.2, 0.05):
        light = pruner.prune(boldness)
        seen = light.design.observe(sample.treatment, state.context[:, light.kept])
        gains = light.rule.propose(seen).gains.dense()
        changes = (gains - whole).T / (pruner.deviation * rule.scale[0])
        surprises = (seen.usual - state.usual) / state.spread
        close = _within(changes, pruner.limit) and _within(surprises, MOST_OF_RESIDUAL)
        if close and _chooses_as_well(gains, whole):
            return light
    return Light.whole(design, rule, sample)


def _within(changes: np.ndarray, limit: float) -> bool:
    """Whether `changes` (n, k), in SDs, have a mean square within `limit` and no peak."""
    squares = np.square(changes).sum(axis=1)
    return bool(squares.mean() <= limit and squares.max() <= MOST_PEAK**2)


def _chooses_as_well(gains: np.ndarray, whole: np.ndarray) -> bool:
    """Whether plans made by `gains` (m, n) are worth nearly as much as its own, by `whole`."""

    def worths(guide: np.ndarray) -> np.ndarray:
        best = guide.max(axis=0)
        worth = np.take_along_axis(whole, guide.argmax(axis=0)[None], 0)[0] * (best > 0)
        return worth[np.argsort(-best)].cumsum(dtype=float)[[len(best) // 20, -1]]

    return bool((worths(gains) >= LEAST_KEPT * worths(whole)).all())


class _Pruner:
    """Both networks' layers on some units, with errors measured in their limits."""

    def __init__(
        self,
        design: Design,
        assignment: Assignment,
        rule: GainModel,
        state: State,
        plain: np.ndarray,
    ) -> None:
        self.design, self.assignment, self.rule, self.plain = design, assignment, rule, plain
        self.first = state.dose.shape[1] + state.usual.shape[1]
        (self.deviation, self.limit), device = _yardsticks(rule, state), rule.network.device
        inputs = columns(rule.view(state), device)
        self.gain_layers = layers_of(rule.network, inputs, 1 / (self.deviation * self.limit**0.5))
        self.usual_layers = layers_of(
            assignment.network, tensor(state.context, device), MOST_OF_RESIDUAL**-0.5
        )
        # The linear part shares the network's inputs, so it joins the first layer as more outputs.
        network, first = assignment.network, self.usual_layers[0]
        self.centre, self.scale = network.centre.cpu().numpy(), network.scale.cpu().numpy()
        linear = np.vstack(
            [self.scale[:, None] * assignment.slopes, self.centre @ assignment.slopes]
        )
        self.both: Layer = replace(
            first,
            weights=np.hstack([first.weights, linear]),
            stakes=block_diag(first.stakes, np.diag(assignment.scale**-2.0) / MOST_OF_RESIDUAL),
        )

    def prune(self, boldness: float) -> Light:
        """Spend this share of the limits. A filter that one network needs is free for the other."""
        allowances = [boldness * part for part in _PARTS]
        cuts, end = self.rule.view.extras.cuts, self.first + len(self.centre)
        kept = self.both.needed(allowances[0], self.plain)
        fixed = np.append(np.arange(self.first), self.first + kept)
        inputs = self.gain_layers[0].needed(allowances[0], fixed)
        used = inputs[inputs >= end] - end
        kept = np.union1d(inputs[inputs < end][self.first :] - self.first, cuts.columns[used])
        inputs = np.union1d(inputs, self.first + kept)

        def hidden(layers: list[Layer]) -> list[np.ndarray]:
            pairs = zip(layers[1:], allowances[1:], strict=True)
            return [layer.needed(allowance) for layer, allowance in pairs]

        cuts = Cuts(np.searchsorted(kept, cuts.columns[used]), cuts.values[used])
        view = replace(self.rule.view, extras=replace(self.rule.view.extras, cuts=cuts))
        network = pruned(self.rule.network, self.gain_layers, [inputs, *hidden(self.gain_layers)])
        rule = replace(self.rule, network=network, view=view)
        assignment, envelope = self._usual(kept, hidden(self.usual_layers)), self.design.envelope
        envelope = envelope and replace(envelope, columns=np.searchsorted(kept, envelope.columns))
        design = replace(self.design, assignment=assignment, envelope=envelope, features=())
        return Light(kept, design, rule)

    def _usual(self, kept: np.ndarray, hidden: list[np.ndarray]) -> Assignment:
        whole = self.assignment
        linear = self.both.on(kept)[:, -len(whole.scale) :]
        slopes = linear[:-1] / self.scale[kept, None]
        level = whole.level + linear[-1] - self.centre[kept] @ slopes
        network = pruned(whole.network, self.usual_layers, [kept, *hidden])
        return Assignment(slopes.astype("f4"), level.astype("f4"), whole.scale, network)


def _yardsticks(rule: GainModel, state: State) -> tuple[float, float]:
    """The gains' SD in the network's outputs, and the share of their variance that may change."""
    proposal = rule.propose(state)
    variance = proposal.gains.dense().var(axis=1, dtype=float)
    # The spread is of a unit's best nudge, whose gains vary the most.
    noise = np.square(proposal.spread, dtype=float).mean() / (variance.max() + 1e-300)
    deviation = np.sqrt(variance.sum()) / rule.scale[0]
    return float(deviation + 1e-6), float(np.clip(noise, 1e-8, MOST_OF_VARIANCE))
