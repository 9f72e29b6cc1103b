"""Studies at the edges: empty budgets, partial outcomes, new land, and folders used twice."""

import numpy as np
import pytest

import geonudge as gn
from geonudge.synthetic import files
from tests.pipeline.worlds import assert_near_truth, true_effect, varied, write_boxes


@pytest.fixture
def replan(fitted, study):
    def run(out="out", **keys):
        return gn.plan(fitted.result, varied(study, "edge", **keys), study.parent / out)

    return run


@pytest.fixture
def zones(study):
    return {
        "path": write_boxes(study.with_name("z.gpkg"), {"all": (0, 128, 0, 128)}),
        "field": "name",
    }


def test_an_empty_budget_is_not_blamed_on_the_nudges(replan):
    assert replan(budget={"share": 0}).summary["message"].startswith("The limits leave no room")


def test_inherited_evidence_is_for_as_much_as_the_zones_allow(fitted, study, replan, zones):
    files.write_layer(study.with_name("ndvi.tif"), fitted.world.treatment + 0.01)
    summary = replan(zones=zones | {"max_share": 0.02}).summary
    assert summary["basis"] == "inherited"
    assert 0.5 < summary["effect"]["estimate"] / summary["effect_predicted"] < 2


def test_new_layers_on_another_scale_promise_nothing(fitted, study, replan):
    files.write_layer(study.with_name("ndvi.tif"), fitted.world.treatment * 100)
    summary = replan().summary
    assert not summary["prescribed"]
    assert "units and scale" in summary["message"]


def test_floors_that_lapse_with_the_verdict_are_reported(study, replan, zones):
    corner = write_boxes(study.with_name("corner.gpkg"), {"few": (0, 2, 0, 2)})
    summary = replan(
        zones=zones | {"min_share": 0.25}, budget={"share": 0.25}, eligible=corner
    ).summary
    assert summary["verdict"] == "inconclusive"
    assert any("floors are not met" in note for note in summary["notes"])


def test_the_effect_in_one_corner_is_not_passed_off_as_the_maps(fitted, study):
    corner = np.full((128, 128), np.nan)
    corner[:25, :25] = fitted.world.outcome[:25, :25]
    files.write_layer(study.with_name("severity.tif"), corner)
    summary = gn.run(study, study.with_name("out")).summary
    assert any("not the average over the whole map" in note for note in summary["notes"])


def test_a_result_never_mixes_its_summary_with_a_later_plan(replan):
    first, second = replan(), replan(budget={"share": 0.05})
    for read in (lambda: first.maps, lambda: first.projects, first.plot):
        with pytest.raises(gn.InputError, match="another plan"):
            read()
    assert (second.maps["status"] == 4).sum() == second.summary["units"]["treated"]


def test_a_stray_outcome_is_named(fitted, study):
    assert not gn.check(study).notes
    outcome = fitted.world.outcome.copy()
    outcome[40, 40] = 5000
    files.write_layer(study.with_name("severity.tif"), outcome)
    assert gn.check(study).notes[0].startswith("'severity' holds 5,000")


def test_cost_factors_are_refused_for_averaged_nudges(study):
    nudge = {"choices": [-0.05, -0.1], "cost_factors": [1, 2]}
    changed = varied(study, "paper", method="paper", nudge=nudge, budget={"total": 9, "cost": 1})
    with pytest.raises(gn.InputError, match="averages of the choices"):
        gn.check(changed)


@pytest.mark.parametrize(
    "keys", [{"budget": {"area": 5}}, {"zones": {"field": "g", "max_area": 5}}]
)
def test_a_table_has_no_area_to_limit(keys):
    with pytest.raises(gn.InputError, match="rows have no area"):
        gn.Study(table="t.csv", treatment=["t"], outcome="y", goal="maximize", **keys)


def test_a_mask_made_from_the_treatment_keeps_its_evidence(fitted, replan):
    dense = {"path": "ndvi.tif", "above": float(np.quantile(fitted.world.treatment, 0.6))}
    result = replan(eligible=dense, budget={"share": 0.6})
    assert result.summary["verdict"] == "supported"
    assert_near_truth(result, true_effect(fitted.world, result) / 0.4)


def test_a_plan_never_replaces_its_own_input(replan):
    first = replan()
    with pytest.raises(gn.InputError, match="is an input"):
        replan(exclude="out/nudge_ndvi.tif")
    assert gn.open(first.path).summary == first.summary


@pytest.mark.parametrize(("out", "words"), [("nosuch://plan", "reached"), ("a::b", "chain")])
def test_an_out_that_is_no_folder_is_refused(study, out, words, monkeypatch):
    monkeypatch.chdir(study.parent)
    with pytest.raises(gn.InputError, match=words):
        gn.run(study, out)
