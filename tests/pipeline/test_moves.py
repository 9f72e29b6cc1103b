"""Moves against known truth: on real New York stores, and through the Yelp recipe."""

import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import geonudge as gn
from geonudge.data.locations import move
from tests.pipeline.worlds import assert_near_truth, layer, treated

RECIPES = Path(__file__).parents[2] / "recipes"
MISSED_PLACE = "Place matters in ways that the models miss"


def steps_of(result):
    return np.column_stack([layer(result, "nudge_east"), layer(result, "nudge_north")])


@pytest.mark.parametrize("prior_km", [1, 111])
def test_real_stores_gain_and_stay_on_land(real_data, monkeypatch, tmp_path, prior_km):
    monkeypatch.setenv("GEONUDGE_DATA", str(real_data))
    monkeypatch.syspath_prepend(RECIPES / "benchmarks")
    benchmark = import_module("moves")
    world = benchmark.World(benchmark.Area("city"), "taste", seed=5)
    result = gn.run(world.study(tmp_path, prior_km, 5), tmp_path / "out")
    ends = world.ends(steps_of(result))
    truth = (world.revenue(ends) - world.before).mean()
    assert truth > 0.75 * world.best(result) > 0.01
    assert np.logical_or(*world.area.wasteland(ends[treated(result)])).mean() < 0.01
    assert np.isfinite(layer(result, "priority")[treated(result)]).all()
    assert result.summary["verdict"] == "supported"
    assert MISSED_PLACE not in str(result.summary["notes"])
    assert_near_truth(result, truth)


def test_a_pattern_too_fine_for_the_models_is_reported(tmp_path):
    rng, count, corner = np.random.default_rng(0), 4000, np.array([[10.0, 50]])
    metres, bonus = rng.uniform(0, 6000, (count, 2)), rng.normal(size=(20, 20))

    def revenue(at):
        return bonus[tuple((at // 400).astype(int).T)] + at[:, 0] / 1000

    shops = pd.DataFrame(move(corner, metres), columns=["lon", "lat"])
    shops["revenue"] = revenue(metres) + 0.5 * rng.normal(size=count)
    study = gn.Study(
        table=shops,
        location={"x": "lon", "y": "lat"},
        treatment="location",
        outcome="revenue",
        goal="maximize",
        nudge={"choices": [["500 m", "0 m"], ["0 m", "500 m"], ["-500 m", "0 m"]]},
    )
    result = gn.run(study, tmp_path)
    ends = metres + steps_of(result)
    assert ends.max() < 6200
    assert MISSED_PLACE in str(result.summary["notes"])
    assert "No layer shows where the land ends" in str(result.summary["notes"])
    assert_near_truth(result, (revenue(ends.clip(0, 5999)) - revenue(metres)).mean())


def made_up_downloads(folder, count=2400):
    """Files with the layouts and quirks of Yelp's, the IRS's and the Census Bureau's."""
    rng = np.random.default_rng(0)
    lon, lat = np.indices((12, 12)).reshape(2, -1) / 3 + np.array([[-76], [39]])
    zips = [f"{code:05d}" for code in range(8001, 8145)]
    gazetteer = pd.DataFrame({"GEOID": zips, "ALAND": 1e9, "INTPTLAT": lat, "INTPTLONG   ": lon})
    gazetteer.to_csv(folder / "gazetteer.txt", sep="\t", index=False)
    irs = pd.MultiIndex.from_product([["00000", *zips], range(1, 7)], names=["zipcode", "agi_stub"])
    people = rng.integers(10, 900, len(irs))
    pd.DataFrame({"N1": people // 2, "N2": people}, irs).to_csv(folder / "20zpallagi.csv")
    kinds = ["Cafes", "Coffee & Tea", "Bars", "Auto Repair", "Pizza", "Nail Salons", "Gyms"]
    businesses = [
        {
            "business_id": f"b{row}",
            "name": 'Café "One"',
            "address": "",
            "city": "Town",
            "state": "PA",
            "postal_code": rng.choice(["", "08001"]),
            "latitude": rng.uniform(39, 42.6),
            "longitude": rng.uniform(-76, -72.4),
            "stars": rng.integers(2, 11) / 2,
            "review_count": int(rng.integers(5, 300)),
            "is_open": int(rng.random() < 0.8),
            "attributes": {"WiFi": "u'free'"} if row % 3 else None,
            "categories": ", ".join(rng.choice(kinds, 2, replace=False)) if row >= 10 else None,
            "hours": {"Monday": "7:0-20:0"} if row % 4 else None,
        }
        for row in range(count)
    ]
    for business in businesses[-90:]:
        business |= {"state": "AB", "postal_code": "T5J 0N3", "latitude": 53.5, "longitude": -113.5}
    (folder / "business.json").write_text("\n".join(map(json.dumps, businesses)))
    return [str(folder / name) for name in ("business.json", "20zpallagi.csv", "gazetteer.txt")]


def test_the_recipe_runs_on_a_file_like_yelps(monkeypatch, tmp_path):
    pytest.importorskip("xgboost")
    monkeypatch.syspath_prepend(RECIPES / "yelp_irs")
    recipe = import_module("table")
    shops = recipe.Shops(*made_up_downloads(tmp_path))
    assert len(shops.frame) == 2400 - 10 - 90
    table = recipe.table(shops, 1, 100, {"n_estimators": [40], "learning_rate": [0.3]})
    assert {"Robust OT", "Naive OT", "SMD OT"} < set(table.index)
    assert (table["effect"] <= table["best"]).all()
    assert table.loc["geonudge", "effect"] > 0.75 * table.loc["geonudge", "best"]
    assert table.loc["geonudge", "lost"] == 0
