"""A small network on what a policy may see, trained on noisy rows and stopped on fold 0."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from geonudge.effects.gains import WIDTHS, View
from geonudge.nuisance.network import Network, columns
from geonudge.nuisance.outcome import Lesson
from geonudge.nuisance.state import State
from geonudge.nuisance.training import Schedule, train

# Each row's loss (1, n), from the outputs (1, n, k) and the row numbers (1, n).
OutputLoss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Head:
    """A network of the `view`, whose outputs are multiplied by `scale`."""

    network: Network
    view: View
    scale: np.ndarray

    @classmethod
    def fit(cls, lesson: Lesson, view: View, scale: np.ndarray, loss: OutputLoss) -> "Head":
        """Minimise `loss` of the outputs before scaling, one for each entry of `scale`."""
        inputs = columns(view(lesson.state), lesson.device)
        network = Network.new(inputs, [*WIDTHS, len(scale)], 1, lesson.seed)
        inputs = network.standardise(inputs)
        network = train(
            network,
            lambda net, rows: loss(net.at(inputs, rows), rows),
            lesson.folds,
            Schedule.for_rows(len(inputs), 0.7),
            lesson.seed,
        )
        return cls(network, view, scale.astype(np.float32))

    def __call__(self, state: State) -> np.ndarray:
        """The outputs (n, k)."""
        return self.network.predict(*self.view(state))[0] * self.scale
