"""What the UI shows of an asset. Tables are cut short, so pages stay quick however large the dataset is."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import dagster as dg

from datafactory.engine.session import Outcome
from datafactory.engine.steps import MOST_SHOWN_ROWS
from datafactory.report.contents import contents_of

Metadata = dict[str, Any]

_ROW_COUNTS = ("frames", "samples", "segments")


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> dg.MetadataValue[Any]:
    records = [dg.TableRecord(dict(zip(header, row, strict=True))) for row in islice(rows, MOST_SHOWN_ROWS)]
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(name) for name in header]))


def shown(values: Mapping[str, Any], is_reused: bool) -> Metadata:
    """A step's `Output.shown`. A table that is cut short says so."""
    found: Metadata = {}
    for name, value in values.items():
        found[name] = table(value["header"], value["rows"]) if isinstance(value, dict) else value
        if isinstance(value, dict) and value["total"] > len(value["rows"]):
            found[f"{name} shown"] = f"the first {len(value['rows'])} of {value['total']:,}"
    if is_reused and "computed" in found:
        found |= {"computed": 0, "reused": found["computed"] + found["reused"]}
    return found


def published(folder: Path, outcome: Outcome) -> Metadata:
    """No picture is among it, since `gc` could not erase one from the run history."""
    contents, counts = contents_of(folder), outcome.receipt.counts
    return {
        "version": outcome.receipt.version,
        "new version": outcome.changed,
        "path": dg.MetadataValue.path(str(folder)),
        "splits": table(*outcome.receipt.splits_table()),
        "dagster/row_count": next(counts[unit] for unit in _ROW_COUNTS if unit in counts),
        "dagster/column_schema": dg.TableSchema(
            [dg.TableColumn(*each) for each in contents.schema().items()]
        ),
        **{unit: counts[unit] for unit in ("episodes",) if unit in counts},
        **{title.lower(): table(*each) for title, each in contents.details().items()},
    }
