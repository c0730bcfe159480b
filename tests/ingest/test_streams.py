"""Which stream is taken, and that segmented streams arrive whole."""

import json
import subprocess
from pathlib import Path

import pytest

from datafactory.errors import BadInput
from datafactory.ingest.download.streams import choose_streams
from tests.ingest.fetch import content, fetch
from tests.ingest.server import Drop, Status

manifests = pytest.mark.parametrize("manifest", ["v.mpd", "master.m3u8"])


def offer(name, height, fps=30, vcodec="avc1.4d", acodec="none", **more):
    sizes = {"width": height * 16 // 9, "height": height} if height else {}
    return (
        {"format_id": name, "fps": fps, "vcodec": vcodec, "acodec": acodec, "protocol": "https"}
        | sizes
        | more
    )


SITE = [
    offer("storyboard", 90, vcodec="none"),
    offer("sound", None, vcodec="none", acodec="mp4a"),
    offer("240", 240),
    offer("360", 360),
    offer("360 with sound", 360, acodec="mp4a"),
    offer("480", 480),
    offer("480 hdr", 480, 60, "vp9.2", dynamic_range="HDR10"),
    offer("720", 720),
    offer("720p60", 720, 60),
    offer("720p60 hls", 720, 60, protocol="m3u8_native"),
    offer("720p60 av1", 720, 60, "av01"),
    offer("1080p60", 1080, 60),
    offer("2160 vp9", 2160, 60, "vp9"),
]


def chosen(offered, short_edge, audio=False):
    return [stream["format_id"] for stream in choose_streams(offered, short_edge, audio)[0]]


@pytest.mark.parametrize(
    ("short_edge", "expected"),
    [(64, "240"), (360, "360"), (384, "720p60"), (720, "720p60"), (721, "1080p60"), (4000, "2160 vp9")],
)
def test_the_smallest_stream_that_covers_the_edge_is_taken(short_edge, expected):
    assert chosen(SITE, short_edge) == [expected]


def test_a_video_at_30_fps_needs_only_480p_by_default():
    assert chosen([stream for stream in SITE if stream["fps"] == 30], 384) == ["480"]


def test_an_upright_video_is_measured_by_its_width():
    assert chosen([offer("a", 640, width=360), offer("b", 854, width=480)], 384) == ["b"]


def test_an_original_of_unknown_size_beats_streams_that_are_too_small():
    assert chosen([offer("small", 240), offer("original", None)], 384) == ["original"]


def test_sound_is_added_only_on_request():
    assert chosen(SITE, 384, audio=True) == ["720p60", "sound"]


def test_sound_alone_is_no_video():
    with pytest.raises(BadInput, match="no video stream"):
        chosen(SITE[:2], 384)


def probe(ffmpeg, item):
    assert item.error is None, item.error
    command = [
        Path(ffmpeg).with_name("ffprobe"),
        "-v",
        "error",
        "-count_frames",
        "-show_streams",
        "-of",
        "json",
    ]
    found = json.loads(subprocess.run([*command, item.path], check=True, capture_output=True).stdout)[
        "streams"
    ]
    return [
        (stream["height"], int(stream["nb_read_frames"])) if "height" in stream else "sound"
        for stream in found
    ]


def whole(streams, number):
    parts = [streams / f"init-stream{number}.m4s", *sorted(streams.glob(f"chunk-stream{number}-*"))]
    return b"".join(part.read_bytes() for part in parts)


@manifests
def test_only_the_chosen_stream_is_fetched_and_it_serves_smaller_needs_too(
    server, streams, tmp_path, manifest
):
    server.add_folder("/v", streams)
    url = server.url(f"/v/{manifest}")
    assert content(*fetch([url], tmp_path, 64)) == whole(streams, 1)
    assert all("stream1" in request.path for request in server.requests if request.path.endswith(".m4s"))
    assert not fetch([url], tmp_path, 32)[0].fresh
    assert content(*fetch([url], tmp_path, 100)) == whole(streams, 2)
    assert not fetch([url], tmp_path, 1080)[0].fresh
    assert content(*fetch([url], tmp_path, 64)) == whole(streams, 1)


def test_a_smaller_copy_stands_in_when_the_url_has_gone_but_not_when_it_is_busy(server, streams, tmp_path):
    server.add_folder("/v", streams)
    url = server.url("/v/v.mpd")
    fetch([url], tmp_path, 32)
    server.broken["/v/v.mpd"] = Status(429)
    assert "429" in fetch([url], tmp_path, 100)[0].error
    server.broken["/v/v.mpd"] = Status(404)
    assert content(*fetch([url], tmp_path, 100)) == whole(streams, 0)


@manifests
def test_sound_is_joined_to_the_picture_with_no_system_ffmpeg(
    server, streams, tmp_path, manifest, ffmpeg, monkeypatch
):
    monkeypatch.setenv("PATH", "")
    server.add_folder("/v", streams)
    url = server.url(f"/v/{manifest}")
    assert probe(ffmpeg, *fetch([url], tmp_path, 64)) == [(72, 30)]
    assert probe(ffmpeg, *fetch([url], tmp_path, 64, audio=True)) == [(72, 30), "sound"]


@manifests
def test_a_missing_segment_fails_the_video_and_the_rerun_keeps_the_earlier_ones(
    server, streams, tmp_path, manifest
):
    server.add_folder("/v", streams)
    url = server.url(f"/v/{manifest}")
    server.script("/v/chunk-stream2-00002.m4s", Status(503), Drop(500))
    server.broken["/v/chunk-stream2-00003.m4s"] = Status(404)
    assert "404" in fetch([url], tmp_path, 144)[0].error

    with next(tmp_path.rglob("stream.part")).open("ab") as part:
        part.write(b"a segment that was appended just before a kill")
    server.broken.clear()
    server.requests.clear()
    assert content(*fetch([url], tmp_path, 144)) == whole(streams, 2)
    assert [request.path for request in server.requests if ".m4s" in request.path] == [
        "/v/chunk-stream2-00003.m4s"
    ]


def test_a_live_stream_is_refused(server, streams, tmp_path):
    server.add_folder("/v", streams)
    url = server.add("/v/live.m3u8", (streams / "media_0.m3u8").read_text().replace("#EXT-X-ENDLIST", ""))
    assert "live stream" in fetch([url], tmp_path, 64)[0].error
