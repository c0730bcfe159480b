"""Column operations against plain Python, on columns that are sliced and cut into chunks."""

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from datafactory.catalog import columns

TEXTS = st.lists(st.none() | st.text("abé", max_size=2), max_size=12)
NUMBERS = st.lists(st.integers(0, 6), max_size=12)
CUT = st.integers(0, 12)


def chunked(values, kind, cut):
    array = pa.array([None, *values], kind)[1:]
    return pa.chunked_array([array[:cut], array[cut:]], kind)


def first_place(values, value):
    return values.index(value) if value is not None and value in values else -1


@given(NUMBERS, NUMBERS)
def test_numbers_are_found_at_their_first_place(wanted, keys):
    assert columns.find_keys(np.array(wanted, int), np.array(keys, int)).tolist() == [
        first_place(keys, each) for each in wanted
    ]
    assert columns.first_equal(np.array(keys, int)).tolist() == [keys.index(each) for each in keys]


@given(TEXTS, TEXTS, CUT)
def test_texts_are_found_at_their_first_place(wanted, values, cut):
    found = columns.find_values(chunked(wanted, pa.string(), cut), chunked(values, pa.string(), cut))
    assert found.tolist() == [first_place(values, each) for each in wanted]


@given(st.lists(st.none() | st.binary(min_size=32, max_size=32), max_size=6), CUT)
def test_hashes_as_text_and_as_numbers(hashes, cut):
    column = chunked(hashes, pa.binary(32), cut)
    text = columns.to_hex(column)
    assert text.to_pylist() == [each and each.hex() for each in hashes]
    assert columns.from_hex(text, pa.binary(32)).to_pylist() == hashes
    assert columns.prefixes(column).tolist() == [int.from_bytes((each or b"")[:8]) for each in hashes]


@given(TEXTS, TEXTS, CUT)
def test_a_digest_follows_the_values_and_not_their_layout(one, other, cut):
    def digest(values, cut):
        lengths = [(each and len(each)) or None for each in values]
        return columns.digest(
            pa.table({"a": chunked(values, pa.string(), cut), "b": chunked(lengths, pa.int8(), cut)})
        )

    assert digest(one, 0) == digest(one, cut)
    assert (digest(one, cut) == digest(other, 0)) == (one == other)


@given(TEXTS, st.dictionaries(st.integers(0, 11), st.text("xy")), CUT)
def test_update_sets_those_rows_alone(values, changes, cut):
    changes = {row: value for row, value in changes.items() if row < len(values)}
    column = chunked(values, pa.string(), cut)
    table = columns.update(
        pa.table({"a": column, "b": column}), list(changes), a=list(changes.values()), b="z"
    )
    assert table["a"].to_pylist() == [changes.get(row, each) for row, each in enumerate(values)]
    assert table["b"].to_pylist() == ["z" if row in changes else each for row, each in enumerate(values)]
