import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal

from geonudge.data.rows import inspect_rows, open_rows
from geonudge.errors import InputError
from geonudge.study import Study

FRAME = pd.DataFrame(
    {
        "Dose": [1.0, 2.0, np.nan, 4.0, 5.0],
        "gain": [3.0, np.nan, 5.0, 6.0, 7.0],
        "age": [30, 40, np.nan, 60, 0],
        "kind": ["Cafe", "bar", "cafe", None, "bar"],
        "ward": ["01", "2", "2", "", "3"],
        "open": ["yes", "yes", "yes", "no", ""],
        "lon": [10.5, 11.5, 12.5, np.nan, 10.2],
        "lat": [50.5] * 5,
    }
)
PLACE = {"x": "lon", "y": "lat"}
DISTRICTS = gpd.GeoDataFrame(
    {"Name": ["=1+1", "East", "=1+1", "Empty"], "rent": ["5,5", "7", "9", "1"]},
    geometry=[shapely.box(west, 50, west + 1, 51) for west in (10, 11, 14, 15)],
    crs=4326,
).to_crs(3857)


def study(**keys):
    return Study(**{"table": FRAME, "treatment": ["dose"], "goal": "maximize"} | keys)


def test_every_row_keeps_its_place():
    rows = open_rows(study(outcome="gain", covariates=["age", "kind"], cluster="ward"))
    assert_array_equal(rows.treatment[:, 0], FRAME["Dose"])
    assert_array_equal(rows.outcome, FRAME["gain"])
    assert [c.name for c in rows.channels] == ["age", "age missing", "kind=bar", "kind=cafe"]
    assert rows.covariates.T.tolist() == [
        [30, 40, 35, 60, 0],
        [0, 0, 1, 0, 0],
        [0, 1, 0, 0, 1],
        [1, 0, 1, 0, 0],
    ]
    assert rows.cluster.tolist() == [0, 1, 1, 2, 3]
    assert rows.eligible.all() and rows.trainable.all()
    assert (rows.cost, rows.zones, rows.lonlat, rows.places) == (None,) * 4


def test_a_new_table_gets_the_same_channels():
    covariates = ["kind", {"column": "ward", "categorical": True}, "age"]
    first = open_rows(study(covariates=covariates))
    new = pd.DataFrame({"dose": [0, 0], "AGE": [30, 5], "ward": [1, 9], "kind": ["CAFE", "7"]})
    encoding = json.loads(json.dumps(first.encoding, sort_keys=True))
    second = open_rows(study(table=new, covariates=["age", "ward", "kind"]), encoding)
    assert second.channels == first.channels
    assert_array_equal(second.covariates[0], first.covariates[0])
    assert second.covariates[1].tolist() == [0] * 5 + [5, 0]
    with pytest.raises(InputError, match=r"fitted with \['kind', 'ward', 'age'\]"):
        open_rows(study(covariates=["age"]), encoding)
    with pytest.raises(InputError, match="another kind of study"):
        open_rows(study(treatment="location", location=PLACE), encoding)


def test_columns_are_converted_like_layers():
    covariates = {
        "months": {"column": "age", "nodata": 0, "scale": 12, "valid": [None, 500], "fill": -1},
        "old": {"column": "age", "above": 35, "fill": 0},
        "heading": {"column": "lat", "offset": 39.5, "circular": True},
        "topics": {"column": "kind", "tags": True, "components": 1},
    }
    months, old, sine, _, topic = open_rows(study(covariates=covariates)).covariates.T
    assert months.tolist() == [360, 480, -1, -1, -1]
    assert old.tolist() == [0, 1, 0, 1, 0]
    assert_allclose(sine, 1)
    assert topic[0] == topic[2] != topic[1]


