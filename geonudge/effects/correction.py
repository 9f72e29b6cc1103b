"""Pseudo-outcomes, and the doubly robust correction that they make to predicted gains."""

from dataclasses import dataclass

import numpy as np

from geonudge.nuisance.design import Design
from geonudge.nuisance.folds import FOLDS, thinned
from geonudge.nuisance.outcome import Lesson, OutcomeModel
from geonudge.nuisance.state import State

MOST_CELLS = 400_000
# Directions of the features, from smooth to rough, in bands that are shrunk together.
BANDS = (0, 1, 4, 10, 24, 56)


def pseudo_outcomes(
    design: Design, model: OutcomeModel, lesson: Lesson, atoms: np.ndarray
) -> np.ndarray:
    """φ_ξ = Δ_ξμ̂ + (η_ξ − 1)(Y − μ̂) of shape (n, m), each from a model that never saw the unit."""
    state, folds = lesson.state, lesson.folds
    before = model.out_of_fold(state, folds)
    columns = [model.out_of_fold(state.nudged(atom), folds) - before for atom in atoms]
    if design.ratio is not None:
        for column, atom in zip(columns, atoms, strict=True):
            column += (design.ratio(state, atom) - 1) * (lesson.outcome - before)
    return np.column_stack(columns)


@dataclass(frozen=True)
class Correction:
    """What the outcome model's gains miss, as a linear function of the design's features.

    It minimises the orthogonal loss τ(T)² − 2·(τ(T − ξ)·η_ξ − τ(T))·(Y − μ̂) for each atom. Each
    band of features keeps the share of its fit that the folds agree on, which is none of it when
    the outcome model is right.
    """

    design: Design
    weights: np.ndarray

    @classmethod
    def fit(
        cls, design: Design, model: OutcomeModel, lesson: Lesson, atoms: np.ndarray
    ) -> "Correction | None":
        assert design.ratio is not None
        lesson = lesson.take(thinned(len(lesson.outcome), MOST_CELLS // max(len(atoms), 8)))
        state, folds = lesson.state, lesson.folds
        residual = lesson.outcome - model.out_of_fold(state, folds)
        features = _features(design, state)
        values, vectors = np.linalg.eigh(features.T.astype(float) @ features / len(state))
        whitening = (vectors / np.sqrt(values.clip(1e-5 * values[-1])))[:, ::-1][:, : BANDS[-1]]
        in_fold = folds == np.arange(FOLDS)[:, None]
        by_fold = np.float32(in_fold * residual / in_fold.sum(axis=1, keepdims=True).clip(1))
        moments = np.stack(
            [
                (by_fold * np.float32(design.ratio(state, atom)))
                @ _features(design, state.nudged(-atom))
                for atom in atoms
            ],
            axis=2,
        )
        moments = whitening.T @ (moments - (by_fold @ features)[..., None])
        bands = np.split(moments, BANDS[1:-1], axis=1)
        shrunk = np.vstack([_agreement(band) * band.mean(axis=0) for band in bands])
        return cls(design, whitening @ shrunk) if shrunk.any() else None

    def __call__(self, state: State) -> np.ndarray:
        """The correction (n, m)."""
        return _features(self.design, state) @ self.weights


def _features(design: Design, state: State) -> np.ndarray:
    return np.hstack([np.full((len(state), 1), 4, np.float32), design.describe(state)])


def _agreement(moments: np.ndarray) -> float:
    """The shrinkage that minimises held-out loss, from each fold's own fit (folds, ·, m).

    It is 0 unless the signal is well above what chance gives a band of this many directions.
    """
    flat = moments.reshape(len(moments), -1)
    noise = flat.var(axis=0, ddof=1).sum() / len(flat)
    energy = np.square(flat.mean(axis=0)).sum()
    chance = 1 + 5 / moments.shape[1] ** 0.5 + 25 / moments.shape[1] ** 2
    return float(1 - noise / energy) if energy > chance * noise else 0.0
