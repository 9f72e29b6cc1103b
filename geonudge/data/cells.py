"""Cells of text as numbers, however a person or a spreadsheet wrote them."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pd.StringDtype("pyarrow")
GAPS = (
    *("", "na", "n/a", "n.a.", "nan", "null", "<na>", "missing", "\\n"),
    *("-", "--", "–", "—", ".", "..", "...", "?", "*", "**"),
    *("#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"),
)
YES = ("yes", "y", "true", "t", "wahr", "ja", "vrai", "oui", "verdadero", "sí")
NO = ("no", "n", "false", "f", "falsch", "nein", "faux", "non", "falso")

_CURRENCY = "[$€£¥₹]"
_SPACERS = " '’"
_OTHER_MARK = {".": ",", ",": "."}


def trimmed(cells: pd.Series) -> pd.Series:
    """Text without outer spaces, or the wrappers that keep a spreadsheet from reading it."""
    text = cells.astype(TEXT)
    if pc.all(pc.string_is_ascii(pa.array(text))).as_py() is False:
        text = text.str.normalize("NFKC")  # One form for accents, wide digits and hard spaces.
    text = text.str.strip()
    if text.str.startswith(('="', "'")).any():
        text = text.str.replace(r'^="(.*)"$', r"\1", regex=True)
        text = text.str.replace(r"^'([-+\d])", r"\1", regex=True)
    return text


def without_gaps(text: pd.Series) -> pd.Series:
    """The cells that hold a value."""
    return text[text.notna() & ~text.str.lower().isin(GAPS)]


def plain_numbers(text: pd.Series) -> np.ndarray | None:
    """Float64 values if every cell is empty or a number as programs write them, else None."""
    empty = (text == "").fillna(False)
    try:
        numbers = pc.cast(pa.array(text.mask(empty) if empty.any() else text), pa.float64())
    except pa.ArrowInvalid:
        return None
    return np.array(numbers, dtype=float)


def yes_no(text: pd.Series) -> pd.Series | None:
    """Ones and zeros if every cell is a yes or a no, else None."""
    lower = text.str.lower()
    yes = lower.isin((*YES, "1"))
    return yes.astype(float) if (yes | lower.isin((*NO, "0"))).all() else None


def undecorated(text: pd.Series) -> pd.Series:
    """Text with a plain leading sign, and without the column's currency or percent sign."""
    text = text.str.replace("^[−–]", "-", regex=True)
    if percentages(text):
        text = text.str.removesuffix("%").str.strip()
    priced = text[text.str.contains(_CURRENCY)]
    if len(priced):
        # Only the first symbol goes, so that a second currency is refused rather than added up.
        symbol = priced.iloc[:1].str.extract(f"({_CURRENCY})").iloc[0, 0]
        text = text.str.replace(f"[{_SPACERS}]*[{symbol}][{_SPACERS}]*", "", regex=True)
    return text.str.replace(r"^\((.+)\)$|^([^-]+)-$", r"-\1\2", regex=True)


def percentages(text: pd.Series) -> bool:
    """Whether every cell ends in a percent sign."""
    return len(text) > 0 and bool(text.str.endswith("%").all())


def fits(text: pd.Series, mark: str) -> pd.Series:
    """Which cells are numbers when `mark` is the decimal mark."""
    group = f"[{_OTHER_MARK[mark]}{_SPACERS}]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return text.str.fullmatch(rf"[-+]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?")


def converted(text: pd.Series, mark: str) -> pd.Series:
    """The values of cells that all fit the decimal mark."""
    digits = text.str.replace(f"[+{_OTHER_MARK[mark]}{_SPACERS}]", "", regex=True)
    return pd.Series(plain_numbers(digits.str.replace(mark, ".")), index=text.index)


def decimal_marks(columns: Iterable[pd.Series]) -> frozenset[str]:
    """The decimal marks that some of these cells prove, as 0,5 and 1,234,567 do and 1,234 not."""
    cells = list(columns)
    if not cells:
        return frozenset()
    text = trimmed(pd.concat(cells)).dropna().str.strip("$€£¥₹%−() ")
    point, comma = fits(text, "."), fits(text, ",")
    proofs = {".": point & ~comma, ",": comma & ~point}
    return frozenset(mark for mark, proof in proofs.items() if proof.any())
