"""Running the datasets' jobs in this process, as `datafactory build` does."""

import sqlite3
import uuid
import warnings
from collections.abc import Iterator, Sequence

import dagster as dg
from sqlalchemy.exc import OperationalError

from datafactory.engine.session import Result, Session
from datafactory.errors import DataFactoryError
from datafactory.orchestration.assets import dataset_assets
from datafactory.orchestration.defs import definitions
from datafactory.orchestration.instance import open_instance
from datafactory.orchestration.names import UNPREFIXED
from datafactory.orchestration.runs import tracked
from datafactory.storage.faults import storage_error

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def run_jobs(session: Session, names: Sequence[str]) -> Iterator[tuple[str, Result]]:
    """Run each dataset's job, record it in the project's instance, and yield what came of it.

    A job also holds the dataset that its own is made from. That part is left out once it has been run.
    """
    # Dagster's clean-up gives this harmless warning wherever an event loop is running, as in a notebook.
    warnings.filterwarnings(
        "ignore", "coroutine 'BaseEventLoop.shutdown_asyncgens'", RuntimeWarning, "dagster"
    )
    defs = definitions(session.project, dg.ResourceDefinition.hardcoded_resource(session))
    try:
        with open_instance(session.project) as instance:
            for name in names:
                job, selection = defs.resolve_job_def(UNPREFIXED.job(name)), None
                if session.project.datasets[name].upstream in names:
                    selection = [key for each in dataset_assets(session.project, name) for key in each.keys]
                    try:
                        session.require_upstream(name)
                    except DataFactoryError:
                        yield name, session.results[name]
                        continue
                with tracked(session.project, run_id := str(uuid.uuid4())):
                    run = job.execute_in_process(
                        _QUIET, instance, raise_on_error=False, asset_selection=selection, run_id=run_id
                    )
                session.release()
                result = session.results.setdefault(name, Result())
                refused = result.outcome and not result.outcome.published
                if not run.success and not result.error and not refused:
                    result.error = _unexpected(run)
                yield name, result
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except (OSError, sqlite3.OperationalError, OperationalError) as error:
        raise storage_error(session.project.root, getattr(error, "orig", error)) from None


def _unexpected(run: dg.ExecuteInProcessResult) -> DataFactoryError:
    errors = [event.step_failure_data.error for event in run.get_step_failure_events()]
    text = "".join(error.to_string() for error in errors if error)
    if "DagsterExecutionInterruptedError" in text:
        raise KeyboardInterrupt
    return DataFactoryError(f"The run failed unexpectedly.\n{text}")
