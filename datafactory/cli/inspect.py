"""`datafactory inspect`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.catalog.annotations import annotation_names, row_hashes
from datafactory.cli.targets import resolve
from datafactory.cli.terminal import out, print_table, say, short_path
from datafactory.dataset import Dataset, kind_reader
from datafactory.errors import ConfigError
from datafactory.formats.checks import Foreign
from datafactory.formatting import size, some
from datafactory.storage.history import changes
from datafactory.storage.inventory import read_inventory
from datafactory.storage.layout import SOURCES
from datafactory.storage.parquet import ROWS_AT_ONCE
from datafactory.storage.receipt import read_receipt
from datafactory.storage.versions import kept_versions, version_folder

_SOURCE_COLUMNS = ("source", "status", "split", "label", "rate", "stride", "episodes", "samples", "reason")
_MOST_VERSIONS = 10


def run(target: str, diff: tuple[int, int] | None) -> None:
    path, found = resolve(target)
    if diff and isinstance(found, Foreign):
        raise ConfigError(f"{target} was not published by datafactory, so it has no versions to compare.")
    if isinstance(found, Foreign):
        say(short_path(path), "bold", out)
        print_table(
            ["", ""],
            [(name, f"{value:,}" if type(value) is int else value) for name, value in found.facts.items()],
        )
        _section("Schema", ["", ""], found.schema.items())
    elif diff:
        rows = changes(version_folder(path, diff[0]), version_folder(path, diff[1]), _annotation_hashes)
        say(f"{found.name}, version {diff[0]} to {diff[1]}{'' if rows else ': no differences'}", "bold", out)
        print_table(["", "", ""], rows, most=len(rows))
    else:
        _published(found)


def _published(dataset: Dataset) -> None:
    folder, receipt = dataset.published, dataset.receipt
    size_bytes = sum(row[1] for row in read_inventory(dataset.path))
    say(
        f"{receipt.name}: {receipt.kind}, version {receipt.version}, {size(size_bytes)} in {short_path(folder)}",
        "bold",
        out,
    )
    print_table(*receipt.splits_table())
    if receipt.classes:
        say(f"\nClasses ({len(receipt.classes):,})", "bold", out)
        say("  " + some([f"{number} {name}" for number, name in enumerate(receipt.classes)], 20), console=out)
    contents = kind_reader(dataset.kind).contents(dataset)
    _section("Schema", ["", ""], contents.schema().items())

    for title, details in contents.details().items():
        _section(title, *details)

    sources = dataset.table(SOURCES, _SOURCE_COLUMNS)
    statuses = Counter(sources["status"].to_pylist())
    columns = [
        name
        for name in _SOURCE_COLUMNS
        if name in sources.column_names and sources[name].null_count < len(sources)
    ]
    left_out_first = sources.sort_by("status").select(columns).to_pydict()
    title = f"Sources ({', '.join(f'{count:,} {status}' for status, count in statuses.items())})"
    _section(title, columns, zip(*left_out_first.values(), strict=True))

    kept, rows = list(kept_versions(folder).values()), []
    for older, newer in list(zip([None, *kept], kept, strict=False))[-_MOST_VERSIONS:]:
        if version := read_receipt(newer):
            kinds = Counter(row[0] for row in changes(older, newer, _annotation_hashes)) if older else {}
            rows.append(
                (version.version, version.created, ", ".join(f"{n:,} {what}" for what, n in kinds.items()))
            )
    _section(
        f"Versions ({len(kept)} kept)",
        ["version", "built", "changes"],
        rows or [(receipt.version, receipt.created, "")],
    )


def _annotation_hashes(path: Path) -> Iterator[int]:
    with pq.ParquetFile(path) as file:
        names = ["status", *annotation_names(file.schema_arrow.names)]
        for batch in file.iter_batches(ROWS_AT_ONCE, columns=names, use_threads=False):
            yield from row_hashes(pa.table(batch)).tolist()


def _section(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    say(f"\n{title}", "bold", out)
    print_table(header, rows)
