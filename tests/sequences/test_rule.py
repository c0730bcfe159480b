"""`align` against a statement of the rule that looks at every row for every pivot row."""

import math
import statistics

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from datafactory.sequences import align
from tests.sequences.helpers import rows

EPSILON = 1e-5
REDUCERS = {
    "mean": lambda values, weights: statistics.fmean(values),
    "weighted_mean": statistics.fmean,
    "max": lambda values, weights: max(values),
    "min": lambda values, weights: min(values),
    "std": lambda values, weights: statistics.pstdev(values),
    "first": lambda values, weights: values[0],
    "last": lambda values, weights: values[-1],
}

times = st.builds(
    lambda half, nudge: half / 2 + nudge, st.integers(-2, 8), st.sampled_from([0, 0, 4e-6, 3e-5])
)
spans = st.tuples(times, times).map(sorted)
finite = st.integers(-9, 9)
numbers = finite | st.sampled_from([math.nan, math.inf, -math.inf, 0.5, 1, 2])


@st.composite
def sequences(draw, values=finite):
    intervals = draw(st.lists(spans, min_size=1, max_size=9))
    if draw(st.booleans()):  # in order, as most files are
        intervals = list(zip(*map(sorted, zip(*intervals, strict=True)), strict=True))
    return rows(intervals, [[draw(values), draw(values)] for _ in intervals], float)


def under(window, sequence):
    """(row, clipped interval) for each row that overlaps the window, in order of start."""
    ordered = sorted(enumerate(sequence["intervals"].tolist()), key=lambda pair: pair[1][0])
    clipped = [(row, [max(start, window[0]), min(end, window[1])]) for row, (start, end) in ordered]
    return [(row, span) for row, span in clipped if span[1] - span[0] > EPSILON]


def usable(sequence):
    return {k: span for k, span in enumerate(sequence["intervals"].tolist()) if span[1] - span[0] >= EPSILON}


def collapsed(window, frames, reducers):
    vector, has_data = [], False
    for name in reducers:
        for column in frames["features"].T.tolist():
            found = [
                (column[row], b - a) for row, (a, b) in under(window, frames) if math.isfinite(column[row])
            ]
            vector.append(REDUCERS[name](*zip(*found, strict=True)) if found else 0)
            has_data |= bool(found)
    return vector, has_data


@given(sequences(), sequences())
def test_without_collapse_each_pivot_row_gets_exactly_the_rows_that_overlap_it(pivot, frames):
    aligned = align({"pivot": {"v": pivot}, "frames": {"v": frames}}, "pivot", collapse=[])
    assert list(aligned["frames"]) == list(aligned["pivot"]) == [f"v[{k}]" for k in usable(pivot)]
    for k, window in usable(pivot).items():
        entry, expected = aligned["frames"][f"v[{k}]"], under(window, frames)
        assert entry.intervals.tolist() == [span for _, span in expected]
        assert entry.features.tolist() == [frames["features"][row].tolist() for row, _ in expected]
        assert aligned["pivot"][f"v[{k}]"].features.tolist() == [pivot["features"][k].tolist()]
    assert aligned.coverage["frames"].covered == sum(bool(under(w, frames)) for w in usable(pivot).values())


@given(sequences(), sequences(numbers), sequences(), st.permutations(list(REDUCERS)))
def test_every_segment_has_one_collapsed_row_for_each_pivot_row_that_overlaps_it(
    pivot, frames, labels, reducers
):
    modalities = {"pivot": {"v": pivot}, "frames": {"v": frames}}
    aligned = align(modalities, "pivot", labels={"v": labels}, collapse=reducers)
    kept = {k: under(window, pivot) for k, window in usable(labels).items() if under(window, pivot)}
    assert list(aligned["frames"]) == [f"v[{k}]" for k in kept]
    listed = [item.row for item in aligned.dropped if item.modality == "labels" and item.row is not None]
    assert sorted([*kept, *listed]) == list(range(len(labels["intervals"])))
    for k, members in kept.items():
        expected = [collapsed(pivot["intervals"][row], frames, reducers) for row, _ in members]
        entry = aligned["frames"][f"v[{k}]"]
        np.testing.assert_allclose(entry.features, [vector for vector, _ in expected], atol=1e-9)
        assert entry.mask.tolist() == [has_data for _, has_data in expected]
        assert aligned["pivot"][f"v[{k}]"].intervals.tolist() == [span for _, span in members]
        assert aligned["labels"][f"v[{k}]"].features.tolist() == [labels["features"][k].tolist()]
    assert aligned.coverage["frames"].non_finite == sum(not math.isfinite(x) for x in frames["features"].flat)


@given(sequences(), sequences(), sequences())
def test_uncollapsed_rows_go_straight_to_the_labels_once_each(pivot, frames, labels):
    aligned = align(
        {"pivot": {"v": pivot}, "frames": {"v": frames}}, "pivot", labels={"v": labels}, collapse=[]
    )
    for k, window in usable(labels).items():
        if under(window, pivot):
            entry, expected = aligned["frames"][f"v[{k}]"], under(window, frames)
            assert entry.intervals.tolist() == [span for _, span in expected]
            assert entry.features.tolist() == [frames["features"][row].tolist() for row, _ in expected]
    steps = [span for window in usable(labels).values() for _, span in under(window, pivot)]
    assert aligned.coverage["frames"].covered == sum(bool(under(span, frames)) for span in steps)


@given(sequences(numbers), sequences())
def test_with_no_pivot_each_label_gets_one_collapsed_row(frames, labels):
    aligned = align({"frames": {"v": frames}}, labels={"v": labels}, collapse=list(REDUCERS))
    assert list(aligned["frames"]) == [f"v[{k}]" for k in usable(labels)]
    for k, window in usable(labels).items():
        vector, has_data = collapsed(window, frames, REDUCERS)
        np.testing.assert_allclose(aligned["frames"][f"v[{k}]"].features, [vector], atol=1e-9)
        assert aligned["frames"][f"v[{k}]"].mask.tolist() == [has_data]
