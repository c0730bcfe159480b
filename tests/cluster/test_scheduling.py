"""Ray is asked for what tasks declare: its autoscaler sees what is missing, and it places what fits."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from datafactory.engine.workers.pool import Task
from datafactory.errors import DataFactoryError
from tests.cluster.nodes import Cluster, wait_for
from tests.cluster.tasks import surroundings

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def head(no_way_out):
    """A head with no cores, and the monitor that `ray status` reads."""
    with Cluster(monitor=True) as cluster:
        yield cluster


class Caller:
    """Submits tasks that hold their resources until `finish`."""

    def __init__(self, cluster, folder):
        from datafactory.engine.cluster.pool import ClusterPool

        self.said, self.started, self.unfinished, self._release = [], [], 0, folder / "release"
        self.pool = ClusterPool(cluster.address, folder, tell=self.said.append)

    def submit(self, **resources):
        self.pool.submit(Task(surroundings, (self._release,), **resources))
        self.unfinished += 1

    def fill(self, **resources):
        while self.unfinished < self.pool.size:
            self.submit(**resources)

    def until(self, condition):
        def step():
            if report := self.pool.wait():
                assert not report.error
                self.started += report.values
                self.unfinished -= report.finished
            return condition()

        return wait_for(step)

    def finish(self):
        self._release.touch()
        self.until(lambda: not self.unfinished)
        self._release.unlink()
        self.started.clear()


@pytest.fixture
def caller(head, tmp_path):
    yield (made := Caller(head, tmp_path))
    made.pool.close()
    while len(head.nodes) > 1:
        head.remove(head.nodes.pop())


def reserved(state):
    """The CPUs of each placement group in that state."""
    from ray.util import placement_group_table

    return [each["bundles"][0]["CPU"] for each in placement_group_table().values() if each["state"] == state]


@pytest.mark.exhaustive
def test_the_autoscaler_sees_demand_from_an_empty_cluster_and_from_a_full_one(head, caller):
    def demand():
        command = [Path(sys.executable).with_name("ray"), "status", "--address", head.address]
        status = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return re.findall(r"(\{.*\}).*: (\d+)\+ pending", status)

    caller.fill()
    assert caller.until(demand) == [("{'CPU': 1.0}", "2")]

    head.add("a", 3)
    caller.until(lambda: len(caller.started) == 2)
    caller.fill()
    caller.until(lambda: len(caller.started) == 3 and reserved("PENDING") == [1, 1, 1])
    assert (caller.unfinished, reserved("CREATED")) == (6, [1, 1, 1])

    caller.finish()
    wait_for(lambda: not reserved("PENDING"), seconds=5)
    assert caller.pool.size == 3
    caller.pool.close()
    wait_for(lambda: not reserved("CREATED"), seconds=5)


@pytest.mark.exhaustive
def test_a_task_gets_the_cpus_and_gpus_that_it_declares(head, caller, monkeypatch):
    monkeypatch.setattr("datafactory.engine.cluster.slots.IDLE_SECONDS", 600)
    head.add("plain", 1)
    head.add("gpus", 3, num_gpus=2)
    caller.fill()
    caller.until(lambda: len(caller.started) == 4)
    caller.finish()

    caller.fill(gpus=1)  # The idle slots of the tasks above hold every CPU, and must make way.
    caller.until(lambda: len(caller.started) == 2 and len(reserved("PENDING")) == 2)
    assert sorted(caller.started) == [("gpus", "0"), ("gpus", "1")]
    caller.finish()

    caller.fill(cpus=2)
    caller.until(lambda: caller.started and reserved("PENDING") == [2] and reserved("CREATED") == [2])
    assert [node for node, _ in caller.started] == ["gpus"]

    caller.submit(cpus=0)  # A download needs only some core of the build's.
    caller.until(lambda: len(caller.started) == 2)


@pytest.mark.exhaustive
def test_a_task_that_no_node_can_serve_is_explained_and_then_given_up(head, caller, monkeypatch):
    head.add("plain", 1)
    caller.submit(gpus=1)
    cause = f"The Ray cluster at {head.address} has no node for a task that needs 1 CPU and 1 GPU"
    assert caller.until(lambda: caller.said) == [f"{cause}. Waiting."]
    monkeypatch.setattr("datafactory.engine.cluster.slots.NO_NODE_SECONDS", 1)
    with pytest.raises(DataFactoryError, match=f"{cause}, and none joined in 1 s. Add one"):
        caller.until(lambda: False)


def test_every_name_of_the_joined_head_is_accepted_and_another_head_is_not(head):
    from datafactory.engine.cluster.connection import connect
    from tests.ingest.server import Server

    names = [head.address, head.address.replace("127.0.0.1", "localhost"), "auto"]
    assert {connect(name) for name in names} == {head.address}
    with Server() as other, pytest.raises(DataFactoryError, match="already uses the Ray cluster"):
        connect(other.url("").removeprefix("http://"))
