"""Studies at the edges: empty budgets, partial outcomes, new land, and folders used twice."""

import numpy as np
import pytest

import geonudge as gn
from geonudge.synthetic import files
from tests.pipeline.worlds import varied, write_boxes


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
