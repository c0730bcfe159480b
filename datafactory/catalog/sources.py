"""The `sources` table: a row for each file, or for each stretch of one that a manifest names.

Its rows keep their positions from the first step of a build to the last, and the `items` table refers to them by
position, in its column `source_row`. Columns that the catalog does not know pass through it and are published.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from datafactory.catalog.columns import Mask, equals, to_hex, update, with_columns
from datafactory.catalog.reasons import Reason

SHA256 = pa.binary(32)
SCHEMA = pa.schema(
    {
        "source": pa.string(),  # The name to show, without secrets.
        "url": pa.string(),
        "bytes": pa.int64(),
        "sha256": SHA256,
        "status": pa.string(),  # stored, skipped or failed. A source counts as stored until it is left out.
        "reason": pa.string(),
        "split": pa.string(),
        "label": pa.string(),
        "group": pa.string(),
        "duplicate_of": pa.string(),
        "reason_code": pa.string(),
        "given_split": pa.string(),  # The split that the user chose, in a manifest or by folder.
        "start_seconds": pa.float64(),
        "end_seconds": pa.float64(),
    }
)


def conform(table: pa.Table, schema: pa.Schema = SCHEMA) -> pa.Table:
    """Exactly the schema's columns. Those that the table lacks are null."""
    columns = [
        table[field.name].cast(field.type)
        if field.name in table.column_names
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def is_stored(sources: pa.Table) -> Mask:
    return equals(sources["status"], "stored")


def skip(sources: pa.Table, rows: ArrayLike, code: Reason, reason: Any, **columns: Any) -> pa.Table:
    """Leave sources out for a reason that is no fault. Give one `reason`, or one for each row."""
    return update(sources, rows, status="skipped", reason_code=code, reason=reason, **columns)


def fail(sources: pa.Table, rows: ArrayLike, code: Any, reason: Any) -> pa.Table:
    """Leave out sources that cannot be used. Give one `code` and `reason`, or one for each row."""
    return update(sources, rows, status="failed", reason_code=code, reason=reason)


def names(sources: pa.Table, rows: ArrayLike) -> list[str]:
    return sources["source"].take(np.asarray(rows, np.intp)).to_pylist()


def published(sources: pa.Table) -> pa.Table:
    """Some rows as `sources.parquet` has them."""
    return with_columns(sources.drop_columns("given_split"), sha256=to_hex(sources["sha256"]))
