"""Arrays and data frames from users, checked and turned into numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geonudge.errors import InputError

MOST_LEVELS = 50


def as_matrix(values: Any, name: str, rows: int | None = None) -> np.ndarray:
    """Finite float64 values of shape (n, d), from a vector, a matrix or a frame."""
    try:
        matrix = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers ({error}). Convert it first.") from None
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2 or matrix.size == 0:
        raise InputError(f"{name} has shape {matrix.shape}. Give it one row for each unit.")
    _check_rows(name, len(matrix), rows)
    bad = np.flatnonzero(~np.isfinite(matrix).all(axis=1))
    if len(bad):
        raise InputError(
            f"{name} is missing or infinite in {len(bad)} rows, first in row {bad[0]}. "
            "Drop those rows."
        )
    return matrix


def as_vector(values: Any, name: str, rows: int | None = None) -> np.ndarray:
    """Finite float64 values of shape (n,)."""
    matrix = as_matrix(values, name, rows)
    if matrix.shape[1] != 1:
        raise InputError(f"{name} has {matrix.shape[1]} columns. Give one.")
    return matrix[:, 0]


def as_groups(groups: Any, rows: int) -> np.ndarray:
    """Integer cluster labels (n,). Without `groups`, each row is its own cluster."""
    if groups is None:
        return np.arange(rows)
    codes = pd.factorize(np.asarray(groups).ravel(), sort=True)[0]
    _check_rows("groups", len(codes), rows)
    if (codes < 0).any():
        raise InputError(f"groups is missing in row {np.argmin(codes)}. Give every row a group.")
    return codes


def seeded(learner: Any, seed: int) -> Any:
    """An unfitted copy of a scikit-learn-style learner, with every unset random state set."""
    from sklearn.base import clone

    copy = clone(learner)
    unset = [k for k, v in copy.get_params().items() if k.endswith("random_state") and v is None]
    return copy.set_params(**dict.fromkeys(unset, seed))


def _check_rows(name: str, found: int, rows: int | None) -> None:
    if rows is not None and found != rows:
        raise InputError(f"{name} has {found} rows where {rows} were expected. Give one a unit.")


def _as_frame(covariates: Any, rows: int | None) -> pd.DataFrame:
    if covariates is None:
        return pd.DataFrame(index=range(rows or 0))
    if np.ndim(covariates) not in (1, 2):
        raise InputError(f"X has shape {np.shape(covariates)}. Give it one row for each unit.")
    frame = pd.DataFrame(covariates, copy=False).infer_objects()
    _check_rows("X", len(frame), rows)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"X has two columns named {twice!r}. Rename or drop one.")
    return frame


@dataclass(frozen=True)
class Columns:
    """How the columns of X become numbers: text as indicators, gaps as the median and a flag."""

    columns: tuple[Any, ...]
    levels: dict[Any, list[Any]]
    medians: dict[Any, float]
    gappy: frozenset[Any]

    @classmethod
    def fit(cls, covariates: Any, rows: int | None = None) -> "Columns":
        frame = _as_frame(covariates, rows)
        levels, medians, gappy = {}, {}, set()
        for name, column in frame.items():
            if pd.api.types.is_numeric_dtype(column):
                medians[name] = float(column.median()) if column.notna().any() else 0.0
                if column.isna().any():
                    gappy.add(name)
            else:
                levels[name] = sorted(column.value_counts().index[:MOST_LEVELS], key=str)
        return cls(tuple(frame.columns), levels, medians, frozenset(gappy))

    def to_dict(self) -> dict[str, Any]:
        """JSON values, when the names and levels are text."""
        names = {"columns": list(self.columns), "gappy": sorted(self.gappy)}
        return {**names, "levels": self.levels, "medians": self.medians}

    @classmethod
    def from_dict(cls, keys: dict[str, Any]) -> "Columns":
        return cls(
            tuple(keys["columns"]), keys["levels"], keys["medians"], frozenset(keys["gappy"])
        )

    @property
    def sources(self) -> list[Any]:
        """For each encoded column, the column of X that it came from."""
        return [
            name
            for name in self.columns
            for _ in range(
                len(self.levels[name]) if name in self.levels else 1 + (name in self.gappy)
            )
        ]

    def encode(self, covariates: Any, rows: int | None = None) -> np.ndarray:
        """Finite float32 values (n, p). A frame is matched by name, an array by position."""
        frame = _as_frame(covariates, rows)
        by_name = isinstance(covariates, pd.DataFrame) and all(
            isinstance(name, str) for name in self.columns
        )
        if by_name and (lacking := [c for c in self.columns if c not in frame.columns]):
            raise InputError(f"X lacks the columns {lacking}. Give the columns used in fit.")
        if not by_name:
            if frame.shape[1] != len(self.columns):
                raise InputError(
                    f"X has {frame.shape[1]} columns, but fit saw {len(self.columns)}. "
                    "Give the columns used in fit."
                )
            frame = frame.set_axis(list(self.columns), axis=1)
        parts = [part for name in self.columns for part in self._numbers(name, frame[name])]
        return np.array(parts, dtype=np.float32).reshape(len(parts), len(frame)).T

    def _numbers(self, name: Any, column: pd.Series) -> list[np.ndarray]:
        if name in self.levels:
            return [column.isin([level]).to_numpy() for level in self.levels[name]]
        try:
            values = column.to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Column {name!r} of X must hold numbers, as in fit ({error})."
            ) from None
        if np.isinf(values).any():
            raise InputError(f"Column {name!r} of X holds an infinite value. Use NaN for a gap.")
        gaps = np.isnan(values)
        filled = np.where(gaps, self.medians[name], values)
        return [filled, gaps] if name in self.gappy else [filled]
