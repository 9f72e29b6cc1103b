"""`run` on rasters, against known truth."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rioxarray
from scipy import ndimage

import geonudge as gn
from geonudge.synthetic import asset_landscape, files, landscape
from tests.pipeline.worlds import (
    assert_near_truth,
    layer,
    share_of_best,
    treated,
    true_effect,
    varied,
)


def test_the_plan_is_nearly_the_best_and_its_interval_fits(fitted):
    result = fitted.result
    assert (result.summary["verdict"], result.summary["basis"]) == ("supported", "held_out")
    assert share_of_best(fitted.world, result) > 0.9
    assert_near_truth(result, true_effect(fitted.world, result))


def test_the_maps_agree_with_each_other_and_with_the_summary(fitted):
    result, summary = fitted.result, fitted.result.summary
    nudge, effect, priority = (layer(result, n) for n in ("nudge_ndvi", "effect", "priority"))
    chosen = treated(result)
    assert summary["units"]["treated"] == chosen.sum() == int(0.15 * 128**2)
    assert set(np.unique(nudge)) <= {0, *np.float32(files.CHOICES)}
    assert np.array_equal(nudge != 0, chosen) and np.array_equal(effect < 0, chosen)
    assert (fitted.world.treatment + nudge)[chosen].min() >= files.BOUNDS[0] - 1e-6
    assert summary["effect_predicted"] == pytest.approx(effect.mean(dtype=float))
    assert np.array_equal(np.isfinite(priority), layer(result, "status") >= 3)
    assert priority[chosen].min() >= np.nanmax(priority[~chosen])
    assert (
        layer(result, "stability")[chosen].min() >= 0.5 >= layer(result, "stability")[~chosen].max()
    )


def test_the_folder_holds_every_output_and_no_scratch(fitted):
    out = Path(fitted.result.path)
    maps = {
        f"{name}.{end}" for name in ("nudge_ndvi", "effect", "priority") for end in ("tif", "qml")
    }
    rest = {"plan.zarr", "plan.gpkg", "plan.csv", "report.html", "summary.json", "model"}
    assert {
        path.name for path in out.iterdir() if not path.name.startswith(".geonudge")
    } == maps | rest
    assert {path.suffix for path in (out / "model").iterdir()} == {".json", ".safetensors"}
    assert json.loads((out / "summary.json").read_text()) == gn.open(out).summary
    with (
        rasterio.open(out / "effect.tif") as written,
        rasterio.open(out.parent / "ndvi.tif") as given,
    ):
        assert (written.crs, written.transform) == (given.crs, given.transform)


def test_all_the_evidence_is_there(fitted):
    evidence = fitted.result.summary["evidence"]
    assert set(evidence["comparisons"]) == {"random", "highest_outcome", "highest_treatment"}
    lead = evidence["comparisons"]["random"]["difference"]
    true_lead = true_effect(fitted.world, fitted.result) - 0.15 * fitted.world.effect(-0.15).mean()
    assert lead["estimate"] < 0 and abs(lead["estimate"] - true_lead) < lead["high"] - lead["low"]
    assert evidence["comparisons"]["random"]["as_good"] == (lead["high"] >= 0)
    assert evidence["controls"]["placebo"]["passed"] and not evidence["spillover"]["detected"]
    assert 0 < evidence["sensitivity"]["robustness_value"] < 1
    assert abs(evidence["overlap"]["mean_weight"]) < 0.05
    assert fitted.result.plot().axes and fitted.result.plot_evidence().axes


def test_confounding_alone_prescribes_nothing_until_asked(tmp_path):
    study = files.write_study(landscape(96, seed=1, strength=0), tmp_path)
    result = gn.run(study, tmp_path / "out")
    assert result.summary["verdict"] == "inconclusive"
    assert "require_evidence" in result.summary["message"]
    assert not treated(result).any() and not layer(result, "nudge_ndvi").any()
    guess = gn.run(varied(study, "guess", require_evidence=False), tmp_path / "out")
    assert guess.summary["verdict"] == "inconclusive" and treated(guess).any()


def test_gaps_a_partial_outcome_and_layers_in_memory(tmp_path):
    world = landscape(128, "threshold", seed=2)
    outcome, moisture = world.outcome.copy(), world.covariates["moisture"].copy()
    outcome[:, 90:], moisture[20:30, 40:44] = np.nan, np.nan
    given = replace(world, outcome=-outcome, covariates=world.covariates | {"moisture": moisture})
    files.write_study(given, tmp_path)
    arrays = {p.stem: rioxarray.open_rasterio(p).squeeze("band") for p in tmp_path.glob("*.tif")}
    study = gn.Study(
        treatment={"ndvi": arrays.pop("ndvi")},
        outcome={"health": arrays.pop("severity")},
        goal="maximize",
        covariates=arrays,
        nudge={"half_normal": -0.08},
        budget={"share": 0.3},
    )
    result = gn.run(study, tmp_path / "out")
    assert np.array_equal(layer(result, "status") == 0, np.isnan(moisture))
    assert np.array_equal(np.isnan(layer(result, "nudge_ndvi")), np.isnan(moisture))
    assert treated(result)[:, 90:].any() and (layer(result, "effect")[treated(result)] > 0).all()
    cap = 0.3 * result.summary["units"]["eligible"] / len(result.summary["nudges"])
    assert (
        np.unique(layer(result, "nudge_ndvi")[treated(result)], return_counts=True)[1].max() <= cap
    )
    truth = -world.effect(layer(result, "nudge_ndvi"))[~np.isnan(outcome + moisture)].mean()
    assert_near_truth(result, truth)


def test_a_fuel_break_is_credited_with_what_it_protects(tmp_path):
    world = asset_landscape(192, seed=1)
    study = files.write_study(world, tmp_path, spillover={"radius": "90 m"})
    result = gn.run(study, tmp_path / "out")
    assert true_effect(world, result) / world.best_spillover_effect(-0.15, 0.15) > 0.8
    assert_near_truth(result, true_effect(world, result))
    blind = gn.run(varied(study, "blind", drop=["spillover"]), tmp_path / "blind")
    assert blind.summary["evidence"]["spillover"]["detected"]


@pytest.mark.parametrize(("strength", "reach"), [(4, 1.8), (-4, 1.8), (-4, 3.5)])
def test_spillover_that_the_study_omits_is_allowed_for(tmp_path, strength, reach):
    """At −4, thinning helps the pixel itself and harms its neighbours by as much."""
    own = landscape(192, seed=8)

    def spill(values):
        return strength * ndimage.gaussian_filter(values, reach)

    world = replace(
        own,
        outcome=own.outcome + spill(own.treatment),
        response=lambda values: own.response(values) + spill(values),
    )
    result = gn.run(files.write_study(world, tmp_path, require_evidence=False), tmp_path / "out")
    effect = result.summary["effect"]
    assert effect["low"] <= true_effect(world, result) <= effect["high"]
    assert result.summary["verdict"] == ("supported" if strength > 0 else "inconclusive")


def test_a_hidden_confounder_fails_the_negative_control(tmp_path):
    world, rng = landscape(96, seed=5), np.random.default_rng(0)
    hidden = rng.normal(size=(96, 96))
    confounded = replace(
        world, treatment=world.treatment + 0.08 * hidden, outcome=world.outcome + hidden
    )
    study = files.write_study(confounded, tmp_path, negative_control="earlier.tif")
    files.write_layer(tmp_path / "earlier.tif", hidden + rng.normal(size=hidden.shape))
    result = gn.run(study, tmp_path / "out")
    assert not result.summary["evidence"]["controls"]["negative_control"]["passed"]
    assert "negative control" in result.summary["message"] and not treated(result).any()


def test_a_yes_no_raster_treats_only_untreated_pixels(tmp_path):
    ground, rng = landscape(96, seed=6), np.random.default_rng(1)
    moisture, soil = ground.covariates["moisture"], ground.covariates["soil"]
    burnt = rng.random(soil.shape) < 1 / (1 + np.exp(0.5 - 0.8 * moisture))
    theta = -1 - np.tanh(soil)
    world = replace(
        ground, treatment=burnt, outcome=moisture + theta * burnt + rng.normal(size=soil.shape)
    )
    study = varied(files.write_study(world, tmp_path), "study", drop=["nudge"])
    result = gn.run(study, tmp_path / "out")
    chosen = treated(result)
    assert not (chosen & burnt).any() and (layer(result, "status")[burnt] == 3).all()
    assert (layer(result, "nudge_ndvi")[chosen] == 1).all()
    assert theta[chosen].sum() / np.sort(theta[~burnt])[: chosen.sum()].sum() > 0.93
    assert_near_truth(result, (theta * chosen).mean())


def test_several_scenes_teach_a_plan_for_another(tmp_path):
    scenes = {}
    for seed in range(3):
        files.write_study(landscape(70 + 6 * seed, "optimum", seed=seed), tmp_path / str(seed))
        names = ("elevation", "moisture", "soil")
        scenes[f"fire {seed}"] = {
            "treatment": {"ndvi": f"{seed}/ndvi.tif"},
            "outcome": {"severity": f"{seed}/severity.tif"},
            "covariates": {name: f"{seed}/{name}.tif" for name in names},
        }
    world = landscape(90, "optimum", seed=9)
    study = varied(files.write_study(world, tmp_path), "study", drop=["outcome"], scenes=scenes)
    result = gn.run(study, tmp_path / "out")
    assert (result.summary["verdict"], result.summary["basis"]) == ("supported", "inherited")
    assert share_of_best(world, result) > 0.8


def test_a_large_raster_is_learned_from_a_sample(tmp_path, monkeypatch):
    monkeypatch.setattr("geonudge.maps.samples.MOST_UNITS", 30_000)
    world = landscape(600, seed=7)
    result = gn.run(files.write_study(world, tmp_path), tmp_path / "out")
    assert 20_000 < result.summary["units"]["learned_from"] <= 30_000
    assert result.summary["basis"] == "held_out" and share_of_best(world, result) > 0.9
    assert_near_truth(result, true_effect(world, result))


@pytest.mark.parametrize("method", ["paper", "bottleneck"])
def test_the_papers_methods_keep_the_budget_and_gain(study, fitted, method):
    result = gn.run(varied(study, method, method=method), study.parent / "out")
    assert 0 < treated(result).mean() <= 0.15
    assert share_of_best(fitted.world, result) > 0.3
    assert_near_truth(result, true_effect(fitted.world, result))


def test_a_class_that_was_never_seen_is_unsupported(tmp_path):
    world = landscape(80, seed=8)
    fuel = np.digitize(world.covariates["soil"], [-0.5, 0.5])
    covariates = {"moisture": "moisture.tif", "fuel": {"path": "fuel.tif", "categorical": True}}
    study = files.write_study(world, tmp_path, covariates=covariates, require_evidence=False)
    files.write_layer(tmp_path / "fuel.tif", fuel)
    first = gn.run(study, tmp_path / "first")
    fuel[:20] = 77
    files.write_layer(tmp_path / "fuel.tif", fuel)
    status = layer(gn.plan(first, study, tmp_path / "second"), "status")
    assert (status[:20] == 2).all() and (status[20:] > 2).mean() > 0.9
