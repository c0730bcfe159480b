"""Captioned pictures as a clip that any player opens."""

from collections.abc import Iterable
from fractions import Fraction
from typing import BinaryIO

import av
from av.video.reformatter import ColorRange
from PIL import Image

from datafactory.report.sheets import captioned

FORMATS = {
    ".mp4": ("mp4", "libx264"),
    ".mov": ("mov", "libx264"),
    ".mkv": ("matroska", "libx264"),
    ".webm": ("webm", "libvpx-vp9"),
}
_OPTIONS = {
    "libx264": {"crf": "18", "preset": "veryfast", "bf": "0"},
    "libvpx-vp9": {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "6"},
}
_TICK = Fraction(1, 90_000)
_BT601 = 6  # AVCOL_SPC_SMPTE170M: the matrix that PyAV converts RGB with, which players must be told


def write_clip(
    file: BinaryIO, suffix: str, shots: Iterable[tuple[str, Image.Image, float]], cell: tuple[int, int]
) -> None:
    """Each shot is a caption, a picture that is fitted into `cell`, and the seconds for which it stays."""
    format_name, codec = FORMATS[suffix]
    cell = (cell[0] + cell[0] % 2, cell[1] + cell[1] % 2)
    with av.open(file, "w", format_name) as container:
        stream = container.add_stream(codec, options=_OPTIONS[codec])
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = captioned("", Image.new("RGB", cell), cell).size
        context = stream.codec_context
        context.time_base, context.colorspace, context.color_range = _TICK, _BT601, ColorRange.MPEG
        durations: dict[int | None, int] = {}

        def encode(frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                packet.duration = durations.pop(packet.pts)  # Without it, the last shot has no length.
                container.mux(packet)

        now = 0
        for caption, picture, seconds in shots:
            frame = av.VideoFrame.from_image(captioned(caption, picture, cell))
            frame.pts, frame.time_base = now, _TICK
            durations[now] = max(round(seconds / _TICK), 1)
            now += durations[now]
            encode(frame)
        encode(None)
