"""The table inside a CSV file or a workbook: its header and rows, without titles or footnotes."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import date
from itertools import islice
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from geonudge.data.cells import TEXT
from geonudge.errors import InputError

HEAD_ROWS = 200
DELIMITERS = "\t;|,"  # In a tie the comma loses, since it also occurs inside numbers.
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt", re.IGNORECASE)
_REMARK = re.compile(r"[*†©\[(]|(sources?|notes?|quelle)\b|.*:|(\S+\s+){3}", re.IGNORECASE)
_LONGEST_CELL = 2**30  # The csv module's own limit is too short for a polygon in WKT.

Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class Sheet:
    """Cells as text, indexed by the row numbers that a spreadsheet would show."""

    cells: pd.DataFrame
    notes: tuple[str, ...]
    delimiter: str | None = None


def folded(name: Any) -> str:
    """A column's name without the case, spaces and underscores in which its spellings differ."""
    return re.sub(r"[\s_\ufeff\u200b]+", "", str(name)).casefold()


def read_delimited(opener: Opener, label: str, wanted: Collection[str]) -> Sheet:
    """Read CSV or TSV. The `wanted` column names help to tell the header from a title."""
    csv.field_size_limit(_LONGEST_CELL)
    with _text(opener) as stream:
        lines = list(islice(stream, HEAD_ROWS))
    if any("\0" in line for line in lines):
        raise UnicodeError
    heads = {d: list(csv.reader(lines, delimiter=d, skipinitialspace=True)) for d in DELIMITERS}
    delimiter = max(heads, key=lambda d: (_header(heads[d], wanted)[1], _regularity(heads[d])))
    top = _header(heads[delimiter], wanted)[0]
    if not any(map(_filled, heads[delimiter])):
        raise InputError(f"{label} is empty. Give a table with a header and rows.")
    header = heads[delimiter][top]
    spaced_quotes = any(f'{delimiter} "' in line for line in lines)
    cells = None
    if not spaced_quotes:
        reader = csv.reader(lines, delimiter=delimiter)
        list(islice(reader, top + 1))
        cells = _regular_rows(opener, delimiter, reader.line_num, len(header))
    notes: list[str] = []
    if cells is None:
        with _text(opener) as stream:
            rows = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
            cells = _ragged_rows(islice(rows, top + 1, None), header, top, label, notes)
    return _tidied(cells, header, top, label, notes, delimiter)


def read_workbook(opener: Opener, label: str, wanted: Collection[str], name: str | None) -> Sheet:
    """Read the sheet of that `name`, or else the first that has the most `wanted` columns."""
    import openpyxl

    with warnings.catch_warnings(), opener() as file:
        warnings.simplefilter("ignore", UserWarning)  # about styles, which are not read
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{label} is no valid workbook ({error}). Save it again.") from None
        sheets = {s.title: s for s in book.worksheets if name in (None, s.title)}
        if not sheets:
            raise InputError(f"{label} has no sheet {name!r}. Choose from {book.sheetnames}.")
        heads = {title: list(islice(_sheet_rows(s), HEAD_ROWS)) for title, s in sheets.items()}
        scores = {
            title: (_header(head, wanted)[1], any(map(_filled, head)))
            for title, head in heads.items()
        }
        best = [title for title in scores if scores[title] == max(scores.values())]
        if not scores[best[0]][1]:
            raise InputError(f"{label} is empty. Give a table with a header and rows.")
        notes = [f"{label}: read the sheet {best[0]!r}, not {best[1:]}."] if best[1:] else []
        top = _header(heads[best[0]], wanted)[0]
        rows = list(_sheet_rows(sheets[best[0]]))
    width = max(map(len, rows))
    header, *body = (row + [""] * (width - len(row)) for row in rows[top:])
    cells = pd.DataFrame(body, columns=range(width), dtype=TEXT)
    return _tidied(cells, header, top, label, notes, None)


def _text(opener: Opener) -> IO[str]:
    return io.TextIOWrapper(opener(), encoding="utf-8-sig", newline="")


def _sheet_rows(sheet: Any) -> Iterable[list[str]]:
    sheet.reset_dimensions()  # Some programs declare a wrong size, which would cut the table.
    for row in sheet.iter_rows(values_only=True):
        # Formatting can stretch a row with empty cells to the sheet's last column.
        width = max((at for at, cell in enumerate(row, 1) if cell is not None), default=0)
        yield [_cell_text(cell) for cell in row[:width]]


