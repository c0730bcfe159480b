import copy
import tracemalloc

import numpy as np
import pytest

from datafactory.errors import BadInput, ConfigError
from datafactory.sequences import Sequence, align, read_csd, write_csd
from tests.sequences.helpers import rows, words

NAN, INF = np.nan, np.inf
HALVES = [[0, 0.5], [0.5, 1]]


def one_word(frames, **options):
    return align({"words": {"v": words("a")}, "x": {"v": frames}}, "words", **options)["x"]["v[0]"]


def test_dropping_a_video_spares_those_whose_id_starts_the_same():
    spoken = {video: words("a") for video in ("25522", "255224", "255226")}
    aligned = align({"words": spoken, "x": {v: rows([[0, 1]], [1]) for v in ("255224", "255226")}}, "words")
    assert list(aligned["words"]) == ["255224[0]", "255226[0]"]
    assert [(item.video_id, item.reason) for item in aligned.dropped] == [
        ("25522", "the video is missing from x")
    ]


def test_a_word_whose_frames_lie_outside_a_label_stays_in_step():
    modalities = {"words": {"v": words("a", "b")}, "x": {"v": rows([[0, 0.2], [1, 2]], [1, 2])}}
    entry = align(modalities, "words", labels={"v": rows([[0.5, 2]], [7])})["x"]["v[0]"]
    assert entry.features.tolist() == [[1], [2]]
    assert entry.intervals.tolist() == [[0.5, 1], [1, 2]]


@pytest.mark.parametrize(
    ("policy", "expected"), [("skip", [2, 4, 0]), ("zero", [1, 2, 0]), ("propagate", [NAN, -INF, NAN])]
)
def test_non_finite_values_follow_the_policy_and_the_input_is_unchanged(policy, expected):
    frames = rows(HALVES, [[NAN, 4, INF], [2, -INF, -INF]])
    before = copy.deepcopy(frames)
    np.testing.assert_array_equal(one_word(frames, non_finite=policy).features, [expected])
    np.testing.assert_array_equal(frames["features"], before["features"])


def test_fail_names_the_video_and_the_row():
    with pytest.raises(BadInput, match="x, video v: row 1 has -inf in column 0"):
        one_word(rows(HALVES, [1, -INF]), non_finite="fail")


def test_a_label_that_is_not_finite_is_left_out_and_never_becomes_zero():
    labels = {"v": rows([[0, 1], [1, 2]], [[1, NAN], [2, 3]])}
    aligned = align({"words": {"v": words("a", "b")}}, "words", labels=labels)
    assert list(aligned["labels"]) == ["v[1]"]
    assert [(item.row, item.reason) for item in aligned.dropped] == [
        (0, "its value is missing or not finite")
    ]


@pytest.mark.parametrize(
    ("span", "message"),
    [
        ([2, 1], "ends before it starts"),
        ([NAN, 1], "has a time that is not"),
        ([0, INF], "has a time that is not"),
    ],
)
def test_bad_times_name_the_video_and_the_row(span, message):
    with pytest.raises(BadInput, match=f"x, video v: row 1 {message}"):
        one_word(rows([[0, 1], span], [1, 2]))


def test_a_width_that_changes_names_the_odd_video():
    frames = {"a": rows([[0, 1]], [[1, 2, 3]]), "b": rows([[0, 1]], [[1, 2]]), "c": rows([[0, 1]], [[1, 2]])}
    with pytest.raises(BadInput, match=r"x, video a: from row 0 it has numbers of width 3, but video b .* 2"):
        align({"words": dict.fromkeys("abc", words("w")), "x": frames}, "words")


def test_dimension_names_follow_the_reducers_and_spare_the_pivot():
    def count(intervals, features):
        return len(features)

    frames = Sequence({"v": rows(HALVES, [[1, 8], [3, 2]])}, {"dimension names": ["F0", "VUV"]})
    aligned = align({"p": {"v": rows([[0, 1]], [5])}, "x": frames}, "p", collapse=("mean", "max", count))
    assert aligned["x"]["v[0]"].features.tolist() == [[2, 5, 3, 8, 2]]
    assert aligned["x"].metadata["dimension names"] == ["F0_mean", "VUV_mean", "F0_max", "VUV_max", "count_0"]
    assert aligned["p"]["v[0]"].features.tolist() == [[5]]


def test_a_function_gets_clipped_intervals_and_no_row_that_is_skipped():
    frames = rows([[-1, 0.25], [0.25, 0.5], [0.5, 9]], [[1, 1], [NAN, 2], [3, 3]])
    entry = one_word(frames, collapse=lambda intervals, features: [*intervals.flat, features.sum()])
    assert entry.features.tolist() == [[0, 0.25, 0.5, 1, 8]]


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda i, f: 1 / 0, "raised ZeroDivisionError"), (lambda i, f: f, "must return one")],
)
def test_a_failing_function_is_named_with_its_row_and_cause(function, message):
    with pytest.raises(BadInput, match=f"x, video v: collapse function <lambda> at pivot row 0 {message}"):
        one_word(rows(HALVES, [1, 2]), collapse=function)


