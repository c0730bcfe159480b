from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datafactory.media.video.index import index_video
from datafactory.media.video.selection import select_frames, stored_size
from tests.video.decoding.kinds import clip

INDEX = index_video(clip("h264.mp4"))


def select(seconds, fps=15):
    return select_frames(replace(INDEX, seconds=np.array(seconds, float)), fps)


@pytest.mark.parametrize(("rate", "stride"), [(60, 4), (59.94, 4), (30, 2), (29.97, 2), (30.5, 2), (15, 1)])
def test_a_multiple_of_fps_keeps_every_kth_frame_even_with_millisecond_timestamps(rate, stride):
    selection = select(np.round(np.arange(1003) / rate, 3))
    assert selection.positions.tolist() == [number * stride for number in range(1003 // stride)]
    assert selection.stride == stride
    assert (selection.rate, selection.stored_rate) == pytest.approx((rate, rate / stride), rel=1e-4)


def test_a_slow_video_keeps_every_frame_and_its_real_rate():
    selection = select(np.arange(50) / 12.5)
    assert (selection.positions.tolist(), selection.stored_rate) == (list(range(50)), pytest.approx(12.5))


@pytest.mark.parametrize("rate", [24, 25, 50, 31])
def test_other_rates_keep_the_frame_nearest_each_tick(rate):
    selection = select(np.arange(10 * rate) / rate)
    assert selection.positions.tolist() == [round(tick * rate / 15) for tick in range(150)]
    assert (selection.stride, selection.stored_rate) == (None, 15)


def test_a_rate_that_only_averages_a_multiple_is_not_steady():
    assert select(np.cumsum([0] + [1 / 20] * 100 + [1 / 60] * 100)).stride is None


def test_a_single_frame_is_kept():
    assert select([0]).positions.tolist() == [0]


@given(st.lists(st.integers(1, 400), min_size=1, max_size=60), st.sampled_from([1, 7.5, 15, 30]))
def test_picking_by_time_agrees_with_brute_force_and_never_repeats(milliseconds, fps):
    times = np.cumsum([0, 2000, 1, 1, 1, *milliseconds, 3000, 1, 1, 1])
    ticks = np.arange(times[-1] * fps // 1000 + 1)
    nearest = np.abs(times * fps - ticks[:, None] * 1000).argmin(axis=1)
    assert select(times / 1000, fps).positions.tolist() == sorted(set(nearest))


@pytest.mark.parametrize(
    ("size", "stored"), [((720, 1280), (384, 683)), ((1280, 720), (683, 384)), ((50, 50), (384, 384))]
)
def test_the_short_edge_is_set_and_the_long_edge_rounded(size, stored):
    assert stored_size(replace(INDEX, height=size[0], width=size[1]), 384) == stored
