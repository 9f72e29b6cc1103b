"""Joining a table's values to places by key, with an account of what matched."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from geonudge.data.columns import Table
from geonudge.errors import InputError

NOT_PLACES = ("00000", "99999")  # Totals and remainders, in the IRS's files and in New York's.
_ZIP_NAME = re.compile("zip|zcta", re.IGNORECASE)
_EXAMPLES = 5


@dataclass(frozen=True)
class JoinReport:
    """How many of the rows or places found their key in the table."""

    left: str
    table: str
    rows: int
    matched: int
    unmatched_keys: tuple[str, ...]
    """The commonest keys that found no match, as written."""
    unused: int
    """The table's keys that nothing asked for."""

    @property
    def unmatched(self) -> int:
        return self.rows - self.matched

    def __str__(self) -> str:
        text = f"{self.matched:,} of {self.rows:,} rows of {self.left} matched {self.table}."
        if self.unmatched_keys:
            text += f" No match for {', '.join(self.unmatched_keys)}."
        return text


def zip_codes(labels: pd.Series) -> pd.Series:
    """Five-digit US ZIP codes, missing for foreign codes and for those that are no place.

    >>> zip_codes(pd.Series(["2134", "02134-0001", "2134.0", "99999", "T5J 0N3"])).tolist()
    ['02134', '02134', '02134', <NA>, <NA>]
    """
    text = labels.astype("string").str.replace(r"\.0+$", "", regex=True)
    codes = text.str.extract(r"^(\d{3,5})(?:[- ]?\d{4})?$", expand=False).str.zfill(5)
    return codes.mask(codes.isin(NOT_PLACES))


def join(
    left: Table, key: str, table: Table, table_key: str, values: pd.Series
) -> tuple[pd.Series, JoinReport]:
    """(n,) the `values` of `table`'s rows for each row of `left`, missing without a match."""
    written, listed = left.labels(key), table.labels(table_key)
    normalised = zip_codes if _ZIP_NAME.search(f"{key} {table_key}") else plain_keys
    keys = normalised(written)
    lookup = pd.DataFrame({"key": normalised(listed), "value": values})
    lookup = lookup.dropna(subset="key").drop_duplicates()
    repeated = lookup["key"][lookup["key"].duplicated()]
    if len(repeated):
        raise InputError(
            f"{table.label} gives several values of {values.name!r} for the {table_key} "
            f"{repeated.iloc[0]!r}. Keep one row for each key. For an IRS file, add "
            "`reader: irs_soi`."
        )
    found = pd.Index(lookup["key"]).get_indexer(keys)
    if (found < 0).all():
        raise InputError(
            f"No {key!r} of {left.label} (such as {_commonest(written)}) matches a {table_key!r} "
            f"of {table.label} (such as {_commonest(listed)}). Check the keys and the area."
        )
    report = JoinReport(
        left=left.label,
        table=table.label,
        rows=len(keys),
        matched=int((found >= 0).sum()),
        unmatched_keys=tuple(_commonest(written[found < 0])),
        unused=len(lookup) - len(np.unique(found[found >= 0])),
    )
    return pd.Series(lookup["value"].array.take(found, allow_fill=True)), report


def plain_keys(labels: pd.Series) -> pd.Series:
    """Keys without their case, or the leading zeros that spreadsheets drop."""
    return labels.str.casefold().str.replace(r"^0+(\d+)$", r"\1", regex=True)


def _commonest(labels: pd.Series) -> list[str]:
    return list(labels.value_counts().index[:_EXAMPLES])
