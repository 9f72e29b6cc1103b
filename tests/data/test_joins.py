import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from geonudge.data.joins import join
from geonudge.data.tables import read_table
from geonudge.errors import InputError


def table(**columns):
    return read_table(pd.DataFrame(columns))


def test_zip_spellings_are_one_key_and_no_row_is_multiplied():
    left = table(zip=[2134, "02134", "02134-0001", 2134.0, "00000", 99999, "T5J 0N3", None])
    right = table(code=["02134", 2134, 0, 99999, "T5J 0N3", 10001], income=[7, 7, 1, 2, 3, 4])
    values, report = join(left, "zip", right, "code", right.values("income"))
    assert_array_equal(values, [7] * 4 + [np.nan] * 4)
    assert (report.matched, report.unmatched, report.unused) == (4, 4, 1)
    assert set(report.unmatched_keys) == {"00000", "99999", "T5J 0N3"}
    assert "4 of 8" in str(report)


def test_other_keys_match_without_case_or_leading_zeros():
    left = table(id=["06037", "Soho ", "99999", "1234567"])
    right = table(id=[6037, "SOHO", 99999, 123], rent=[1, 2, 3, 4])
    assert_array_equal(join(left, "id", right, "id", right.values("rent"))[0], [1, 2, 3, np.nan])


def test_two_values_for_one_key_are_refused():
    with pytest.raises(InputError, match="several values of 'v' for the zip '02134'"):
        join(
            table(zip=[2134]), "zip", table(zip=[2134, "02134"]), "zip", pd.Series([1, 2], name="v")
        )


def test_a_join_without_any_match_shows_both_sides():
    with pytest.raises(InputError, match=r"10001.*05001"):
        join(table(zip=[10001]), "zip", table(zip=["05001"]), "zip", pd.Series([1]))
