"""The semi-synthetic problem of the paper's appendix B.1, from any expression matrix."""

import numpy as np
import pandas as pd

from geonudge.synthetic import Table

COVARIATES, TREATMENTS, NOISE = 60, 4, 0.1
FRESH_SHARE = 0.2


def stand_in(units=9659, genes=4000, tissues=33):
    """A made-up matrix of the real one's size: tissue types, gene programmes and noise."""
    rng = np.random.default_rng(0)
    programmes = 200
    strengths = 1 / np.arange(1, programmes + 1) ** 0.5
    activity = rng.normal(size=(tissues, programmes))[rng.integers(tissues, size=units)]
    activity = (activity + rng.normal(size=activity.shape)) * strengths
    shared = np.float32(activity) @ np.float32(rng.normal(size=(programmes, genes)))
    return shared / shared.std() + rng.standard_normal(shared.shape, np.float32)


def read(path):
    """A matrix (units, genes) from a .npy file, or a CSV file whose first column is a label."""
    return np.load(path) if path.suffix == ".npy" else pd.read_csv(path, index_col=0).to_numpy()


def problem(expression, seed, mixing):
    """Rows to learn from, and fresh rows. `mixing` scales the covariates' pull on the treatments.

    The outcome is in SDs of the observed one. The paper prints ‖[X T]‖⁶, which makes it 0 for every
    unit; the cube of the mean square stands in its place.
    """
    rng = np.random.default_rng(seed)
    projected = expression @ rng.normal(size=(expression.shape[1], COVARIATES + TREATMENTS))
    X, T = np.split(projected, [COVARIATES], axis=1)
    T = T + mixing * X @ rng.normal(size=(COVARIATES, TREATMENTS))
    X, T = ((values - values.mean(axis=0)) / values.std(axis=0) for values in (X, T))
    from_x = X @ rng.normal(size=(COVARIATES, 4)) * (4 / 60) ** 0.5
    from_t = rng.normal(size=(TREATMENTS, 4)) * (60 / 4) ** 0.5
    squares = np.square(X).sum(axis=1)

    def logit(rows, doses):
        powers = ((from_x[rows] + doses @ from_t) / 8) ** np.arange(1, 5)
        return -powers.mean(axis=1) - ((squares[rows] + np.square(doses).sum(axis=1)) / 64) ** 3

    Y = np.logaddexp(0, logit(slice(None), T) + rng.normal(0, NOISE, len(T)))

    def part(rows):
        def response(doses):
            # Two-point quadrature over the noise.
            ends = logit(rows, doses) + np.array([[-NOISE], [NOISE]])
            return np.logaddexp(0, ends).mean(axis=0) / Y.std()

        return Table(Y[rows] / Y.std(), T[rows], X[rows], response)

    fresh, seen = np.split(rng.permutation(len(Y)), [int(FRESH_SHARE * len(Y))])
    return part(seen), part(fresh)
