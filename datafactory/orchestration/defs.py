"""A project's Dagster definitions."""

from collections.abc import Sequence
from pathlib import Path

import dagster as dg

from datafactory.config import Project, load_project
from datafactory.orchestration.assets import dataset_assets
from datafactory.orchestration.automation import schedule, sources_sensor
from datafactory.orchestration.names import UNPREFIXED, Names
from datafactory.orchestration.observing import inputs_asset
from datafactory.orchestration.resources import IO_MANAGER, RESOURCE, dataset_loader, sessions
from datafactory.orchestration.runs import DATASET_TAG, ROOT_TAG


def build_defs(
    config: str | Path | Project | None = None, key_prefix: str | Sequence[str] | None = None
) -> dg.Definitions:
    """The assets, checks, jobs, schedules and sensors of a project.

    To add them to a Dagster project: `dg.Definitions.merge(defs, build_defs("datafactory.yaml"))`.

    Args:
        config: A project, or its config file. By default the file that the CLI would find.
        key_prefix: Goes before every asset key, and before the names of groups, jobs, schedules and sensors.
            Two projects in one code location need it if they have a dataset of the same name.
    """
    project = config if isinstance(config, Project) else load_project(config)
    return definitions(project, sessions, Names.of(key_prefix))


def definitions(
    project: Project, session: dg.ResourceDefinition, names: Names = UNPREFIXED
) -> dg.Definitions:
    """What `build_defs` gives, with the resource that provides each run's `Session`."""
    assets, jobs, schedules, sensors = [], [], [], []
    keys: dict[str, list[dg.AssetKey]] = {}
    for name, dataset in project.datasets.items():
        own = dataset_assets(project, name, names)
        assets += [inputs_asset(project, name, names), *own]
        keys[name] = [key for each in own for key in each.keys]
        job = dg.define_asset_job(
            names.job(name),
            # Not by group, which may hold the user's assets too.
            dg.AssetSelection.assets(*(key for each in project.with_upstream([name]) for key in keys[each])),
            description=f"Build, audit and publish {name}.",
            executor_def=dg.in_process_executor,
            tags={DATASET_TAG: name, ROOT_TAG: str(project.root)},
        )
        jobs.append(job)
        if dataset.schedule:
            schedules.append(schedule(project, name, names))
        sensors.append(sources_sensor(project, name, names))

    resources = {RESOURCE: session, IO_MANAGER: dataset_loader}
    return dg.Definitions(assets=assets, jobs=jobs, schedules=schedules, sensors=sensors, resources=resources)


def workspace_defs(project: Project) -> dg.Definitions:
    """The definitions as a code location of their own, where any selection of assets runs in one process."""
    return dg.Definitions.merge(build_defs(project), dg.Definitions(executor=dg.in_process_executor))
