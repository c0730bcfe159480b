import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from datafactory.report import choosing
from datafactory.report.accounts import _grouped
from datafactory.report.description import text
from datafactory.report.histograms import histogram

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


@given(st.text(), st.lists(st.tuples(st.integers(0, 3), st.text(max_size=3)), min_size=1, max_size=30))
def test_reasons_with_any_text_are_grouped_without_losing_an_item(common, own):
    reasons = [f"{common} {number} {rest}" for number, rest in own] + [f"{common} {n} " for n in (7, 8)]
    groups = list(_grouped(pa.table({"name": reasons, "reason": reasons}), "failed", "source", "file"))
    assert sorted(name for _, table in groups for name in table["name"].to_pylist()) == sorted(reasons)


def test_a_group_of_reasons_keeps_what_they_share():
    reasons = [
        "motion 0.1 is below 0.25",
        "a copy of in/my cat.jpg",
        "motion 0.2 is below 0.25",
        "a copy of in/b.png",
    ]
    groups = _grouped(pa.table({"name": reasons, "reason": reasons}), "skipped", "source", "file")
    assert [reason.summary for reason, _ in groups] == ["motion … is below 0.25", "a copy of …"]


def test_text_is_one_bounded_line_that_keeps_both_ends_and_cannot_reorder_its_neighbours():
    assert text("a\nb\u202ec\x1b") == "a b\ufffdc\ufffd"
    long = text("start" + "x" * 10_000 + "end.mp4")
    assert long.startswith("start") and long.endswith("end.mp4") and len(long) < 250
