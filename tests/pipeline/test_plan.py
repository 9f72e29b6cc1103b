"""`plan`: every limit holds for the map as written, with no training."""

import gc

import geopandas as gpd
import numpy as np
import pytest
from scipy import ndimage

import geonudge as gn
from geonudge.synthetic import files, landscape
from tests.pipeline.worlds import (
    HECTARES,
    assert_near_truth,
    assert_same_plan,
    layer,
    share_of_best,
    treated,
    true_effect,
    varied,
    write_boxes,
)


@pytest.fixture
def replan(fitted, study, monkeypatch):
    def refuse(*_):
        raise AssertionError("plan must not train")

    monkeypatch.setattr("geonudge.nuisance.training._Soap.direction", refuse)

    def run(base=study, out="out", **keys):
        changed = varied(base, study.parent.parent.name, **{"drop": ["outcome"]} | keys)
        return gn.plan(fitted.result, changed, study.parent / out)

    return run


def test_the_same_study_gives_the_same_plan(fitted, replan):
    assert_same_plan(replan(), fitted.result)


def test_the_pruned_models_of_a_large_map_plan_as_well(fitted, replan, monkeypatch):
    monkeypatch.setattr("geonudge.maps.mapping.PRUNED_FROM", 0)
    light, whole = replan(), fitted.result
    assert not np.array_equal(layer(light, "effect"), layer(whole, "effect"))
    assert share_of_best(fitted.world, light) > share_of_best(fitted.world, whole) - 0.005
    assert light.summary["basis"] == "held_out"
    assert light.summary["effect"] == whole.summary["effect"]
    assert light.summary["effect_predicted"] == pytest.approx(
        whole.summary["effect_predicted"], rel=0.02
    )


def test_a_new_budget_gets_a_new_interval(fitted, replan):
    result = replan(budget={"area": "600 ha"})
    assert result.summary["basis"] == "held_out"
    assert 599.9 < result.summary["spend"]["area_ha"] <= 600
    assert result.summary["effect"]["high"] < fitted.result.summary["effect"]["low"]
    assert_near_truth(result, true_effect(fitted.world, result))


def test_money_masks_and_quotas_hold_at_once(fitted, study, replan):
    cost = np.random.default_rng(0).uniform(500, 3000, (128, 128)).astype("float32")
    cost[:3] = np.nan
    files.write_layer(study.parent / "cost.tif", cost)
    halves = {"=west": (0, 128, 0, 64), "east": (0, 128, 64, 128)}
    result = replan(
        nudge={"choices": list(files.CHOICES), "cost_factors": [1, 2, 4]},
        budget={"total": 400_000, "cost": "cost.tif", "share": 0.3},
        exclude=write_boxes(study.parent / "lake.gpkg", {"lake": (40, 60, 10, 50)}),
        zones={
            "path": write_boxes(study.parent / "zones.gpkg", halves),
            "field": "name",
            "max_share": {"=west": 0.05},
            "min_area": {"east": "200 ha"},
        },
    )
    chosen, status = treated(result), layer(result, "status")
    assert (status[:3] == 0).all() and (status[40:60, 10:50] == 1).all()
    factors = 2 ** (np.rint(layer(result, "nudge_ndvi")[chosen] / -0.05) - 1)
    spent = HECTARES * cost[chosen] @ factors
    assert spent == pytest.approx(400_000, rel=1e-3) and result.summary["spend"]["cost"] <= 400_000
    assert chosen[:, :64].sum() <= 0.05 * (status[:, :64] >= 2).sum()
    assert HECTARES * chosen[:, 64:].sum() >= 200
    zones = gpd.read_file(f"{result.path}/plan.gpkg", layer="zones").set_index("name")
    assert zones.loc[["=west", "east"], "treated"].tolist() == [
        chosen[:, :64].sum(),
        chosen[:, 64:].sum(),
    ]
    assert result.projects["cost"].sum() == pytest.approx(result.summary["spend"]["cost"])
    assert_near_truth(result, fitted.world.effect(layer(result, "nudge_ndvi"))[status >= 2].mean())


def test_projects_are_connected_sized_and_ranked_across_tiles(wide, replan):
    result = replan(wide, projects={"min_area": "2 ha", "max_area": "30 ha"})
    ranks, projects = layer(result, "project"), result.projects
    assert np.array_equal(ranks > 0, treated(result)) and treated(result).mean() <= 0.15
    assert projects["rank"].tolist() == list(range(1, ranks.max() + 1))
    assert projects["area_ha"].between(2, 30).all() and projects["effect"].is_monotonic_increasing
    assert np.allclose(projects.area / 1e4, projects["area_ha"], rtol=1e-3)
    assert np.array_equal(np.bincount(ranks.ravel())[1:], projects["units"])
    for rank, box in enumerate(ndimage.find_objects(ranks), 1):
        assert ndimage.label(ranks[box] == rank)[1] == 1
    assert ((ranks[:, 511] == ranks[:, 512]) & (ranks[:, 511] > 0)).any()


