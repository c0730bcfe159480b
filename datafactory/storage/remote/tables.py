"""Lance tables in a bucket."""

from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import shorten
from typing import Any
from urllib.parse import quote

import lance
import pyarrow as pa

from datafactory.storage.bucket.address import SCHEME
from datafactory.storage.bucket.client import BucketError, connect, without_secrets
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.remote.layout import data_home


def lance_address(table: BucketPath) -> tuple[str, dict[str, str]]:
    """The URI and the storage options that Lance needs."""
    return SCHEME + table.bucket + quote(str(table.key)), connect(table.bucket).lance_options()


@contextmanager
def lance_errors(table: object, kind: type[Exception] = OSError) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise kind(f"{table}: {shorten(without_secrets(error), 600)}") from None


def open_remote(table: BucketPath, version: int | None = None) -> lance.LanceDataset:
    """A kept version's table is its own manifest over the data files of the published one."""
    uri, options = lance_address(table)
    with lance_errors(table):
        dataset = lance.dataset(uri, version=version, storage_options=options)
    if data_home(table) == table:
        return dataset
    return PinnedTable(
        table, version=dataset.version, serialized_manifest=dataset._ds.serialized_manifest()
    ).open()


def remote_version(table: BucketPath) -> int | None:
    """None only when there is no table: an outage must not look like that."""
    if not (table / "_versions").is_dir():
        return None
    with lance_errors(table, BucketError):
        return open_remote(table).version


class PinnedTable:
    """One version of a table. It is opened again whenever temporary ones are renewed."""

    def __init__(self, table: BucketPath, **settings: Any) -> None:
        self._table, self._settings = data_home(table), settings
        self._opened: tuple[dict[str, str], lance.LanceDataset] | None = None

    def open(self) -> lance.LanceDataset:
        uri, options = lance_address(self._table)
        if self._opened is None or self._opened[0] != options:
            with lance_errors(self._table):
                self._opened = options, lance.LanceDataset(uri, storage_options=options, **self._settings)
        return self._opened[1]

    def take(self, rows: list[int], columns: list[str]) -> pa.Table:
        dataset = self.open()
        with lance_errors(self._table):
            return dataset.take(rows, columns)
