"""Erasing the pictures that release 0.2.0 put into Dagster's run history. Later releases put none there."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import dagster as dg
from sqlalchemy import Engine, event

from datafactory.config import Project
from datafactory.orchestration.instance import dagster_home, open_instance
from datafactory.storage.layout import CARD_PAGE, published_folder

_ASSETS = ("card", "zarr_splits", "tfrecords")
_FILLER = dg.AssetKey("datafactory_filler")
_PAGE = 100


def forget_previews(project: Project, name: str, versions: Collection[int]) -> None:
    """Delete the runs that recorded a picture of one of these versions: Dagster has no call that edits an event."""
    if not (dagster_home(project) / "setup.lock").exists():
        return
    folder, keys = published_folder(project, name), [dg.AssetKey([name, asset]) for asset in _ASSETS]

    def is_erased(found: dg.AssetMaterialization | None) -> bool:
        shown = {key: each.value for key, each in found.metadata.items()} if found else {}
        is_ours = shown.get("path") in (str(folder), str(folder / CARD_PAGE))
        return is_ours and shown.get("version") in versions and "preview" in shown

    with open_instance(project) as instance, _secure_delete() as free_bytes:
        records = (record for key in keys for record in _materializations(instance, key))
        runs = {record.run_id for record in records if is_erased(record.asset_materialization)}
        # Dagster keeps a copy of each asset's latest event, which outlives its run.
        latest = {key: instance.get_latest_materialization_event(key) for key in keys}
        assets = [key for key, found in latest.items() if found and is_erased(found.asset_materialization)]
        if (runs or assets) and (size_bytes := max(free_bytes)):
            # Copies that it has replaced are still in SQLite's free pages. An event as large overwrites them.
            instance.report_runless_asset_event(dg.AssetObservation(_FILLER, description="0" * size_bytes))
            assets.append(_FILLER)
        for run_id in runs:
            instance.delete_run(run_id)
        instance.wipe_assets(assets)


def _materializations(instance: dg.DagsterInstance, key: dg.AssetKey) -> Iterator[dg.EventLogRecord]:
    page = None
    while page is None or page.has_more:
        page = instance.fetch_materializations(key, _PAGE, page.cursor if page else None)
        yield from page.records


@contextmanager
def _secure_delete() -> Iterator[list[int]]:
    """Has SQLite blank what is deleted, which most builds of it do not. Yields the free bytes of each file opened."""
    free_bytes = [0]

    def on_connect(connection: object, _: object) -> None:
        if isinstance(connection, sqlite3.Connection):
            connection.execute("PRAGMA secure_delete = ON")
            query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
            free_bytes.append(connection.execute(query).fetchall()[0][0])

    event.listen(Engine, "connect", on_connect)
    try:
        yield free_bytes
    finally:
        event.remove(Engine, "connect", on_connect)
