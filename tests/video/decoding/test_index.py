import io
import shutil
import subprocess
import sys
import zlib

import msgspec
import numpy as np
import pytest
from PIL import Image

from datafactory.errors import BadInput
from datafactory.media.video.index import VideoIndex, index_video
from tests.video.clips import make_clip, read_number
from tests.video.decoding.kinds import FRAMES, KINDS, clip, jpegs, run_ffmpeg


@pytest.mark.parametrize("kind", KINDS)
def test_count_size_and_rate_are_the_true_ones(kind):
    index = index_video(clip(kind))
    assert (len(index), index.width, index.height) == (FRAMES, 128, 72)
    assert index.seconds == pytest.approx(np.arange(FRAMES) / 30, abs=0.001)


def test_variable_times_and_a_late_start_are_kept(tmp_path):
    seconds = [5, 5.04, 5.5, 5.52, 7, 7.3]
    index = index_video(make_clip(tmp_path / "a.mkv", seconds=seconds))
    assert index.start_seconds + index.seconds == pytest.approx(seconds)
    assert index.start_seconds == 5


def test_an_index_survives_bytes_exactly_and_is_read_only():
    index = index_video(clip("h264_open.ts"))
    copy = VideoIndex.from_bytes(index.to_bytes())
    for name, value in vars(index).items():
        np.testing.assert_array_equal(getattr(copy, name), value, strict=True)
    with pytest.raises(ValueError, match="read-only"):
        copy.seconds[0] = 1


def test_an_index_of_another_version_is_refused():
    with pytest.raises(ValueError, match="version 0"):
        VideoIndex.from_bytes(zlib.compress(msgspec.msgpack.encode([0])))


@pytest.mark.parametrize("name", ["ビデオ 1.MP4", "a:b.mp4", "100%d.mp4", "-i.mov", "no_suffix", "wrong.avi"])
def test_any_file_name_is_only_a_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(index_video(shutil.copy(clip("h264.mp4"), name))) == FRAMES


@pytest.mark.parametrize(
    "kind",
    [
        "h264.mp4",
        "h264_fragments.mp4",
        "h264_open.mkv",
        "vp9.webm",
        "h264.flv",
        "h264.avi",
        "wmv2.wmv",
        "vp9.ivf",
    ],
)
@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
def test_a_file_cut_short_is_refused(kind, share):
    data = clip(kind).read_bytes()
    with pytest.raises(BadInput, match="cut short"):
        index_video(io.BytesIO(data[: int(len(data) * share)]))


@pytest.mark.parametrize(("flags", "box"), [("faststart", b"mdat"), ("dash+global_sidx", b"moof")])
def test_an_mp4_cut_exactly_between_boxes_is_refused(flags, box, tmp_path):
    data = make_clip(tmp_path / "a.mp4", container_options={"movflags": flags}).read_bytes()
    assert len(index_video(io.BytesIO(data))) == 60
    with pytest.raises(BadInput, match="cut short"):
        index_video(io.BytesIO(data[: data.rindex(box) - 4]))


@pytest.mark.parametrize("kind", ["h264.mp4", "h264.flv", "h264.avi"])
@pytest.mark.filterwarnings("error:::datafactory.media.video.container")
def test_a_title_that_is_not_utf8_is_harmless_and_opening_warns_of_nothing(kind):
    data = clip(kind).read_bytes()
    assert b"Lavf" in data
    assert len(index_video(io.BytesIO(data.replace(b"Lavf", b"L\xe9\xff\xe9")))) == FRAMES


def test_a_live_webm_and_an_mp4_with_a_trailer_are_not_taken_for_cut_short(tmp_path):
    live = make_clip(tmp_path / "a.webm", codec="libvpx", container_options={"live": "1"})
    assert len(index_video(live)) == 60
    assert len(index_video(io.BytesIO(clip("h264.mp4").read_bytes() + b"phone maker's notes" * 9))) == FRAMES


def test_what_is_not_a_video_is_refused_without_its_name(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "page.mp4").write_text("<html>Not found</html>\n" * 50)
    (tmp_path / "notes.txt").write_text("Some notes.\n" * 500)
    (tmp_path / "noise.ts").write_bytes(np.random.default_rng(0).bytes(50_000))
    (tmp_path / "zeros.h264").write_bytes(bytes(50_000))
    Image.new("RGB", (64, 64)).save(tmp_path / "photo.jpg")
    shutil.copy(tmp_path / "photo.jpg", tmp_path / "photo.mp4")
    for path in tmp_path.iterdir():
        with pytest.raises(BadInput, match=r"is empty|not a video|no frames|no video") as refusal:
            index_video(path)
        assert path.name not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.mp4", "ffconcat version 1.0\nfile other.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_playlists_are_not_followed(name, text, tmp_path):
    shutil.copy(clip("h264_open.ts"), tmp_path / "other.ts")
    (tmp_path / name).write_text(text)
    with pytest.raises(BadInput, match="not a video"):
        index_video(tmp_path / name)


def test_cover_art_is_not_footage_and_the_first_real_track_is_used(ffmpeg, tmp_path):
    Image.new("RGB", (300, 300)).save(cover := tmp_path / "cover.jpg")
    second = make_clip(tmp_path / "second.mp4", 10, first=500, size=(256, 144))
    art = ("-i", cover, "-c:v", "copy", "-disposition:v:0", "attached_pic")
    run_ffmpeg(ffmpeg, "-f", "lavfi", "-i", "sine=d=1", *art, tmp_path / "song.m4a")
    with pytest.raises(BadInput, match="no video track"):
        index_video(tmp_path / "song.m4a")
    tracks = ("-map", 2, "-map", 0, "-map", 1)
    run_ffmpeg(ffmpeg, "-i", clip("h264.mp4"), "-i", second, *art, *tracks, tmp_path / "film.mp4")
    assert [read_number(jpeg) for jpeg in jpegs(tmp_path / "film.mp4")] == list(range(FRAMES))


def test_indexing_shows_signs_of_life_throughout(monkeypatch):
    beats = []
    monkeypatch.setattr("datafactory.media.video.scan.beat", lambda: beats.append(1))
    index_video(clip("mpeg4.avi"))
    assert len(beats) >= 2 * FRAMES  # One pass to demux, and one to decode.


def test_decoding_loads_no_heavy_library():
    code = (
        "import sys, datafactory.media.video.jpegs, datafactory.media.video.loader;"
        "print({'torch', 'dagster', 'lance', 'pyarrow', 'decord'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_dolby_vision_is_refused_only_when_it_has_no_standard_base_layer(tmp_path, corpus, ffmpeg):
    phone = corpus / "media/video/iphone14_dolbyvision_hlg_rot90.MOV"
    untagged = (
        "hevc_mp4toannexb,hevc_metadata=colour_primaries=2:transfer_characteristics=2:matrix_coefficients=2"
    )
    subprocess.run([ffmpeg, "-i", phone, "-c:v", "copy", "-bsf:v", untagged, tmp_path / "5.hevc"], check=True)
    assert len(index_video(phone))
    with pytest.raises(BadInput, match="Dolby Vision"):
        index_video(tmp_path / "5.hevc")
