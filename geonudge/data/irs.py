"""The IRS's Statistics of Income by ZIP code, from the national CSV or a state's spreadsheet."""

import os
import re

import numpy as np
import pandas as pd

from geonudge.data.columns import Table
from geonudge.data.joins import zip_codes
from geonudge.data.sheets import folded
from geonudge.data.tables import read_table
from geonudge.errors import InputError

BRACKET_FLOORS = (1, 25_000, 50_000, 75_000, 100_000, 200_000)
# Round figures for a return's mean income in each bracket, for a sheet that has no amounts.
TYPICAL_INCOMES = (12_500, 36_000, 61_500, 87_000, 135_000, 500_000)

# Each figure's heading in the national file, then in the state sheets.
_HEADINGS = {
    "zip": ("zipcode", "ZIP code"),
    "bracket": ("agi_stub", "Size of adjusted gross income"),
    "returns": ("N1", "Number of returns"),
    "people": ("N2", "Number of exemptions", "Number of individuals"),
    "income": ("A00100", "Adjusted gross income (AGI)"),
}


def read_irs_soi(path: str | os.PathLike[str]) -> Table:
    """One row for each ZIP code, without the state totals (00000) and remainders (99999).

    The columns are `zip`, `returns`, `people`, `mean_income` (dollars a return), and `returns_1`
    to `returns_6` and `people_1` to `people_6` by income bracket, from under $25,000 to $200,000
    or more. A suppressed bracket is 0: the IRS adds its returns to the next bracket.
    """
    table = read_table(path, [name for names in _HEADINGS.values() for name in names])
    names = _find_headings(table)
    keys = pd.DataFrame({"zip": zip_codes(table.labels(names["zip"]))})
    keys["bracket"] = _brackets(table.labels(names["bracket"]))
    kept = keys.notna().all(axis=1).to_numpy()
    keys = keys[kept].astype({"bracket": int})
    if keys.empty or keys.duplicated().any():
        raise InputError(
            f"{table.label} does not list each ZIP code once for each of the six income "
            "brackets. Give one tax year's file with brackets, such as 20zpallagi.csv."
        )
    body = Table(table.frame[kept], table.label, table.notes, table.delimiter)
    figures = {key: body.numbers(name) for key, name in names.items() if key not in keys}
    wide = keys.assign(**figures).pivot(index="zip", columns="bracket")
    brackets = range(1, len(BRACKET_FLOORS) + 1)
    parts = {key: wide[key].reindex(columns=brackets).fillna(0) for key in figures}
    totals = pd.DataFrame({key: parts[key].sum(axis=1) for key in ("returns", "people")})
    if "income" in parts:
        income = 1000 * parts["income"].sum(axis=1)
    else:
        income = parts["returns"] @ np.array(TYPICAL_INCOMES)
        table.notes.append(
            f"{table.label} has no amounts, so mean_income is estimated from the number of "
            "returns in each bracket."
        )
    totals["mean_income"] = income / totals["returns"].where(totals["returns"] > 0)
    by_bracket = [parts[key].add_prefix(f"{key}_") for key in ("returns", "people")]
    return Table(pd.concat([totals, *by_bracket], axis=1).reset_index(), table.label, table.notes)


def _find_headings(table: Table) -> dict[str, str]:
    headings = {folded(re.sub(r"\[\d+\]", "", str(name))): name for name in table.frame.columns}
    found = {}
    for figure, names in _HEADINGS.items():
        present = [headings[folded(name)] for name in names if folded(name) in headings]
        if present:
            found[figure] = present[0]
        elif figure != "income":
            raise InputError(
                f"{table.label} has no column {' or '.join(map(repr, names))}. Give the IRS's ZIP "
                "code data as published: the national CSV, or a state's sheet as xlsx or CSV."
            )
    return found


def _brackets(labels: pd.Series) -> pd.Series:
    """1 to 6, from a number or a label such as "$25,000 under $50,000". Totals have none."""
    by_floor = {f"${floor}": number for number, floor in enumerate(BRACKET_FLOORS, 1)}
    by_number = {str(number): number for number in by_floor.values()}
    start = labels.str.replace(",", "").str.extract(r"^(\$?\d+)", expand=False)
    return start.map(by_floor | by_number)
