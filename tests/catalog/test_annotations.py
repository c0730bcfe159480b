"""The user's columns and `labels`, from the catalog to the published table of items."""

import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from datafactory.catalog.annotations import annotations_at, row_hashes, user_fields, with_annotations
from datafactory.catalog.columns import digest
from datafactory.catalog.identical import skip_identical
from tests.catalog.tables import HALVES, curated, sources_of, splits_of

DAY = datetime.datetime(2024, 2, 29, 12)
# Different values of each type.
VALUES = [
    (pa.string(), ["", "a", "b", None]),
    (pa.large_string(), ["", "a", "ab", None]),
    (pa.dictionary(pa.int8(), pa.string()), ["a", "b", None]),
    (pa.bool_(), [True, False, None]),
    (pa.int8(), [0, -1, None]),
    (pa.uint64(), [0, 2**64 - 1, None]),
    (pa.float32(), [0.0, 0.5, float("nan"), None]),
    (pa.decimal128(6, 2), [Decimal("1.50"), Decimal("15.00"), None]),
    (pa.date32(), [DAY.date(), datetime.date(1970, 1, 1), None]),
    (pa.time32("s"), [DAY.time(), datetime.time(0), None]),
    (pa.timestamp("ns", "UTC"), [DAY, DAY.replace(hour=1), None]),
    (pa.list_(pa.string()), [[], [""], [None], ["a", "b"], ["b", "a"], ["ab"], None]),
    (pa.large_list(pa.list_(pa.int64())), [[[1], [2]], [[1, 2]], [[], [1, 2]], None]),
    (pa.list_(pa.float32(), 2), [[1, 2], [2, 1], None]),
    (pa.map_(pa.string(), pa.int8()), [[("a", 1)], [("a", 2)], [("b", 1)], [], None]),
    (pa.struct({"x": pa.int8(), "y": pa.int8()}), [{"x": 1, "y": 2}, {"x": 2, "y": 1}, {"x": None}, None]),
]


@pytest.mark.parametrize(("kind", "values"), VALUES, ids=[str(kind) for kind, _ in VALUES])
def test_hashes_tell_values_apart_whatever_their_layout(kind, values):
    table = pa.table({"input_x": pa.array(values, kind)})
    alone = [pa.table({"input_x": pa.array([value], kind)}) for value in values]
    assert len({digest(each) for each in alone}) == len(values)
    assert [digest(table[row : row + 1]) for row in range(len(values))] == list(map(digest, alone))
    assert digest(pa.concat_tables(alone)) == digest(table)
    hashes = row_hashes(table).tolist()
    assert len(set(hashes)) == len(values)
    assert hashes == [row_hashes(each)[0] for each in alone]


def test_a_column_keeps_its_prefix_only_where_its_name_is_taken():
    headings = ["text", "ID", "input_ID", "labels", "stars"]
    sources = pa.table({f"input_{name}": [f"{name} 0", f"{name} 1"] for name in headings})
    sources = sources.append_column("labels", pa.array([["b", "a", "b"], None]))
    items = with_annotations(
        pa.table({"id": ["x", "y"]}), annotations_at(sources, np.array([1, 0])), ["b", "c", "a"]
    )
    assert items.to_pydict() == {
        "id": ["x", "y"],
        "labels": [None, [0, 2]],
        "text": ["text 1", "text 0"],
        "input_ID": ["ID 1", "ID 0"],
        "input_input_ID": ["input_ID 1", "input_ID 0"],
        "input_labels": ["labels 1", "labels 0"],
        "stars": ["stars 1", "stars 0"],
    }
    assert items["labels"].type == pa.list_(pa.int32())
    assert [field.name for field in user_fields(items.schema)] == items.column_names[2:]


def test_an_identical_copy_is_skipped_only_if_it_says_nothing_new():
    sources = sources_of(*({"source": name, "content": "same"} for name in "abcd"))
    sources = sources.append_column("input_text", pa.array(["a dog", "a hound", "a hound", "a dog"]))
    assert skip_identical(sources, HALVES, keep_one=True)["duplicate_of"].to_pylist() == [
        None,
        None,
        "b",
        "a",
    ]


def test_every_split_gets_its_share_of_a_rare_class_among_several_labels():
    labels = [["common", f"rare{number // 2}"] for number in range(12)] + [["common"]] * 20 + [[], None]
    sources = sources_of(*map(str, range(len(labels)))).append_column("labels", pa.array(labels))
    result = curated(sources)
    splits = list(splits_of(result).values())
    assert result.classes == ["common", *(f"rare{number}" for number in range(6))]
    assert all({*splits[first : first + 2]} == {"train", "val"} for first in range(0, 12, 2))
    assert (splits.count("val"), result.unlabelled) == (17, 2)


def test_a_filter_can_empty_one_of_several_labels():
    sources = sources_of("a", "b").append_column("labels", pa.array([["day", "road"], ["night", "road"]]))
    result = curated(sources, brightness=[0.5, 0.01], filter={"drop": "dark"}, splits={"train": 1.0})
    assert result.emptied_classes == ["night"]
