"""What the UI shows of an asset. Tables are cut short, so pages stay quick however large the dataset is."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg
import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.catalog.columns import to_hex
from datafactory.catalog.locked import public_settings
from datafactory.engine.records import Record
from datafactory.engine.runner import Runner
from datafactory.engine.steps import MOST_SHOWN_ROWS, Step
from datafactory.report.contents import Contents
from datafactory.storage.layout import CARD_PAGE, SOURCES
from datafactory.storage.receipt import Receipt

Metadata = dict[str, Any]

_ROW_COUNTS = ("frames", "samples", "segments")
_SOURCE_COLUMNS = ["source", "sha256", "split", "reason"]
_LONGEST_SETTING, _HASH_DIGITS = 1000, 12


def tables(
    title: str, header: Sequence[str], rows: Sequence[Sequence[Any]], total: int | None = None
) -> Metadata:
    """A table, and a note if it is cut short. `total` is its length, if `rows` are only the first."""
    records = [dg.TableRecord(dict(zip(header, row, strict=True))) for row in rows[:MOST_SHOWN_ROWS]]
    found, total = Metadata(), total or len(rows)
    if total > len(records):  # The page has the entries in this order.
        found[f"{title} shown"] = f"the first {len(records)} of {total:,}"
    schema = dg.TableSchema([dg.TableColumn(name) for name in header])
    return found | {title: dg.MetadataValue.table(records, schema)}


def of_step(runner: Runner, step: Step, is_reused: bool) -> Metadata:
    """A step's `Output.shown`, and the settings and sources that its record follows from."""
    record, found = runner.records[step.name], Metadata()
    for name, value in record.summary.shown.items():
        found |= tables(name, **value) if isinstance(value, dict) else {name: value}
    if is_reused and "computed" in found:
        found |= {"computed": 0, "reused": found["computed"] + found["reused"]}
    earlier = _with_earlier(runner.steps, step)
    used = {name for each in earlier for name in each.uses}
    settings = {name: value for name, value in public_settings(runner.build.config).items() if name in used}
    found |= _settings(settings, [runner.records[each.name] for each in earlier])
    if "sources" not in found:
        sources = next(own["sources"] for each in earlier if "sources" in (own := runner.records[each.name]))
        first = sources[:MOST_SHOWN_ROWS].select(_SOURCE_COLUMNS)
        found |= _sources(first.set_column(1, "sha256", to_hex(first["sha256"])), len(sources))
    return found


def of_published(contents: Contents, is_new: bool, records: Collection[Record]) -> Metadata:
    """No picture is among it, since `gc` could not erase one from the run history."""
    receipt, folder = contents.receipt, contents.dataset.published
    found: Metadata = {
        "version": receipt.version,
        "new version": is_new,
        "path": dg.MetadataValue.path(str(folder)),
        "dagster/row_count": next(receipt.counts[unit] for unit in _ROW_COUNTS if unit in receipt.counts),
        **{unit: receipt.counts[unit] for unit in ("episodes",) if unit in receipt.counts},
    }
    for title, table in {"splits": receipt.splits_table(), **contents.details()}.items():
        found |= tables(title.lower(), *table)
    return found | _settings(receipt.settings, records) | _published_sources(folder)


def of_card(folder: Path, receipt: Receipt) -> Metadata:
    found = {"path": dg.MetadataValue.path(str(folder / CARD_PAGE)), "version": receipt.version}
    return found | _settings(receipt.settings, ()) | _published_sources(folder)


def _with_earlier(steps: Mapping[str, Step], step: Step) -> list[Step]:
    """The step, and then those that it rests on, the latest first."""
    wanted, found = {step.name}, []
    for each in reversed(list(steps.values())):
        if each.name in wanted:
            found.append(each)
            wanted.update(each.inputs)
    return found


def _settings(settings: Mapping[str, Any], records: Collection[Record]) -> Metadata:
    code = {name: sha256 for record in records for name, sha256 in record.summary.code.items()}
    hashes = [
        (f"hash of {name}", " ".join(each[:_HASH_DIGITS] for each in sha256.split()))
        for name, sha256 in code.items()
    ]
    return tables("settings", ["setting", "value"], [*_flattened(settings), *hashes])


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A row for each setting that has a value. Each modality has its own."""
    for name, value in settings.items():
        if isinstance(value, dict) and not prefix:
            yield from _flattened(value, f"{name}.")
        elif value not in (None, []):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield prefix + name, text[:_LONGEST_SETTING] + " ..." * (len(text) > _LONGEST_SETTING)


def _published_sources(folder: Path) -> Metadata:
    with pq.ParquetFile(folder / SOURCES) as file:
        batches = file.iter_batches(MOST_SHOWN_ROWS, columns=_SOURCE_COLUMNS, use_threads=False)
        return next((_sources(pa.table(first), file.metadata.num_rows) for first in batches), {})


def _sources(first: pa.Table, total: int) -> Metadata:
    rows = [
        (row["source"], (row["sha256"] or "")[:_HASH_DIGITS], row["split"], row["reason"])
        for row in first.to_pylist()
    ]
    return tables("sources", ["source", "sha256", "split", "left out because"], rows, total)
