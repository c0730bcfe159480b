"""The Dagster instance that `datafactory build` records in and `datafactory ui` shows."""

import os
import time
from pathlib import Path

import dagster as dg
from filelock import FileLock

from datafactory.config import Project
from datafactory.errors import DataFactoryError
from datafactory.orchestration.automation import DATASET_TAG, ROOT_TAG
from datafactory.storage import locks
from datafactory.storage.files import write_atomically
from datafactory.storage.layout import Layout

_SETTINGS = b"""\
telemetry:
  enabled: false
nux:
  enabled: false
# A run that is launched in the UI would wait up to 5 seconds.
run_queue:
  dequeue_interval_seconds: 1
# At DEBUG, every event of a run would be printed where `datafactory ui` was started.
python_logs:
  python_log_level: INFO
# Capturing a run's output would take the terminal away from the progress bar.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
"""
_STARTING_SECONDS = 30


def dagster_home(project: Project) -> Path:
    return (
        Path(os.environ.get("DAGSTER_HOME") or Layout(project.root).state / "dagster").expanduser().absolute()
    )


def open_instance(project: Project) -> dg.DagsterInstance:
    """The instance in `DAGSTER_HOME` if that is set, and otherwise one under the root."""
    home = dagster_home(project)
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "setup.lock"):
        if not (home / "dagster.yaml").exists() and not (home / "history").exists():
            write_atomically(home / "dagster.yaml", _SETTINGS)
        try:
            instance = _instance_in(home)
        except Exception as error:  # Each kind of storage has errors of its own.
            if not os.environ.get("DAGSTER_HOME"):
                raise
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise DataFactoryError(
                f"Cannot open the Dagster instance in DAGSTER_HOME, {home}: {cause}"
            ) from None
        _close_killed_runs(instance, project)
    return instance


def _instance_in(home: Path) -> dg.DagsterInstance:
    """Dagster's public way to open an instance reads its folder from the environment."""
    chosen = os.environ.get("DAGSTER_HOME")
    os.environ["DAGSTER_HOME"] = str(home)
    try:
        return dg.DagsterInstance.get()
    finally:
        del os.environ["DAGSTER_HOME"]
        os.environ.update({"DAGSTER_HOME": chosen} if chosen else {})


def _close_killed_runs(instance: dg.DagsterInstance, project: Project) -> None:
    idle = sorted(set(project.datasets).difference(locks.running(Layout(project.root))))
    started = dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED], tags={ROOT_TAG: str(project.root)})
    for record in instance.get_run_records(started):
        settled = time.time() - record.update_timestamp.timestamp() > _STARTING_SECONDS
        if settled and record.dagster_run.tags.get(DATASET_TAG) in idle:
            instance.report_run_failed(record.dagster_run, "The process of this run was killed.")