@pytest.mark.parametrize(("collapse", "token"), [(["mean", "std"], "é b"), ("first", "é"), ("last", "b")])
def test_text_is_joined_or_picked_but_never_averaged(collapse, token):
    entry = one_word(rows(HALVES, ["é", "b"], str), collapse=collapse)
    assert entry.features.tolist() == [[token.encode()]]


@pytest.mark.parametrize("collapse", ["mean", ["max", lambda intervals, features: [1, 2, 3]], []])
def test_a_video_with_no_rows_or_none_in_time_is_masked_at_the_width_and_type_of_the_rest(collapse):
    frames = {"a": rows([], []), "b": rows([[0, 1]], [[1, 2]]), "c": rows([[5, 6]], [[1, 2]])}
    aligned = align({"words": dict.fromkeys("abc", words("w")), "x": frames}, "words", collapse=collapse)["x"]
    full = aligned["b[0]"].features
    for empty in (aligned["a[0]"], aligned["c[0]"]):
        assert (empty.features.shape[1], empty.features.dtype) == (full.shape[1], full.dtype)
        assert not empty.mask.any()
        assert not empty.features.any()


@pytest.mark.parametrize(
    ("given", "result"), [("f4", "f4"), ("f8", "f8"), ("u1", "f8"), ("f2", "f4"), (">f4", "f4")]
)
def test_a_mean_keeps_floats_as_they_are_and_widens_integers(given, result):
    features = one_word(rows(HALVES, [255, 254], given)).features
    assert (features.dtype, features.tolist()) == (np.dtype(result), [[254.5]])


def test_rows_with_more_axes_keep_them():
    landmarks = np.arange(12).reshape(2, 3, 2)
    np.testing.assert_array_equal(one_word(rows(HALVES, landmarks)).features, [landmarks.mean(axis=0)])


def test_a_float32_label_does_not_pick_up_a_word_that_it_only_touches():
    spoken = {"words": {"v": rows([[999.5, 1000.1], [1000.1, 1001]], [b"before", b"in"], "S")}}
    labels = {"v": {"intervals": np.float32([[1000.1, 1001]]), "features": np.ones((1, 1))}}
    assert align(spoken, "words", labels=labels)["words"]["v[0]"].features.tolist() == [[b"in"]]
    like_the_sdk = align(spoken, "words", labels=labels, tolerance_seconds=1e-5)
    assert like_the_sdk["words"]["v[0]"].features.tolist() == [[b"before"], [b"in"]]


def test_an_aligned_export_can_be_aligned_again_and_keeps_its_numbers_and_gaps(tmp_path):
    spoken = rows([[0, 1], [1, 1], *([i, i + 1] for i in range(1, 12))], [b"w"] * 13, "S")
    first = align({"words": {"v": spoken}, "x": {"v": rows([[0, 1], [10, 11]], [1, 2])}}, "words")
    for name in first:
        write_csd(tmp_path / f"{name}.csd", first[name])
    for again in (first, {name: read_csd(tmp_path / f"{name}.csd") for name in first}):
        second = align(again, "words")["x"]
        assert list(second) == [f"v[{k}]" for k in (0, *range(2, 13))]
        assert {key: e.features.item() for key, e in second.items() if e.mask[0]} == {"v[0]": 1, "v[11]": 2}


def test_one_row_that_spans_the_video_does_not_make_the_search_quadratic():
    starts = np.arange(30_000) / 10
    frames = rows([[0, 3000], *zip(starts, starts + 0.1, strict=True)], np.ones(30_001))
    tracemalloc.start()
    aligned = align({"words": {"v": words(*"w" * 3000)}, "x": {"v": frames}}, "words")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert aligned.coverage["x"].covered == 3000
    assert peak < 20e6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pivot": "word"}, "pivot names 'word', but the modalities are words"),
        ({}, "nothing to align to"),
        ({"pivot": "words", "collapse": "median"}, "Cannot collapse by 'median'"),
        ({"pivot": "words", "collapse": {"face": "max"}}, "collapse names 'face'"),
        ({"pivot": "words", "non_finite": "drop"}, "non_finite is 'drop'"),
    ],
)
def test_a_wrong_argument_is_explained(options, message):
    with pytest.raises(ConfigError, match=message):
        align({"words": {"v": words("a")}}, **options)


def test_sequences_with_no_video_in_common_are_refused_with_examples():
    with pytest.raises(BadInput, match=r"words has v; x has v\.mp4"):
        align({"words": {"v": words("a")}, "x": {"v.mp4": rows([[0, 1]], [1])}}, "words")
