"""Nodes that come and go, tasks that crash and hang, and builds that are stopped."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest

from datafactory.catalog.reasons import Reason
from datafactory.engine.dispatch import Dispatcher
from datafactory.engine.stages import Failure, Stage, Work, WorkItem, one_by_one
from datafactory.storage.blobs import Blobs
from tests.cluster.nodes import wait_for
from tests.cluster.tasks import act
from tests.faults.running import Running
from tests.ingest.server import Server, Stall

pytestmark = pytest.mark.ray


class Run:
    """Runs `act` on words, through the dispatcher that builds use."""

    def __init__(self, cluster, folder, **options):
        from datafactory.engine.cluster.pool import ClusterPool

        self.folder, self.said = folder, []
        self.pool = ClusterPool(cluster.address, folder, tell=self.said.append, **options)
        self._log = folder / "log"
        self._log.touch()
        self._thread = ThreadPoolExecutor(1)

    def start(self, *words, seconds=1.0, stall_seconds=60):
        """Items of 1 s make a task each, and shorter ones share a task."""
        stage = Stage("Acting", one_by_one(act), str, batch_seconds=(1, 1))
        items = [WorkItem(word.encode(), (word, str(self._log)), seconds) for word in words]
        dispatcher = Dispatcher(self.pool, lambda: self.pool.size, stall_seconds)
        results = dispatcher.run(
            stage, Work.of(items), np.arange(len(items)), Blobs(self.folder, self.folder)
        )
        return self._thread.submit(
            lambda: {
                words[position]: found if isinstance(found, Failure) else msgspec.msgpack.decode(found[0])
                for some in results
                for position, _, found, _ in some
            }
        )

    def begun(self):
        return [tuple(line.split()) for line in self._log.read_text().splitlines()]

    def release(self):
        (self.folder / "release").touch()


@pytest.fixture
def work(cluster, tmp_path):
    made = []

    def make(**options):
        (folder := tmp_path / str(len(made))).mkdir()
        made.append(Run(cluster, folder, **options))
        return made[-1]

    yield make
    for each in made:
        each.release()
        each.pool.close()
    wait_for(lambda: not any(node.workers() for node in cluster.nodes), seconds=10)


def test_a_crash_or_a_hang_fails_that_item_alone_and_libraries_get_one_thread(work):
    job = work()
    job.start("warm1", "warm2").result(60)
    found = job.start("first", "crash", "threads", "hang", "last", seconds=0.01, stall_seconds=2).result(60)
    assert found["crash"] == Failure("failed twice: the worker process died (Aborted)", Reason.CRASHED)
    assert found["hang"] == Failure(
        "failed twice: it made no progress for 2 s and was stopped", Reason.CRASHED
    )
    assert {found["first"], found["last"]} <= {"a", "b"} and found["threads"] == "11"
    assert job.said == []


@pytest.mark.exhaustive
def test_a_second_build_waits_for_cores_and_gets_those_that_fall_idle(work, monkeypatch):
    first = work()
    holding = first.start("hold1", "hold2")
    wait_for(lambda: len(first.begun()) == 2)
    second = work(most_cores=1)
    waiting = second.start("x", "y")
    assert "no free cores" in wait_for(lambda: second.said)[0]
    monkeypatch.setattr("datafactory.engine.cluster.slots.IDLE_SECONDS", 1)
    first.release()
    assert set(holding.result(60).values()) == {"a", "b"}
    assert len(set(waiting.result(60).values())) == second.pool.size == 1
    assert first.start("again").result(60)["again"] in ("a", "b")


@pytest.mark.exhaustive
def test_nodes_that_join_are_used_and_losing_them_costs_only_their_running_task(cluster, work):
    job = work()
    running = job.start("done1", "done2", "hold1", "hold2", "hold3")
    wait_for(lambda: len(job.begun()) == 4)
    for name in ("c", "d"):  # Two crashes would fail the item.
        node = cluster.add(name)
        wait_for(lambda name=name: ("hold3", name) in job.begun())
        node.kill()
        wait_for(lambda name=name: f"Lost the node {name}" in "".join(job.said))
    job.release()
    assert set(running.result(60).values()) == {"a", "b"}
    assert sorted(word for word, _ in job.begun()) == ["done1", "done2", "hold1", "hold2", *["hold3"] * 3]


def stuck_download(lab, server, address):
    url = server.add("/a.mp4", bytes(100_000))
    server.script("/a.mp4", None, Stall(50_000))
    lab.configure(sources=[url])
    lab.file.write_text(f"cluster: '{address}'\n{lab.file.read_text()}")
    build = Running(lab.folder)
    wait_for(lambda: len(server.requests) == 2 or build.process.poll() is not None)
    return build


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.exhaustive(but=r"\[2\]")
def test_stopping_the_command_stops_the_nodes_workers(cluster, lab, stop):
    with Server() as server:
        build = stuck_download(lab, server, "auto")
        assert any(node.workers() for node in cluster.nodes) and not build.workers()
        build.process.send_signal(stop)
        wait_for(lambda: not any(node.workers() for node in cluster.nodes), seconds=10)
    status, _, err = build.finish()
    assert (status, "Stopped" in err) == ((-stop, False) if stop == signal.SIGKILL else (130, True))
    assert len(err.splitlines()) <= 3, err


@pytest.mark.exhaustive
def test_losing_the_head_ends_the_build_with_an_error_that_blames_no_source(cluster, lab):
    """This ends the module's cluster, so it stays last."""
    import ray

    ray.shutdown()
    with Server() as server:
        build = stuck_download(lab, server, cluster.address)
        cluster.head.kill()
        build.process.wait(30)
    status, out, err = build.finish()
    assert status == 1, err
    assert json.loads(out)["datasets"]["walks"]["failures"] == []
    assert f"Ray cluster at {cluster.address}" in err
