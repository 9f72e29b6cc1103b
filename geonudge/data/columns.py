"""A table whose columns are found by name and typed on request: as numbers, or as labels."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from geonudge.data import cells
from geonudge.data.sheets import folded
from geonudge.errors import InputError
from geonudge.study.section import suggest

FILL_VALUES = (-999, -9999, -99999, -32768)
_MOST_NUMBERED_LEVELS = 20
_SAMPLE_CELLS = 50_000
_DATE_OR_MEASURE = (
    r"\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}\b|(\d\d? [A-Za-z]+|[A-Za-z]+ \d\d?,) \d{4}$"
    r"|[-+]?\d+[.,]\d+ ?[^\d\s]+$"
)
_ISO_DATE = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d\S*)?"


@dataclass(frozen=True, eq=False)
class Table:
    """A table as read. Names match whatever their case, spaces and underscores."""

    frame: pd.DataFrame
    """The cells, as stored or as text, indexed by the row numbers that messages give."""
    label: str
    notes: list[str] = field(default_factory=list)
    """What was left out or reinterpreted, so far."""
    delimiter: str | None = None

    def __len__(self) -> int:
        return len(self.frame)

    def has(self, name: str) -> bool:
        return folded(name) in self._positions

    def column(self, name: str) -> pd.Series:
        """The cells of one column, untyped."""
        names = self.frame.columns
        found = self._positions.get(folded(name), [])
        found = [position for position in found if names[position] == name] or found
        if not found:
            headless = cells.fits(pd.Series(names, dtype=cells.TEXT), ".").all()
            remedy = "Add a header row that names the columns." if headless else ""
            raise InputError(
                f"{self.label} has no column {name!r}. {remedy or suggest(name, names)}"
            )
        first, *others = (self.frame.iloc[:, position] for position in found)
        if not all(first.equals(other) for other in others):
            raise InputError(f"{self.label} has {len(found)} columns named {name!r}. Rename one.")
        return first

    def numbers(self, name: str) -> np.ndarray:
        """(n,) float64, NaN in the gaps. Yes is 1, no is 0, 5% is 0.05 and dates count days."""
        return self._numbers(self._typed(name), name, "")

    def labels(self, name: str) -> pd.Series:
        """(n,) text, missing in the gaps. A whole number has no decimals, however it is stored."""
        text = _as_text(self.column(name))
        if text.str.contains(".0", regex=False).any():
            text = text.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
        filled = cells.without_gaps(text)
        if len(filled) and filled.str.fullmatch("[A-Z]{2}").all():
            filled = text[text.str.fullmatch("[A-Z]{2}").fillna(False)]  # NA is Namibia here.
        return filled.reindex(text.index).reset_index(drop=True)

    def categories(self, name: str) -> pd.Series:
        """(n,) labels, with those that differ only in case all spelt the commonest way."""
        labels = self.labels(name)
        spellings = labels.value_counts().index
        usual = {label.casefold(): label for label in spellings[::-1]}
        if len(usual) == len(spellings):
            return labels
        return labels.map({s: usual[s.casefold()] for s in spellings}).astype(cells.TEXT)

    def values(self, name: str) -> pd.Series:
        """(n,) numbers, or labels if the column holds categories."""
        column = self._typed(name)
        if _holds_categories(column):
            return self.categories(name)
        remedy = (
            " If these are categories, add `categorical: true`"
            f" (for a table, {{column: {name}, categorical: true}})."
        )
        return pd.Series(self._numbers(column, name, remedy))

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.frame.columns):
            positions.setdefault(folded(name), []).append(position)
        return positions

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that the table's other numbers prove, for columns that prove none."""
        step = max(1, self.frame.size // _SAMPLE_CELLS)
        sample = self.frame.iloc[::step]
        marks = cells.decimal_marks(
            column for _, column in sample.items() if isinstance(column.dtype, pd.StringDtype)
        )
        return next(iter(marks)) if len(marks) == 1 else None

    @property
    def _points_are_decimal(self) -> bool:
        return self._decimal_mark == "." or (self._decimal_mark is None and self.delimiter != ";")

    def _typed(self, name: str) -> pd.Series:
        """The column, converted at Arrow's speed if it is text that needs no second look."""
        column = self.column(name)
        if not isinstance(column.dtype, pd.StringDtype):
            return column
        plain = cells.plain_numbers(column) if self._points_are_decimal else None
        return column if plain is None else pd.Series(plain, column.index)

    def _numbers(self, column: pd.Series, name: str, remedy: str) -> np.ndarray:
        if is_numeric_dtype(column):
            numbers = column.to_numpy(dtype=float, na_value=np.nan)
        elif is_datetime64_any_dtype(column):
            numbers = _days(column).to_numpy()
        else:
            numbers = self._parsed(_as_text(column), name, remedy)
        if np.isinf(numbers).any():
            row = column.index[np.isinf(numbers).argmax()]
            raise InputError(
                f"{self.label}, row {row}: {name!r} is infinite. Correct it, or leave it empty."
            )
        return self._without_fill(numbers, name)

    def _parsed(self, text: pd.Series, name: str, remedy: str) -> np.ndarray:
        filled = cells.without_gaps(text)
        numbers = cells.yes_no(filled)
        if numbers is None and filled.str.fullmatch(_ISO_DATE).all():
            numbers = _days(filled)
        if numbers is None:
            bare = cells.undecorated(filled)
            numbers = cells.converted(bare, self._mark_of(bare, filled, name, remedy))
            if cells.percentages(filled):
                numbers = (numbers / 100).round(15)
                self._note(f"{name!r} is in percent, and is read as a share (5% as 0.05).")
        return numbers.reindex(text.index).to_numpy(dtype=float)

    def _mark_of(self, bare: pd.Series, written: pd.Series, name: str, remedy: str) -> str:
        """The column's decimal mark."""
        fitting = {mark: cells.fits(bare, mark) for mark in ".,"}
        marks = [mark for mark, fit in fitting.items() if fit.all()]
        if not marks:
            strays = written[~max(fitting.values(), key=lambda fit: fit.sum())]
            raise InputError(
                f"{self._cell(strays, name)} is not a number like the others ({len(strays):,} such "
                f"cells). Write plain numbers, dates as 2024-01-31, and nothing in a gap.{remedy}"
            )
        doubtful = written[bare.str.contains("[.,]")]
        if len(marks) == 1 or doubtful.empty:
            return marks[0]
        has_commas = bare.str.contains(",").any()
        # Where commas separate cells, one "1,2" elsewhere is too little to make 1.234 thousands.
        if self._decimal_mark == "," and (has_commas or self.delimiter not in (",", None)):
            return ","
        if self._decimal_mark == "." or (self._points_are_decimal and not has_commas):
            return "."
        raise InputError(
            f"{self._cell(doubtful, name)} may have a decimal mark or a thousands separator, and "
            "no other number settles it. Save without thousands separators and with more or "
            "fewer than three decimals, or as xlsx."
        )

    def _without_fill(self, numbers: np.ndarray, name: str) -> np.ndarray:
        """Gaps in place of a code such as -9999, when no real value comes near it."""
        lowest = np.fmin.reduce(numbers, initial=0)
        if lowest not in FILL_VALUES or (numbers[numbers > lowest] < lowest / 4).any():
            return numbers
        self._note(f"{lowest:.0f} in {name!r} is read as a gap ({(numbers == lowest).sum()} rows).")
        return np.where(numbers == lowest, np.nan, numbers)

    def _cell(self, offenders: pd.Series, name: str) -> str:
        return f"{self.label}, row {offenders.index[0]}: {offenders.iloc[0][:60]!r} in {name!r}"

    def _note(self, text: str) -> None:
        if (note := f"{self.label}: {text}") not in self.notes:
            self.notes.append(note)


def _holds_categories(column: pd.Series) -> bool:
    """Whether the text is words, and not numbers with some words or a unit among them."""
    if is_numeric_dtype(column) or is_datetime64_any_dtype(column):
        return False
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    counts = _as_text(column).value_counts()
    levels = cells.without_gaps(pd.Series(counts.index, dtype=cells.TEXT))
    rows = counts.to_numpy(dtype=int)[levels.index]
    bare = cells.undecorated(levels)
    numeric = cells.fits(bare, ".") | cells.fits(bare, ",")
    numbered = bare.str.match(r"[-+<>~]?\s*\d").sum()
    measured = bare.str.match(_DATE_OR_MEASURE).sum()
    return not (
        cells.yes_no(levels) is not None
        or 2 * rows[numeric.to_numpy(dtype=bool)].sum() >= rows.sum()
        or measured > len(levels) / 2
        or numbered > max(_MOST_NUMBERED_LEVELS, len(levels) / 2)
    )


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype == object or isinstance(column.dtype, pd.ArrowDtype):
        column = column.astype(object).map(_item_text, na_action="ignore")
    return cells.trimmed(column)


def _item_text(item: Any) -> str:
    return ", ".join(map(str, item)) if isinstance(item, list | np.ndarray) else str(item)


def _days(dates: pd.Series) -> pd.Series:
    """Days since 1970."""
    moments = pd.to_datetime(dates, utc=True, format="ISO8601", errors="coerce")
    return (moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
