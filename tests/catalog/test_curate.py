"""Splits, filters and near-duplicates, on tables alone."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datafactory.catalog import lookalikes
from datafactory.catalog.identical import skip_identical
from datafactory.catalog.ledger import Ledger
from datafactory.catalog.placement import place_ids
from datafactory.catalog.sources import published
from datafactory.errors import ConfigError
from tests.catalog.tables import HALVES, curated, ledger_of, sources_of, splits_of

A, B, C = np.random.default_rng(0).integers(1, 2**63, 3).tolist()
"""Perceptual hashes that are far apart."""

FILES = st.dictionaries(
    st.sampled_from("abcdefgh"),
    st.tuples(st.integers(0, 9), st.sampled_from([None, None, "g", "h"]), st.booleans()),
    min_size=1,
)


@given(st.lists(st.tuples(FILES, st.sampled_from(["group", "drop"])), min_size=2, max_size=5))
def test_no_history_leaks_a_trained_picture_and_curating_again_changes_nothing(versions):
    """Contents 2n and 2n + 1 are two encodings of picture n."""
    ledger, trained = Ledger(), set()
    looks = np.random.default_rng(1).integers(1, 2**63, 5).tolist()
    for files, policy in versions:
        sources = sources_of(
            *(
                {"source": name, "content": str(content), "group": group}
                for name, (content, group, _) in files.items()
            )
        )
        pictures = [content // 2 for content, _, _ in files.values()]
        given = {
            "links": [
                (a, b)
                for a, one in enumerate(pictures)
                for b, other in enumerate(pictures)
                if a != b and one == other
            ],
            "hashes": [looks[picture] for picture in pictures],
            "brightness": [0.0 if dark and name < "c" else 0.5 for name, (_, _, dark) in files.items()],
            "duplicates": policy,
            "filter": {"drop": ["dark"]},
        }
        result = curated(sources, ledger, **given)
        ledger, placed = (
            result.ledger(),
            list(zip(pictures, result.sources["split"].to_pylist(), strict=True)),
        )
        trained |= {picture for picture, split in placed if split == "train"}
        assert not trained & {picture for picture, split in placed if split == "val"}
        groups = {
            (row["group"], row["split"])
            for row in result.sources.to_pylist()
            if row["group"] and row["split"]
        }
        assert len(groups) == len(dict(groups))
        assert splits_of(curated(sources, ledger, **given)) == splits_of(result)


def test_a_held_out_source_that_joins_a_trained_group_moves_to_training():
    sources = sources_of({"source": "b", "group": "A"}, {"source": "a", "group": "A"})
    assert splits_of(curated(sources, ledger_of(a="train", b="val"))) == {"a": "train", "b": "train"}


def test_a_newcomer_that_links_two_splits_is_left_out():
    result = curated(sources_of("new", "a", "b"), ledger_of(a="train", b="val"), links=[(0, 1), (0, 2)])
    assert splits_of(result) == {"new": None, "a": "train", "b": "val"}
    assert "a in 'train' and of b in 'val'" in result.sources["reason"][0].as_py()


@pytest.mark.parametrize(("ledger", "kept"), [(None, "b"), (ledger_of(a="train"), "a")])
def test_of_copies_in_given_splits_the_held_out_one_stays_unless_the_other_was_trained_on(ledger, kept):
    sources = sources_of({"source": "a", "given_split": "train"}, {"source": "b", "given_split": "val"})
    assert [name for name, split in splits_of(curated(sources, ledger, links=[(0, 1)])).items() if split] == [
        kept
    ]


def test_giving_trained_content_a_held_out_split_is_refused():
    with pytest.raises(ConfigError, match=r"moved.*`seed`"):
        curated(sources_of({"source": "moved", "content": "a", "given_split": "test"}), ledger_of(a="train"))
    with pytest.raises(ConfigError, match=r"\ba\b.*`seed`"):
        place_ids(
            ledger_of(a="train", b="val"), {"a": 1, "b": 1}, {}, HALVES, 0, given={"a": "test", "b": "train"}
        )


def test_a_training_split_of_another_name_still_binds():
    assert splits_of(
        curated(sources_of("a"), ledger_of(a="training"), splits={"val": 0.9, "train": 0.1})
    ) == {"a": "train"}


@pytest.mark.parametrize(
    ("name", "hashes", "split"),
    [
        ("x", A ^ 0b111, "train"),
        ("x", B ^ 0b111, "val"),
        ("b", A, "train"),  # What it shows outweighs its name.
        ("b.jpg", C, "val"),
        ("x", [C, A ^ 1, C + 1, C + 2], "train"),  # A longer video that holds the old one.
    ],
)
@pytest.mark.parametrize("shares", [{"train": 0.99, "val": 0.01}, {"train": 0.01, "val": 0.99}])
def test_new_content_takes_the_split_of_the_departed_source_that_it_replaces(name, hashes, split, shares):
    sources = sources_of({"source": name, "content": "new"}, "c", "d")
    ledger = ledger_of([A, B, 0, 0], a="train", b="val", c="train", d="val")
    assert splits_of(curated(sources, ledger, hashes=[hashes, 0, 0], splits=shares))[name] == split


def test_the_index_for_many_hashes_finds_what_comparing_all_finds(monkeypatch):
    rng = np.random.default_rng(0)
    known = rng.integers(1, 2**63, 300, np.uint64)
    flips = [
        sum(1 << int(bit) for bit in rng.choice(64, lookalikes.ALIKE_BITS, replace=False)) for _ in known
    ]
    monkeypatch.setattr(lookalikes, "_MOST_COMPARED_WITH_ALL", 0)
    distances, rows = lookalikes.nearest(
        *(pa.array(each.view("V8").tolist()) for each in (known ^ np.uint64(flips), known))
    )
    assert set(distances) == {lookalikes.ALIKE_BITS} and rows.tolist() == list(range(300))


def test_dropping_keeps_the_largest_and_a_class_that_it_empties_is_named():
    sources = sources_of(
        *(
            {"source": name, "label": label, "bytes": size}
            for name, label, size in [("a", "owl", 1), ("b", "hen", 2)]
        )
    )
    result = curated(sources, links=[(0, 1), (1, 0)], duplicates="drop", splits={"train": 1.0})
    assert result.sources["duplicate_of"].to_pylist() == ["b", None] and result.emptied_classes == ["owl"]


def test_items_are_stored_split_by_split_and_the_filtered_ones_say_why():
    rows = [
        {"source": str(number), "label": "ba"[number % 2], "given_split": "val" if number < 2 else "train"}
        for number in range(5)
    ]
    result = curated(sources_of(*rows), brightness=[0.5, 0.5, 0.5, 0.5, 0.01], filter={"drop": ["dark"]})
    assert result.splits == {"train": 2, "val": 2}
    assert result.stored.to_pydict() == {"item_row": [2, 3, 0, 1], "label": [1, 0, 1, 0]}
    assert result.filtered.to_pylist() == [
        {"item_row": 4, "reason": "filtered: brightness 0.01 is below 0.08", "signal": "brightness"}
    ]


def test_a_column_that_the_catalog_does_not_know_is_published():
    sources = sources_of("a", "b").append_column("camera", pa.array([7, 8]))
    assert published(curated(skip_identical(sources, HALVES, keep_one=True)).sources)[
        "camera"
    ].to_pylist() == [7, 8]


def test_identical_sources_are_those_with_the_same_bytes_and_span():
    rows = [
        {"source": name, "content": "x", "start_seconds": start}
        for name, start in zip("abc", (0.0, 1.0, 0.0), strict=True)
    ]
    assert skip_identical(sources_of(*rows), HALVES, keep_one=True)["duplicate_of"].to_pylist() == [
        None,
        None,
        "a",
    ]
