"""What the UI shows of an asset. Tables are cut short, so pages stay quick however large the dataset is."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import dagster as dg

from datafactory.engine.draft import Outcome
from datafactory.engine.source import Source
from datafactory.report.contents import Contents
from datafactory.storage.cache import cache_key
from datafactory.storage.receipt import Failed

Metadata = dict[str, Any]
MOST_ROWS = 100


def data_version(content: object) -> dg.DataVersion:
    return dg.DataVersion(cache_key(content).hex())


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> dg.MetadataValue[Any]:
    records = [dg.TableRecord(dict(zip(header, row, strict=True))) for row in islice(rows, MOST_ROWS)]
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(name) for name in header]))


def picture(jpeg: bytes) -> dg.MetadataValue[Any]:
    return dg.MetadataValue.md(f"![Samples](data:image/jpeg;base64,{base64.b64encode(jpeg).decode()})")


def failures(failed: Iterable[Failed]) -> dg.MetadataValue[Any]:
    return table(["source", "reason"], ((each.source, each.reason) for each in failed))


def gathered(builder: Any) -> tuple[object, Metadata]:
    """The step of an asset that stands for a dataset's sources."""
    sources: list[Source] = builder.sources
    counts = Counter(source.status for source in sources)
    digest = hashlib.sha256()
    for source in sources:
        digest.update(f"{source.name}\0{source.sha256}\0".encode())
    rows = ((each.name, each.size, each.sha256[:12], each.label or "", each.reason or "") for each in sources)
    return digest.digest(), {
        "dagster/row_count": counts["stored"],
        "megabytes": round(sum(source.size for source in sources) / 1e6, 1),
        "skipped": counts["skipped"],
        "failed": counts["failed"],
        "sources": table(["source", "bytes", "sha256", "label", "left out because"], rows),
    } | ({"failures": failures(builder.failures())} if counts["failed"] else {})


def published(contents: Contents, outcome: Outcome) -> Metadata:
    columns = [dg.TableColumn(name, kind) for name, kind in contents.schema().items()]
    return {
        "version": outcome.receipt.version,
        "new version": outcome.changed,
        "path": dg.MetadataValue.path(str(contents.folder)),
        "splits": table(*outcome.receipt.splits_table()),
        "dagster/column_schema": dg.TableSchema(columns),
        **{title.lower(): table(*each) for title, each in contents.details().items()},
    }
