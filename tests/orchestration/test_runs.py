"""Killed runs are closed, and live ones never."""

import os
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import dagster as dg
import pytest

from datafactory.config import load_project
from datafactory.orchestration import build_defs, runs
from datafactory.orchestration.instance import close_killed_runs, open_instance
from datafactory.storage import locks
from datafactory.storage.layout import Layout
from tests.projects import Lab

MATERIALIZE_ALL = """
import sys
from datafactory.config import load_project
from datafactory.engine.session import Session
from datafactory.orchestration.defs import workspace_defs
from datafactory.orchestration.instance import open_instance

Session.open = lambda *_: (print(flush=True), sys.stdin.read())
project = load_project()
workspace_defs(project).resolve_job_def("__ASSET_JOB").execute_in_process(instance=open_instance(project))
"""


def statuses(lab):
    with open_instance(load_project(lab.file)) as instance:
        return [record.dagster_run.status.value for record in instance.get_run_records()]


@pytest.mark.slow
def test_a_run_is_closed_once_its_process_is_killed_and_only_by_its_own_machine(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "shared"))
    monkeypatch.setattr(runs, "_UNTRACKED_SECONDS", -5)
    elsewhere, pipes = Lab(tmp_path / "elsewhere"), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", MATERIALIZE_ALL], cwd=lab.folder, **pipes) as process:
        process.stdout.readline()
        assert statuses(lab) == statuses(elsewhere) == ["STARTED"], "it is alive, and holds no dataset's lock"
        os.kill(process.pid, signal.SIGKILL)
    with monkeypatch.context() as other_machine:
        other_machine.setattr(socket, "gethostname", lambda: "another")
        assert statuses(lab) == ["STARTED"]
    assert statuses(lab) == ["FAILURE"]
    assert not list((lab.root / ".datafactory/runs").iterdir())


def test_a_run_that_left_no_note_is_closed_only_in_the_roots_own_instance(lab, tmp_path, monkeypatch):
    def start():
        project = load_project(lab.file)
        job = build_defs(project).resolve_job_def("build_walks")
        with open_instance(project) as instance:
            return instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED, tags=job.tags).run_id

    run_id = start()
    assert statuses(lab) == ["STARTED"], "it has only just started"
    monkeypatch.setattr(runs, "_UNTRACKED_SECONDS", -5)
    with runs.tracked(load_project(lab.file), run_id):
        assert statuses(lab) == ["STARTED"]
    held = locks.acquire(Layout(lab.root), "upstream")
    assert statuses(lab) == ["STARTED"]
    held.release()
    assert statuses(lab) == ["FAILURE"]
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "shared"))
    start()
    assert statuses(lab) == ["STARTED"]
    with open_instance(load_project(lab.file)) as shared:
        monkeypatch.delenv("DAGSTER_HOME")  # As in the code server of a deployment.
        close_killed_runs(shared, load_project(lab.file))
        assert shared.get_runs()[0].status.value == "STARTED"


@pytest.mark.parametrize("is_own_process", [True, False])
def test_a_step_in_a_process_of_its_own_does_not_stand_for_the_run(lab, is_own_process):
    instance, session = dg.DagsterInstance.ephemeral(), lab.session(workers=1)
    run = instance.create_run_for_job(dg.GraphDefinition("empty").to_job())
    pid = os.getpid() if is_own_process else os.getppid()
    instance.report_dagster_event(dg.DagsterEvent("PIPELINE_START", run.job_name, pid=pid), run.run_id)
    with session, runs.tracked_session(SimpleNamespace(run=run, instance=instance), session):
        assert len(list(lab.root.glob(".datafactory/runs/*.host"))) == is_own_process


def test_run_monitoring_is_added_to_settings_that_the_user_has_not_edited(lab):
    def is_monitored():
        with open_instance(load_project(lab.file)) as instance:
            return instance.run_monitoring_enabled

    assert is_monitored()
    file = lab.root / ".datafactory/dagster/dagster.yaml"
    old = file.read_text().partition("# Closes a run")[0]
    file.write_text(old)
    assert is_monitored()
    file.write_text(f"{old}# Mine\n")
    assert not is_monitored()
