"""A decoded frame as a player shows it: whole, upright, at the wanted size and in the right colours."""

import av
import av.filter
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from datafactory.media.video import tonemap
from datafactory.media.video.colour import Planes, matrix_of, to_jpeg_colours
from datafactory.media.video.index import VideoIndex

_FAST = Interpolation.BILINEAR
_ACCURATE = Interpolation.BILINEAR | Interpolation.ACCURATE_RND
_SAME_SHAPE_TOLERANCE = 0.05
_PIXEL = np.dtype("V3")  # NumPy turns whole pixels twice as fast as single bytes.


class Renderer:
    """Turns the frames of one video into pictures of one (height, width)."""

    def __init__(self, index: VideoIndex, size: tuple[int, int]) -> None:
        self._index, self.size = index, size
        self._scaled_size = size[::-1] if index.transpose else size
        self._scaler, self._from_rgb = VideoReformatter(), VideoReformatter()

    def rgb(self, frame: av.VideoFrame, out: np.ndarray | None = None) -> np.ndarray:
        """Contiguous (H, W, 3) bytes."""
        frame = _deinterlaced(frame)
        height, width = self._fitted_size(frame)
        if tonemap.needs_mapping(frame):
            green, blue, red = self._scale(frame, height, width, "gbrp12le", _ACCURATE).planes
            planes = [_array(plane, np.uint16) for plane in (red, green, blue)]
            picture = tonemap.to_standard(planes, frame.color_trc, frame.color_primaries)
        else:
            picture = self._scale(frame, height, width, "rgb24", _FAST).to_ndarray()
        if (height, width) != self._scaled_size:
            rows, columns = self._scaled_size[0] - height, self._scaled_size[1] - width
            picture = np.pad(picture, [(bar // 2, bar - bar // 2) for bar in (rows, columns, 0)])
        out = np.empty((*self.size, 3), np.uint8) if out is None else out
        out.view(_PIXEL)[:] = self._upright(picture.view(_PIXEL))
        return out

    def planes(self, frame: av.VideoFrame) -> Planes:
        """What a JPEG holds. Colours are changed after scaling, and only unusual frames go through RGB."""
        if tonemap.needs_mapping(frame) or self._fitted_size(frame) != self._scaled_size:
            scaled = self._from_rgb.reformat(
                av.VideoFrame.from_ndarray(self.rgb(frame)),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU601,
                dst_color_range=ColorRange.MPEG,
                interpolation=_ACCURATE,
                threads=1,
            )
            return to_jpeg_colours(Planes(*map(_array, scaled.planes)), Colorspace.ITU601, False)
        scaled = self._scale(_deinterlaced(frame), *self._scaled_size, "yuv420p", _ACCURATE)
        planes = Planes(*(self._upright(_array(plane)) for plane in scaled.planes))
        return to_jpeg_colours(planes, self._matrix(frame), scaled.color_range == ColorRange.JPEG)

    def _matrix(self, frame: av.VideoFrame) -> Colorspace:
        return matrix_of(frame, self._index.coded_width, self._index.coded_height)

    def _scale(self, frame: av.VideoFrame, height: int, width: int, layout: str, flags: int) -> av.VideoFrame:
        matrix = self._matrix(frame)
        is_full_range = layout != "yuv420p" or (
            frame.color_range == ColorRange.JPEG and not frame.format.is_rgb
        )
        return self._scaler.reformat(
            frame,
            width,
            height,
            layout,
            src_colorspace=matrix,
            dst_colorspace=matrix,
            dst_color_range=ColorRange.JPEG if is_full_range else ColorRange.MPEG,
            interpolation=flags,
            threads=1,
        )

    def _fitted_size(self, frame: av.VideoFrame) -> tuple[int, int]:
        """A frame whose shape changed in mid-stream goes between black bars, unless it is anamorphic."""
        index, (height, width) = self._index, self._scaled_size
        widening = frame.width * index.coded_height / (frame.height * index.coded_width)
        is_anamorphic = (index.height if index.transpose else index.width) != index.coded_width
        if is_anamorphic or abs(widening - 1) <= _SAME_SHAPE_TOLERANCE:
            return height, width
        return max(1, round(height / max(widening, 1))), max(1, round(width * min(widening, 1)))

    def _upright(self, picture: np.ndarray) -> np.ndarray:
        index = self._index
        picture = picture.swapaxes(0, 1) if index.transpose else picture
        return picture[:: -1 if index.flip_rows else 1, :: -1 if index.flip_columns else 1]


def _array(plane: VideoPlane, dtype: type = np.uint8) -> np.ndarray:
    return np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width]  # type: ignore[call-overload]


def _deinterlaced(frame: av.VideoFrame) -> av.VideoFrame:
    """Remove combing using this frame alone, so that the result does not depend on what else was read."""
    if not frame.interlaced_frame:
        return frame
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        time_base="1/25",
        colorspace=str(frame.colorspace),
        range=str(frame.color_range),
    )
    graph.link_nodes(source, graph.add("yadif"), graph.add("buffersink")).configure()
    graph.vpush(frame)
    graph.vpush(None)
    return graph.vpull()
