"""Telling recordings from one fixed camera apart, from arrays alone."""

from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datafactory.catalog.duplicates import recordings
from datafactory.catalog.duplicates.index import Index
from datafactory.catalog.duplicates.recordings import same_recordings
from datafactory.media.thumbnails import frame_thumbnails
from tests.curation.scenes import ACTIONS, cropped, pan, recording, robot, speaker, traffic, watermarked


def thumbnails(pictures):
    return np.concatenate(list(frame_thumbnails(map(np.asarray, pictures), 32)))


@cache
def take(action, number, seconds=4, rate=15):
    return thumbnails(recording(action, number, seconds, rate))


def copies(videos, rates=None, same_scenes=True):
    """By default every video is said to show the scene of every other, which is the worst case."""
    count = len(videos)
    pairs = [(a, b) for a in range(count) for b in range(count) if a != b and same_scenes]
    return same_recordings([partial(np.asarray, each) for each in videos], rates or [15] * count, pairs)


@pytest.mark.exhaustive
def test_copies_are_found_among_many_takes_with_a_few_comparisons_for_each(monkeypatch):
    compared, align = [], recordings.align
    monkeypatch.setattr(recordings, "align", lambda *given: compared.append(1) or align(*given))
    edited = [thumbnails(map(edit, recording(robot, at))) for at, edit in enumerate([cropped, watermarked])]
    videos = [*(take(robot, number) for number in range(80)), *edited]
    assert copies(videos, same_scenes=False) == [(0, 80), (1, 81), (80, 0), (81, 1)]
    assert len(compared) <= 12 * len(videos)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(ACTIONS), st.integers(0, 3), st.integers(0, 100), st.sampled_from([4, 5, 6]))
@pytest.mark.exhaustive
def test_a_part_at_another_frame_rate_is_in_its_own_take_and_no_other(action, number, start, stride):
    takes = [take(action, each, 5, 60) for each in range(4)]
    found = copies([*(each[::4] for each in takes), takes[number][start::stride]], [15] * 4 + [60 / stride])
    assert (4, number) in found and set(found) <= {(4, number), (number, 4)}


def test_a_copy_that_was_cut_and_joined_is_in_its_original_but_does_not_hold_it():
    whole = take(speaker, 0, 40)
    assert copies([whole, np.concatenate([whole[400:520], whole[50:170]]), take(speaker, 1, 40)]) == [(1, 0)]


@pytest.mark.parametrize("same_scenes", [True, False])
def test_a_shared_opening_links_nothing(same_scenes):
    opening = thumbnails(pan(9, 60, 2))
    videos = [np.concatenate([opening, take(speaker, number, 8)]) for number in range(3)]
    assert copies(videos, same_scenes=same_scenes) == []


def test_a_shared_opening_before_different_stills_links_nothing():
    opening = thumbnails(pan(9, 60, 2))
    videos = [np.concatenate([opening, thumbnails(pan(seed, 180, 0))]) for seed in range(2)]
    assert copies(videos, same_scenes=False) == []


def test_an_empty_road_does_not_join_the_recordings_in_which_cars_pass():
    empty = np.median(take(traffic, 0, 20), axis=0, keepdims=True).astype(np.uint8).repeat(30, axis=0)
    busy = [np.concatenate([empty, take(traffic, number)]) for number in range(4)]
    assert copies([empty, empty, *busy]) == [(0, 1), (1, 0)]
    assert copies([empty, busy[0]]) == [(0, 1)]
    assert copies([empty, take(speaker, 0)]) == []


@pytest.mark.parametrize("frames", [1, 2, 3, 5])
@pytest.mark.parametrize("rate", [0.01, 15, 240])
def test_the_briefest_videos_are_copies_of_themselves(frames, rate):
    video = take(robot, 0)[: 6 * frames : 6]
    assert copies([video, video], [rate, rate]) == [(0, 1), (1, 0)]


def test_a_long_recording_does_not_hide_other_sources_behind_its_own_moments():
    vectors = np.float32([[1, 0]] * 100 + [[0.8, 0.6], [0, 1]])
    found, nearness = Index(vectors, np.array([0] * 100 + [1, 2]), lambda: None).nearest(np.array([5]), 4)
    assert found[0, :2].tolist() == [100, 101]
    assert nearness[0] == pytest.approx([0.8, 0, -1, -1])


def test_frames_lose_the_bars_that_they_have_at_the_time():
    plain = np.stack([np.asarray(each) for each in pan(0, 256)])
    boxed = np.pad(plain[128:, ::2], [(0, 0), (36, 36), (0, 0)])
    assert np.abs(thumbnails([*plain[:128], *boxed]).astype(int) - thumbnails(plain)).mean() < 3
