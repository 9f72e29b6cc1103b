import os
import uuid
from pathlib import Path

import fsspec
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which is not part of the repository."""
    folder = Path(os.environ.get("GEONUDGE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the real data sets: point GEONUDGE_DATA at their folder")
    return folder


@pytest.fixture
def bucket(monkeypatch):
    """The URL of an empty bucket, on an S3 server on loopback."""
    pytest.importorskip("s3fs")
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    options = {"endpoint_url": endpoint, "key": "made-up", "secret": "made-up"}
    monkeypatch.setitem(fsspec.config.conf, "s3", options)
    name = f"plans-{uuid.uuid4().hex}"
    fsspec.filesystem("s3").mkdir(name)
    yield f"s3://{name}"
    server.stop()
