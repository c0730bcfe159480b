import os
import shutil
import socket
import uuid
from pathlib import Path

import pytest

from tests.s3.bucket import BucketLab, Prefix
from tests.s3.server import KEY, REGION, SECRET, Gate, seaweedfs


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    if others := [name for _, name in socket.if_nameindex() if name not in ("lo", "lo0")]:
        pytest.fail(
            f"S3 clients and servers may call outside addresses, and this machine has {', '.join(others)}. "
            "Run `make test-s3 WRAP=...` with a command that leaves only loopback.",
            pytrace=False,
        )
    weed = shutil.which("weed") or pytest.fail("SeaweedFS (`weed`) is not on PATH", pytrace=False)
    with seaweedfs(os.path.abspath(weed), tmp_path_factory.mktemp("seaweedfs")) as running:
        yield running


@pytest.fixture(autouse=True)
def gate(server, monkeypatch):
    """Every client's endpoint, with the only AWS settings that a test has."""
    opened = Gate(server[0])
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_ENDPOINT_URL": opened.url,
        "AWS_REGION": REGION,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_MAX_ATTEMPTS": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    yield opened
    opened.server_close()


@pytest.fixture
def prefix(server):
    return Prefix(server[1], uuid.uuid4().hex[:8])


@pytest.fixture
def lab(tmp_path, pool, prefix):
    return BucketLab(Path(tmp_path, "lab"), pool, prefix)
