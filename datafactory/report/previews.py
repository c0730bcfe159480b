"""Chosen items as a contact sheet, or as a clip that any player opens."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import BinaryIO

import av
from av.video.reformatter import ColorRange
from PIL import Image

from datafactory.ingest.own_output import mark_preview
from datafactory.report.contents import Contents, Item
from datafactory.report.sheets import captioned, contact_sheet, grid

SHEETS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}
CLIPS = {
    ".mp4": ("mp4", "libx264"),
    ".mov": ("mov", "libx264"),
    ".mkv": ("matroska", "libx264"),
    ".webm": ("webm", "libvpx-vp9"),
}
_ENCODER_OPTIONS = {
    "libx264": {"crf": "18", "preset": "veryfast", "bf": "0"},
    "libvpx-vp9": {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "6"},
}
_TICK = Fraction(1, 90_000)
_BT601 = 6  # AVCOL_SPC_SMPTE170M: the matrix that PyAV converts RGB with, which players must be told
SUFFIXES = (*SHEETS, *CLIPS)
_TILE, _TILES_ABREAST, _NARROWEST_CLIP = (160, 160), 8, 480


def write_preview(contents: Contents, items: Sequence[Item], file: BinaryIO, suffix: str) -> None:
    """The file carries a mark, by which it is never taken for a source."""
    _draw(contents, items, file, suffix)
    mark_preview(file)


def _draw(contents: Contents, items: Sequence[Item], file: BinaryIO, suffix: str) -> None:
    if suffix in CLIPS:
        shots = ((contents.caption(item), *shot) for item in items for shot in contents.play(item))
        width, height = _largest(contents.sizes(items))
        zoom = -(-_NARROWEST_CLIP // max(width, height))
        _write_clip(file, suffix, shots, (width * zoom, height * zoom))
        return
    pictures = contents.pictures(items, contents.COLUMNS if contents.MOVES else 1)
    if contents.MOVES:
        sheet = contact_sheet(
            list(zip(map(contents.caption, items), pictures, strict=True)), contents.large_cell
        )
    else:
        small = contents.COLUMNS > 1
        cell = _TILE if small else _largest([own[0].size for own in pictures])
        tiles = [
            captioned(contents.title(item) if small else contents.caption(item), own[0], cell)
            for item, own in zip(items, pictures, strict=True)
        ]
        sheet = grid(tiles, _TILES_ABREAST if small else 1)
    sheet.save(file, SHEETS[suffix], quality=90)


def _write_clip(
    file: BinaryIO, suffix: str, shots: Iterable[tuple[str, Image.Image, float]], cell: tuple[int, int]
) -> None:
    """Each shot is a caption, a picture that is fitted into `cell`, and the seconds for which it stays."""
    format_name, codec = CLIPS[suffix]
    cell = (cell[0] + cell[0] % 2, cell[1] + cell[1] % 2)
    with av.open(file, "w", format_name) as container:
        stream = container.add_stream(codec, options=_ENCODER_OPTIONS[codec])
        assert isinstance(stream, av.VideoStream)
        context = stream.codec_context
        context.width, context.height = captioned("", Image.new("RGB", cell), cell).size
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


def _largest(sizes: Sequence[tuple[int, int]]) -> tuple[int, int]:
    return max(width for width, _ in sizes), max(height for _, height in sizes)
