"""The lock file beside the config, which pins sources, splits, classes and settings for other machines.

It is JSON with a line for each source, so that diffs read well. Those lines are read and written a batch at a time.
"""

import io
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, BinaryIO, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json

from datafactory.catalog import columns, ledger
from datafactory.catalog.annotations import annotation_names, row_hashes
from datafactory.catalog.ids import hex_ids
from datafactory.catalog.ledger import Ledger, same_splitting, without_secrets
from datafactory.catalog.sources import SHA256, conform
from datafactory.config import DatasetConfig, Project
from datafactory.errors import ConfigError
from datafactory.storage.files import write_atomically

FORMAT = 1
_MOST_HASHES = 8
_ROW_START = b'    {"'
_ROWS = pa.schema(
    dict.fromkeys(("source", "url", "sha256", "split", "label", "group"), pa.string())
    | dict.fromkeys(("start", "end"), pa.float64())
    | dict.fromkeys(("perceptual_hashes", "annotations"), pa.string())
)
_Row = msgspec.defstruct("_Row", [(name, Any, None) for name in _ROWS.names], omit_defaults=True, gc=False)


class Entry(msgspec.Struct, omit_defaults=True):
    """What is pinned of one dataset. Release 0.2.0 wrote `ids`, and none of the other fields that have defaults."""

    fingerprint: str
    settings: dict[str, Any]
    classes: list[str]
    rows: str | None = None
    """A digest of which items are stored, in which split and order, and with which class number."""
    code: dict[str, str] | None = None
    """The hash of each of the user's functions and models."""
    ledger_digest: str | None = None
    annotations: list[str] = []
    """The names of the sources' annotations. Each row of `sources` has a hash of its values."""
    ids: dict[str, str] = {}
    sources: list[dict[str, Any]] = []
    ledger: list[dict[str, Any]] = []
    """The rows of the ledger that `sources` does not imply. Read both lists through `LockFile`."""


class _File(msgspec.Struct):
    datafactory_lock: int
    datasets: dict[str, Entry]


class LockFile:
    """The file as it was when this was entered, also if another build replaces it meanwhile."""

    def __init__(self, project: Project) -> None:
        self.path = project.file.with_suffix(".lock")
        self.entries: dict[str, Entry] = {}
        self._file: BinaryIO = io.BytesIO()

    def __enter__(self) -> Self:
        if self.path.exists():
            self._file = self.path.open("rb")
            try:
                parsed = msgspec.json.decode(b"".join(self._outline()), type=_File)
            except msgspec.DecodeError as error:
                self._file.close()
                raise self._not_ours(error) from None
            if parsed.datafactory_lock > FORMAT:
                self._file.close()
                raise ConfigError(f"{self.path} was written by a newer datafactory. Upgrade to read it.")
            self.entries = parsed.datasets
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def sources(self, name: str) -> Iterator[pa.Table]:
        """The pinned sources, in batches, under the catalog's column names."""
        return self._tables(self.entries[name].sources)

    def ledger(self, name: str, config: DatasetConfig) -> Ledger:
        entry = self.entries[name]
        if not same_splitting(entry.settings, config):
            return Ledger(classes=entry.classes)
        ids = pa.table({"source": list(entry.ids), "split": list(entry.ids.values())})
        parts = [conform(ids, ledger.SCHEMA)]
        for rows in (entry.sources, entry.ledger):
            for table in self._tables(rows):
                table = conform(table, ledger.SCHEMA).filter(table["split"].is_valid())
                parts.append(columns.with_columns(table, source=without_secrets(table["source"])))
        return Ledger(pa.concat_tables(parts), entry.classes)

    def write(
        self, name: str, entry: Entry, sources: pa.Table, pins: Ledger, configured: Iterable[str]
    ) -> None:
        """Replace one dataset's entry.

        An entry whose name has left the config stays for as long as a dataset without one may be its new name.
        """
        entry = msgspec.structs.replace(entry, annotations=annotation_names(sources.column_names))
        names = {name, *self.entries}
        names = names.intersection(configured) if names.issuperset(configured) else names

        def pieces() -> Iterator[bytes]:
            yield b'{"datafactory_lock": %d, "datasets": {' % FORMAT
            for number, each in enumerate(sorted(names)):
                yield (b",\n%b: " if number else b"\n%b: ") % msgspec.json.encode(each)
                if each == name:
                    yield from _entry_pieces(entry, *map(_encoded, _rows_to_pin(sources, pins.table)))
                else:
                    other = self.entries[each]
                    yield from _entry_pieces(other, self._lines(other.sources), self._lines(other.ledger))
            yield b"\n}}\n"

        write_atomically(self.path, pieces())

    def _outline(self) -> Iterator[bytes]:
        """The file, with each run of rows replaced by one that says where they are."""
        start = count = position = 0
        last = b""
        for line in self._file:
            if line.startswith(_ROW_START):
                start, count, last = start if count else position, count + 1, line
            else:
                if count:
                    yield b'{"lines": [%d, %d]}%b' % (start, count, b"," * last.rstrip().endswith(b","))
                    count = 0
                yield line
            position += len(line)

    def _lines(self, rows: list[dict[str, Any]]) -> Iterator[list[bytes]]:
        """Batches of rows, each a JSON object on one line. A file that was reformatted has them in `rows` itself."""
        inline: list[bytes] = []
        for row in rows:
            if "lines" not in row:
                inline.append(msgspec.json.encode(row))
                continue
            yield from filter(None, [inline])
            (position, count), inline = row["lines"], []
            for done in range(0, count, columns.BATCH_ROWS):
                self._file.seek(position)
                lines = list(islice(self._file, min(columns.BATCH_ROWS, count - done)))
                position += sum(map(len, lines))
                yield [line.strip(b" ,\r\n") for line in lines]
        yield from filter(None, [inline])

    def _tables(self, rows: list[dict[str, Any]]) -> Iterator[pa.Table]:
        options = pyarrow.json.ParseOptions(explicit_schema=_ROWS, unexpected_field_behavior="ignore")
        for lines in self._lines(rows):
            try:
                table = pyarrow.json.read_json(pa.BufferReader(b"\n".join(lines)), parse_options=options)
                yield columns.with_columns(
                    table.rename_columns({"start": "start_seconds", "end": "end_seconds"}),
                    sha256=columns.from_hex(table["sha256"], SHA256),
                    perceptual_hashes=columns.from_hex(table["perceptual_hashes"], pa.binary()),
                )
            except ValueError as error:
                raise self._not_ours(error) from None

    def _not_ours(self, error: Exception) -> ConfigError:
        return ConfigError(f"{self.path} is not a datafactory lock file ({error}). Restore or remove it.")


