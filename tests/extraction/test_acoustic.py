import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from datafactory.formats.csd.entries import Entry
from datafactory.kinds.sequences.extraction.acoustic import acoustic_rows
from datafactory.kinds.sequences.extraction.pieces import Pieces, Rows
from datafactory.kinds.sequences.tracks import Rule, make_track
from datafactory.storage.blobs import Blobs
from tests.extraction.talks import ENERGY, PITCH, RATE, VOICING, exact_clip, run, tone, whole_clip


def test_pitch_energy_and_bands_are_those_of_the_signal(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, RATE)
    rows = acoustic_rows(
        exact_clip(tmp_path / "a.nut", np.r_[tone(100, 1), np.zeros(RATE), tone(440, 1), noise]), 40
    )
    np.testing.assert_allclose(rows.intervals[[0, -1]], [[0, 0.01], [3.99, 4]])
    low, silent, high, noisy = rows.features.reshape(4, 100, 43)[:, 5:-5]
    np.testing.assert_allclose(low[:, PITCH], 100, atol=0.5)
    np.testing.assert_allclose(high[:, PITCH], 440, atol=0.5)
    assert np.isnan(silent[:, PITCH]).all() and np.isnan(noisy[:, PITCH]).all()
    assert high[:, VOICING].min() > 0.99 and not np.nan_to_num(silent).any()
    np.testing.assert_allclose(high[:, ENERGY], np.log(400 * (0.3 * 32768) ** 2 / 2), atol=0.01)
    centres = np.linspace(*(1127 * np.log1p(np.array([20, 8000]) / 700)), 42)[1:-1]
    assert set(high[:, :40].argmax(axis=1)) == {np.abs(centres - 1127 * np.log1p(440 / 700)).argmin()}


def test_a_row_is_centred_on_its_interval(tmp_path):
    samples = np.zeros(2 * RATE)
    samples[round(0.505 * RATE)] = 1
    samples[RATE : RATE * 3 // 2] = tone(200, 0.5)
    rows = acoustic_rows(exact_clip(tmp_path / "a.nut", samples), 40)
    assert np.flatnonzero(rows.features[:90, ENERGY]).tolist() == [49, 50, 51]
    assert rows.intervals[rows.features[:, VOICING] > 0].mean() == pytest.approx(1.25, abs=0.003)


def test_pieces_give_the_rows_that_the_whole_gives(tmp_path):
    seconds = np.arange(3 * RATE) / RATE
    clip = exact_clip(
        tmp_path / "a.nut", 0.1 * (1 + seconds) * np.sin(2 * np.pi * (100 + 30 * seconds) * seconds)
    )
    whole = acoustic_rows(clip, 40)
    parts = [
        acoustic_rows(replace(clip, start_seconds=a, end_seconds=b), 40) for a, b in [(0, 1.234), (1.234, 3)]
    ]
    np.testing.assert_array_equal(np.concatenate([part.intervals for part in parts]), whole.intervals)
    np.testing.assert_allclose(np.concatenate([part.features for part in parts]), whole.features, atol=0.01)


def stored(tmp_path, count, rows):
    """`count` pieces of `rows` rows at 100 Hz, with some values missing."""
    blobs, random, parts = Blobs(tmp_path / "blobs", tmp_path), np.random.default_rng(0), []
    for number in range(count):
        features = random.normal(size=(rows, 43)).astype(np.float32)
        features[random.random(rows) < 0.3, PITCH] = np.nan
        parts.append(Rows.of((np.arange(rows)[:, None] + number * rows + [0, 1]) / 100, features))
    kept = [part.keep(blobs) for part in parts]
    spans = [(each.start_seconds, each.end_seconds) for each in kept]
    return Pieces([blobs.path(each.blobs[0]) for each in kept], spans), parts


def spread(intervals, features):
    return features.max(axis=0) - features.min(axis=0)


@pytest.mark.parametrize("reducers", [("mean", "std"), (spread,)])
def test_collapsing_piece_by_piece_equals_collapsing_the_whole(tmp_path, reducers):
    pieces, parts = stored(tmp_path, 5, 100)
    random = np.random.default_rng(1)
    steps = random.uniform(-1, 6, (60, 1)) + random.exponential(0.5, (60, 1)) * [0, 1]
    whole = Entry(
        *(np.concatenate([getattr(part, name) for part in parts]) for name in ("intervals", "features"))
    )
    found, expected = pieces.track(steps, Rule(reducers)), make_track(whole, steps, Rule(reducers))
    assert found.facts == expected.facts and 0 < found.facts.covered < 60
    for name in ("intervals", "features", "mask"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-6)


def test_collapsing_ten_times_the_recording_takes_no_more_memory(tmp_path):
    peaks = []
    for count in (3, 30):
        pieces, _ = stored(tmp_path, count, 3000)
        steps = np.arange(0.5, 30 * count - 1)[:, None] + [0, 1]
        tracemalloc.start()
        track = pieces.track(steps, Rule(("mean",)))
        peaks.append(tracemalloc.get_traced_memory()[1] - track.features.nbytes)
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize("suffix", [".mkv", ".mp4"])
def test_a_video_is_silent_after_its_sound_has_ended(tmp_path, ffmpeg, suffix):
    inputs = "-f lavfi -i color=black:16x16:r=1:d=200 -f lavfi -i sine=d=2"
    run(ffmpeg, f"{inputs} -g 10 -c:a aac a{suffix}", tmp_path)
    clip = whole_clip(tmp_path / f"a{suffix}")
    assert clip.audio(RATE, 1, 1.5).std() > 0.05 and clip.audio(RATE, 150, 151).tolist() == [0] * RATE
