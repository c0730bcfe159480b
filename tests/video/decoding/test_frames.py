import random
import shutil
import struct

import av
import numpy as np
import pytest

from datafactory.errors import BadInput
from datafactory.media.video.bitstream import DISPOSABLE
from datafactory.media.video.frames import Damaged, FrameDecoder
from datafactory.media.video.index import index_video
from datafactory.media.video.selection import select_frames
from tests.video.clips import damage, make_clip, packet_spans, read_number
from tests.video.decoding.kinds import (
    FRAMES,
    KINDS,
    checksum,
    checksums,
    clip,
    jpegs,
    plain_checksums,
    run_ffmpeg,
)


def numbers(path, positions=None):
    return [None if isinstance(item, Damaged) else read_number(item) for item in jpegs(path, positions)]


def assert_any_slice_agrees(path, expected):
    index, chance = index_video(path), random.Random(0)
    assert checksums(path, index, range(len(index))) == expected
    for start in chance.sample(range(len(index)), 8):
        positions = range(start, len(index), chance.randint(1, 4))
        assert checksums(path, index, positions) == [expected[position] for position in positions]


@pytest.mark.parametrize("kind", KINDS)
def test_each_frame_shows_its_own_number(kind):
    assert numbers(clip(kind)) == list(range(FRAMES))


@pytest.mark.parametrize("kind", KINDS)
def test_seeking_and_skipping_change_no_pixel(kind):
    expected, chance = plain_checksums(clip(kind)), random.Random(0)
    decoder = FrameDecoder(clip(kind), index_video(clip(kind)))
    for start in chance.sample(range(FRAMES), 25):
        positions = np.arange(start, FRAMES, chance.randint(1, 9))[: chance.randint(1, 5)]
        assert [checksum(frame) for frame in decoder.frames(positions)] == [expected[at] for at in positions]


@pytest.mark.parametrize("kind", ["h264.mp4", "h264_open.ts", "hevc_open.mp4", "mpeg2.mpg"])
def test_frames_that_nothing_leans_on_are_recognised(kind):
    assert (index_video(clip(kind)).packet_flags & DISPOSABLE > 0).mean() > 0.4


@pytest.mark.parametrize("kind", ["h264.mp4", "h264_open.ts", "h264_open.mkv", "h264.flv", "mpeg4.avi"])
def test_reading_the_end_does_not_go_through_the_start(kind):
    decoder, read = FrameDecoder(clip(kind), index_video(clip(kind))), []
    original = decoder._reader.read
    decoder._reader.read = lambda: read.append(1) or original()
    list(decoder.frames(np.array([FRAMES - 1])))
    assert 0 < len(read) < 24


def test_damage_spoils_the_rest_of_its_group_and_nothing_else(tmp_path):
    path = damage(make_clip(tmp_path / "a.mp4", 72, b_frames=0), 30)
    assert numbers(path) == [*range(30), *[None] * 18, *range(48, 72)]


def test_a_damaged_first_keyframe_does_not_shorten_the_video(tmp_path):
    path = damage(make_clip(tmp_path / "a.mp4", 48), 0)
    assert numbers(path) == [*[None] * 24, *range(24, 48)]


def test_frames_shown_before_a_concealed_one_that_they_lean_on_are_damaged(tmp_path):
    path = make_clip(tmp_path / "a.mp4", 48, options={"slices": "2"})
    offset, _ = packet_spans(path)[5]  # Frame 8, from which 5 to 7 are predicted.
    data = bytearray(path.read_bytes())
    second_slice = offset + 4 + int.from_bytes(data[offset : offset + 4])
    data[second_slice + 4] = 12  # Now it is filler.
    path.write_bytes(data)
    assert numbers(path) == [*range(5), *[None] * 19, *range(24, 48)]
    assert numbers(path, [5]) == [None]


@pytest.mark.parametrize(
    "kind",
    [
        *("h264.mp4", "h264_open.mp4", "h264_open.mkv", "h264_open.ts", "h264.flv", "h264.avi"),
        *("hevc_open.mp4", "hevc_open.ts", "vp8.webm", "vp9.webm", "av1.mp4", "mpeg2.m2ts", "mpeg2.mpg"),
        *("mpeg4.avi", "prores.mov"),
    ],
)
@pytest.mark.parametrize("fill", ["zeros", "noise"])
def test_an_overwritten_stretch_gives_right_frames_or_damaged_ones_from_any_start(kind, fill, tmp_path):
    spans, data = packet_spans(clip(kind)), bytearray(clip(kind).read_bytes())
    offsets = [offset for offset, _ in spans[28:] if offset is not None]
    start = offsets[0] + 20
    length = 2100 if kind.endswith(".mpg") else max(offsets[3] - start, 600)
    data[start : start + length] = bytes(length) if fill == "zeros" else random.Random(0).randbytes(length)
    (path := tmp_path / kind).write_bytes(data)
    index = index_video(path)
    found, expected = checksums(path, index, range(len(index))), plain_checksums(clip(kind))
    assert None in found
    assert all(ours in (None, true) for ours, true in zip(found, expected, strict=True))
    assert found[:16] == expected[:16]
    assert found[-1] == expected[-1]
    assert_any_slice_agrees(path, found)


