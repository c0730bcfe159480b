"""Schedules, the sensor that follows each dataset's sources, and freshness. All are on from the start."""

import time
import uuid
from datetime import datetime, timedelta
from itertools import islice, pairwise

import dagster as dg
import msgspec
from cronsim import CronSim

from datafactory.catalog.columns import digest, equals
from datafactory.config import DatasetConfig, Project
from datafactory.errors import DataFactoryError, Outage
from datafactory.formatting import clock
from datafactory.ingest.listed import Listing
from datafactory.orchestration import runs
from datafactory.orchestration.instance import close_killed_runs
from datafactory.orchestration.names import Names
from datafactory.orchestration.observing import observations
from datafactory.orchestration.polling import Poller
from datafactory.storage.cache import cache_key

SETTLE_SECONDS = 10
"""How long the sources must stay the same before the sensor launches a run."""

_WATCH_SECONDS, _OBSERVE_SECONDS = 5, 30
_RETRY_SECONDS = (0, 60, 300, 900, 3600)
"""The waits before each further run, when runs are interrupted or meet an outage. The last one repeats."""

Answer = dg.RunRequest | dg.SkipReason


def schedule(project: Project, name: str, names: Names) -> dg.ScheduleDefinition:
    config, loaded_at = project.datasets[name], time.time()
    assert config.schedule

    @dg.schedule(
        cron_schedule=config.schedule,
        execution_timezone=config.timezone,
        name=names.prefixed(f"{name}_schedule"),
        job_name=names.job(name),
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def tick(context: dg.ScheduleEvaluationContext) -> Answer:
        """Rebuilds on the cron line in the config. A tick with nothing new makes no new version."""
        return _busy(context.instance, project, name, loaded_at) or dg.RunRequest()

    return tick


def sources_sensor(project: Project, name: str, names: Names) -> dg.SensorDefinition:
    """Every dataset has one. It observes the sources, and with `watch` it also launches runs."""
    sensor, watches = _Sensor(project, name, names), project.datasets[name].watch
    description = "Shows whether the sources have changed since the last build."
    if watches:
        description = "Rebuilds once the sources have changed and then stayed the same for a while."

    @dg.sensor(
        name=names.prefixed(f"{name}_watch" if watches else f"{name}_observe"),
        description=description,
        job_name=names.job(name) if watches else None,
        minimum_interval_seconds=sensor.interval_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def tick(context: dg.SensorEvaluationContext) -> Answer | dg.SensorResult:
        return sensor.tick(context)

    return tick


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


class _Cursor(msgspec.Struct):
    """What a sensor remembers across restarts. Dagster discards the cursor of a tick that fails."""

    settings: str = ""
    due_at: float = 0
    """When the sources are listed next, unless `settings` change."""
    seen: str = ""
    """The hash of the settings, and of the latest listing or its error."""
    seen_since: float = 0
    is_settled: bool = False
    launched: str = ""
    """The value of `seen` that a run was last requested for."""
    request: str = ""
    """That run's `WATCH_TAG`."""
    retries: int = 0


class _Sensor:
    def __init__(self, project: Project, name: str, names: Names) -> None:
        self._project, self._name, self._names = project, name, names
        self._watches, self._loaded_at = project.datasets[name].watch, time.time()
        self.interval_seconds = _WATCH_SECONDS if self._watches else _OBSERVE_SECONDS
        self._poller = Poller(project, name, self.interval_seconds)

    def tick(self, context: dg.SensorEvaluationContext) -> Answer | dg.SensorResult:
        if busy := _busy(context.instance, self._project, self._name, self._loaded_at):
            return busy
        cursor = msgspec.json.decode(context.cursor or "{}", type=_Cursor)
        events = self._observe(context.instance, cursor)
        answer, error = self._answer(context.instance, cursor), self._poller.error
        # A mistake, such as a missing folder, first gets a run, which fails on the asset's page.
        is_reported = isinstance(error, Outage) or cursor.seen == cursor.launched
        if error and self._watches and is_reported and isinstance(answer, dg.SkipReason) and not events:
            raise dg.Failure(str(error))
        context.update_cursor(msgspec.json.encode(cursor).decode())
        if not events:
            return answer
        if isinstance(answer, dg.RunRequest):
            return dg.SensorResult([answer], asset_events=events)
        return dg.SensorResult(skip_reason=answer, asset_events=events)

    def _observe(self, instance: dg.DagsterInstance, cursor: _Cursor) -> list[dg.AssetObservation]:
        """List the sources if that is due, and bring the cursor up to date."""
        project, poller = self._project, self._poller
        settings = [project.datasets[each].settings() for each in project.with_upstream([self._name])]
        if cursor.settings == (key := cache_key(*settings).hex()):
            poller.due_at = max(poller.due_at, cursor.due_at)
        else:
            cursor.settings, cursor.due_at, cursor.is_settled = key, 0, False
        if (found := poller.poll()) is None:
            return []
        started = time.monotonic()
        if not isinstance(found, Outage):
            if (now := cache_key(_identity(found), *settings).hex()) != cursor.seen:
                cursor.seen, cursor.seen_since = now, time.time()
            cursor.is_settled = time.time() - cursor.seen_since >= SETTLE_SECONDS
        # The published version may lie in the bucket that is away.
        events = (
            []
            if isinstance(found, Outage)
            else observations(project, self._name, instance, found, self._names)
        )
        poller.charge(time.monotonic() - started)
        cursor.due_at = poller.due_at
        return events

    def _answer(self, instance: dg.DagsterInstance, cursor: _Cursor) -> Answer:
        error, pause = self._poller.error, self._poller.due_at - time.time()
        later = f" The next listing is in {clock(pause)}." if pause >= 1 else ""
        if not self._watches or isinstance(error, Outage):
            return dg.SkipReason(f"{error or 'Without `watch`, changes are only shown.'}{later}")
        if not cursor.seen:
            return dg.SkipReason("The sources are being listed.")
        if cursor.seen != cursor.launched:
            if not cursor.is_settled:
                waiting = error or "The sources have changed. Waiting until they stop changing."
                return dg.SkipReason(f"{waiting}{later}")
            cursor.retries = 0
        elif reason := self._why_not_again(instance, cursor):
            return dg.SkipReason(f"{reason}{later}")
        else:
            cursor.retries += 1
        cursor.launched, cursor.request = cursor.seen, uuid.uuid4().hex[:12]
        return dg.RunRequest(tags={runs.WATCH_TAG: cursor.request})

    def _why_not_again(self, instance: dg.DagsterInstance, cursor: _Cursor) -> str | None:
        """None when the last run was lost, interrupted or met an outage, and the next one is due."""
        records = instance.get_run_records(dg.RunsFilter(tags={runs.WATCH_TAG: cursor.request}), limit=1)
        if not records or (run := records[0].dagster_run).is_success:
            return "The sources have not changed."
        if run.status in (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED):
            return "The sources have not changed since the last run, which was terminated."
        if runs.failed_permanently(self._project, run):
            return "The sources have not changed since the last run, which failed."
        wait = _RETRY_SECONDS[min(cursor.retries, len(_RETRY_SECONDS) - 1)]
        left = records[0].update_timestamp.timestamp() + wait - time.time()
        return f"The last run did not finish. The next is in {clock(left)}." if left > 0 else None


def _identity(found: Listing | DataFactoryError) -> object:
    if isinstance(found, DataFactoryError):
        return str(found)
    return digest(found.table.filter(~equals(found.table["status"], "skipped")))


def _busy(instance: dg.DagsterInstance, project: Project, name: str, since: float) -> dg.SkipReason | None:
    close_killed_runs(instance, project)
    if runs.is_building(instance, project, name, since):
        return dg.SkipReason(f"{name} is being built.")
    return None
