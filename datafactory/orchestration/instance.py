"""The Dagster instance that `datafactory build` records in and `datafactory ui` shows."""

import os
from pathlib import Path

import dagster as dg
from filelock import FileLock

from datafactory.config import Project
from datafactory.errors import DataFactoryError
from datafactory.orchestration import runs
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
_MONITORING = b"""\
# Closes a run whose process was killed while it was starting or being terminated.
run_monitoring:
  enabled: true
  poll_interval_seconds: 30
"""


def dagster_home(project: Project) -> Path:
    return Path(os.environ.get("DAGSTER_HOME") or _own_home(project)).expanduser().absolute()


def open_instance(project: Project) -> dg.DagsterInstance:
    """The instance in `DAGSTER_HOME` if that is set, and otherwise one under the root."""
    home = dagster_home(project)
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "setup.lock"):
        _write_settings(home)
        try:
            instance = _instance_in(home)
        except Exception as error:  # Each kind of storage has errors of its own.
            if not os.environ.get("DAGSTER_HOME"):
                raise
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise DataFactoryError(
                f"Cannot open the Dagster instance in DAGSTER_HOME, {home}: {cause}"
            ) from None
        close_killed_runs(instance, project, home)
    return instance


def close_killed_runs(instance: dg.DagsterInstance, project: Project, home: Path | None = None) -> None:
    """`home` is the instance's folder, by default `DAGSTER_HOME`. A code server may be given an instance without one."""
    runs.close_killed(instance, project)
    if (home or Path(os.environ.get("DAGSTER_HOME", ""))) == _own_home(project):
        runs.close_untracked(instance, project)


def _instance_in(home: Path) -> dg.DagsterInstance:
    """Dagster's public way to open an instance reads its folder from the environment."""
    chosen = os.environ.get("DAGSTER_HOME")
    os.environ["DAGSTER_HOME"] = str(home)
    try:
        return dg.DagsterInstance.get()
    finally:
        del os.environ["DAGSTER_HOME"]
        os.environ.update({"DAGSTER_HOME": chosen} if chosen else {})


def _write_settings(home: Path) -> None:
    """Into a new instance, and over those of release 0.2.0 unless the user has edited them."""
    file = home / "dagster.yaml"
    if file.read_bytes() == _SETTINGS if file.exists() else not (home / "history").exists():
        write_atomically(file, _SETTINGS + _MONITORING)


def _own_home(project: Project) -> Path:
    return Layout(project.root).state / "dagster"
