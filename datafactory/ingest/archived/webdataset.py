"""WebDataset's samples: the `.cls`, `.txt` and `.json` members of a tar give their source a label and columns."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory import archives
from datafactory.archives.names import SUFFIX_PATTERN
from datafactory.archives.scanning import SAMPLE_SUFFIXES
from datafactory.catalog import columns
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import fail
from datafactory.errors import BadInput, ConfigError
from datafactory.formatting import printable, some
from datafactory.ingest.listed import Listing
from datafactory.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES, split_suffix

MOST_COLUMNS, MOST_BYTES = 1000, 64 << 20
_LABEL, _TEXT = "label", "input_text"


def is_shard(archive: str) -> bool:
    """Whether files at the top of the archive come in samples."""
    with suppress(OSError):
        names = archives.scan(archive)[0]
        keys = {_key(name) for name in names if name.lower().endswith(SAMPLE_SUFFIXES)}
        return any(_key(name) in keys for name in names if not name.lower().endswith(SAMPLE_SUFFIXES))
    return False


def with_sample_columns(listing: Listing) -> Listing:
    """Add what each source's sample says of it. What a table has said of that source wins."""
    table = listing.table
    rows: list[np.ndarray] = []
    pieces: dict[str, list[tuple[int, pa.Array]]] = defaultdict(list)
    problems: dict[int, str] = {}
    count = 0
    for own, samples in _samples_by_folder(table, problems):
        for name in dict.fromkeys(name for sample in samples for name in sample):
            if name not in pieces and len(pieces) == MOST_COLUMNS:
                raise ConfigError(
                    f"sources: the .json members beside {table['source'][own[0]]} are past the limit of "
                    f"{MOST_COLUMNS:,} different keys."
                )
            pieces[name].append((count, _column([sample.get(name) for sample in samples])))
        rows.append(own)
        count += len(own)
    if not (pieces or problems):
        return listing
    places = np.full(len(table), -1)
    places[np.concatenate(rows)] = np.arange(count)
    for name, own_pieces in pieces.items():
        values = columns.take(_joined(own_pieces, count), places)
        if name in table.column_names and table[name].type != values.type:
            name = f"{name}_json"
        if name in table.column_names:
            values = pc.coalesce(table[name], values)
        table = columns.with_columns(table, **{name: values})
    table = fail(table, list(problems), Reason.BAD_ANNOTATION, list(problems.values()))
    kept = [name.removeprefix("input_") for name in pieces if name != _LABEL]
    uses = [".cls as the label"] * (_LABEL in pieces) + [f"{some(kept, 12)} as columns"] * bool(kept)
    notes = [f"WebDataset samples: {'; '.join(uses)}."] * bool(uses)
    return replace(listing, table=table, notes=[*listing.notes, *notes])


def _samples_by_folder(
    table: pa.Table, problems: dict[int, str]
) -> Iterator[tuple[np.ndarray, list[dict[str, Any]]]]:
    """For each folder of an archive that has samples, its rows of the table, and their values by column."""
    inside = pc.match_substring_regex(table["path"], f"{SUFFIX_PATTERN}/", ignore_case=True)
    rows = np.flatnonzero(columns.mask(inside) & columns.equals(table["status"], "stored"))
    if not len(rows):
        return
    halves = columns.whole(pc.split_pattern(table["path"].take(rows), "/", max_splits=1, reverse=True))
    folders, names = pc.list_element(halves, 0).dictionary_encode(), pc.list_element(halves, 1)
    numbers = folders.indices.to_numpy()
    groups = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
    for folder, members in zip(folders.dictionary.to_pylist(), groups, strict=True):
        if not (found := archives.find(os.fsdecode(folder))):
            continue
        if not (
            described := {_normal(name): data for name, data in found[0].copies_in(found[1], SAMPLE_SUFFIXES)}
        ):
            continue
        for some_members in np.split(members, range(columns.BATCH_ROWS, len(members), columns.BATCH_ROWS)):
            samples: list[dict[str, Any]] = []
            for row, name in zip(
                rows[some_members].tolist(), names.take(some_members).to_pylist(), strict=True
            ):
                try:
                    samples.append(_sample(os.fsdecode(name), described))
                except BadInput as error:
                    problems[row] = printable(str(error))
                    samples.append({})
            yield rows[some_members], samples


def _key(name: str) -> str:
    """Members are of one sample when their names agree up to the first dot."""
    return name.partition(".")[0]


def _normal(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return f"{stem}.{suffix.lower()}"


def _sample(source: str, described: dict[str, bytes]) -> dict[str, Any]:
    """`a.b.txt` also describes `a.b.jpg`, as it would in a folder."""
    values: dict[str, Any] = {}
    (stem, own_suffix), key = split_suffix(source), _key(source)
    if own_suffix not in IMAGE_SUFFIXES and own_suffix not in VIDEO_SUFFIXES:
        return values
    for suffix in SAMPLE_SUFFIXES:
        name = stem + suffix if stem + suffix in described else key + suffix
        if (data := described.get(name)) is None:
            continue
        if len(data) > MOST_BYTES:
            raise BadInput(f"{name} is past the limit of {MOST_BYTES >> 20} MiB")
        try:
            text = data.decode("utf-8-sig")
            if suffix == ".cls":
                values[_LABEL] = _label(text.strip())
            elif suffix == ".txt":
                values[_TEXT] = text.rstrip("\r\n")
            else:
                values |= _fields(json.loads(text), _TEXT in values)
        except UnicodeDecodeError:
            raise BadInput(f"{name} is not UTF-8 text") from None
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{name} cannot be read: {error}") from None
    return values


def _label(text: str) -> str | None:
    if "\n" in text:
        raise ValueError("it has several lines, and a sample has one class")
    with suppress(ValueError):
        text = str(int(text))
    return None if text in ("", "-1") else text


def _fields(content: Any, has_text: bool) -> dict[str, Any]:
    fields = content if isinstance(content, dict) else {"json": content}
    return {
        f"input_{_storable(key)}{'_json' * (has_text and key == 'text')}": value
        for key, value in fields.items()
    }


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _column(values: list[Any]) -> pa.Array:
    """Typed where the values agree. Objects, and values of mixed types, are kept as JSON text."""
    kinds = set(map(type, values)) - {type(None)}
    if dict not in kinds and (len(kinds) < 2 or kinds == {int, float}):
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            if "struct<" not in str((column := pa.array(values)).type):
                return column
    return _as_text(values)


def _as_text(values: list[Any]) -> pa.Array:
    texts = (
        each if each is None or isinstance(each, str) else json.dumps(each, ensure_ascii=False)
        for each in values
    )
    return pa.array([each and _storable(each) for each in texts], pa.string())


def _joined(pieces: list[tuple[int, pa.Array]], count: int) -> pa.ChunkedArray:
    """One column of `count` values from pieces, each with its first position. The gaps are null."""
    try:
        schemas = [pa.schema({"value": kind}) for kind in {piece.type for _, piece in pieces}]
        kind = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        kind = pa.string() if pa.types.is_null(kind) else kind
        pieces = [(first, piece.cast(kind)) for first, piece in pieces]
    except pa.ArrowException:
        kind, pieces = pa.string(), [(first, _as_text(piece.to_pylist())) for first, piece in pieces]
    chunks, end = [], 0
    for first, piece in pieces:
        chunks += [pa.nulls(first - end, kind), piece]
        end = first + len(piece)
    return pa.chunked_array([*chunks, pa.nulls(count - end, kind)], kind)
