"""The outcome model μ(t, x): sparse networks, joined by boosted trees where those do better."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from scipy.ndimage import uniform_filter

from geonudge.nuisance.cuts import Cuts
from geonudge.nuisance.extras import Extras, Radius
from geonudge.nuisance.folds import FOLDS, thinned
from geonudge.nuisance.layout import REACH, Layout
from geonudge.nuisance.network import Network, columns, tensor
from geonudge.nuisance.state import State
from geonudge.nuisance.threads import helpers
from geonudge.nuisance.training import Schedule, train

WIDTHS = (32, 32)
MOST_TREE_ROWS = 20_000
MOST_CUT_ROWS = 10_000
FEWEST_FOR_RADIUS = 8
# Rows whose noise is below this share of the outcome's SD are shrunk less, in proportion.
USUAL_NOISE = 0.5
MOST_LIKENESS = 0.9


@dataclass(frozen=True)
class OutcomeModel:
    """One model for each inner fold, which never learned from that fold.

    Attributes:
        network: predicts (outcome − `centre`) / `scale`; None if the user's learner stands alone.
        likeness: how alike neighbours' noise was found to be; 0 for rows.
        extras: the networks' further inputs.
        learners: trees or the user's regressors. They only teach, and are not stored.
        share: the learners' weight in the prediction.
    """

    network: Network | None
    centre: float = 0.0
    scale: float = 1.0
    likeness: float = 0.0
    extras: Extras = field(default_factory=Extras)
    learners: Sequence[Any] = field(default=(), metadata={"stored": False})
    share: float = field(default=0.0, metadata={"stored": False})

    def inputs(self, state: State) -> tuple[np.ndarray, ...]:
        return *state.inputs, *self.extras(state.context)

    def members(self, state: State) -> np.ndarray:
        """Each member's prediction (members, n)."""
        blend = np.zeros(())
        if self.network is not None:
            standard = self.network.predict(*self.inputs(state))[..., 0].astype(float)
            blend = (1 - self.share) * (self.centre + self.scale * standard)
        if self.learners:
            rows = _rows(state)
            taught = [np.ravel(each.predict(rows) if len(rows) else []) for each in self.learners]
            blend = blend + self.share * np.array(taught)
        return blend

    def __call__(self, state: State) -> np.ndarray:
        return self.members(state).mean(axis=0)

    def describe(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        """The prediction (n,), and hidden units (n, q) in which the networks' part is linear."""
        if self.network is None:
            return self(state), state.context[:, :0]
        hidden = self.network.describe(*self.inputs(state))
        if self.learners:
            return self(state), hidden
        head = self.network.layers[-1].cpu().numpy()[..., 0] / self.network.members
        standard = hidden @ head[:, :-1].ravel() + head[:, -1].sum()
        return self.centre + self.scale * standard.astype(float), hidden

    def out_of_fold(self, state: State, folds: np.ndarray) -> np.ndarray:
        """Each unit's prediction (n,) by the member that never learned from it."""
        predicted = np.empty(len(state))
        for fold in range(FOLDS):
            predicted[folds == fold] = self.member(fold)(state.take(folds == fold))
        return predicted

    def member(self, fold: int) -> "OutcomeModel":
        network = self.network and self.network.member(fold)
        return replace(self, network=network, learners=self.learners[fold : fold + 1])

    def stored(self) -> "OutcomeModel":
        """The networks alone, if there are any."""
        return self if self.network is None else replace(self, learners=(), share=0.0)


@dataclass(frozen=True)
class Lesson:
    """Units to learn from, with their outcomes, inner folds and blocks, each (n,)."""

    state: State
    outcome: np.ndarray
    folds: np.ndarray
    blocks: np.ndarray
    layout: Layout | None = None
    seed: int = 0
    device: str = "cpu"

    def take(self, rows: np.ndarray) -> "Lesson":
        layout = self.layout and self.layout.take(rows)
        outcome, folds, blocks = self.outcome[rows], self.folds[rows], self.blocks[rows]
        return Lesson(self.state.take(rows), outcome, folds, blocks, layout, self.seed, self.device)


def fit_outcome(
    lesson: Lesson, earlier: OutcomeModel | None = None, learner: Any = None
) -> OutcomeModel:
    """Fit the user's `learner`, or the default, going on from the `earlier` stage's fit."""
    if learner is not None:
        return OutcomeModel(None, learners=_cross_fit(learner, lesson, range(FOLDS)), share=1.0)
    # Trees and cuts need no networks, so they are found meanwhile.
    with helpers() as pool:
        if earlier is None:
            first = pool.submit(_trees, lesson, [0])
            model = fit_networks(lesson)
            if not _tree_share(model, lesson, first.result()[0]):
                return model
            cuts, others = _cuts(lesson), pool.submit(_trees, lesson, range(1, FOLDS))
            return _with_trees(
                _with_cuts(model, lesson, cuts), lesson, first.result() + others.result()
            )
        found = pool.submit(_cuts, lesson) if len(earlier.extras.cuts.columns) else None
        trees = pool.submit(_trees, lesson, range(FOLDS)) if earlier.learners else None
        model = fit_networks(lesson, earlier)
        model = _with_cuts(model, lesson, found.result()) if found else model
        return _with_trees(model, lesson, trees.result()) if trees else model


def fit_networks(lesson: Lesson, earlier: OutcomeModel | None = None) -> OutcomeModel:
    """The networks alone."""
    if earlier is not None:
        return _trained(earlier.stored(), lesson, 0.7)
    model = _afresh(lesson, Extras())
    if lesson.layout is not None or lesson.state.context.shape[1] < FEWEST_FOR_RADIUS:
        return model
    radius = Radius.of(lesson.state.context)
    distance, residuals = radius(lesson.state.context)[:, 0], _residuals(model, lesson)
    products = (distance - distance.mean()) * (residuals - residuals.mean())
    if abs(products.sum()) <= 4 * np.linalg.norm(products):
        return model
    return _better(model, Extras(radius=radius), lesson)


def _better(model: OutcomeModel, extras: Extras, lesson: Lesson) -> OutcomeModel:
    """Fresh networks with `extras` if they have the lower loss on fold 0, or else `model`."""
    held = lesson.take(lesson.folds == 0)
    return min(
        (model, _afresh(lesson, extras)),
        key=lambda each: np.square(held.outcome - each.member(0)(held.state)).sum(),
    )


def _residuals(model: OutcomeModel, lesson: Lesson) -> np.ndarray:
    return lesson.outcome - model.out_of_fold(lesson.state, lesson.folds)


def _afresh(lesson: Lesson, extras: Extras) -> OutcomeModel:
    centre, scale = float(lesson.outcome.mean()), float(lesson.outcome.std()) or 1.0
    model = OutcomeModel(None, centre, scale, extras=extras)
    inputs = columns(model.inputs(lesson.state), lesson.device)
    model = replace(model, network=Network.new(inputs, [*WIDTHS, 1], FOLDS, lesson.seed))
    del inputs
    if lesson.layout is None:
        return _trained(model, lesson, 1.0)
    model = _trained(model, lesson, 0.3)
    likeness = _likeness(_residuals(model, lesson), lesson.layout)
    return _trained(replace(model, likeness=likeness), lesson, 0.7)


def _trained(model: OutcomeModel, lesson: Lesson, effort: float) -> OutcomeModel:
    assert model.network is not None
    inputs = model.network.standardise(columns(model.inputs(lesson.state), lesson.device))
    target = tensor((lesson.outcome - model.centre) / model.scale, lesson.device)
    schedule = Schedule.for_rows(len(target), effort)
    if lesson.layout is None:
        noise = float(np.clip(_residuals(model, lesson).std() / model.scale / USUAL_NOISE, 0.2, 1))
        schedule = replace(
            schedule, sparsity=noise * schedule.sparsity, decay=noise * schedule.decay
        )

    def errors(net: Network, rows: torch.Tensor) -> torch.Tensor:
        return net.at(inputs, rows)[..., 0] - target[rows]

    def loss(net: Network, rows: torch.Tensor) -> torch.Tensor:
        if partners is None:
            return errors(net, rows).square()
        # Generalised least squares: what neighbours' errors share is mostly smooth noise.
        own, other = errors(net, torch.cat([rows, partners[rows]], 1)).chunk(2, 1)
        return own.square() + other.square() - 2 * model.likeness * own * other

    partners = None
    if model.likeness and lesson.layout is not None:
        neighbours = lesson.layout.neighbours(lesson.folds, lesson.seed)
        partners = torch.from_numpy(neighbours).to(lesson.device)
        schedule = replace(schedule, batch=schedule.batch // 2)
    # A treatment is never dropped, but a mover's position may be.
    free = lesson.state.dose.shape[1] if lesson.state.usual.size else 0
    network = train(model.network, loss, lesson.folds, schedule, lesson.seed, free)
    return replace(model, network=network)


def _likeness(residuals: np.ndarray, layout: Layout) -> float:
    """The slope of a residual on the mean of its neighbours', or 0 if they share too little."""
    side = 2 * REACH + 1
    sums, counts = (
        layout.rows(uniform_filter(layout.image(values, 0), side, mode="constant")) * side**2
        - values
        for values in (residuals, np.ones(len(residuals)))
    )
    around = sums / np.maximum(counts, 1)
    shared = float(around @ residuals)
    if shared <= 0.08 * residuals @ residuals:
        return 0.0
    return min(shared / float(around @ around), MOST_LIKENESS)


def _cuts(lesson: Lesson) -> Cuts:
    rows = np.flatnonzero(lesson.folds != 0)
    some = lesson.take(rows[thinned(len(rows), MOST_CUT_ROWS)])
    return Cuts.find(some.state.dose, some.state.context, some.outcome, lesson.seed)


def _with_cuts(model: OutcomeModel, lesson: Lesson, cuts: Cuts) -> OutcomeModel:
    """Networks that are given the trees' thresholds, if that lowers the loss on fold 0."""
    return _better(model, replace(model.extras, cuts=cuts), lesson) if len(cuts.columns) else model


def _trees(lesson: Lesson, folds: Sequence[int]) -> list[Any]:
    from sklearn.ensemble import HistGradientBoostingRegressor

    lesson = lesson.take(thinned(len(lesson.outcome), MOST_TREE_ROWS))
    rounds = int(np.clip(len(lesson.outcome) ** 0.5, 20, 120))
    trees = HistGradientBoostingRegressor(
        learning_rate=0.15, max_iter=rounds, max_leaf_nodes=15, max_bins=63, early_stopping=False
    )
    return _cross_fit(trees, lesson, folds)


def _with_trees(model: OutcomeModel, lesson: Lesson, trees: list[Any]) -> OutcomeModel:
    share = _tree_share(model, lesson, trees[0])
    return replace(model, learners=trees, share=share) if share else model


def _tree_share(model: OutcomeModel, lesson: Lesson, first: Any) -> float:
    """The trees' share of a blend: 0 unless the `first` clearly lower their fold's loss."""
    rows = thinned(len(lesson.outcome), MOST_TREE_ROWS)
    held = lesson.take(rows[lesson.folds[rows] == 0])
    by_network = model.member(0)(held.state)
    residual, step = held.outcome - by_network, first.predict(_rows(held.state)) - by_network
    share = float(np.clip(residual @ step / (step @ step + 1e-300), 0, 1))
    saved = residual**2 - (residual - share * step) ** 2
    clear = share >= 0.4 and saved.mean() >= 2 * saved.std() / len(saved) ** 0.5
    return share * clear


def _cross_fit(learner: Any, lesson: Lesson, folds: Sequence[int]) -> list[Any]:
    from geonudge.nuisance.inputs import seeded

    rows, fitted = _rows(lesson.state), [seeded(learner, lesson.seed + fold) for fold in folds]
    for fold, each in zip(folds, fitted, strict=True):
        each.fit(rows[lesson.folds != fold], lesson.outcome[lesson.folds != fold])
    return fitted


def _rows(state: State) -> np.ndarray:
    """A learner's columns: the treatments as given, or a mover's place, then the context."""
    return np.hstack([state.treatment if state.usual.shape[1] else state.dose, state.context])
