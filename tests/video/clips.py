"""Test videos whose frames show their own number, and the way to read that number back."""

import io
import os
from fractions import Fraction

import av
import numpy as np
from PIL import Image

os.environ.setdefault("SVT_LOG", "1")

BITS = 16
FAST = {
    "libx264": {"preset": "veryfast", "crf": "20"},
    "libx265": {"preset": "ultrafast"},
    "libvpx": {"deadline": "realtime", "cpu-used": "8"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
    "libsvtav1": {"preset": "12"},
}


def draw(number, size=(128, 72), seed=0):
    """RGB of (width, height): the number as 16 black or white cells on top, a drifting pattern below."""
    width, height = size
    y, x = np.mgrid[:height, :width]
    phases = np.array([0.0, 2.0, 4.0]) + seed
    picture = 128 + 70 * np.sin((x + number)[..., None] / 11 + y[..., None] / 17 + phases)
    cell = (y * 4 // height) * 8 + x * 8 // width
    top = cell < BITS
    picture[top] = np.where(number >> cell[top] & 1, 235, 20)[:, None]
    return picture.round().astype(np.uint8)


def read_number(picture):
    """The number drawn in an RGB array (H, W, 3) or in JPEG bytes, at any size."""
    if not isinstance(picture, np.ndarray):
        picture = np.asarray(Image.open(io.BytesIO(picture)).convert("RGB"))
    height, width, _ = picture.shape
    centres = [(int((bit // 8 + 0.5) * height / 4), int((bit % 8 + 0.5) * width / 8)) for bit in range(BITS)]
    return sum(1 << bit for bit, centre in enumerate(centres) if picture[centre].mean() > 128)


def make_clip(
    path,
    frames=60,
    rate=30,
    *,
    size=(128, 72),
    first=0,
    seed=0,
    codec="libx264",
    gop=24,
    b_frames=3,
    open_gop=False,
    seconds=None,
    pix_fmt="yuv420p",
    options=None,
    container_options=None,
):
    """Write frames numbered from `first`, and return `path`, whose suffix picks the container.

    `size` is (width, height). `seconds` gives each frame its own time. Another `seed` gives other bytes.
    """
    rate = Fraction(rate).limit_denominator(1001)
    settings = dict(FAST.get(codec, {}))
    shared = f"keyint={gop}:min-keyint={gop}:scenecut=0:bframes={b_frames}:b-adapt=0:open-gop={int(open_gop)}"
    if codec == "libx264":
        settings["x264-params"] = shared
    elif codec == "libx265":
        settings["x265-params"] = shared + ":log-level=none:pools=none:frame-threads=1"
    elif codec in ("mpeg1video", "mpeg2video", "mpeg4"):
        settings |= {"bf": str(b_frames), "sc_threshold": "1000000000"}
    with av.open(str(path), "w", container_options=container_options or {}) as container:
        stream = container.add_stream(codec, rate, options=settings | (options or {}))
        context = stream.codec_context
        context.width, context.height = size
        context.pix_fmt, context.gop_size, context.thread_count = pix_fmt, gop, 1
        if codec not in ("libx264", "libx265", "libsvtav1"):
            context.bit_rate = 600_000
        if seconds is not None:
            frames, stream.codec_context.time_base = len(seconds), Fraction(1, 1000)
        for offset in range(frames):
            frame = av.VideoFrame.from_ndarray(draw(first + offset, size, seed))
            frame.pts = offset if seconds is None else round(seconds[offset] * 1000)
            frame.time_base = 1 / rate if seconds is None else Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def packet_spans(path):
    """(byte offset, size) of each video packet, in the order of the file."""
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def damage(path, first_packet, packets=1):
    """Overwrite whole video packets of an MP4 with zeros, in place."""
    data = bytearray(path.read_bytes())
    for offset, size in packet_spans(path)[first_packet : first_packet + packets]:
        data[offset : offset + size] = bytes(size)
    path.write_bytes(data)
    return path
