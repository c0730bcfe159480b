"""Operations on whole Arrow columns, which the catalog uses in place of a Python object for each row."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

Column: TypeAlias = pa.Array | pa.ChunkedArray
Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

BATCH_ROWS = 65_536
_SEARCHED_AT_ONCE = 2**20
_USUAL = dict.fromkeys([pa.large_string(), pa.string_view()], pa.string()) | dict.fromkeys(
    [pa.large_binary(), pa.binary_view()], pa.binary()
)


def whole(column: Column) -> pa.Array:
    """The column as one array, without a copy if it is one already."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def storable(column: Column) -> Column:
    """The same values in the usual layout of their type, which every Arrow function and file takes."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return storable(column.cast(kind.value_type))
    if isinstance(kind, pa.BaseExtensionType):
        return storable(column.cast(kind.storage_type))
    return column.cast(_USUAL[kind]) if kind in _USUAL else column


def list_parts(lists: pa.Array) -> tuple[NDArray[np.int64], pa.Array]:
    """The length of each list or map, which is 0 for null, and their values end to end."""
    if pa.types.is_map(lists.type):
        lists = lists.cast(pa.list_(pa.struct([lists.type.key_field, lists.type.item_field])))
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64), lists.flatten()


def mask(condition: Column) -> Mask:
    """A column of truth values, with null as false."""
    return np.array(whole(condition.fill_null(False)).to_numpy(zero_copy_only=False))


def equals(column: Column, value: object) -> Mask:
    return mask(pc.equal(column, value))


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """Replace or append columns."""
    for name, values in columns.items():
        values = values if isinstance(values, Column) else pa.array(values)
        if name in table.column_names:
            table = table.set_column(table.schema.get_field_index(name), name, values)
        else:
            table = table.append_column(name, values)
    return table


def update(table: pa.Table, rows: ArrayLike, **columns: Any) -> pa.Table:
    """Set some rows of some columns, each to one value or to a value for each of the rows."""
    rows = np.asarray(rows, np.intp)
    if not len(rows):
        return table
    picks = np.arange(len(table))
    picks[rows] = len(table) + np.arange(len(rows))
    for name, values in columns.items():
        kind = table.schema.field(name).type
        if not isinstance(values, Column | list | np.ndarray):
            values = pa.repeat(pa.scalar(values, kind), len(rows))
        new = whole(values).cast(kind) if isinstance(values, Column) else pa.array(values, kind)
        table = with_columns(table, **{name: pa.concat_arrays([*table[name].chunks, new]).take(picks)})
    return table


def take(column: Column, rows: Rows) -> pa.Array:
    """The values at `rows`, and null where a row is -1."""
    return whole(column).take(pa.array(rows, mask=rows < 0))


def numbered(column: Column, names: Sequence[str]) -> NDArray[np.int32]:
    """Each value's place in `names`, or -1."""
    return whole(pc.index_in(column, pa.array(names, pa.string())).fill_null(-1)).to_numpy()


def distinct(column: Column) -> list[Any]:
    """The values other than null, in the order in which they first occur."""
    return pc.unique(column).drop_null().to_pylist()


def prefixes(sha256: Column) -> NDArray[np.uint64]:
    """The first 8 bytes of each hash as a number that sorts as the hash does, or 0 for null."""
    hashes = whole(sha256)
    if hashes.null_count == len(hashes):
        return np.zeros(len(hashes), np.uint64)
    numbers = np.frombuffer(hashes.buffers()[1], ">u8", 4 * len(hashes), 32 * hashes.offset)[::4]
    numbers = numbers.astype(np.uint64)
    numbers[mask(hashes.is_null())] = 0
    return numbers


def hex_prefixes(sha256: Column) -> NDArray[np.uint64]:
    """`prefixes` of hashes that are written in hexadecimal."""
    digits = (
        pc.utf8_slice_codeunits(sha256.slice(start, BATCH_ROWS).cast(pa.string()), 0, 16).fill_null("0" * 16)
        for start in range(0, len(sha256), BATCH_ROWS)
    )
    data = b"".join(bytes.fromhex(str(offsets_and_bytes(each)[1], "ascii")) for each in digits)
    return np.frombuffer(data, ">u8").astype(np.uint64)


