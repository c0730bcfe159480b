"""From frame positions to JPEGs."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np
import simplejpeg

from datafactory.media.video.colour import Planes
from datafactory.media.video.frames import Damaged, FrameDecoder
from datafactory.media.video.index import VideoIndex
from datafactory.media.video.picture import Renderer
from datafactory.media.video.selection import stored_size

__all__ = ["Damaged", "Planes", "encode_jpegs", "scaled_planes"]


def encode_jpegs(
    path: str | os.PathLike[str],
    index: VideoIndex,
    positions: np.ndarray,
    *,
    short_edge: int,
    quality: int,
    decoder: str,
    on_grey: Callable[[np.ndarray], object] = lambda _: None,
) -> Iterator[bytes | Damaged]:
    """One item for each of the increasing positions. No item depends on which others are asked for.

    `on_grey` is shown the luma of each frame just before its JPEG is yielded.
    """
    positions, size = np.asarray(positions, np.int64), stored_size(index, short_edge)
    if decoder == "decord":
        from datafactory.media.video.recipe import recipe_jpegs

        for jpeg in recipe_jpegs(path, index, positions, size, quality):
            if not isinstance(jpeg, Damaged):
                on_grey(simplejpeg.decode_jpeg(jpeg, colorspace="GRAY")[..., 0])
            yield jpeg
    elif decoder == "pyav":
        for planes in scaled_planes(path, index, positions, size, on_grey):
            yield (
                planes if isinstance(planes, Damaged) else simplejpeg.encode_jpeg_yuv_planes(*planes, quality)
            )
    else:
        raise ValueError(f"decoder is {decoder!r}; use 'pyav' or 'decord'")


def scaled_planes(
    path: str | os.PathLike[str],
    index: VideoIndex,
    positions: np.ndarray,
    size: tuple[int, int],
    on_grey: Callable[[np.ndarray], object] = lambda _: None,
) -> Iterator[Planes | Damaged]:
    """Each frame as it is about to be compressed. `on_grey` is shown its luma first."""
    renderer = Renderer(index, size)
    with closing(FrameDecoder(path, index)) as decoder:
        for frame in decoder.frames(positions):
            if isinstance(frame, Damaged):
                yield frame
            else:
                on_grey((planes := renderer.planes(frame)).luma)
                yield planes
