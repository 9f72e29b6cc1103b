"""Which units train a model, which stop its training, and which are held out to score it."""

from dataclasses import dataclass

import numpy as np

from geonudge.errors import InputError

FOLDS = 4
FEWEST_UNITS = 40
FEWEST_BLOCKS = 2 * FOLDS
# Below this size a second stage pays: half of the units are then scored, by better plans.
TWO_STAGES_BELOW = 40_000


@dataclass(frozen=True)
class Order:
    """Blocks of units in a random order.

    Attributes:
        folds: (n,) the inner fold of each unit. It never changes, so a network that is trained
            further on more blocks has still never seen its own fold.
        stages: (n,) 0 for the blocks that only train. Blocks of stage s > 0 score the plan built
            from all earlier ones.
    """

    folds: np.ndarray
    stages: np.ndarray

    @classmethod
    def deal(cls, blocks: np.ndarray, seed: int) -> "Order":
        """From each unit's block or cluster (n,)."""
        labels, members = np.unique(blocks, return_inverse=True)
        if len(blocks) < FEWEST_UNITS or len(labels) < FEWEST_BLOCKS:
            raise InputError(
                f"Only {len(blocks)} units, in {len(labels)} clusters or blocks, have a treatment, "
                f"an outcome and covariates. At least {FEWEST_UNITS} units in {FEWEST_BLOCKS} "
                "are needed to learn from some and test on others. Give more data."
            )
        ranks = np.random.default_rng(seed).permutation(len(labels))[members]
        cuts = (0.5, 0.75) if len(blocks) < TWO_STAGES_BELOW else (0.6,)
        return cls(ranks % FOLDS, np.searchsorted(cuts, ranks / len(labels), side="right"))

    @property
    def last(self) -> int:
        return int(self.stages.max())


def thinned(count: int, most: int, seed: int = 0) -> np.ndarray:
    """At most `most` of the numbers below `count`, drawn at random and sorted."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, most, replace=False))
