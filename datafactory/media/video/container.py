"""Open a video so that nothing but its own bytes is ever read, and pick the track to show."""

import io
import os
from typing import Any, BinaryIO

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from datafactory.archives import MemberPath, open_file
from datafactory.errors import BadInput

Source = str | os.PathLike[str] | BinaryIO

RAW_FORMATS = {"h264", "hevc", "vvc", "m4v", "mpegvideo", "obu", "av1", "h263", "vc1", "mjpeg"}
BYTE_STREAMS = RAW_FORMATS | {"mpegts", "mpeg"}
"""Formats with no index and no stated length, which may start and stop anywhere."""
# Playlists, concat scripts and image sequences name other files, so they are not on this list.
_FORMATS = RAW_FORMATS | {
    *("mov", "matroska", "avi", "flv", "live_flv", "mpegts", "mpeg", "asf", "ogg", "ivf"),
    *("mxf", "nut", "dv", "rm", "wtv", "gif", "yuv4mpegpipe"),
}
_OPTIONS = {"format_whitelist": ",".join(sorted(_FORMATS)), "protocol_whitelist": "file"}
# Tags need not be UTF-8. PyAV 18 must be told so; 19 accepts them, and no longer takes the argument.
_LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)
# These decoders hide damage unless told not to. The others flag what they conceal, and would refuse
# harmless flaws if they were strict.
_STRICTNESS = {
    **{codec: {"err_detect": "explode"} for codec in ("hevc", "mjpeg", "prores")},
    "av1": {"strict": "strict"},
}
_NOT_FOOTAGE = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image


class _Cursor:
    """A place of one's own in a file that other containers, or its owner, also read."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._offset = file, 0

    def read(self, count: int) -> bytes:
        self._file.seek(self._offset)
        data = self._file.read(count)
        self._offset += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._file.seek(self._offset)
        self._file.seek(offset, whence)
        self._offset = self._file.tell()
        return self._offset

    def tell(self) -> int:
        return self._offset


def open_container(source: Source, **options: str) -> InputContainer:
    """Open a path, or a seekable binary file from its start. `options` go to the demuxer, which must know them."""
    if isinstance(source, MemberPath):
        source = source.on_disk() or open_file(source)
    file = "file:" + os.fspath(source) if isinstance(source, str | os.PathLike) else _Cursor(source)
    try:
        container = av.open(file, "r", container_options=_OPTIONS | options, **_LENIENT_TAGS)
    except (FileNotFoundError, PermissionError):
        raise
    except av.ArgumentError as error:
        raise BadInput("is not a video: it is a picture, a playlist or another kind of file") from error
    except av.FFmpegError as error:
        raise BadInput(f"is not a video, or its header is damaged ({error.strerror})") from error
    return container


def video_track(container: InputContainer) -> av.VideoStream:
    """The first video track that is not cover art, set to decode on one thread."""
    track = next((track for track in container.streams.video if not track.disposition & _NOT_FOOTAGE), None)
    if track is None:
        raise BadInput("has no video track")
    if track.codec_context is None:
        raise BadInput("has a video track in a codec that FFmpeg cannot decode")
    for other in container.streams:
        if other is not track:
            other.discard = Discard.all
    track.codec_context.thread_count = 1
    track.codec_context.options = dict(_STRICTNESS.get(codec_name(track), {}))
    return track


def codec_name(track: av.VideoStream) -> str:
    """The format's name (av1), whichever decoder serves it (libdav1d)."""
    return track.codec_context.codec.canonical_name