def test_projects_are_judged_as_projects(fitted, replan):
    result = replan(projects={"min_area": "5 ha"})
    truth = true_effect(fitted.world, result)
    assert truth > true_effect(fitted.world, fitted.result)
    assert_near_truth(result, truth)


def test_stands_are_treated_whole(fitted, study, replan):
    corners = [(top, left) for top in range(0, 128, 8) for left in range(0, 120, 8)]
    boxes = {f"{top}-{left}": (top, top + 8, left, left + 8) for top, left in corners}
    result = replan(projects={"stands": write_boxes(study.parent / "stands.gpkg", boxes)})
    by_stand = layer(result, "status")[:, :120].reshape(16, 8, 15, 8)
    assert not ((by_stand == 4).any(axis=(1, 3)) & (by_stand == 3).any(axis=(1, 3))).any()
    assert 0.14 < treated(result).mean() <= 0.15 and not treated(result)[:, 120:].any()
    assert len(result.projects) == (by_stand == 4).any(axis=(1, 3)).sum()
    assert_near_truth(result, true_effect(fitted.world, result))


def test_new_layers_inherit_the_verdict(fitted, replan, tmp_path):
    world = landscape(150, seed=11)
    result = replan(files.write_study(world, tmp_path / "next year"))
    assert result.summary["basis"] == "inherited" and "predictions" in result.summary["message"]
    assert result.summary["effect"] == fitted.result.summary["effect"]
    assert share_of_best(world, result) > 0.85
    larger = replan(tmp_path / "next year/study.yaml", budget={"share": 0.5})
    assert larger.summary["basis"] == "inherited"
    assert larger.summary["effect"]["high"] < result.summary["effect"]["low"]


def test_a_drawn_plan_is_scored_beside_ours(fitted, study, replan):
    drawn = np.zeros((128, 128))
    drawn[:20] = -0.1
    files.write_layer(study.parent / "mine.tif", drawn)
    rival = replan(compare="mine.tif").summary["evidence"]["comparisons"]["drawn"]
    assert rival["effect"]["estimate"] == pytest.approx(fitted.world.effect(drawn).mean(), rel=0.3)
    assert not rival["as_good"]


def test_benefit_steers_the_plan_and_not_the_effect(fitted, study, replan):
    people = np.ones((128, 128))
    people[:, :32] = 20
    files.write_layer(study.parent / "people.tif", people)
    result = replan(benefit="people.tif")
    assert treated(result)[:, :32].sum() > 0.95 * treated(result).sum()
    both = treated(result) & (layer(result, "nudge_ndvi") == layer(fitted.result, "nudge_ndvi"))
    assert np.array_equal(layer(result, "effect")[both], layer(fitted.result, "effect")[both])


def test_some_of_the_nudges_may_be_left_out(replan):
    nudges = layer(replan(nudge={"choices": [-0.1]}), "nudge_ndvi")
    assert set(np.unique(nudges)) == {0, np.float32(-0.1)}


def test_a_tiny_budget_is_still_judged(wide, replan):
    result = replan(wide, budget={"area": "1 ha"})
    assert result.summary["verdict"] == "supported" and treated(result).sum() == 11
    assert 0.3 < result.summary["effect"]["estimate"] / result.summary["effect_predicted"] < 1.3


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"nudge": {"choices": [-0.2]}}, "fitted for the nudges"),
        ({"goal": "maximize"}, "goal is 'maximize'"),
        ({"spillover": {"radius": "90 m"}}, "spillover"),
        ({"covariates": {"soil": "soil.tif"}}, "same names"),
        ({"grid": {"resolution": "120 m"}}, "pixels of 30"),
        ({"eligible": {"path": "soil.tif", "above": 99}}, "eligible"),
    ],
)
def test_what_the_models_cannot_serve_is_refused(study, replan, keys, words):
    with pytest.raises(gn.InputError, match=words):
        replan(**keys)
    assert not (study.parent / "out/plan.zarr").exists()


def test_a_plan_never_replaces_its_own_run(fitted, study):
    with pytest.raises(gn.InputError, match="another --out"):
        gn.plan(fitted.result.path, study, f"{fitted.result.path}/../out")


def test_tiles_are_freed_without_the_garbage_collector(fitted, wide, tmp_path):
    """A cycle that holds a tile makes memory grow with the raster."""
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        gn.plan(fitted.result, wide, tmp_path)
        gc.collect()
        held = {id(item): item for item in gc.get_referents(*gc.garbage)}.values()
        held = [part for item in held for part in (item.values() if type(item) is dict else [item])]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert not [
        item for item in held if isinstance(item, np.ndarray) and item.shape[-1:] == (512**2,)
    ]
