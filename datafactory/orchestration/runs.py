"""Which runs are alive, and closing those whose process was killed.

Dagster's default launcher cannot tell. So a run's process keeps a note under the root, and a lock that the operating
system frees when it dies. A note whose lock is free proves that the run is dead.
"""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import dagster as dg
from filelock import FileLock

from datafactory.config import Project
from datafactory.engine.session import Result, Session
from datafactory.errors import Outage
from datafactory.storage import locks
from datafactory.storage.layout import Layout

DATASET_TAG = "datafactory/dataset"
ROOT_TAG = "datafactory/root"
WATCH_TAG = "datafactory/watch"
"""Identifies one request of a watch sensor."""
CODE_LOCATION = "datafactory.definitions"

_LOCATION_TAG = "dagster/code_location"
_UNTRACKED_SECONDS = 30
_STARTING_SECONDS = 180
_Status = dg.DagsterRunStatus


@contextmanager
def tracked(project: Project, run_id: str) -> Iterator[None]:
    """Marks a run as living in this process."""
    note = _folder(project) / f"{run_id}.host"
    note.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(note.with_suffix(".lock"), thread_local=False):
        note.write_text(socket.gethostname())
        try:
            yield
        finally:
            _forget(note)


@contextmanager
def tracked_session(context: dg.InitResourceContext, session: Session) -> Iterator[None]:
    """Tracks the run that a resource belongs to, and notes for its sensor whether it failed for good."""
    run, project = context.run, session.project
    with ExitStack() as stack:
        if run and context.instance and _started_here(context.instance, run):
            with suppress(OSError):  # The build says what is wrong with the root.
                stack.enter_context(tracked(project, run.run_id))
        try:
            yield
        finally:
            if run and WATCH_TAG in run.tags and any(map(_is_permanent, session.results.values())):
                with suppress(OSError):
                    _failure_note(project, run).write_text(run.run_id)


def failed_permanently(project: Project, run: dg.DagsterRun) -> bool:
    """Whether a watch sensor's run met something that the user must fix, and no outage or interruption."""
    note = _failure_note(project, run)
    return note.exists() and note.read_text() == run.run_id


def is_building(instance: dg.DagsterInstance, project: Project, name: str, loaded_at: float) -> bool:
    """Whether a dataset is being built, or is about to be.

    A killed run keeps its status. So one that is not tracked yet counts only for a while, and only if its status
    changed after `loaded_at`, when the caller's process began.
    """
    if name in locks.running(Layout(project.root)):
        return True
    statuses = [_Status.NOT_STARTED, _Status.QUEUED, _Status.STARTING, _Status.STARTED]
    own = dg.RunsFilter(statuses=statuses, tags={DATASET_TAG: name, ROOT_TAG: str(project.root)})
    return any(
        record.dagster_run.status == _Status.QUEUED
        or _is_tracked(project, record.dagster_run)
        or record.update_timestamp.timestamp() > max(loaded_at, time.time() - _STARTING_SECONDS)
        for record in instance.get_run_records(own)
    )


def close_killed(instance: dg.DagsterInstance, project: Project) -> None:
    """Fail the runs that were tracked on this machine, and whose process is gone. A held lock raises `OSError`."""
    for note in _folder(project).glob("*.host"):
        with suppress(OSError), FileLock(note.with_suffix(".lock"), blocking=False):
            # Some shared file systems do not pass locks between machines.
            if note.read_text() == socket.gethostname() and (run := instance.get_run_by_id(note.stem)):
                _fail(instance, run)
                _forget(note)


def close_untracked(instance: dg.DagsterInstance, project: Project) -> None:
    """Fail our runs that were killed before they were tracked. Only for the instance under the root.

    In any other, a run without a note may be alive under another root.
    """
    started = dg.RunsFilter(statuses=[_Status.STARTED])
    for record in instance.get_run_records(started):
        run = record.dagster_run
        is_ours = ROOT_TAG in run.tags or run.tags.get(_LOCATION_TAG) == CODE_LOCATION
        is_old = time.time() - record.update_timestamp.timestamp() > _UNTRACKED_SECONDS
        if is_ours and is_old and not _is_tracked(project, run) and not locks.running(Layout(project.root)):
            _fail(instance, run)


def _fail(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    # Dagster's public API has no way to fail a run, and its run monitoring cannot check a local process.
    if (latest := instance.get_run_by_id(run.run_id)) and not latest.is_finished:
        instance.report_run_failed(latest, "The process of this run was killed.")


def _started_here(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Whether this is the run's own process. When each step has a process, a run outlives any of them."""
    record = instance.get_run_record_by_id(run.run_id)
    if not (record and record.start_time):
        return False
    starts = dg.RunStatusChangeRecordsFilter(
        dg.DagsterEventType.RUN_START,
        after_timestamp=record.start_time - 1,
        before_timestamp=record.start_time + 1,
    )
    found = (each.event_log_entry for each in instance.fetch_run_status_changes(starts, 100).records)
    return any(
        each.run_id == run.run_id and each.dagster_event and each.dagster_event.pid == os.getpid()
        for each in found
    )


def _is_permanent(result: Result) -> bool:
    if result.error:
        return not isinstance(result.error, Outage)
    return bool(result.outcome and not result.outcome.published and not result.outcome.outage)


def _is_tracked(project: Project, run: dg.DagsterRun) -> bool:
    return (_folder(project) / f"{run.run_id}.host").exists()


def _forget(note: Path) -> None:
    for path in (note, note.with_suffix(".lock")):
        path.unlink(missing_ok=True)


def _failure_note(project: Project, run: dg.DagsterRun) -> Path:
    return _folder(project) / f"{run.tags[DATASET_TAG]}.failed"


def _folder(project: Project) -> Path:
    return Layout(project.root).state / "runs"
