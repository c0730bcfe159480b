import pytest

from datafactory.engine.workers.pool import Pool
from tests.cluster.nodes import Cluster, refusal


@pytest.fixture(scope="session")
def no_way_out():
    if reason := refusal():
        pytest.fail(f"{reason} Use `make test-ray WRAP=...`, as docs/scaling.md shows.", pytrace=False)


@pytest.fixture(scope="module")
def head(no_way_out):
    """A cluster that is only a head, with no cores."""
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def cluster(head):
    """A head and two worker nodes, `a` and `b`, of one core each."""
    head.add("a")
    head.add("b")
    return head


@pytest.fixture
def only_remote(monkeypatch):
    """Fails a build that runs a task or a download in this process's own workers."""

    def refuse(*_):
        pytest.fail("work was done on the driver")

    monkeypatch.setattr(Pool, "submit", refuse)
    monkeypatch.setattr("datafactory.ingest.download.request.Request.run", refuse)
