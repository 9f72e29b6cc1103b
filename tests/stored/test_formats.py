"""Runs stored by every released format still open whole, and still give their plan."""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import geonudge as gn
from geonudge.maps.model import FORMAT


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
@pytest.mark.parametrize("kind", ["raster", "paper", "bottleneck", "yes-no", "moves"])
def test_a_stored_run_opens_and_plans_again(version, kind, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"format-{version}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    stored = gn.open(tmp_path / kind / "run")
    again = gn.plan(stored, tmp_path / kind / "study.yaml", tmp_path / "again")
    assert stored.summary["units"]["treated"] == int((stored.maps["status"] == 4).sum()) > 0
    # Another processor rounds differently, which can flip a near tie.
    for name in ("status", "effect"):
        assert np.isclose(again.maps[name], stored.maps[name], rtol=0.01, atol=1e-4).mean() > 0.98
    effect = stored.summary["effect"]
    assert effect["low"] < again.summary["effect"]["estimate"] < effect["high"]
