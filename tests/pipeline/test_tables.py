"""Table studies and moves, through the same passes as rasters."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import Geod

import geonudge as gn
from tests.pipeline.worlds import assert_near_truth, layer, treated


def test_rows_keep_their_order_costs_and_zones(tmp_path):
    world, rng = gn.synthetic.table(3000, 5, 2, seed=1), np.random.default_rng(0)
    frame = pd.DataFrame(world.X, columns=list("abcde")).assign(
        dose=world.T[:, 0],
        visits=world.T[:, 1],
        gain=world.Y,
        price=rng.uniform(1, 3, 3000),
        district=rng.choice(["north", "south"], 3000),
        school=np.arange(3000) // 10,
    )
    frame.loc[5, "dose"], frame.loc[6, "gain"] = np.nan, np.nan
    frame.to_csv(tmp_path / "rows.csv", index=False)
    study = {
        "table": str(tmp_path / "rows.csv"),
        "treatment": ["dose", "visits"],
        "outcome": "gain",
        "covariates": [*"abcde", "district"],
        "cluster": "school",
        "goal": "maximize",
        "nudge": {"normal": 0.5},
        "budget": {"total": 2000, "cost": "price"},
        "zones": {"column": "district", "max_share": {"north": 0.2}},
    }
    result = gn.run(study, tmp_path / "out")
    nudges = np.column_stack([layer(result, "nudge_dose"), layer(result, "nudge_visits")])
    chosen = treated(result)
    assert result.maps.sizes == {"unit": 3000}
    assert np.flatnonzero(np.isnan(nudges).any(axis=1)).tolist() == [5]
    assert 1990 < frame["price"][chosen].sum() <= 2000
    assert chosen[frame["district"] == "north"].mean() <= 0.2
    assert sorted(result.projects["row"]) == np.flatnonzero(chosen).tolist()
    assert_near_truth(result, world.effect(np.nan_to_num(nudges)).mean())

    frame[::-1].drop(columns="gain").to_csv(tmp_path / "later.csv", index=False)
    later = {key: value for key, value in study.items() if key != "outcome"}
    again = gn.plan(result, later | {"table": str(tmp_path / "later.csv")}, tmp_path / "again")
    assert again.summary["basis"] == "inherited"
    assert (treated(again)[::-1] == chosen).mean() > 0.97


def test_shops_move_towards_income_and_stay_on_allowed_land(tmp_path):
    rng, side, count = np.random.default_rng(2), 0.01, 4000
    income = rng.normal(size=(10, 10))
    east, north = np.indices(income.shape).reshape(2, -1) * side + np.array([[10], [50]])
    cells = shapely.box(east, north, east + side, north + side)
    districts = gpd.GeoDataFrame({"income": income.ravel()}, geometry=cells, crs=4326)
    park = gpd.GeoDataFrame(geometry=[shapely.box(10.04, 50, 10.05, 50.1)], crs=4326)
    lon, lat = rng.uniform([10, 50], [10.1, 50.1], (count, 2)).T
    stars = rng.normal(size=count)

    def revenue(lon, lat):
        return (
            np.tanh(stars)
            * income[((lon - 10) // side).astype(int), ((lat - 50) // side).astype(int)]
        )

    shops = pd.DataFrame({"lon": lon, "lat": lat, "stars": stars})
    shops["revenue"] = revenue(lon, lat) + 0.5 * rng.normal(size=count)
    study = gn.Study(
        table=shops,
        location={"x": "lon", "y": "lat"},
        treatment="location",
        outcome="revenue",
        covariates=["stars"],
        surroundings={"income": {"path": districts, "field": "income"}},
        exclude=park,
        goal="maximize",
        nudge={"normal": "1 km"},
    )
    result = gn.run(study, tmp_path)
    steps = layer(result, "nudge_east"), layer(result, "nudge_north")
    ends = Geod(ellps="WGS84").fwd(lon, lat, np.degrees(np.arctan2(*steps)), np.hypot(*steps))[:2]
    moved = shapely.points(np.column_stack(ends)[treated(result)])
    assert shapely.within(moved, districts.union_all()).all()
    assert not shapely.within(moved, park.geometry[0]).any()
    truth = (revenue(*ends) - revenue(lon, lat)).mean()
    assert truth > 0.5
    assert_near_truth(result, truth)
    moves = result.projects
    assert moves["to_lon"].to_numpy() == pytest.approx(ends[0][moves["row"]], abs=1e-7)
    assert set(moves.geom_type) == {"LineString"}
