import io
import json
import shutil

import numpy as np
import pytest
from matplotlib import pyplot

import geonudge
from geonudge.outputs.findings import findings, gain_curve
from geonudge.outputs.plots import plot_layers
from geonudge.outputs.verdict import headline, main_figures
from tests.outputs.made_up import interval, summary_for

SUMMARY = summary_for(np.array([3, 4]))


@pytest.fixture(autouse=True)
def offscreen():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def test_a_result_holds_the_maps_and_draws_them(any_plan):
    result = geonudge.open(any_plan.out)
    np.testing.assert_array_equal(result.maps.effect, any_plan.arrays["effect"])
    assert result.projects["rank"].is_monotonic_increasing
    assert headline(result.summary) in result._repr_html_()
    figure = result.plot()
    figure.savefig(io.BytesIO(), dpi=30)
    assert figure.get_suptitle() == headline(result.summary)


def test_the_plot_shows_the_treated_pixels_north_up(published):
    plan = published("projects")
    image = geonudge.open(plan.out).plot().axes[0].images[-1]
    assert image.origin == "upper"
    np.testing.assert_array_equal(~image.get_array().mask, plan.arrays["project"] > 0)


def test_each_piece_of_evidence_has_a_panel(published):
    figure = geonudge.open(published("moves").out).plot_evidence()
    figure.savefig(io.BytesIO(), dpi=30)
    titles = " ".join(axes.get_title("left") for axes in figure.axes)
    for word in ("spend", "simple rule", "fake", "compare", "unmeasured", "neighbours", "same"):
        assert word in titles


def test_layers_plot_even_when_constant_or_empty():
    layers = {r"$\broken$": np.ones((4, 5)), "gap": np.full((4, 5), np.nan), "mask": np.eye(4) > 0}
    figure = plot_layers(layers)
    figure.savefig(io.BytesIO(), dpi=30)
    assert [axes.get_title("left") for axes in figure.axes] == list(layers)


@pytest.mark.parametrize(
    ("summary", "message"),
    [
        (None, "unfinished run"),
        ("[1, 2", "not written by geonudge"),
        ('{"format": 1}', "not written by geonudge"),
        (json.dumps({"format": 99, "verdict": "supported"}), "format 99"),
    ],
)
def test_a_folder_that_cannot_be_opened_says_why(published, tmp_path, summary, message):
    shutil.copytree(published("rows").out / "plan.zarr", tmp_path / "plan.zarr")
    if summary:
        (tmp_path / "summary.json").write_text(summary)
    with pytest.raises(geonudge.InputError, match=message):
        geonudge.open(tmp_path)


def test_a_missing_folder_is_not_a_run(tmp_path):
    with pytest.raises(geonudge.InputError, match="nowhere is not a geonudge run"):
        geonudge.open(tmp_path / "nowhere")


def test_a_fall_is_a_gain_only_when_the_goal_is_to_minimize():
    assert findings(SUMMARY)[0].state == "passed"
    assert findings(SUMMARY | {"goal": "maximize"})[0].state == "failed"
    plan = gain_curve(SUMMARY).lines[0]
    assert 0 < plan.low[-1] < plan.estimate[-1] < plan.high[-1]


def test_an_inconclusive_plan_is_never_worded_as_a_result():
    controls = {"placebo": interval(-0.1, 0.01) | {"passed": False}}
    summary = SUMMARY | {"verdict": "inconclusive", "evidence": {"controls": controls}}
    assert "only a best guess" in headline(summary)
    assert main_figures(summary)[0].value == "−0.152 to −0.128"
    assert [finding.state for finding in findings(summary)] == ["caution", "failed"]


def test_an_inherited_verdict_shows_a_prediction_and_no_interval():
    summary = SUMMARY | {"basis": "inherited", "effect_predicted": -0.2}
    first = main_figures(summary)[0]
    assert (first.label, first.value) == ("Predicted change in severity", "−0.2")
    assert "prediction" in headline(summary)


@pytest.mark.parametrize("evidence", [None, {}, dict.fromkeys(SUMMARY["evidence"])])
def test_missing_evidence_is_left_out(evidence):
    summary = SUMMARY | {"evidence": evidence, "effect": None}
    assert findings(summary) == []
    assert gain_curve(summary) is None
