from types import SimpleNamespace

import pytest
from filelock import FileLock

import geonudge as gn
from geonudge.synthetic import files, landscape


@pytest.fixture(scope="session")
def fitted(tmp_path_factory, worker_id):
    """One finished run on a small landscape, which all test processes share and none changes."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "fitted"
    world, study = landscape(128, seed=3), folder / "study.yaml"
    with FileLock(f"{folder}.lock"):
        if not study.exists():
            files.write_study(world, folder)
        return SimpleNamespace(world=world, result=gn.run(study, folder / "out"))


@pytest.fixture
def study(fitted, tmp_path):
    """The fitted run's study and layers, in a folder of the test's own."""
    return files.write_study(fitted.world, tmp_path / "study")


@pytest.fixture(scope="session")
def wide(tmp_path_factory):
    """A study of new land that spans six tiles, and has no outcome."""
    from tests.pipeline.worlds import varied

    ground = landscape(1100, seed=4)
    crop = {name: values[:560] for name, values in ground.covariates.items()}
    world = type(ground)(crop, ground.treatment[:560], ground.outcome[:560], None)
    path = files.write_study(world, tmp_path_factory.mktemp("wide"))
    return varied(path, "study", drop=["outcome"])
