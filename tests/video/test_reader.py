import io
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datafactory.errors import BadInput
from datafactory.media.video.reader import VideoReader
from tests.video.clips import damage, make_clip, read_number
from tests.video.decoding.kinds import FRAMES, clip, run_ffmpeg


def numbers(frames):
    return [read_number(frame) for frame in frames]


@pytest.fixture(scope="module")
def reader():
    return VideoReader(clip("h264_open.mp4"))


def test_length_times_and_rate(reader):
    assert (len(reader), reader.height, reader.width, reader.rate) == (FRAMES, 72, 128, pytest.approx(30))
    assert reader.seconds == pytest.approx(np.arange(FRAMES) / 30)


@given(st.lists(st.integers(-FRAMES, FRAMES - 1), max_size=8))
def test_a_batch_comes_in_the_order_asked_with_repeats(reader, picks):
    batch = reader.get_batch(picks)
    assert (batch.shape, batch.dtype) == ((len(picks), 72, 128, 3), np.uint8)
    assert numbers(batch) == [pick % FRAMES for pick in picks]


@given(st.slices(FRAMES))
def test_slices_mean_what_they_do_for_a_list(reader, part):
    assert numbers(reader[part]) == list(range(FRAMES))[part]


def test_numbers_lists_and_arrays_index_it(reader):
    assert read_number(reader[np.int32(-2)]) == FRAMES - 2
    assert numbers(reader[[4, 1]]) == numbers(reader[np.array([4, 1])]) == [4, 1]


def test_iteration_is_not_disturbed_by_reads_in_between_or_by_writes_to_its_frames(reader):
    for number, frame in enumerate(reader):
        assert read_number(frame) == number
        frame[:] = 0
        assert numbers(reader[[number, 3]]) == [number, 3]
    assert number == FRAMES - 1


def test_a_batch_is_never_overwritten_while_any_view_of_it_lives(reader):
    kept = [reader[[number, 0]][0, ::2] for number in range(6)]
    lent = [memoryview(reader[[number, 0]]) for number in range(6)]
    assert numbers(kept) == numbers(np.asarray(view)[0] for view in lent) == list(range(6))


def test_reading_frame_by_frame_never_seeks_back(monkeypatch):
    reader = VideoReader(clip("h264_open.mp4"))
    reader[0]
    monkeypatch.setattr(reader._decoder, "_start_at", lambda key: pytest.fail(f"went back to {key}"))
    assert numbers(reader) == list(range(FRAMES))


@pytest.mark.parametrize(
    ("size", "shape"),
    [({"height": 36}, (36, 64)), ({"width": 64}, (36, 64)), ({"height": 51, "width": 33}, (51, 33))],
)
def test_frames_can_be_resized(size, shape):
    frame = VideoReader(clip("h264.mp4"), **size)[41]
    assert (frame.shape[:2], read_number(frame)) == (shape, 41)


@pytest.mark.parametrize("kind", ["h264.mp4", "h264_open.ts", "vp9.webm", "h264_open.h264"])
def test_a_file_object_can_be_shared_and_stays_open(kind):
    file = io.BytesIO(clip(kind).read_bytes())
    with VideoReader(file) as one, VideoReader(file) as other:
        assert numbers([one[70], other[3], one[71], one[2], other[50]]) == [70, 3, 71, 2, 50]
    assert not file.closed


def test_it_survives_closing_pickling_threads_and_forking(reader):
    reader.close()
    assert read_number(reader[9]) == read_number(pickle.loads(pickle.dumps(reader))[9]) == 9
    with ThreadPoolExecutor(4) as threads:
        assert numbers(threads.map(reader.__getitem__, range(0, FRAMES, 3))) == list(range(0, FRAMES, 3))
    child = multiprocessing.get_context("fork").Process(target=lambda: exit(read_number(reader[61])))
    child.start()
    child.join()
    assert child.exitcode == read_number(reader[61]) == 61


def test_a_damaged_frame_is_an_error_that_names_the_file_and_the_rest_stays_readable(tmp_path):
    reader = VideoReader(damage(make_clip(tmp_path / "broken.mp4", 72, b_frames=0), 30))
    with pytest.raises(BadInput, match=r"broken\.mp4: frame 33 cannot be read.*1\.10 s"):
        reader[33]
    assert numbers(reader[[29, 48]]) == [29, 48]


def test_float_indices_lose_their_fractions_as_in_decord(reader):
    assert numbers(reader.get_batch(np.linspace(0, FRAMES - 1, 4, dtype=np.float32))) == [0, 26, 52, 79]


def test_mistakes_are_named(reader, tmp_path):
    (tmp_path / "empty.mp4").touch()
    for error, message, action in [
        (BadInput, "empty.mp4: is empty", lambda: VideoReader(tmp_path / "empty.mp4")),
        (FileNotFoundError, "gone.mp4", lambda: VideoReader(tmp_path / "gone.mp4")),
        (TypeError, "seekable binary file", lambda: VideoReader(io.StringIO("text"))),
        (ValueError, "height must be", lambda: VideoReader(clip("h264.mp4"), height=0)),
        (IndexError, "frame 80 is out of range", lambda: reader[80]),
        (TypeError, "integer", lambda: reader.get_batch(["1"])),
        (IndexError, "nan is not the number of a frame", lambda: reader.get_batch([np.nan])),
        (TypeError, "mask", lambda: reader[np.ones(FRAMES, bool)]),
        (BadInput, "has no audio", reader.get_audio),
    ]:
        with pytest.raises(error, match=message):
            action()


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "flac"), ("a.ts", "aac")])
def test_audio_is_the_sound_under_the_frames(ffmpeg, tmp_path, name, codec):
    beep = "aevalsrc='sin(2*PI*900*t)*between(t,1.5,1.6)|0':s=48000:d=2.2"
    words = ("-f", "lavfi", "-i", beep, "-c:v", "copy", "-c:a", codec, tmp_path / name)
    run_ffmpeg(ffmpeg, "-i", clip("h264.mp4"), *words)
    reader = VideoReader(io.BytesIO((tmp_path / name).read_bytes()))
    for first, options in [(0, {}), (42, {}), (42, {"sample_rate": 16000, "mono": True})]:
        samples, rate = reader.get_audio(first, 60, **options)
        assert (len(samples), rate, samples.dtype) == (*((1, 16000) if options else (2, 48000)), np.float32)
        assert samples.shape[1] / rate == pytest.approx((60 - first) / 30, abs=0.001)
        loud = np.flatnonzero(np.abs(samples[0]) > 0.3) / rate + first / 30
        assert loud[[0, -1]] == pytest.approx([1.5, 1.6], abs=0.003)
    silence, rate = reader.get_audio(-5)
    assert (silence.any(), silence.shape[1] / rate) == (False, pytest.approx(5 / 30, abs=0.002))
