"""Schedules, the sensor that watches sources, and freshness. All are on from the start."""

import time
from datetime import datetime, timedelta
from itertools import islice, pairwise

import dagster as dg
import msgspec
from cronsim import CronSim

from datafactory.catalog.columns import digest, equals
from datafactory.config import DatasetConfig, Project
from datafactory.engine.steps import kind_of
from datafactory.errors import DataFactoryError
from datafactory.orchestration.names import Names
from datafactory.storage import locks
from datafactory.storage.cache import cache_key
from datafactory.storage.layout import Layout

DATASET_TAG = "datafactory/dataset"
ROOT_TAG = "datafactory/root"
SETTLE_SECONDS = 10
"""How long the sources must stay the same before the sensor launches a run."""

_ABOUT_TO_START = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING]


class _Cursor(msgspec.Struct):
    seen: str = ""
    seen_since: float = 0
    launched: str = ""


def schedule(project: Project, name: str, names: Names) -> dg.ScheduleDefinition:
    config = project.datasets[name]
    assert config.schedule

    @dg.schedule(
        cron_schedule=config.schedule,
        execution_timezone=config.timezone,
        name=names.prefixed(f"{name}_schedule"),
        job_name=names.job(name),
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def tick(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Rebuilds on the cron line in the config. A tick with nothing new makes no new version."""
        return _busy(context.instance, project, name) or dg.RunRequest()

    return tick


def watch_sensor(project: Project, name: str, names: Names) -> dg.SensorDefinition:
    config = project.datasets[name]

    @dg.sensor(
        name=names.prefixed(f"{name}_watch"),
        job_name=names.job(name),
        minimum_interval_seconds=SETTLE_SECONDS // 2,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Rebuilds once the sources have changed and then stayed the same for a while."""
        try:
            listing = kind_of(config).listing(project, name).table
        except DataFactoryError as error:
            return dg.SkipReason(str(error))
        settings = [project.datasets[each].settings() for each in project.with_upstream([name])]
        now = cache_key(digest(listing.filter(~equals(listing["status"], "skipped"))), *settings).hex()
        cursor = msgspec.json.decode(context.cursor or "{}", type=_Cursor)
        if now != cursor.seen:
            cursor.seen, cursor.seen_since = now, time.time()
        answer: dg.RunRequest | dg.SkipReason
        if now == cursor.launched:
            answer = dg.SkipReason("The sources have not changed.")
        elif time.time() - cursor.seen_since < SETTLE_SECONDS:
            answer = dg.SkipReason("The sources have changed. Waiting until they stop changing.")
        elif busy := _busy(context.instance, project, name):
            answer = busy
        else:
            answer, cursor.launched = dg.RunRequest(), now
        context.update_cursor(msgspec.json.encode(cursor).decode())
        return answer

    return watch


def freshness_policy(config: DatasetConfig) -> dg.FreshnessPolicy | None:
    """A scheduled dataset warns after one and a half of its longest interval, and is stale after two."""
    if config.schedule is None:
        return None
    ticks = islice(CronSim(config.schedule, datetime(2024, 1, 1)), 1000)
    longest = timedelta(minutes=1)
    for earlier, later in pairwise(ticks):
        longest = max(longest, later - earlier)
        if later.year > 2025:
            break
    return dg.FreshnessPolicy.time_window(fail_window=2 * longest, warn_window=1.5 * longest)


def _busy(instance: dg.DagsterInstance, project: Project, name: str) -> dg.SkipReason | None:
    """The lock tells whether a build is running. A run's status cannot, since a killed run keeps it."""
    waiting = dg.RunsFilter(statuses=_ABOUT_TO_START, tags={DATASET_TAG: name, ROOT_TAG: str(project.root)})
    recent = [
        run
        for run in instance.get_run_records(waiting)
        if time.time() - run.update_timestamp.timestamp() < 600
    ]
    if recent or name in locks.running(Layout(project.root)):
        return dg.SkipReason(f"{name} is being built.")
    return None
