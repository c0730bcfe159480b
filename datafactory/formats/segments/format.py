"""The format of a Lance table with a row for each segment."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.errors import BadInput
from datafactory.formats.checks import AuditFailed, Foreign, run_check
from datafactory.formats.segments.reader import Fold
from datafactory.formats.segments.schema import Description, column_types
from datafactory.formats.segments.write import write as write
from datafactory.storage.receipt import Check
from datafactory.storage.tables import is_table, open_table

_BATCH_BYTES = 1 << 23


def open(path: Path, version: int | None = None) -> Fold:
    return Fold(path, lance_version=version)


def audit(path: Path) -> list[Check]:
    return [run_check("rows_in_step", lambda: f"{len(audit_table(path)):,} segments are in step")]


def foreign(path: Path) -> Foreign | None:
    if not is_table(path):
        return None
    table = open_table(path)
    try:
        description = Description.of(table.schema, path)
    except BadInput:
        return None
    facts = {"segments": table.count_rows(), "version": table.version}
    return Foreign(facts, column_types(description), lambda: audit(path))


def audit_table(path: Path) -> list[tuple[str, int]]:
    """Each segment's id and number of pivot rows, once every column has been seen to agree with it."""
    table = open_table(path)
    description = Description.of(table.schema, path)
    if table.schema != description.schema():
        raise AuditFailed(f"the columns of {path.name} are not those that its description gives")
    guides: dict[str, str] = {}
    for name, layout in description.modalities.items():
        guides |= dict.fromkeys(
            (name, f"{name}_mask"), "intervals" if layout.in_step else f"{name}_intervals"
        )
        if not layout.in_step:
            guides[f"{name}_spans"] = "intervals"

    count = table.count_rows()
    stored_bytes = sum(
        file.file_size_bytes or 0 for each in table.get_fragments() for file in each.data_files()
    )
    size = max(_BATCH_BYTES * count // max(stored_bytes, _BATCH_BYTES), 1)
    found: list[tuple[str, int]] = []
    for first in range(0, count, size):
        batch = table.take(list(range(first, min(first + size, count))))  # A scan would read far ahead.
        found += zip(batch["id"].to_pylist(), _lengths(batch["intervals"]).tolist(), strict=True)
        for column, guide in guides.items():
            have, wanted = _lengths(batch[column]), _lengths(batch[guide])
            for row in np.flatnonzero(have != wanted)[:1]:
                raise AuditFailed(
                    f"{path.name}, {batch['id'][row]}: {column} has {have[row]} rows, "
                    f"and {guide} has {wanted[row]}"
                )
    return found


def _lengths(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return pc.list_value_length(column).fill_null(-1).to_numpy()