def _cell_text(cell: Any) -> str:
    if isinstance(cell, date):
        return cell.isoformat().removesuffix("T00:00:00")
    if isinstance(cell, float) and re.fullmatch(r"-?\d+\.\d{3}", str(cell)):
        return f"{cell}0"  # A stored 1.234 is not in doubt, and 1.2340 says so.
    return "" if cell is None else str(cell)


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _regularity(rows: list[list[str]]) -> int:
    """The number of rows that have the commonest width above one."""
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _header(rows: list[list[str]], wanted: Collection[str]) -> tuple[int, int]:
    """The position of the header, and how many of the wanted names it holds."""
    names = set(map(folded, wanted))
    filled = [_filled(row) for row in rows]
    usual = Counter(count for count in filled if count).most_common(1)
    # One cell may be blank: row labels often have no heading.
    least = max(usual[0][0] - 1, min(usual[0][0], 2)) if usual else 0
    scores = [
        (len(names.intersection(map(folded, row))) if names else 0, count >= least)
        for row, count in zip(rows, filled, strict=True)
    ]
    best = max(scores, default=(0, False))
    return (scores.index(best) if scores else 0), best[0]


def _regular_rows(
    opener: Opener, delimiter: str, skipped_lines: int, width: int
) -> pd.DataFrame | None:
    """All rows at Arrow's speed, or None if one needs a closer look."""
    names = [str(position) for position in range(width)]
    try:
        with opener() as stream:
            table = pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(skip_rows=skipped_lines, column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
    except pa.ArrowInvalid:
        return None
    # Arrow lets a quote that never closes swallow the rest of the file.
    if len(table) and "\n" in table.column(width - 1)[-1].as_py():
        return None
    return table.to_pandas(types_mapper=lambda _: TEXT)


def _ragged_rows(
    rows: Iterable[list[str]], header: list[str], top: int, label: str, notes: list[str]
) -> pd.DataFrame:
    width = len(header)
    body: list[list[str]] = []
    short = []
    try:
        for number, row in enumerate(rows, top + 2):
            if _filled(row[width:]):
                raise InputError(
                    f"{label}, row {number}: {len(row)} cells under {width} headings, ending in "
                    f"{row[-1][:40]!r}. Put quotes around values that contain the separator, "
                    "or add the missing heading."
                )
            if len(row) < width and _filled(row) > 1 and _filled(header[len(row) :]):
                short.append(number)
            body.append(row[:width] + [""] * (width - len(row)))
    except csv.Error as error:
        raise InputError(
            f"{label}, row {top + 2 + len(body)}: a quote is not closed where its cell ends "
            f"({error}). Close or remove it."
        ) from None
    if short:
        notes.append(
            f"{label}: {len(short)} rows end early, first row {short[0]}. "
            "Their last cells count as gaps."
        )
    return pd.DataFrame(body, columns=range(width), dtype=TEXT)


def _tidied(
    cells: pd.DataFrame,
    header: list[str],
    top: int,
    label: str,
    notes: list[str],
    delimiter: str | None,
) -> Sheet:
    """Name the columns, and drop the rows that are not data."""
    cells.index = pd.RangeIndex(top + 2, top + 2 + len(cells))
    cells.columns = pd.Index([" ".join(name.split()) for name in header])
    margin = next(position for position, name in enumerate(cells.columns) if name)
    remarks = _rows_equal(cells, dict.fromkeys(range(margin + 1, len(header)), ""))
    idle = _rows_equal(remarks, dict.fromkeys(range(margin + 1), "")).index
    idle = idle.union(_rows_equal(cells, dict(enumerate(map(str.strip, header)))).index)
    if len(header) > margin + 1:
        idle = idle.union(remarks.index[remarks.iloc[:, margin].str.startswith(("#", "```"))])
    cells = cells.drop(idle) if len(idle) else cells
    footer = _footer_length(cells)
    if footer:
        notes.append(f"{label}: left out the totals or notes from row {cells.index[-footer]} on.")
    return Sheet(cells.iloc[: len(cells) - footer], tuple(notes), delimiter)


def _rows_equal(cells: pd.DataFrame, values: dict[int, str]) -> pd.DataFrame:
    """The rows with these values at these positions. Each column narrows the search."""
    for position, value in values.items():
        cells = cells[cells.iloc[:, position].str.strip() == value]
        if cells.empty:
            break
    return cells


def _footer_length(cells: pd.DataFrame) -> int:
    """How many of the last rows are totals or remarks, and not records with little filled in."""
    length = 0
    for back in range(1, min(len(cells), HEAD_ROWS)):
        filled = [(at, cell.strip()) for at, cell in enumerate(cells.iloc[-back]) if cell.strip()]
        position, text = filled[0]
        above = cells.iloc[:-back, position]
        if _TOTAL.fullmatch(text) and not (above.str.strip() == text).any():
            length = back
        elif len(filled) > 1 or cells.shape[1] == 1:
            break
        elif position < 2 and re.search(r"[^\W\d]{4}", text):
            set_apart = cells.index[-back] > above.index[-1] + 1
            under_numbers = re.fullmatch(r"[-+\d\s.,]+", above.iloc[0])
            if set_apart or under_numbers or _REMARK.match(text):
                length = back
    return length