@pytest.mark.parametrize("kind", ["h264.mp4", "h264_open.mkv", "vp9.webm", "h264.flv"])
def test_a_download_that_left_zeros_in_place_of_its_end_is_not_a_shorter_video(kind, tmp_path):
    data, spans = bytearray(clip(kind).read_bytes()), packet_spans(clip(kind))
    start, end = spans[55][0] + 20, sum(spans[-1])
    data[start:end] = bytes(end - start)
    (path := tmp_path / kind).write_bytes(data)
    found = numbers(path)
    assert (found[:45], found[60:FRAMES]) == (list(range(45)), [None] * 20)


def test_a_fragmented_mp4_that_lost_a_fragments_header_is_refused(tmp_path):
    data = bytearray(clip("h264_fragments.mp4").read_bytes())
    at = data.rindex(b"moof") - 4
    data[at : at + 64] = bytes(64)
    (path := tmp_path / "a.mp4").write_bytes(data)
    with pytest.raises(BadInput, match=f"damaged at byte {at:,}"):
        index_video(path)


@pytest.mark.parametrize("kind", ["h264_open.ts", "hevc_open.ts", "mpeg2.m2ts", "h264_open.h264"])
def test_a_recording_that_stops_inside_a_frame_stores_only_whole_frames(kind, tmp_path):
    offset, size = packet_spans(clip(kind))[48 if kind.startswith("h264") else 46]
    (path := tmp_path / kind).write_bytes(clip(kind).read_bytes()[: offset + size * 2 // 3])
    index = index_video(path)
    stored = checksums(path, index, select_frames(index, 30).positions)
    assert len(stored) > 40
    assert set(stored) <= set(plain_checksums(clip(kind)))


def test_a_recording_that_starts_inside_a_group_begins_at_its_first_whole_frame(tmp_path):
    offset, _ = packet_spans(clip("h264_open.ts"))[10]
    (path := tmp_path / "late.ts").write_bytes(clip("h264_open.ts").read_bytes()[offset:])
    assert numbers(path) == list(range(24, FRAMES))


def test_recordings_joined_end_to_end_play_one_after_the_other(tmp_path):
    parts = [make_clip(tmp_path / f"{first}.ts", 30, first=first) for first in (0, 30, 60)]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert numbers(path) == list(range(90))
    assert numbers(path, [70, 71]) == [70, 71]
    assert index_video(path).seconds == pytest.approx(np.arange(90) / 30)


def test_an_edit_list_with_cuts_and_a_repeat_is_followed(tmp_path):
    data = bytearray(clip("h264.mp4").read_bytes())
    at = data.rindex(b"elst") - 4
    (delay,) = struct.unpack_from(">I", data, at + 20)
    edits = [struct.pack(">III", 500, delay + first * 512, 1 << 16) for first in (5, 55, 5)]
    data[at + 12 : at + 28] = struct.pack(">I", 3) + b"".join(edits)
    for box in (b"moov", b"trak", b"edts", b"elst"):
        at = data.rindex(box) - 4
        struct.pack_into(">I", data, at, int.from_bytes(data[at : at + 4]) + 24)
    (path := tmp_path / "edited.mp4").write_bytes(data)
    assert numbers(path) == [*range(5, 20), *range(55, 70), *range(5, 20)]
    assert_any_slice_agrees(path, plain_checksums(path))


def test_b_frames_muxed_without_display_times_come_in_display_order(tmp_path):
    with av.open(clip("h264.mp4")) as source, av.open(tmp_path / "a.mp4", "w") as target:
        track = target.add_stream_from_template(source.streams.video[0])
        for number, packet in enumerate(packet for packet in source.demux() if packet.size):
            packet.stream, packet.pts, packet.dts = track, number * 512, number * 512
            target.mux(packet)
    assert numbers(tmp_path / "a.mp4") == list(range(FRAMES))


def test_settings_that_change_in_mid_stream_are_known_after_a_seek(tmp_path):
    parts = [
        make_clip(tmp_path / "a.h264", 48, b_frames=0),
        make_clip(tmp_path / "b.h264", 72, first=48, size=(256, 144), b_frames=0, options={"coder": "0"}),
    ]
    data = b""
    for part in parts:  # Keep each part's parameter sets at its first keyframe only.
        units = part.read_bytes().replace(b"\0\0\0\1", b"\0\0\1").split(b"\0\0\1")[1:]
        data += b"".join(b"\0\0\0\1" + u for at, u in enumerate(units) if at < 2 or u[0] & 31 not in (7, 8))
    (path := tmp_path / "joined.h264").write_bytes(data)
    decoder, expected = FrameDecoder(path, index_video(path)), plain_checksums(path)
    for position in (100, 30, 75, 5):
        assert [checksum(frame) for frame in decoder.frames(np.array([position]))] == [expected[position]]


def test_a_cut_made_by_stream_copy_hides_its_pre_roll(ffmpeg, tmp_path):
    run_ffmpeg(ffmpeg, "-ss", 1, "-i", clip("h264_open.mp4"), "-c", "copy", tmp_path / "cut.mp4")
    assert numbers(tmp_path / "cut.mp4") == list(range(30, FRAMES))


def test_a_file_replaced_after_indexing_is_refused(tmp_path):
    path = shutil.copy(clip("h264.mp4"), tmp_path / "a.mp4")
    index = index_video(path)
    make_clip(path, FRAMES, seed=1)
    with pytest.raises(BadInput, match="has changed"):
        checksums(path, index, [50])
