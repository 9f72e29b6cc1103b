"""A plan's weight α from one classifier: the treatment after the plan against the observed one.

It needs no density, so it serves treatments with exact zeros, whole steps or an edge. No outcome
enters it, so all units may teach it.
"""

import numpy as np
import torch
from torch.nn.functional import softplus

from geonudge.nuisance.folds import FOLDS, thinned
from geonudge.nuisance.network import Network, columns
from geonudge.nuisance.state import State
from geonudge.nuisance.support import most_weight
from geonudge.nuisance.training import Schedule, train

WIDTHS = (32, 32)
MOST_UNITS = 60_000


def classified_weight(state: State, nudges: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """α on `rows`, for the plan that gives the units of `state` the `nudges` (n, D)."""
    some = thinned(len(state), MOST_UNITS)
    taught = state.take(some)
    before, after = (
        columns(_inputs(each), "cpu") for each in (taught, taught.nudged(nudges[some]))
    )
    # A small plan has small logits, which the noise of training would otherwise swamp.
    steps = nudges[:, : state.spread.shape[1]] / state.spread
    size = float(np.clip(2 * np.sqrt(np.square(steps).sum(axis=1).mean()), 1e-2, 1))
    network = Network.new(before, [*WIDTHS, 1], 1, 0)
    before, after = network.standardise(before), network.standardise(after)

    def loss(net: Network, pairs: torch.Tensor) -> torch.Tensor:
        logits = net.head(net.hidden(torch.cat([after[pairs], before[pairs]], 1)))[..., 0]
        moved, still = (size * logits).chunk(2, 1)
        return (softplus(-moved) + softplus(still) - np.log(4)) / size**2

    schedule = Schedule.for_rows(len(some), 0.7)
    network = train(network, loss, np.arange(len(some)) % FOLDS, schedule, 0)
    logits = size * network.predict(*_inputs(state.take(rows)))[0, :, 0]
    return np.expm1(np.minimum(logits, np.log(most_weight(len(state))), dtype=float))


def _inputs(state: State) -> tuple[np.ndarray, ...]:
    return state.surprise.clip(-6, 6), *state.inputs
