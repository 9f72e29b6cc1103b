"""The manual's examples run as they are written."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

import geonudge as gn
from geonudge.cli import app
from tests.pipeline.worlds import treated, varied

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    text = (DOCS / f"{page}.md").read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def run_python(page, folder):
    script = folder / "examples.py"
    script.write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    return runpy.run_path(str(script))


def test_the_tutorial(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GEONUDGE_DATA", str(real_data))
    for name, text in zip(
        ("data_catalog", "study", "guess"), blocks("tutorial", "yaml"), strict=True
    ):
        Path(f"{name}.yaml").write_text(text)
    for line in "".join(blocks("tutorial", "sh")).splitlines():
        if line.startswith("geonudge "):
            app(shlex.split(line)[1:], standalone_mode=False)
    first = gn.open("fitted").summary
    assert first["verdict"] == "inconclusive" and not first["units"]["treated"]
    assert not first["evidence"]["controls"]["shuffled_image"]["passed"]
    guess = run_python("tutorial", tmp_path)["result"]
    assert guess.projects["area_ha"].between(10, 100).all()
    assert 3e6 < guess.projects["cost"].sum() <= 4e6 and Path("guess.png").exists()


def test_the_planning_examples_work_together(fitted, study):
    keys = yaml.safe_load("".join(blocks("planning", "yaml")))
    assert gn.check(varied(study, "all", **keys)).units["eligible"] < 128**2
    result = gn.plan(
        fitted.result, varied(study, "plan", ["spillover"], **keys), study.parent / "out"
    )
    assert treated(result).any() and "drawn" in result.summary["evidence"]["comparisons"]


def test_the_outputs_example(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(fitted.result.path, "out")
    run_python("outputs", tmp_path)
    assert Path("plan.png").exists() and Path("evidence.png").exists()


@pytest.mark.parametrize("page", ["python", "solver", "yes-no"])
def test_the_python_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run_python(page, tmp_path)["gn"] is gn