def first_equal(keys: np.ndarray) -> Rows:
    """For each key, the first row that has it."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    starts = np.arange(len(keys))
    starts[1:][ordered[1:] == ordered[:-1]] = 0
    first = np.empty(len(keys), np.intp)
    first[order] = order[np.maximum.accumulate(starts, out=starts)]
    return first


def find_keys(wanted: np.ndarray, keys: np.ndarray) -> Rows:
    """For each wanted number, the first row of `keys` that has it, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    order, found = np.argsort(keys, kind="stable"), np.empty(len(wanted), np.intp)
    keys = keys[order]
    for start in range(0, len(wanted), _SEARCHED_AT_ONCE):
        # Searching in sorted order keeps to the processor's cache, and is several times quicker.
        turn = start + np.argsort(wanted[start : start + _SEARCHED_AT_ONCE])
        places = np.searchsorted(keys, wanted[turn]).clip(max=len(keys) - 1)
        found[turn] = np.where(keys[places] == wanted[turn], order[places], -1)
    return found


def find_values(wanted: Column, values: Column) -> Rows:
    """For each wanted value, the first row of `values` that has it, or -1. Only the shorter side is hashed."""
    if wanted.null_count == len(wanted):
        return np.full(len(wanted), -1)
    rows = np.arange(len(values))
    if len(wanted) < len(values):
        rows = np.flatnonzero(mask(pc.is_in(values, whole(wanted), skip_nulls=True)))
        values = values.take(rows)
    found = whole(pc.index_in(wanted, whole(values), skip_nulls=True).fill_null(-1)).to_numpy()
    return np.append(rows, -1)[found]


def same_values(one: Column, other: Column) -> Mask:
    """Row by row. Two nulls are the same."""
    return mask(pc.equal(one, other)) | mask(pc.and_(one.is_null(), other.is_null()))


def offsets_and_bytes(column: Column) -> tuple[NDArray[np.int64], memoryview]:
    """The bytes of a column of texts or binaries end to end, and where each value starts. Null is empty."""
    values = whole(column)
    if pa.types.is_fixed_size_binary(values.type):
        # Casting a slice as it is would copy all of the array that it is cut from.
        values = pa.concat_arrays([values]).cast(pa.binary())
    if values.null_count or not len(values):
        values = pa.concat_arrays([values.filter(values.is_valid()), pa.array([b""], values.type)]).take(
            np.where(valid := mask(values.is_valid()), np.cumsum(valid) - 1, valid.sum())
        )
    if not len(values):
        return np.zeros(1, np.int64), memoryview(b"")
    offsets = np.frombuffer(values.buffers()[1], np.int32, len(values) + 1, 4 * values.offset).astype(
        np.int64
    )
    return offsets - offsets[0], memoryview(values.buffers()[2] or b"")[offsets[0] : offsets[-1]].cast("B")


def from_offsets(offsets: np.ndarray, data: Any, kind: pa.DataType) -> pa.Array:
    """The inverse of `offsets_and_bytes`, with null for empty values."""
    valid = np.packbits(np.diff(offsets) > 0, bitorder="little")
    buffers = [pa.py_buffer(each) for each in (valid, offsets.astype(np.int32), data)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


def to_hex(column: Column) -> pa.Array:
    offsets, data = offsets_and_bytes(column)
    return from_offsets(2 * offsets, data.hex().encode(), pa.string())


def from_hex(column: Column, kind: pa.DataType) -> pa.Array:
    offsets, data = offsets_and_bytes(column)
    return from_offsets(offsets // 2, bytes.fromhex(str(data, "ascii")), pa.binary()).cast(kind)


def digest(table: pa.Table) -> str:
    """A hash of the names and values of the columns, whatever their layout in memory."""
    hashed = hashlib.sha256()
    for name, column in zip(table.column_names, table.columns, strict=True):
        hashed.update(f"{name}:{len(column)}".encode())
        for start in range(0, len(column), BATCH_ROWS):
            for piece in _content(whole(column.slice(start, BATCH_ROWS))):
                hashed.update(piece)
    return hashed.hexdigest()[:32]


def _content(values: pa.Array) -> Iterator[bytes | memoryview]:
    """Published fingerprints follow from these bytes, so those of a type must never change."""
    values = storable(values)
    yield np.packbits(mask(values.is_valid())).data
    values, kind = values.drop_null(), values.type
    if pa.types.is_struct(kind):
        for field, inner in zip(kind, values.flatten(), strict=True):
            yield field.name.encode()
            yield from _content(inner)
    elif pa.types.is_nested(kind):
        lengths, inner = list_parts(values)
        yield lengths.data
        yield from _content(inner)
    elif pa.types.is_temporal(kind):
        yield str(kind).encode()
        yield values.view(f"int{kind.bit_width}").to_numpy().data
    elif pa.types.is_primitive(kind):
        yield values.to_numpy(zero_copy_only=False).tobytes()
    else:
        offsets, data = offsets_and_bytes(values.cast(pa.string()) if pa.types.is_decimal(kind) else values)
        yield offsets.data
        yield data
