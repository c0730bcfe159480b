"""Works out what the card of a published version says."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from datafactory.catalog.annotations import annotation_names
from datafactory.catalog.columns import hex_prefixes, with_columns
from datafactory.dataset import Dataset
from datafactory.formatting import counted, size
from datafactory.report import galleries
from datafactory.report.contents import COLUMNS_TITLE, Contents
from datafactory.report.description import MOST_ROWS, Card, File, Section, Table
from datafactory.report.histograms import histogram
from datafactory.report.sources import left_out, went_in
from datafactory.report.user_columns import HEADER
from datafactory.storage.inventory import read_inventory
from datafactory.storage.layout import FILES, FILTERED, LEDGER, SOURCES
from datafactory.storage.receipt import Receipt

_OPEN_CLASSES = 24


def describe(contents: Contents) -> Card:
    dataset, receipt = contents.dataset, contents.receipt
    typical = galleries.typical(contents)  # Before the sources are read, since both take much memory.
    inventory, sources = read_inventory(dataset.path), _sources(dataset)
    sources = with_columns(sources, sha256=hex_prefixes(sources["sha256"]))
    pa.default_memory_pool().release_unused()
    filtered = dataset.table(FILTERED) if FILTERED in receipt.outputs else None
    sections = [
        typical,
        Section(
            "What came out",
            tables=[_splits(contents), *_classes(contents), *_user_columns(contents), *contents.tables()],
        ),
        _measures(contents, filtered),
        *galleries.copies(contents, sources),
        went_in(sources),
        left_out(contents, sources, filtered),
        _making(receipt, contents.schema()),
    ]
    stored = pc.sum(pc.equal(sources["status"], "stored")).as_py() or 0
    figures = {
        f"{contents.UNIT}s": len(contents.table),
        **contents.figures(),
        **({"classes": len(receipt.classes)} if receipt.classes else {}),
        "sources stored": stored if stored == len(sources) else f"{stored:,} of {len(sources):,}",
        "on disk": size(sum(row[1] for row in inventory)),
    }
    files = [
        File(path, size_bytes, sha256, _columns(contents, path))
        for path, size_bytes, _, sha256 in inventory
        if path in receipt.outputs and path not in (FILES, LEDGER)
    ]
    return Card(
        name=receipt.name,
        kind=receipt.kind,
        version=receipt.version,
        created=receipt.created,
        fingerprint=receipt.fingerprint,
        summary=f"{counted(len(contents.table), contents.UNIT)} {contents.summary()}.",
        figures=figures,
        usage=contents.usage(),
        splits=list(receipt.splits),
        sections=[section for section in sections if section],
        files=files,
        stores=[output for output in receipt.outputs if output.endswith((".lance", ".zarr"))],
        meanings=contents.measures,
    )


def _sources(dataset: Dataset) -> pa.Table:
    """Without their annotations, which may be most of the file."""
    with pq.ParquetFile(dataset.path / SOURCES) as file:
        names = file.schema_arrow.names
    return dataset.table(SOURCES, [name for name in names if not annotation_names([name])])


def _splits(contents: Contents) -> Table:
    header, rows = contents.receipt.splits_table()
    amounts = [counts.get(f"{contents.UNIT}s", 0) for counts in contents.receipt.splits.values()]
    rows = [[*row, f"{amount / sum(amounts):.1%}"] for row, amount in zip(rows, amounts, strict=True)]
    return Table("Splits", [*header, "share"], rows, bars=np.diag(amounts).tolist())


def _classes(contents: Contents) -> list[Table]:
    """In the order of their numbers, or when there are too many to list, the largest and the smallest."""
    splits, names = list(contents.receipt.splits), [*contents.receipt.classes, None]
    if len(names) == 1:
        return []
    counts = contents.class_counts()
    totals = counts.sum(axis=1)
    shown, note = list(range(len(names) - (not totals[-1]))), ""
    if len(shown) > MOST_ROWS:
        by_size, half = sorted(shown, key=lambda number: -totals[number]), MOST_ROWS // 2
        note = f"The {half} largest and the {half} smallest of {len(shown):,} classes."
        shown = by_size[:half] + by_size[-half:]
    rows = [
        [
            *((-1, "(no label)") if names[number] is None else (number, names[number])),
            *counts[number].tolist(),
            f"{totals[number] / len(contents.table):.1%}",
        ]
        for number in shown
    ]
    if totals.sum() > len(contents.table):
        note = f"Each {contents.UNIT} counts in every class that it has. {note}".strip()
    header = ["label", "class", *splits, "share"]
    return [Table("Classes", header, rows, note, counts[shown].tolist(), folded=len(rows) > _OPEN_CLASSES)]


def _user_columns(contents: Contents) -> list[Table]:
    rows = contents.user_columns.summary()
    note = (
        f"From your tables, in {contents.FILE}. A loader gives those that you name in its columns argument."
    )
    return [Table(COLUMNS_TITLE, HEADER, rows, note)] if rows else []


def _measures(contents: Contents, filtered: pa.Table | None) -> Section | None:
    def dropped(name: str) -> np.ndarray:
        return filtered[name].to_numpy() if filtered and name in filtered.column_names else np.zeros(0)

    found = [
        histogram(name, meaning, contents.values(name), dropped(name).astype(np.float64))
        for name, meaning in contents.measures.items()
    ]
    if not any(found):
        return None
    lead = f"Measured for each {contents.UNIT}."
    if filtered:
        lead += f" The filter dropped {counted(len(filtered), contents.UNIT)}."
    return Section("Signals", lead, list(filter(None, found)), galleries=galleries.extremes(contents))


def _making(receipt: Receipt, schema: Mapping[str, str]) -> Section:
    checks = [(each.name, "passed" if each.passed else "failed", each.detail) for each in receipt.checks]
    tables = [
        Table("Schema", ["name", "type"], list(schema.items())[:MOST_ROWS]),
        Table("Checks", ["check", "result", "found"], checks),
        Table("Settings", ["setting", "value"], list(_settings(receipt.settings))[:MOST_ROWS]),
        Table("Libraries", ["library", "version"], list(receipt.libraries.items())),
    ]
    return Section("How it was made", tables=tables)


def _settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, dict) and any(isinstance(each, dict) for each in value.values()):
            yield from _settings(value, f"{prefix}{name}.")
        elif value is not None or not prefix:
            if isinstance(value, dict):
                value = {key: each for key, each in value.items() if each is not None}
            yield prefix + name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _columns(contents: Contents, path: str) -> dict[str, pa.DataType]:
    if not path.endswith(".parquet"):
        return {}
    with pq.ParquetFile(contents.dataset.path / path) as file:
        return {field.name: field.type for field in file.schema_arrow}
