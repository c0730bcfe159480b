"""One small numbered clip of each kind, made once for all tests, and plain ways to decode them."""

import subprocess
import tempfile
import zlib
from contextlib import closing
from functools import cache
from pathlib import Path

import av
import numpy as np

from datafactory.media.video.frames import Damaged, FrameDecoder
from datafactory.media.video.index import index_video
from datafactory.media.video.jpegs import encode_jpegs
from tests.video.clips import make_clip

FRAMES = 80
KINDS = {
    "h264.mp4": {},
    "h264_no_b.mov": {"b_frames": 0},
    "h264_open.mp4": {"open_gop": True},
    "h264_open.mkv": {"open_gop": True},
    "h264_open.ts": {"open_gop": True},
    "h264_open.h264": {"open_gop": True},
    "h264_fragments.mp4": {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "h264_interlaced.ts": {"options": {"flags": "+ildct"}},
    "h264_444.mp4": {"pix_fmt": "yuv444p10le"},
    "h264_refresh.mp4": {"options": {"intra-refresh": "1"}, "b_frames": 0},
    "h264.flv": {},
    "h264.avi": {},
    "hevc_open.mp4": {"codec": "libx265", "open_gop": True},
    "hevc_open.ts": {"codec": "libx265", "open_gop": True},
    "hevc.hevc": {"codec": "libx265"},
    "hevc_layers.mkv": {
        "codec": "libx265",
        "options": {"x265-params": "temporal-layers=3:keyint=24:log-level=none:pools=none"},
    },
    "vp8.webm": {"codec": "libvpx"},
    "vp8_hidden.webm": {"codec": "libvpx", "options": {"auto-alt-ref": "1", "deadline": "good"}},
    "vp9.webm": {"codec": "libvpx-vp9"},
    "vp9.ivf": {"codec": "libvpx-vp9"},
    "av1.mp4": {"codec": "libsvtav1"},
    "mpeg1.mpg": {"codec": "mpeg1video"},
    "mpeg2.mpg": {"codec": "mpeg2video"},
    "mpeg2.m2ts": {"codec": "mpeg2video"},
    "mpeg4.avi": {"codec": "mpeg4"},
    "mpeg4.mp4": {"codec": "mpeg4"},
    "prores.mov": {"codec": "prores", "pix_fmt": "yuv422p10le"},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj422p"},
    "png.mov": {"codec": "png", "pix_fmt": "rgb24"},
    "grey.mkv": {"codec": "ffv1", "pix_fmt": "gray"},
    "wmv2.wmv": {"codec": "wmv2"},
}
_FOLDER = tempfile.TemporaryDirectory()


@cache
def clip(kind):
    """30 frames a second with a keyframe every 24. Copy it before changing it."""
    return make_clip(Path(_FOLDER.name) / kind, FRAMES, **KINDS[kind])


def run_ffmpeg(ffmpeg, *words):
    command = [ffmpeg, "-nostdin", "-v", "error", "-y", *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def checksum(frame):
    return zlib.crc32(frame.to_ndarray(format="rgb24", threads=1).tobytes())


def plain_checksums(path):
    """Every frame from a start-to-end decode that shares no code with ours."""
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        return [checksum(frame) for frame in container.decode(video=0)]


def checksums(path, index, positions):
    """From a new decoder, with None for a damaged frame."""
    with closing(FrameDecoder(path, index)) as decoder:
        frames = decoder.frames(np.array(positions))
        return [None if isinstance(frame, Damaged) else checksum(frame) for frame in frames]


def jpegs(path, positions=None, short_edge=72, quality=90, decoder="pyav"):
    index = index_video(path)
    positions = np.arange(len(index)) if positions is None else positions
    return list(encode_jpegs(path, index, positions, short_edge=short_edge, quality=quality, decoder=decoder))
