"""From a listing to local files with known content."""

from collections.abc import Callable

import pyarrow as pa

from datafactory.catalog import sources
from datafactory.catalog.annotations import annotation_names, with_fixed_classes
from datafactory.catalog.columns import storable, with_columns
from datafactory.config import DatasetConfig
from datafactory.engine.build import Build
from datafactory.ingest import listed
from datafactory.ingest.class_file import fixed_classes
from datafactory.ingest.download.copies import Need
from datafactory.ingest.fetch_objects import fetch_objects
from datafactory.ingest.fetch_urls import fetch_urls
from datafactory.ingest.hashing import FILE_COLUMNS, hash_sources
from datafactory.ingest.placeholders import fail_placeholders

AS_IT_IS = Need(None)


def gather(
    build: Build,
    config: DatasetConfig,
    listing: pa.Table,
    need: Need = AS_IT_IS,
    *,
    meanwhile: Callable[[pa.Table, pa.Table], object] | None = None,
    offline: bool = False,
) -> tuple[pa.Table, pa.Table]:
    """Download and hash what is listed. Returns the `sources` table, and `FILE_COLUMNS` for each of its rows.

    With `classes`, labels become those names before any work is done.

    A playlist becomes a row for each of its items. `meanwhile` is given the same two tables for the sources that
    are ready while others are still downloading. `offline` takes the copies that are there, and downloads nothing.
    """

    given = {name: storable(listing[name]) for name in annotation_names(listing.column_names)}
    listing = with_columns(listing, **given)
    if fixed := fixed_classes(build.project, config):
        listing = with_fixed_classes(listing, fixed)

    def hashed(table: pa.Table) -> tuple[pa.Table, pa.Table]:
        table = hash_sources(build, table)
        own = [field for field in listing.schema if field.name not in listed.SCHEMA.names]
        return sources.conform(table, pa.schema([*sources.SCHEMA, *own])), table.select(FILE_COLUMNS)

    def on_ready(table: pa.Table) -> None:
        if meanwhile:
            meanwhile(*hashed(table))

    table, files = hashed(fetch_urls(build, config, fetch_objects(build, listing), need, on_ready, offline))
    return fail_placeholders(build, table) if config.kind == "images" else table, files
