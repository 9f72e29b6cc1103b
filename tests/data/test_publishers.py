import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from geonudge.data.irs import TYPICAL_INCOMES, read_irs_soi
from geonudge.data.joins import join
from geonudge.data.publishers import read_gazetteer, read_yelp
from geonudge.data.tables import read_table
from geonudge.errors import InputError

BUSINESS = {
    **{"business_id": "-a_1", "name": "Café", "address": "", "city": "Boston", "state": "MA"},
    **{"postal_code": "02134", "latitude": 42.35, "longitude": -71.13, "stars": 4.5},
    **{"review_count": 12, "is_open": 1, "attributes": {"WiFi": "u'free'", "Caters": "True"}},
    **{"categories": "Cafes, Coffee & Tea", "hours": {"Monday": "7:0-20:0"}},
}


@pytest.mark.parametrize("categories", ["Cafes, Coffee & Tea", ["Cafes", "Coffee & Tea"]])
def test_yelp_quirks(tmp_path, categories):
    changes = [
        {"categories": categories},
        {"postal_code": "T5J 0N3", "state": "AB", "attributes": None, "categories": categories},
        {"postal_code": "", "state": "XMS", "categories": None, "hours": None, "stars": 3},
    ]
    path = tmp_path / "yelp_academic_dataset_business.json"
    path.write_text("".join(json.dumps(BUSINESS | change) + "\n" for change in changes))
    table = read_yelp(path)
    assert table.labels("zip").tolist() == ["02134", pd.NA, pd.NA]
    assert table.labels("categories").tolist() == ["Cafes, Coffee & Tea"] * 2 + [pd.NA]
    assert table.numbers("stars").tolist() == [4.5, 4.5, 3]
    assert table.numbers("longitude").tolist() == [-71.13] * 3


def test_irs_national_layout_agrees_with_a_plain_sum(real_data):
    path = real_data / "irs-soi-zip/vt_2016_zpallagi.csv"
    raw = pd.read_csv(path).query("0 < zipcode < 99999")
    sums = raw.groupby("zipcode").sum()
    zips = read_irs_soi(path).frame
    assert zips["zip"].tolist() == [f"{code:05d}" for code in sums.index]
    assert_allclose(zips["mean_income"], 1000 * sums["A00100"] / sums["N1"])
    assert_allclose(zips["people_6"], raw.query("agi_stub == 6")["N2"])
    estimate = zips.filter(like="returns_") @ np.array(TYPICAL_INCOMES) / zips["returns"]
    assert (estimate / zips["mean_income"] - 1).abs().median() < 0.07


def test_irs_state_sheet(real_data):
    table = read_irs_soi(real_data / "irs-soi-zip/ny_2016_state_sheet.csv")
    zips = table.frame.set_index("zip")
    assert len(zips) == 1539
    figures = ["returns", "people", "people_5", "people_6"]
    assert zips.loc["10001", figures].tolist() == [14_520, 19_960, 3580, 4150]
    assert zips.loc["10456", ["returns", "people_6"]].tolist() == [40_390, 0]
    assert "estimated" in table.notes[-1]


def test_irs_workbook_with_titles_and_amounts(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["VERMONT"],
        ["[Money amounts are in thousands of dollars]"],
        [
            *("ZIP\ncode [1]", "Size of adjusted gross income", "Number of returns"),
            *("Number of individuals [3]", "Adjusted gross income (AGI) [4]"),
        ],
        [None, None, -1, -2, -3],
        [5001, None, 30, 70, 3200],
        [5001, "$1 under $25,000", 20, 30, 200],
        [5001, "$100,000 under $200,000", "** ", "** ", "** "],
        [5001, "$200,000 or more", 10, 40, 3000],
    ):
        book.active.append(row)
    book.save(tmp_path / "vt.xlsx")
    row = read_irs_soi(tmp_path / "vt.xlsx").frame.iloc[0]
    assert row[["zip", "people", "people_5", "people_6"]].tolist() == ["05001", 70, 0, 40]
    assert row["mean_income"] == pytest.approx(3_200_000 / 30)


def test_another_file_is_not_taken_for_the_irs_one(tmp_path):
    (tmp_path / "a.csv").write_text("zipcode,income\n10001,5\n")
    with pytest.raises(InputError, match="no column 'agi_stub'"):
        read_irs_soi(tmp_path / "a.csv")


def test_real_stores_join_to_the_irs_and_the_gazetteer(real_data):
    stores = read_table(real_data / "points-ny-food-stores/retail_food_stores.csv.gz")
    irs = read_irs_soi(real_data / "irs-soi-zip/ny_2016_state_sheet.csv")
    values, report = join(stores, "Zip Code", irs, "zip", irs.values("people"))
    assert len(values) == 28_472
    assert round(report.matched / report.rows, 3) == 0.989
    assert report.unmatched_keys[0] == "11249"
    gazetteer = read_gazetteer(real_data / "boundaries/2023_Gaz_zcta_national.zip")
    assert len(gazetteer) == 33_791
    assert gazetteer.frame.geometry.iloc[0].coords[0] == (-66.749961, 18.180555)
    report = join(stores, "Zip Code", gazetteer, "zip", gazetteer.values("land_m2"))[1]
    assert round(report.matched / report.rows, 3) == 0.998
