"""Schedules and sensors, and what they do after a run that did not succeed."""

import shutil
import threading
from datetime import timedelta

import dagster as dg
import pytest

from datafactory.config import load_project
from datafactory.ingest import inputs
from datafactory.ingest.download import hosts
from datafactory.orchestration import polling
from datafactory.storage import locks
from datafactory.storage.layout import Layout
from tests.ingest.server import Server, Status
from tests.orchestration.automated import Daemon, run_with_retries


@pytest.fixture
def daemon(lab, monkeypatch):
    lab.add("a.mp4")
    return Daemon(lab.configure(watch=True, schedule="0 3 * * 1-5", timezone="Asia/Tokyo"), monkeypatch)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(hosts, "BACKOFF_SECONDS", ())
    with Server() as running:
        yield running


def before_each_listing(monkeypatch, action):
    list_sources = inputs.list_sources

    def listing(*arguments, **options):
        action()
        return list_sources(*arguments, **options)

    monkeypatch.setattr(inputs, "list_sources", listing)


def scheduled(daemon):
    context = dg.build_schedule_context(instance=daemon.instance)
    return isinstance(daemon.defs.resolve_schedule_def("walks_schedule")(context), dg.RunRequest)


def test_a_schedule_is_on_in_its_time_zone_and_skips_while_a_build_runs(lab, daemon):
    schedule = daemon.defs.resolve_schedule_def("walks_schedule")
    assert (schedule.execution_timezone, schedule.default_status.value) == ("Asia/Tokyo", "RUNNING")
    policy = daemon.defs.resolve_asset_graph().get(dg.AssetKey(["walks", "lance_table"])).freshness_policy
    assert policy.fail_window.to_timedelta() == timedelta(days=6)
    assert scheduled(daemon)
    held = locks.acquire(Layout(lab.root), "walks")
    assert not scheduled(daemon) and not daemon.requests()
    held.release()


def test_a_run_that_was_starting_blocks_nothing_after_a_restart(daemon):
    (request,) = daemon.requests()
    daemon.instance.report_dagster_event(
        dg.DagsterEvent("PIPELINE_STARTING", daemon.job.name), daemon.leave(request, "NOT_STARTED").run_id
    )
    assert not scheduled(daemon) and not daemon.requests()
    daemon.restart()
    assert scheduled(daemon) and len(daemon.requests()) == 1


def test_the_sensor_waits_for_growth_to_stop_and_launches_one_run_for_a_burst(lab, daemon):
    assert daemon.sensor.default_status.value == "RUNNING"
    for step in range(3):
        lab.add(f"{step}.mp4")
        assert not daemon.requests(1)
        with (lab.folder / "videos/0.mp4").open("ab") as growing:
            growing.write(b"more")
        assert not daemon.requests(2)
    assert len(daemon.requests()) == 1
    lab.add("late.mp4")
    assert len(daemon.requests()) == 1


def test_an_interrupted_run_is_launched_again_ever_more_slowly_unless_it_was_terminated(daemon):
    (request,) = daemon.requests()
    daemon.leave(request, "FAILURE")
    daemon.restart()
    daemon.leave(daemon.tick(), "FAILURE")
    assert not daemon.requests() and "did not finish" in daemon.message
    daemon.now += 60
    daemon.leave(daemon.tick(), "CANCELED")
    daemon.now += 10_000
    assert not daemon.requests() and "terminated" in daemon.message


def test_a_vanished_folder_fails_one_run_and_every_tick_until_it_is_back(lab, daemon):
    shutil.move(lab.folder / "videos", lab.folder / "away")
    (request,) = daemon.requests(3)
    assert (
        "does not exist" in daemon.run(request).get_step_failure_events()[0].step_failure_data.error.message
    )
    for _ in range(2):
        with pytest.raises(dg.Failure, match="videos does not exist"):
            daemon.tick()
    shutil.move(lab.folder / "away", lab.folder / "videos")
    (request,) = daemon.requests()
    assert daemon.run(request).success and not daemon.requests()


@pytest.mark.parametrize(("status", "is_outage"), [(503, True), (404, False)])
@pytest.mark.exhaustive(but="503")
def test_the_sensor_tries_a_url_again_only_after_an_outage(lab, monkeypatch, server, status, is_outage):
    url = server.add("/a.mp4", lab.add("a.mp4").read_bytes())
    daemon = Daemon(lab.configure(sources=[url], watch=True), monkeypatch)
    server.broken["/a.mp4"] = Status(status)
    (request,) = daemon.requests()
    assert not daemon.run(request).success
    server.broken.clear()
    assert [daemon.run(again).success for again in daemon.requests()] == [True] * is_outage


@pytest.mark.parametrize(("status", "is_outage"), [(503, True), (404, False)])
def test_a_retry_policy_downloads_again_only_after_an_outage(lab, server, status, is_outage):
    url = server.add("/a.mp4", lab.add("a.mp4").read_bytes())
    server.script("/a.mp4", Status(status))
    result, retried = run_with_retries(lab.configure(sources=[url]))
    assert (result.success, retried) == (is_outage, ["walks__lance_table"] * is_outage)


def test_a_retry_policy_does_not_repeat_a_mistake(lab):
    result, retried = run_with_retries(lab.configure(sources=["nowhere"]))
    assert not result.success and not retried


@pytest.mark.parametrize(("watch", "share"), [(True, 1 / 10), (False, 1 / 60)])
def test_listing_takes_a_fixed_share_of_the_time_also_across_restarts(lab, monkeypatch, watch, share):
    lab.add("a.mp4")
    daemon, listed = Daemon(lab.configure(watch=watch), monkeypatch), []

    def slowly():
        listed.append(daemon.now)
        daemon.now += 3

    before_each_listing(monkeypatch, slowly)
    daemon.tick()
    daemon.restart()
    daemon.requests(8)
    first, second = listed
    assert 3 / share <= second - first <= 3 / share + 3 + 2 * daemon.sensor.minimum_interval_seconds
    lab.configure(watch=watch, fps=5)
    daemon.restart()
    daemon.tick()
    assert len(listed) == 3, "new settings are looked at at once"


def test_a_listing_may_take_many_ticks(lab, monkeypatch):
    lab.add("a.mp4")
    poller, release, started = polling.Poller(load_project(lab.file), "walks", 5), threading.Event(), []
    before_each_listing(monkeypatch, lambda: (started.append(1), release.wait()))
    with monkeypatch.context() as hurried:
        hurried.setattr(polling, "WAIT_SECONDS", 0.01)
        assert [poller.poll() for _ in range(3)] == [None] * 3
    release.set()
    assert poller.poll().table["source"].to_pylist() == ["videos/a.mp4"] and len(started) == 1
