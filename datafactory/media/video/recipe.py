"""The published recipe's exact bytes: decord, Pillow's bilinear resize, Pillow's JPEG.

decord returns wrong frames and conceals damage without an error, so each frame is held against ours.
"""

import io
import os
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
from PIL import Image

from datafactory.archives import MemberPath, open_file
from datafactory.errors import BadInput, ConfigError
from datafactory.media.video import tonemap
from datafactory.media.video.colour import is_tagged
from datafactory.media.video.frames import Damaged, FrameDecoder
from datafactory.media.video.index import VideoIndex
from datafactory.media.video.picture import Renderer

_FIX = "use `decoder: pyav` for this file"
_MAX_MEAN_DIFFERENCE = 2.0
_BT601 = 6


def recipe_jpegs(
    path: str | os.PathLike[str],
    index: VideoIndex,
    positions: np.ndarray,
    size: tuple[int, int],
    quality: int,
) -> Iterator[bytes | Damaged]:
    """Raises BadInput for a file that decord counts, times or shows differently from a player."""
    try:
        import decord
    except ImportError as error:
        raise ConfigError(
            "decord is not installed, and has wheels only for x86-64; use `decoder: pyav`"
        ) from error
    if isinstance(path, MemberPath):
        path = path.on_disk() or path
    renderer = Renderer(index, (index.height, index.width))
    try:
        if isinstance(path, MemberPath):
            with open_file(path) as file:
                reader = decord.VideoReader(file, num_threads=1)
        else:
            reader = decord.VideoReader(os.path.abspath(path), num_threads=1)
        _check_timeline(reader, index)
        with closing(FrameDecoder(path, index)) as decoder:
            for position, frame in zip(positions.tolist(), decoder.frames(positions), strict=True):
                if isinstance(frame, Damaged):
                    yield frame
                    continue
                if frame.interlaced_frame or tonemap.needs_mapping(frame):
                    raise BadInput(f"decord cannot show interlaced, HDR or wide-gamut video; {_FIX}")
                if not is_tagged(frame):
                    frame.colorspace = _BT601  # decord's guess at any size, and a guess is not a fault.
                picture = reader[position].asnumpy()
                _check_picture(picture, renderer.rgb(frame), position)
                jpeg = io.BytesIO()
                image = Image.fromarray(picture).resize(size[::-1], Image.Resampling.BILINEAR)
                image.save(jpeg, format="JPEG", quality=quality)
                yield jpeg.getvalue()
    except (RuntimeError, decord.DECORDError, decord._ffi.base.DECORDLimitReachedError) as error:
        raise BadInput(f"decord cannot read it; {_FIX}") from error


def _check_timeline(reader: Any, index: VideoIndex) -> None:
    if len(reader) != len(index):
        raise BadInput(f"decord counts {len(reader)} frames where there are {len(index)}; {_FIX}")
    seconds = reader.get_frame_timestamp(np.arange(len(index)))[:, 0].astype(np.float64)
    # decord's times are 32-bit floats.
    if not np.allclose(seconds - seconds[0], index.seconds, rtol=1e-6, atol=1e-3):
        raise BadInput(f"decord times the frames differently from the file's timestamps; {_FIX}")


def _check_picture(theirs: np.ndarray, ours: np.ndarray, position: int) -> None:
    if theirs.shape != ours.shape:
        (height, width, _), (true_height, true_width, _) = theirs.shape, ours.shape
        raise BadInput(
            f"decord shows {width}x{height} where a player shows {true_width}x{true_height}; {_FIX}"
        )
    if np.abs(theirs[::4, ::4].astype(np.int16) - ours[::4, ::4]).mean() > _MAX_MEAN_DIFFERENCE:
        raise BadInput(f"decord shows frame {position} differently from a player; {_FIX}")
