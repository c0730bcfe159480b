"""A project's Dagster definitions."""

from collections.abc import Iterator
from pathlib import Path

import dagster as dg

from datafactory.config import Project, load_project
from datafactory.engine.session import STALL_SECONDS, Session
from datafactory.orchestration.assets import RESOURCE, dataset_assets
from datafactory.orchestration.automation import DATASET_TAG, ROOT_TAG, schedule, watch_sensor

_RUN_SETTINGS = {
    "workers": dg.Field(int, default_value=0, description="Worker processes. 0 shares the usable cores."),
    "cluster": dg.Field(
        str,
        default_value="",
        description="A Ray head's HOST:PORT, `auto`, or `local`. Empty takes the config's `cluster`.",
    ),
    "locked": dg.Field(
        bool, default_value=False, description="Build exactly what the lock file pins, or fail."
    ),
    "stall_seconds": dg.Field(
        float,
        default_value=STALL_SECONDS,
        description="How long a task may show no progress before it is retried.",
    ),
}


def build_defs(config: str | Path | Project | None = None) -> dg.Definitions:
    """The assets, checks, jobs, schedules and sensors of a config file, found as the CLI finds it.

    To add them to a Dagster project: `dg.Definitions.merge(defs, build_defs("datafactory.yaml"))`.
    """
    project = config if isinstance(config, Project) else load_project(config)

    @dg.resource(config_schema=_RUN_SETTINGS, description="The workers and locks of one run.")
    def session(context: dg.InitResourceContext) -> Iterator[Session]:
        with Session(project, **context.resource_config) as opened:
            yield opened

    return definitions(project, session)


def definitions(project: Project, session: dg.ResourceDefinition) -> dg.Definitions:
    """What `build_defs` gives, with the resource that provides each run's `Session`."""
    assets, jobs, schedules, sensors = [], [], [], []
    for name, dataset in project.datasets.items():
        assets += dataset_assets(project, name)
        job = dg.define_asset_job(
            job_name(name),
            dg.AssetSelection.groups(*project.with_upstream([name])),
            description=f"Build, audit and publish {name}.",
            executor_def=dg.in_process_executor,
            tags={DATASET_TAG: name, ROOT_TAG: str(project.root)},
        )
        jobs.append(job)
        if dataset.schedule:
            schedules.append(schedule(project, name, job.name))
        if dataset.watch:
            sensors.append(watch_sensor(project, name, job.name))

    return dg.Definitions(
        assets=assets, jobs=jobs, schedules=schedules, sensors=sensors, resources={RESOURCE: session}
    )


def workspace_defs(project: Project) -> dg.Definitions:
    """The definitions as a code location of their own, where any selection of assets runs in one process."""
    return dg.Definitions.merge(build_defs(project), dg.Definitions(executor=dg.in_process_executor))


def job_name(dataset: str) -> str:
    return f"build_{dataset}"
