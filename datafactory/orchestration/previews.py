"""Taking the previews of removed versions out of the run history, so that an erased source leaves no picture."""

from collections.abc import Collection, Iterator
from functools import partial

import dagster as dg
import sqlalchemy
from dagster._core.storage.event_log import AssetKeyTable, SqlEventLogStorage, SqlEventLogStorageTable

from datafactory.config import Project
from datafactory.orchestration.instance import dagster_home, open_instance
from datafactory.storage.layout import CARD_PAGE, published_folder

_ASSETS = ("card", "zarr_splits", "tfrecords")
_GONE = "This preview was removed with its version."
_PAGE = 100


def forget_previews(project: Project, name: str, versions: Collection[int]) -> None:
    """The runs stay. Dagster has no call that edits an event, so this changes the text in its tables."""
    if not (dagster_home(project) / "setup.lock").exists():
        return
    folder = published_folder(project, name)
    with open_instance(project) as instance:
        storage = instance.event_log_storage
        assert isinstance(storage, SqlEventLogStorage)
        events, assets, runs = SqlEventLogStorageTable.c, AssetKeyTable.c, set()
        for run_id, shown in _materializations(instance, name):
            is_ours = shown.get("path") in (str(folder), str(folder / CARD_PAGE))
            if is_ours and shown.get("version") in versions and "preview" in shown:
                runs.add(run_id)
                for connect, column, run in (
                    (partial(storage.run_connection, run_id), events.event, events.run_id),
                    (storage.index_connection, events.event, events.run_id),
                    (storage.index_connection, assets.last_materialization, assets.last_run_id),
                ):
                    with connect() as connection:
                        edited = sqlalchemy.func.replace(column, shown["preview"], _GONE)
                        connection.execute(
                            column.table.update().where(run == run_id).values({column: edited})
                        )
        for run_id in runs:
            with storage.run_connection(run_id) as connection:
                _drop_free_pages(connection)
        if runs:
            with storage.index_connection() as connection:
                _drop_free_pages(connection)


def _drop_free_pages(connection: sqlalchemy.Connection) -> None:
    """Most builds of SQLite leave replaced text in the file."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("VACUUM")
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()


def _materializations(instance: dg.DagsterInstance, name: str) -> Iterator[tuple[str, dict]]:
    """The run and the metadata of each one that may have a preview."""
    for asset in _ASSETS:
        page = None
        while page is None or page.has_more:
            page = instance.fetch_materializations(
                dg.AssetKey([name, asset]), _PAGE, page.cursor if page else None
            )
            for record in page.records:
                if found := record.asset_materialization:
                    yield record.run_id, {key: each.value for key, each in found.metadata.items()}