def test_budgets_and_masks_by_column():
    rows = open_rows(
        study(
            outcome="gain",
            budget={"total": 9, "cost": "lat"},
            zones={"field": "kind", "max_share": 0.5},
            eligible="open",
            exclude={"column": "ward", "values": [1]},
            train_within={"column": "age", "below": 50},
            compare="gain",
        )
    )
    assert rows.cost.tolist() == [50.5] * 5
    assert (rows.zone_names, rows.zones.tolist()) == (("Cafe", "bar"), [0, 1, 0, -1, 1])
    assert rows.eligible.tolist() == [False, True, True, False, False]
    assert rows.trainable.tolist() == [True, True, False, False, True]
    assert rows.compare[:, 0].tolist() == [3, 0, 5, 6, 7]
    report = inspect_rows(rows)
    assert [entry["units"] for entry in report["ledger"]] == [1, 3]
    assert (report["eligible"], report["trainable"]) == (1, 2)
    assert [report["layers"][0][key] for key in ("low", "high", "missing")] == [1, 5, 0.2]


def test_polygons_in_another_crs_give_zones_masks_and_covariates():
    rows = open_rows(
        study(
            location=PLACE,
            zones={"data": DISTRICTS, "field": "name"},
            covariates={"rent": {"data": DISTRICTS, "field": "rent", "fill": 0}},
            eligible=DISTRICTS,
            exclude={"data": DISTRICTS, "field": "name", "values": "east"},
            compare={"data": DISTRICTS, "nudge": 2},
        )
    )
    assert (rows.zone_names, rows.zones.tolist()) == (("=1+1", "East", "Empty"), [0, 1, -1, -1, 0])
    assert_allclose(rows.zone_shapes().bounds.iloc[0], [10, 50, 15, 51])
    assert rows.covariates[[0, 1, 2], 0].tolist() == [5.5, 7, 0]
    assert rows.eligible.tolist() == [True, False, False, False, True]
    assert rows.compare[:, 0].tolist() == [2, 2, 0, 0, 2]


def test_inputs_follow_the_content(tmp_path):
    FRAME.to_csv(tmp_path / "a.csv")
    tables = (FRAME, FRAME.copy(), FRAME.assign(age=1), tmp_path / "a.csv")
    sums = [open_rows(study(table=table)).inputs()[0]["sha256"] for table in tables]
    assert sums[0] == sums[1] and len(set(sums)) == 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"outcome": "gian"}, "outcome: .* no column 'gian'. Did you mean 'gain'"),
        ({"outcome": "kind"}, "row 1: 'Cafe' in 'kind' is not a number"),
        ({"treatment": ["lat"]}, "'lat' is constant"),
        ({"table": FRAME.assign(gain=np.nan), "outcome": "gain"}, "no value in any row"),
        ({"table": FRAME.assign(age=-1), "benefit": "age"}, "benefit is -1 in row 1"),
        ({"zones": {"column": "kind", "max_share": {"bars": 0.1}}}, "no zone 'bars'. Did you"),
        ({"location": PLACE, "zones": DISTRICTS.set_geometry(DISTRICTS.buffer(3e4))}, "overlap"),
        ({"cluster": "lat"}, "needs several values"),
        ({"eligible": DISTRICTS}, "Add `location"),
        ({"eligible": {"column": "kind", "values": "caffe"}}, "Did you mean"),
        ({"location": PLACE, "eligible": DISTRICTS[3:]}, "holds none of the points"),
        ({"location": {"x": "lat", "y": "lon"}, "zones": DISTRICTS}, "look swapped"),
        ({"location": PLACE | {"crs": 32632}}, "for degrees it is EPSG:4326"),
        ({"table": FRAME.assign(lon=5e5, lat=5e6), "location": PLACE}, "own `crs`"),
        ({"table": FRAME.assign(lon=37.0, lat=-122.0), "location": PLACE}, "look swapped"),
    ],
)
def test_bad_input_names_its_cause(keys, message):
    with pytest.raises(InputError, match=message):
        open_rows(study(**keys))


def test_nhefs_keeps_the_rows_with_gaps(real_data):
    path = real_data / "tabular/nhefs/NHEFS.csv"
    keys = {"treatment": ["smkintensity82_71"], "outcome": "wt82_71", "covariates": ["income"]}
    rows = open_rows(study(table=path, **keys))
    assert rows.covariates.shape == (1629, 2) and np.isfinite(rows.covariates).all()
    assert np.isnan(rows.outcome).sum() == pd.read_csv(path)["wt82_71"].isna().sum() > 0
