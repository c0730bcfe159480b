import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from datafactory.catalog.reasons import Reason
from datafactory.report import choosing
from datafactory.report.description import text
from datafactory.report.histograms import histogram
from datafactory.report.sources import _grouped

VALUES = st.lists(
    st.one_of(st.floats(-1e6, 1e6, width=32), st.integers(0, 50).map(float), st.just(np.nan)), max_size=80
).map(np.array)


@given(VALUES, VALUES)
def test_a_histogram_counts_each_known_value_once(stored, dropped):
    found, known = histogram("x", "", stored, dropped), stored[~np.isnan(stored)]
    assert (found is None) == (len(known) == 0)
    if found:
        assert (sum(found.stored), sum(found.dropped)) == (len(known), np.sum(~np.isnan(dropped)))
        assert len(found.bins) == len(found.stored) <= 30
        assert (found.lowest, found.highest) == (known.min(), known.max())


def test_whole_numbers_get_a_bin_each_and_an_outlier_does_not_flatten_the_rest():
    found = histogram("cuts", "", np.array([0.0] * 60 + [1] * 30 + [2] * 9 + [500]), np.zeros(0))
    assert dict(zip(found.bins, found.stored, strict=True)) == {"0": 60, "1": 30, "2 and more": 10}


def test_extremes_come_from_different_sources_and_are_never_the_usual_value():
    values, sources = np.array([1, 2, 3, np.nan, 9, 9, 9, 9]), np.array([0, 0, 1, 1, 2, 2, 3, 3])
    assert choosing.extreme(values, sources, 2) == [0, 2]
    assert choosing.extreme(values, sources, 5) == [0, 1, 2]
    assert choosing.extreme(-values, sources, 5) == []


def test_typical_rows_hold_one_class_each_and_no_odd_item():
    values, classes = np.arange(300.0), np.arange(300) % 3
    rows = choosing.typical_rows(choosing.oddness([values], 300), classes, np.arange(300), 6, 10)
    assert [set(classes[row]) for row in rows] == [{0}, {1}, {2}]
    assert all(len(set(row)) == 10 and min(row) > 70 and max(row) < 230 for row in rows)


@given(st.lists(st.tuples(st.sampled_from(["", *map(str, Reason)]), st.text(max_size=3)), max_size=60))
def test_reasons_are_grouped_by_their_code_alone_without_losing_an_item(own):
    rows = [{"name": str(number), "code": code, "reason": why} for number, (code, why) in enumerate(own)]
    table = pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(("name", "code", "reason"), pa.string())))
    groups = [members.to_pylist() for _, members in _grouped(table, "failed", "source", "file")]
    assert sorted((row for group in groups for row in group), key=lambda row: int(row["name"])) == rows
    codes = [{row["code"] for row in group} for group in groups]
    assert all(len(each) == 1 for each in codes[:12]) and sum(map(len, codes)) == len(dict(own))


def test_a_group_is_headed_by_its_one_reason_or_else_by_what_its_code_means():
    reasons = {
        "identical": ["the same as a", "the same as b"],
        "too_short": ["3 frames", "4 frames"],
        "": ["from before", "there were codes"],
        "damaged": ["it ends early", "it ends early"],
    }
    rows = [{"name": "x", "code": code, "reason": each} for code, own in reasons.items() for each in own]
    assert [
        group.summary for group, _ in _grouped(pa.Table.from_pylist(rows), "skipped", "source", "file")
    ] == [
        "byte-identical to another source",
        "too short",
        "various reasons",
        "it ends early",
    ]


def test_text_is_one_bounded_line_that_keeps_both_ends_and_cannot_reorder_its_neighbours():
    assert text("a\nb\u202ec\x1b") == "a b\ufffdc\ufffd"
    long = text("start" + "x" * 10_000 + "end.mp4")
    assert long.startswith("start") and long.endswith("end.mp4") and len(long) < 250
