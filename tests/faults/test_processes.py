"""Interrupts, workers that crash or hang, and builds that meet each other."""

import json
import os
import signal
import time

import dagster as dg
import lance
import pytest

from datafactory.engine import session
from datafactory.storage import locks
from datafactory.storage.layout import Layout
from tests.faults.running import Running, contents, wait_for

pytestmark = pytest.mark.slow

# Python runs this in every process. It makes the decoder misbehave on files that are named for it.
FAULTY_DECODER = """
import ctypes, os, sys

if sys.argv[0] == "-c":
    from datafactory.media.video import jpegs

    def encode_jpegs(path, *arguments, real=jpegs.encode_jpegs, **options):
        name, first_time = os.path.basename(path), not os.path.exists(path + ".txt")
        open(path + ".txt", "w").close()
        if name == "crash.mp4" or (name == "once.mp4" and first_time):
            ctypes.string_at(0)
        if name == "hang.mp4":
            ctypes.PyDLL(None).sleep(1000)  # It holds the interpreter's lock, as a stuck library would.
        if name == "grow.mp4":
            open(path, "ab").write(b"more")
        if name == "vanish.mp4":
            os.remove(path)
        return real(path, *arguments, **options)

    jpegs.encode_jpegs = encode_jpegs
"""


@pytest.fixture
def faulty(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FAULTY_DECODER)
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))}


def stuck_build(lab, faulty):
    """A build over a published version, with a worker that hangs."""
    lab.add("a.mp4")
    lab.build()
    path = lab.add("hang.mp4")
    build = Running(lab.folder, env=faulty)
    wait_for(path.with_name("hang.mp4.txt").exists)
    return build


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.exhaustive(but=r"\[2\]")
def test_a_signal_stops_the_build_and_a_hanging_worker_within_2_s(lab, faulty, stop):
    build = stuck_build(lab, faulty)
    assert build.process.poll() is None and build.workers()
    build.process.send_signal(stop)
    wait_for(lambda: not build.processes(), seconds=2)
    status, out, err = build.finish()
    assert lab.receipt["version"] == 1
    if stop == signal.SIGKILL:
        assert status == -stop
    else:
        assert (status, json.loads(out)["datasets"]["walks"]["published"]) == (130, False)
        assert "Stopped" in err
        with dg.DagsterInstance.from_config(str(lab.root / ".datafactory/dagster")) as instance:
            assert instance.get_runs()[0].is_finished
    assert (lab.build().computed, lab.receipt["version"]) == (1, 2)


def test_a_fault_is_retried_and_then_fails_that_source_alone(lab, faulty):
    for name in ("a", "crash", "grow", "hang", "once", "vanish", "z"):
        lab.add(f"{name}.mp4")
    status, out, _ = Running(lab.folder, "--stall-seconds", 4, env=faulty).finish()
    report = json.loads(out)["datasets"]["walks"]
    reasons = {each["source"].removeprefix("videos/"): each["reason"] for each in report["failures"]}
    assert list(reasons) == ["crash.mp4", "grow.mp4", "hang.mp4", "vanish.mp4"], reasons
    assert (status, report["computed"]) == (1, 3), report
    assert "Segmentation fault" in reasons["crash.mp4"]
    assert "no progress" in reasons["hang.mp4"]
    assert reasons["grow.mp4"].startswith("changed during the build")
    assert reasons["vanish.mp4"] == "vanished during the build"


@pytest.mark.exhaustive
def test_a_worker_that_is_killed_costs_only_a_retry(lab, faulty, tmp_path):
    build = stuck_build(lab, faulty)
    (tmp_path / "sitecustomize.py").unlink()
    workers = build.workers()
    assert workers
    build.process.send_signal(signal.SIGSTOP)
    for worker in workers:
        worker.kill()
    wait_for(lambda: not build.workers())
    build.process.send_signal(signal.SIGCONT)
    assert build.finish()[0] == 0
    assert lab.receipt["counts"]["sources"] == 2


def test_of_two_builds_at_once_one_waits_and_finds_nothing_to_do(lab):
    lab.add("a.mp4")
    with locks.acquire(Layout(lab.root), "walks") as held:
        builds = [Running(lab.folder) for _ in range(2)]
        for build in builds:
            assert "Waiting" in build.process.stderr.readline()
        held.release(force=True)
    reports = [json.loads(build.finish()[1])["datasets"]["walks"] for build in builds]
    assert sorted((each["computed"], each["version"]) for each in reports) == [(0, 1), (1, 1)]


def test_builds_under_one_root_share_the_cores(lab, monkeypatch):
    monkeypatch.setattr(session, "usable_cores", lambda: 8)
    lab.add("a.mp4")
    other = locks.acquire(Layout(lab.root), "other")
    with lab.session() as shared, shared.open("walks"):
        assert shared._slots() == 4
        other.release()
        wait_for(lambda: shared._slots() == 8, seconds=5)


@pytest.mark.exhaustive
def test_a_reader_sees_only_whole_versions_while_builds_publish(lab):
    lab.add("a.mp4")
    lab.build()
    for number in range(3):
        lab.add(f"{number}.mp4")
    old, seen = contents(lab.root), set()
    opened_before = lance.dataset(lab.out / "train.lance")
    build = Running(lab.folder)
    while build.process.poll() is None:
        seen.update(contents(lab.root).items())
        time.sleep(0.005)
    assert build.finish()[0] == 0
    assert old and set(old.items()) <= seen <= {*old.items(), *contents(lab.root).items()}
    assert len(opened_before.to_table()) == 16 < len(lab.table())
