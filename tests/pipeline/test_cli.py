"""The commands, as a user types them."""

import json
import subprocess
import sys

import numpy as np
import pytest

import geonudge as gn
from geonudge.cli import main
from geonudge.synthetic import files, landscape
from tests.pipeline.worlds import geonudge, varied


@pytest.fixture
def type_in(monkeypatch, capsys):
    """Runs a command in this process, and gives its exit status, output and errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["geonudge", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_help_loads_no_heavy_library():
    assert "demo" in geonudge("--help").stdout
    code = "import sys, geonudge.cli; print({'numpy', 'torch', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_demo_prints_its_estimate_and_the_truth(type_in, tmp_path, monkeypatch):
    monkeypatch.setattr("geonudge.synthetic.landscape", lambda seed: landscape(96, seed=seed))
    status, said, _ = type_in("demo", "--out", tmp_path / "demo")
    estimated, true = (
        float(said.split(f"{word} gain:")[1].split()[0]) for word in ("Estimated", "True")
    )
    assert status == 0 and estimated == pytest.approx(true, rel=0.3)
    assert gn.open(tmp_path / "demo").summary["verdict"] == "supported"


def test_plan_prints_the_verdict_first(type_in, fitted, study):
    out = study.parent / "[bold]out"
    status, said, errors = type_in("plan", fitted.result.path, "--study", study, "--out", out)
    assert (status, errors) == (0, "") and said.startswith("Supported.")
    assert f"{out}/report.html" in said


def test_check_shows_layers_ledger_costs_and_a_picture(type_in, fitted, study):
    soil = fitted.world.covariates["soil"].copy()
    soil[:10] = np.nan
    files.write_layer(study.parent / "soil.tif", soil)
    status, said, _ = type_in("check", study, "--picture", study.parent / "layers.png")
    assert status == 0 and "1,280  dropped: no data in soil" in said
    assert "15,104  eligible" in said and "Expected time" in said
    assert (study.parent / "layers.png").read_bytes().startswith(b"\x89PNG")
    aligned = gn.check(study).aligned(50)["soil"]
    assert aligned.chunks == ((50, 50, 28),) * 2
    np.testing.assert_array_equal(aligned, soil.astype("float32"))


def test_init_writes_a_valid_study_and_never_overwrites(type_in, tmp_path):
    path = tmp_path / "fire.yaml"
    assert type_in("init", path)[0] == 0
    assert gn.Study.load(path).goal == "minimize"
    schema = json.loads((tmp_path / "geonudge.schema.json").read_text())
    assert schema == json.loads(type_in("schema")[1]) and "budget" in schema["properties"]
    path.write_text("mine")
    assert type_in("init", path)[0] == 2 and path.read_text() == "mine"


@pytest.mark.parametrize("verb", ["check", "run"])
@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"budgte": {"share": 0.1}}, ["budgte", "budget"]),
        ({"outcome": {"severity": "sevrity.tif"}}, ["sevrity.tif", "severity.tif"]),
        ({"treatment": {"ndvi": "flat.tif"}}, ["ndvi", "constant"]),
        ({"covariates": {"cover": "twice.tif"}}, ["'cover' is a copy of the treatment"]),
        ({"drop": ["nudge"]}, ["`nudge` is required"]),
        ({"spillover": {"radius": "5 m"}}, ["radius", "30 m"]),
    ],
)
def test_bad_input_exits_2_with_one_message(type_in, fitted, study, verb, keys, words):
    files.write_layer(study.parent / "flat.tif", np.full((128, 128), 0.5))
    files.write_layer(study.parent / "twice.tif", 2 * fitted.world.treatment)
    bad, out = varied(study, "bad", **keys), study.parent / "out"
    status, _, errors = type_in(verb, bad, *["--out", out] * (verb == "run"))
    assert status == 2 and errors.count("Error:") == 1 and not out.exists()
    assert all(word in errors for word in ["bad.yaml", *words])