def pinned_sources(sources: pa.Table) -> Iterator[pa.Table]:
    """In batches, the sources that a lock file lists: those that could be read, with a hash for their annotations."""
    given = annotation_names(sources.column_names)
    for start in range(0, max(len(sources), 1), columns.BATCH_ROWS):
        some = sources.slice(start, columns.BATCH_ROWS)
        some = some.filter(some["sha256"].is_valid()) if some["sha256"].null_count else some
        hashes = hex_ids(row_hashes(some)) if given else pa.nulls(len(some), pa.string())
        yield some.drop_columns(given).append_column("annotations", hashes)


def _rows_to_pin(sources: pa.Table, pins: pa.Table) -> tuple[Iterator[pa.Table], Iterator[pa.Table]]:
    """The rows of `sources` and of `ledger`. A ledger that starts with the stored sources lends them its hashes."""
    count = len(sources) - sources["split"].null_count
    implied = count if pins["sha256"][:count].null_count == 0 and len(pins) >= count else 0

    def with_hashes() -> Iterator[pa.Table]:
        done = 0
        for some in pinned_sources(sources):
            stored = columns.mask(some["split"].is_valid()) & bool(implied)
            hashes = pins["perceptual_hashes"].slice(done, stored.sum())
            done += len(hashes)
            rows = np.where(stored, np.cumsum(stored) - 1, -1)
            yield columns.with_columns(some, perceptual_hashes=columns.take(hashes, rows))

    rest = (pins.slice(at, columns.BATCH_ROWS) for at in range(implied, len(pins), columns.BATCH_ROWS))
    return with_hashes(), rest


def _encoded(tables: Iterable[pa.Table]) -> Iterator[list[bytes]]:
    for table in filter(len, tables):
        table = table.rename_columns([name.removesuffix("_seconds") for name in table.column_names])
        hashes = _thinned(table["perceptual_hashes"])
        table = columns.with_columns(table, sha256=columns.to_hex(table["sha256"]), perceptual_hashes=hashes)
        values = (
            [None] * len(table)
            if each.null_count == len(table)
            else each.to_numpy().tolist()
            if each.type == pa.string()
            else each.to_pylist()
            for each in conform(table, _ROWS).columns
        )
        yield list(map(msgspec.json.encode, map(_Row, *values)))


def _thinned(hashes: columns.Column) -> pa.Array:
    """As text, and only a few of a long video's, evenly spread."""
    offsets, data = columns.offsets_and_bytes(hashes)
    counts = np.diff(offsets) // 8
    kept = np.minimum(counts, _MOST_HASHES)
    ends = np.cumsum(kept)
    ranks = np.arange(kept.sum()) - np.repeat(ends - kept, kept)
    places = np.repeat(offsets[:-1] // 8, kept) + ranks * np.repeat(counts, kept) // np.repeat(kept, kept)
    text = np.frombuffer(data, np.uint64)[places].tobytes().hex().encode()
    return columns.from_offsets(16 * np.append(0, ends), text, pa.string())


def _entry_pieces(
    entry: Entry, sources: Iterable[list[bytes]], pins: Iterable[list[bytes]]
) -> Iterator[bytes]:
    yield b"{\n"
    for field, value in msgspec.to_builtins(msgspec.structs.replace(entry, sources=[], ledger=[])).items():
        yield b'  "%b": %b,\n' % (field.encode(), msgspec.json.encode(value))
    for opening, batches, closing in (
        (b'  "sources": [', sources, b"\n  ],\n"),
        (b'  "ledger": [', pins, b"\n  ]\n}"),
    ):
        yield opening
        for number, lines in enumerate(batches):
            yield (b",\n    " if number else b"\n    ") + b",\n    ".join(lines)
        yield closing
