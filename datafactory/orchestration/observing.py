"""The asset `inputs`, which stands for a dataset's config and sources as they are now. It is observed, not built.

Its data version follows the sources, so Dagster shows the first step as unsynced once they differ from what that
step found. Its page says what `datafactory status` says.
"""

import warnings
from collections.abc import Iterator

import dagster as dg

from datafactory.catalog.columns import digest
from datafactory.config import Project
from datafactory.engine.records import Record
from datafactory.engine.steps import MOST_SHOWN_ROWS, kind_of
from datafactory.errors import DataFactoryError
from datafactory.ingest.changes import LISTED, snapshot
from datafactory.ingest.listed import Listing
from datafactory.orchestration import metadata
from datafactory.orchestration.names import UNPREFIXED, Names
from datafactory.status import dataset_status, try_listing

DATA_VERSION_TAG = "dagster/data_version"
_DESCRIPTION = (
    "The config and the sources as they are now. The latest observation says why the dataset is out of date, "
    "and how many sources are new, changed or gone. Observing builds nothing."
)


def inputs_key(project: Project, name: str, names: Names) -> dg.AssetKey:
    """Where the user's own names are assets too, ours start with `_`, like that of the first step."""
    first = kind_of(project.datasets[name]).steps(project, name)[0]
    return names.key(name, "_inputs" if first.name.startswith("_") else "inputs")


def inputs_asset(project: Project, name: str, names: Names) -> dg.AssetsDefinition:
    key = inputs_key(project, name, names)
    spec = dg.AssetSpec(key, description=_DESCRIPTION, group_name=names.prefixed(name), kinds={"yaml"})

    def body() -> Iterator[dg.ObserveResult]:
        version, shown = _observe(project, name, try_listing(project, name))
        yield dg.ObserveResult(asset_key=key, metadata=shown, data_version=dg.DataVersion(version))

    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return dg.multi_observable_source_asset(specs=[spec], name=names.prefixed(f"{name}___inputs"))(body)


def observations(
    project: Project,
    name: str,
    instance: dg.DagsterInstance,
    listing: Listing | DataFactoryError,
    names: Names = UNPREFIXED,
) -> list[dg.AssetObservation]:
    """For a sensor that has listed the sources, or failed to. Empty if the instance shows the same already."""
    key, (version, shown) = inputs_key(project, name, names), _observe(project, name, listing)
    now, last = (
        dg.AssetObservation(key, metadata=shown, tags={DATA_VERSION_TAG: version}),
        _latest(instance, key),
    )
    return [] if last and (_version(last), last.metadata) == (version, now.metadata) else [now]


def gathered_observations(
    instance: dg.DagsterInstance, key: dg.AssetKey, gathered: Record
) -> list[dg.AssetObservation]:
    """The same for the first step, which has just found the sources to be as in its record."""
    version, last = sources_version(gathered), _latest(instance, key)
    shown = dict.fromkeys(("new", "changed", "gone"), 0)
    is_shown = last and _version(last) == version
    return [] if is_shown else [dg.AssetObservation(key, metadata=shown, tags={DATA_VERSION_TAG: version})]


def sources_version(gathered: Record) -> str:
    """The data version of `inputs` for as long as the sources are as in the first step's record."""
    return gathered.summary.files[f"{LISTED}.arrow"][:32]


def _observe(
    project: Project, name: str, listing: Listing | DataFactoryError
) -> tuple[str, metadata.Metadata]:
    status = dataset_status(project, name, listing)
    shown: metadata.Metadata = {"status": "up to date" if status.current else "out of date"}
    if status.reasons:
        shown |= metadata.tables("why", ["reason"], [[reason] for reason in status.reasons])
    if isinstance(listing, DataFactoryError) or status.sources is None:
        return "unavailable", shown
    changes = status.sources.names()
    shown |= {change: len(each) for change, each in changes.items()}
    rows = [
        (source, change) for change, each in changes.items() for source in each[:MOST_SHOWN_ROWS].to_pylist()
    ]
    if rows:
        shown |= metadata.tables("changes", ["source", "change"], rows, sum(map(len, changes.values())))
    if status.gathered and not status.sources:
        return sources_version(status.gathered), shown
    return digest(snapshot(listing.table)), shown


def _latest(instance: dg.DagsterInstance, key: dg.AssetKey) -> dg.AssetObservation | None:
    return next((each.asset_observation for each in instance.fetch_observations(key, limit=1).records), None)


def _version(observation: dg.AssetObservation) -> str | None:
    return observation.tags.get(DATA_VERSION_TAG)
