"""The column schema of each asset, and the column lineage of the published ones.

A column is named `table.column`, but for those of the stored format. Schemas are read from the tables themselves,
so the user's own columns are among them.
"""

from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath

import dagster as dg
import pyarrow.parquet as pq

from datafactory.catalog.annotations import PREFIX, user_fields
from datafactory.engine.records import Record
from datafactory.orchestration.metadata import Metadata
from datafactory.report.contents import Contents, Origin

_TABLES = ("items", "stored", "tracks", "videos", "sources")
"""The tables of a record that what is published comes from. Those that describe an item come first."""


def of_step(record: Record) -> Metadata:
    return {
        "dagster/column_schema": _schema({f"{table}.{name}": kind for table, name, kind in _filled(record)})
    }


def of_published(
    contents: Contents, records: Mapping[str, Record], key: Callable[[str], dg.AssetKey]
) -> Metadata:
    """`records` are those of the steps, in their order. A column comes from the first step that fills it."""
    filled = [(step, table, name) for step, record in records.items() for table, name, _ in _filled(record)]
    first: dict[str, Origin] = {}
    for step, table, name in sorted(filled, key=lambda each: each[1] == "sources"):
        first.setdefault(name, (step, f"{table}.{name}"))

    items, stem = (
        pq.ParquetFile(contents.dataset.path / contents.FILE).schema_arrow,
        PurePath(contents.FILE).stem,
    )
    origins = dict(contents.origins())
    users = {field.name for field in user_fields(items)}
    for name in items.names:
        # A column of the user's is published without its prefix, unless that name is one of ours.
        candidates = (PREFIX + name, name) if name in users else (name,)
        origins.setdefault(f"{stem}.{name}", [first[each] for each in candidates if each in first][:1])
    # `schema` ends with some of the columns of `FILE`, and here all of them follow.
    types = {name: kind for name, kind in contents.schema().items() if not kind.endswith(contents.FILE)}
    types |= {f"{stem}.{field.name}": str(field.type) for field in items}
    known = {(step, f"{table}.{name}") for step, table, name in filled}
    deps = {
        column: [
            dg.TableColumnDep(key(step), name)
            for step, name in origins.get(column, ())
            if (step, name) in known
        ]
        for column in types
    }
    return {
        "dagster/column_schema": _schema(types),
        "dagster/column_lineage": dg.TableColumnLineage(
            {column: each for column, each in deps.items() if each}
        ),
    }


def _filled(record: Record) -> Iterator[tuple[str, str, str]]:
    """The table, name and type of each column that has a value."""
    for name in filter(record.__contains__, _TABLES):
        table = record[name]
        for field, column in zip(table.schema, table.columns, strict=True):
            if column.null_count < len(column):
                yield name, field.name, str(field.type)


def _schema(types: Mapping[str, str]) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(*each) for each in types.items()])
