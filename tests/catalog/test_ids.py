import hashlib
from collections import Counter

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from datafactory.catalog.ids import episode_ids, hex_ids, sample_ids, sha256_bytes

SHA256 = [hashlib.sha256(bytes([number])).digest() for number in range(4)]


def column(digests):
    return pa.array(digests, pa.binary(32))


def mixed(value, *numbers):
    for number in numbers:
        value = (value + number + 0x9E3779B97F4A7C15) % 2**64
        value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
        value ^= value >> 31
    return value


def one_by_one(items):
    """The definition, with Python's integers."""
    seen = Counter()
    for digest, *place in items:
        first = mixed(int.from_bytes(digest[:8]), *place)
        yield f"{mixed(first, 3, seen[first]) if seen[first] else first:016x}"
        seen[first] += 1


def test_the_oracle_is_splitmix64():
    assert mixed(0, 0) == 0xE220A8397B1DCDAF  # Its first output for the seed 0.


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(SHA256), *[st.integers(-1, 1)] * 4), max_size=40))
def test_ids_follow_the_definition_and_are_unique(items):
    sha256, boxes = column([each[0] for each in items]), np.array([each[1:] for each in items]).reshape(-1, 4)
    for ids, places in (
        (sample_ids(sha256), [each[:1] for each in items]),
        (sample_ids(sha256, boxes), [(digest, 2, *box) for digest, *box in items]),
        (
            episode_ids(sha256, boxes[:, 0] / 3, boxes[:, 1] * 1e5),
            [(digest, 1, start * 333_333, end * 10**11) for digest, start, end, *_ in items],
        ),
    ):
        assert hex_ids(ids).to_pylist() == list(one_by_one(places))
        assert len(set(ids)) == len(items)


def test_a_whole_picture_has_the_start_of_its_sha256_however_the_column_is_held():
    digits = [each.hex() for each in SHA256]
    for sha256 in (
        column(SHA256)[1:],
        pa.chunked_array([column(SHA256)[1:2], column(SHA256)[2:]]),
        sha256_bytes(pa.array(digits)[1:]),
        sha256_bytes(pa.chunked_array([digits[:2], digits[2:]])[1:]),
    ):
        assert hex_ids(sample_ids(sha256)).to_pylist() == [each[:16] for each in digits[1:]]
