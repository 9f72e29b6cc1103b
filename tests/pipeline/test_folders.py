"""Resuming, and keeping other people's files and old results safe."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import fsspec
import numpy as np
import pytest

import geonudge as gn
from geonudge.maps import blobs, model, scoring
from geonudge.outputs.claim import Claim
from geonudge.synthetic import files
from tests.pipeline.worlds import assert_same_plan, geonudge, layer, treated, varied, write_boxes

# Runs the command, and kills the process outright at its nth rename: between any two steps.
KILLER = """
import itertools, os, signal, sys
from geonudge.cli import main
renames, last, rename = itertools.count(1), int(sys.argv.pop(1)), os.replace
def replace(*paths):
    if next(renames) == last:
        os.kill(os.getpid(), signal.SIGKILL)
    rename(*paths)
os.replace = replace
main()
"""


@pytest.fixture
def copy(fitted, tmp_path):
    return Path(shutil.copytree(fitted.result.path, tmp_path / "copy"))


def contents(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and ".work" not in p.parts}


def test_a_folder_that_is_no_run_is_never_touched(study):
    (study.parent / "summary.json").write_text("{}")
    before = contents(study.parent)
    for out in (study.parent, study):
        with pytest.raises(gn.InputError, match="new or empty folder"):
            gn.run(study, out)
    assert contents(study.parent) == before


def test_a_busy_folder_is_refused(study, tmp_path):
    with Claim(str(tmp_path / "out")).held():
        done = geonudge("run", study, "--out", tmp_path / "out")
    assert done.returncode == 2 and "Another run" in done.stderr


def test_a_finished_run_is_not_repeated_but_a_lost_file_is(study, copy, monkeypatch):
    before = contents(copy)
    monkeypatch.setattr("geonudge.pipeline.fit_model", None)
    written = (copy / "summary.json").stat().st_mtime_ns
    gn.run(study, copy)
    assert (copy / "summary.json").stat().st_mtime_ns == written
    (copy / "effect.tif").unlink()
    gn.run(study, copy)
    assert contents(copy) == before


def test_new_settings_replace_old_results_and_keep_the_users_files(study, copy, monkeypatch):
    monkeypatch.setattr("geonudge.pipeline.fit_model", None)
    (copy / "plan.qgz").write_text("mine")
    gn.run(varied(study, "exported", exports=["shapefile"], projects={"min_area": 2}), copy)
    assert (copy / "plan.shp").exists()
    result = gn.run(varied(study, "small", budget={"share": 0.01}, require_evidence=False), copy)
    assert treated(result).sum() == result.projects["units"].sum() == 163
    assert "project" not in result.maps
    assert {p.name for p in copy.glob("plan.*")} == {
        "plan.zarr",
        "plan.gpkg",
        "plan.csv",
        "plan.qgz",
    }


def test_a_changed_layer_is_learned_anew(fitted, study, copy):
    files.write_layer(study.parent / "severity.tif", 10 * fitted.world.outcome)
    effect = gn.run(study, copy).summary["effect_predicted"]
    assert effect == pytest.approx(10 * fitted.result.summary["effect_predicted"], rel=0.1)


def test_a_layer_that_changes_before_its_checksum_is_taken_is_refused(fitted, study, monkeypatch):
    def draw_then_change(*given, draw=model.draw_sample):
        drawn = draw(*given)
        files.write_layer(study.parent / "soil.tif", fitted.world.covariates["moisture"])
        return drawn

    monkeypatch.setattr(model, "draw_sample", draw_then_change)
    monkeypatch.setattr(model, "learn", lambda *_: None)
    with pytest.raises(gn.InputError, match=r"soil\.tif changed while it was being read"):
        gn.run(study, study.parent / "out")
    assert not (study.parent / "out").exists()


def test_a_refused_study_leaves_the_old_results_whole(study, copy):
    before = contents(copy)
    zones = write_boxes(study.parent / "zones.gpkg", {"all": (0, 128, 0, 128)})
    greedy = varied(study, "greedy", zones={"path": zones, "field": "name", "min_share": 0.5})
    with pytest.raises(gn.InputError, match="cannot all hold"):
        gn.run(greedy, copy)
    assert contents(copy) == before


def test_a_killed_run_resumes_to_the_same_plan(fitted, study, tmp_path):
    """Each attempt gets a little further: through the model, the passes and the GIS files."""
    arguments = ["run", str(study), "--out", str(tmp_path / "out")]
    for last in (4, 3, 5, 27, 8):
        done = subprocess.run([sys.executable, "-c", KILLER, str(last), *arguments])
        assert done.returncode == -signal.SIGKILL
        with pytest.raises(gn.InputError):
            gn.open(tmp_path / "out")
    assert_same_plan(gn.run(study, tmp_path / "out"), fitted.result)


def test_a_full_disk_costs_only_the_missing_tiles(fitted, wide, tmp_path, monkeypatch):
    scored, score = [], scoring.Scorer._score

    def put(files, path, content):
        if path.endswith("scored/512.0"):
            raise OSError(28, "No space left on device")
        blobs.put(files, path, content)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("geonudge.maps.cache.put", put)
        patch.setattr("geonudge.maps.passes.MOST_THREADS", 1)
        gn.plan(fitted.result, wide, tmp_path)
    kept = len(list(tmp_path.glob(".work/*/scored/*")))
    monkeypatch.setattr(scoring.Scorer, "_score", lambda *a: scored.append(a) or score(*a))
    result = gn.plan(fitted.result, wide, tmp_path)
    assert len(scored) == 6 - kept and np.isfinite(layer(result, "effect")).all()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d | {"format": 99}, "Upgrade geonudge"),
        (lambda d: d | {"model": {"class": "os.system", "fields": {}}}, "damaged"),
        (lambda d: d | {"model": {"class": "maps.packing.import_module", "fields": {}}}, "damaged"),
    ],
)
def test_a_model_from_the_future_or_with_foreign_code_is_refused(study, copy, change, words):
    path = copy / "model/model.json"
    path.write_text(json.dumps(change(json.loads(path.read_text()))))
    with pytest.raises(gn.InputError, match=words):
        gn.plan(copy, study, copy.parent / "out")


def test_a_bucket_serves_as_output_and_as_the_fitted_run(fitted, study, bucket, tmp_path):
    remote = gn.plan(fitted.result, study, f"{bucket}/first")
    assert_same_plan(remote, fitted.result)
    assert_same_plan(gn.plan(f"{bucket}/first", study, tmp_path / "back"), fitted.result)
    store = fsspec.filesystem("s3")
    assert not store.exists(f"{bucket}/first/.work")
    lease = {"host": "another machine", "until": time.time() + 60}
    store.pipe_file(f"{bucket}/first/.geonudge.lock", json.dumps(lease).encode())
    with pytest.raises(gn.InputError, match="Another run"):
        gn.plan(fitted.result, study, f"{bucket}/first")
