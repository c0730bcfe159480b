"""Code versions, data versions and the events that keep Dagster's picture of a dataset true.

A run may store steps that it was not asked for, and may use records that this instance has not seen. Dagster fills
in where a materialization came from only for selected assets, and only from what it knew before the step began. So
every event here has those tags, taken from the records themselves.
"""

from collections.abc import Callable, Mapping
from functools import cached_property

import dagster as dg

from datafactory.config import Project
from datafactory.engine.build import Scope
from datafactory.engine.records import Record
from datafactory.engine.steps import Step, kind_of
from datafactory.orchestration.metadata import Metadata
from datafactory.orchestration.names import Names
from datafactory.orchestration.observing import DATA_VERSION_TAG, inputs_key, sources_version
from datafactory.report import writing
from datafactory.storage.cache import cache_key

CARD = "card"
_CODE_VERSION_TAG = "dagster/code_version"
_INPUT_VERSION_TAG, _INPUT_EVENT_TAG = "dagster/input_data_version", "dagster/input_event_pointer"
_CODE_VERSION_LENGTH = 12

Tags = dict[str, str]


class Lineage:
    """Of one dataset's assets."""

    def __init__(self, project: Project, name: str, names: Names) -> None:
        self.project, self.name, self.names = project, name, names
        self.steps = kind_of(project.datasets[name]).steps(project, name)
        self.inputs_key = inputs_key(project, name, names)

    def key(self, asset: str) -> dg.AssetKey:
        return self.names.key(self.name, asset)

    def deps(self, step: Step) -> list[dg.AssetKey]:
        own = [self.inputs_key] if step.observes else list(map(self.key, step.inputs))
        return [*own, *(self.names.key(*each) for each in step.upstream)]

    @cached_property
    def code_versions(self) -> dict[str, str]:
        """A hash of each step's settings and functions, and of those of the steps before it.

        Dagster does not pass "unsynced" down the graph, and a step that follows a changed one is out of date too.
        """
        scope, found = Scope(self.project, self.name), dict[str, str]()
        for step in self.steps:
            found[step.name] = step.key(step.code(scope), [found[name] for name in step.inputs])
        found[CARD] = cache_key(writing.VERSION, found[self.steps[-1].name]).hex()
        return {name: version[:_CODE_VERSION_LENGTH] for name, version in found.items()}

    def step_tags(self, instance: dg.DagsterInstance, step: Step, record: Record, version: str) -> Tags:
        inputs = {self.key(name): fingerprint for name, fingerprint in record.summary.inputs.items()}
        if step.observes:
            inputs[self.inputs_key] = sources_version(record)
        for key in (self.names.key(*each) for each in step.upstream):
            inputs[key] = _latest_tags(instance, key).get(DATA_VERSION_TAG, "INITIAL")
        return _tags(self.code_versions[step.name], version, inputs)

    def card_tags(self, version: str) -> Tags:
        return _tags(
            self.code_versions[CARD], version, dict.fromkeys(map(self.key, self.steps[-1].publishes), version)
        )


def report(
    context: dg.AssetExecutionContext,
    key: dg.AssetKey,
    tags: Tags,
    shown: Callable[[], Metadata],
    is_new: bool,
) -> None:
    """Record an asset that this step was not asked for, if it was just made or its page is of something else."""
    last = {} if is_new else _latest_tags(context.instance, key)
    if any(last.get(tag) != tags[tag] for tag in (DATA_VERSION_TAG, _CODE_VERSION_TAG)):
        context.log_event(dg.AssetMaterialization(key, metadata=shown(), tags=tags))


def is_left_out(context: dg.AssetExecutionContext, key: dg.AssetKey) -> bool:
    """Whether the run is of some assets only, and this is not among them."""
    selection = context.run.asset_selection
    return selection is not None and key not in selection


def _tags(code_version: str, version: str, inputs: Mapping[dg.AssetKey, str]) -> Tags:
    tags = {_CODE_VERSION_TAG: code_version, DATA_VERSION_TAG: version}
    for key, each in inputs.items():
        tags[f"{_INPUT_VERSION_TAG}/{key.to_user_string()}"] = each
        tags[f"{_INPUT_EVENT_TAG}/{key.to_user_string()}"] = "NULL"
    return tags


def _latest_tags(instance: dg.DagsterInstance, key: dg.AssetKey) -> Mapping[str, str]:
    event = instance.get_latest_materialization_event(key)
    return (event and event.asset_materialization and event.asset_materialization.tags) or {}
