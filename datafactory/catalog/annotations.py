"""What the user's tables say about a source besides its label: their own columns, and `labels` from `multi_label`.

In `sources`, a user's column is `input_<heading>` and `labels` holds class names. In the published table of items,
the prefix is dropped unless the name is taken, and `labels` holds class numbers.
"""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from datafactory.catalog.classes import FixedClasses
from datafactory.catalog.columns import (
    Column,
    Rows,
    distinct,
    equals,
    list_parts,
    mask,
    numbered,
    storable,
    whole,
    with_columns,
)
from datafactory.catalog.ids import mixed
from datafactory.errors import ConfigError

PREFIX, LABELS = "input_", "labels"
_MARK = b"datafactory.input"

Annotations = dict[str, pa.Array]
Hashes = NDArray[np.uint64]


def annotation_names(names: Iterable[str]) -> list[str]:
    """Those among the column names of a listing or of `sources` that are annotations."""
    return [name for name in names if name == LABELS or name.startswith(PREFIX)]


def annotations_at(table: pa.Table, rows: Column | Rows) -> Annotations:
    return {name: whole(table[name].take(rows)) for name in annotation_names(table.column_names)}


def with_annotations(items: pa.Table, given: Annotations, classes: Sequence[str]) -> pa.Table:
    """Items as they are published: followed by their annotations."""
    # SQL engines ignore letter case, so `ID` would hide `id`.
    taken = {LABELS, *(name.casefold() for name in items.column_names)}
    if LABELS in given:
        items = items.append_column(LABELS, _class_numbers(given[LABELS], classes))
    names: dict[str, str] = {}
    for name in sorted(given.keys() - {LABELS}, key=len):
        heading = name.removeprefix(PREFIX)
        names[name] = name if heading.casefold() in taken or heading in names.values() else heading
    for name, values in given.items():
        if name in names:
            items = items.append_column(pa.field(names[name], values.type, metadata={_MARK: b""}), values)
    return items


def user_fields(schema: pa.Schema) -> list[pa.Field]:
    """The columns of a published table of items that came from the user's tables."""
    return [field for field in schema if _MARK in (field.metadata or {})]


def label_pairs(sources: pa.Table) -> tuple[Rows, pa.Array]:
    """Each name in `labels`, with the row that has it."""
    if LABELS not in sources.column_names:
        return np.zeros(0, np.intp), pa.array([], pa.string())
    lengths, names = list_parts(whole(sources[LABELS]))
    return np.repeat(np.arange(len(sources)), lengths), names


def class_names(sources: pa.Table) -> list[str]:
    """Those in `label` and `labels` of the sources that could be read."""
    was_read, (rows, names) = mask(sources["sha256"].is_valid()), label_pairs(sources)
    return [*distinct(sources["label"].filter(was_read)), *distinct(names.filter(was_read[rows]))]


def with_fixed_classes(listing: pa.Table, fixed: FixedClasses) -> pa.Table:
    """With each label as the name of its class. Raises `ConfigError` if a source that is in use has any other."""
    in_use, (owners, several) = equals(listing["status"], "stored"), label_pairs(listing)
    labels = pa.concat_arrays([whole(listing["label"]), several]).dictionary_encode()
    rows = np.append(np.arange(len(listing)), owners)
    names = pa.array(map(fixed.name_of, labels.dictionary.to_pylist()), pa.string()).take(labels.indices)
    if len(unknown := np.flatnonzero(mask(names.is_null()) & mask(labels.is_valid()) & in_use[rows])):
        source = listing["source"][rows[unknown[0]]].as_py()
        raise ConfigError(fixed.refusal(distinct(labels.take(unknown)), source))
    listing = with_columns(listing, label=names[: len(listing)])
    if LABELS in listing.column_names:
        offsets = np.searchsorted(owners, np.arange(len(listing) + 1)).astype(np.int32)
        lists = pa.ListArray.from_arrays(
            offsets, names[len(listing) :], mask=whole(listing[LABELS].is_null())
        )
        listing = with_columns(listing, labels=lists)
    return listing


def row_hashes(sources: pa.Table) -> Hashes:
    """64 bits for each row, which differ where any annotation does. They are the same on every machine."""
    return _combined(
        {name: whole(sources[name]) for name in annotation_names(sources.column_names)}, len(sources)
    )


def _combined(columns: Mapping[str, pa.Array], count: int) -> Hashes:
    hashes = np.zeros(count, np.uint64)
    for name in sorted(columns):
        hashes = mixed(hashes, _hashes(columns[name]))
    return hashes


def _hashes(values: pa.Array) -> Hashes:
    valid, hashes = mask(values.is_valid()), np.zeros(len(values), np.uint64)
    if valid.any():
        hashes[valid] = mixed(_hashes_without_nulls(storable(values).drop_null()), 1)
    return hashes


def _hashes_without_nulls(values: pa.Array) -> Hashes:
    kind = values.type
    if pa.types.is_struct(kind):
        return _combined(dict(zip(kind.names, values.flatten(), strict=True)), len(values))
    if pa.types.is_nested(kind):
        lengths, inner = list_parts(values)
        ends = np.cumsum(lengths)
        places = np.arange(len(inner)) - np.repeat(ends - lengths, lengths)
        sums = np.cumsum(np.append(np.uint64(0), mixed(_hashes(inner), places)))
        return sums[ends] - sums[ends - lengths]
    if pa.types.is_floating(kind):
        numbers = values.to_numpy().astype(np.float64)
        return np.where(np.isnan(numbers), np.nan, numbers).view(np.uint64)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return values.to_numpy(zero_copy_only=False).astype(np.uint64)
    if pa.types.is_temporal(kind):
        return values.view(f"int{kind.bit_width}").to_numpy().astype(np.uint64)
    encoded = pc.dictionary_encode(values.cast(pa.string()) if pa.types.is_decimal(kind) else values)
    texts = encoded.dictionary.cast(pa.binary()).to_numpy(zero_copy_only=False)
    digests = b"".join([blake2b(each, digest_size=8).digest() for each in texts])
    return np.frombuffer(digests, "<u8")[encoded.indices.to_numpy()]


def _class_numbers(labels: pa.Array, classes: Sequence[str]) -> pa.Array:
    """Each list in rising order, without repeats. Null stays: nothing is known of that item's classes."""
    lengths, names = list_parts(labels)
    numbers, count = numbered(names, classes), max(len(classes), 1)
    pairs = np.unique((np.repeat(np.arange(len(labels)), lengths) * count + numbers)[numbers >= 0])
    offsets = np.searchsorted(pairs, np.arange(len(labels) + 1) * count).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, (pairs % count).astype(np.int32), mask=labels.is_null())
