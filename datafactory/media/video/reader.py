"""Read any frames of a source video, as a player shows them."""

import math
import operator
import os
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import numpy as np

from datafactory.archives import located
from datafactory.arguments import whole_number
from datafactory.errors import BadInput
from datafactory.media.video.audio import read_audio
from datafactory.media.video.container import Source
from datafactory.media.video.frames import Damaged, FrameDecoder
from datafactory.media.video.index import index_video
from datafactory.media.video.picture import Renderer

_MAX_SPARE_BYTES = 128 << 20
_spare: deque[np.ndarray] = deque(maxlen=1)


class VideoReader:
    """Random access to the frames of a path or a seekable binary file, as uint8 RGB (H, W, 3) arrays.

    `height` and `width` resize every frame; given one, the other keeps the shape. A frame that the file
    cannot give as recorded raises BadInput. A reader can be pickled, forked and shared between threads.
    """

    _decoder: FrameDecoder | None
    _lock: threading.Lock

    def __init__(self, source: Source, *, height: int | None = None, width: int | None = None) -> None:
        if isinstance(source, str | os.PathLike):
            self.name, source = os.fspath(source), located(os.path.abspath(source))
        elif hasattr(source, "seekable") and source.seekable() and isinstance(source.read(0), bytes):
            self.name = str(getattr(source, "name", "the file object"))
        else:
            raise TypeError(
                f"source is a {type(source).__name__}; give a path or a seekable binary file, such as io.BytesIO"
            )
        height = None if height is None else whole_number("height", height)
        width = None if width is None else whole_number("width", width)
        self._source = source
        with self._named_errors():
            self._index = index = index_video(source)
        scale = height / index.height if height else width / index.width if width else 1
        self.height = height or max(1, round(index.height * scale))
        self.width = width or max(1, round(index.width * scale))
        self._forget_decoder()

    @property
    def seconds(self) -> np.ndarray:
        """Each frame's time from the first frame."""
        return self._index.seconds

    @property
    def rate(self) -> float:
        """Frames a second, measured from the timestamps."""
        return self._index.rate

    def __len__(self) -> int:
        return len(self._index)

    def __repr__(self) -> str:
        return f"<VideoReader of {self.name}: {len(self)} frames, {self.width}x{self.height}>"

    def __getitem__(self, key: int | slice | Iterable[int]) -> np.ndarray:
        """One frame for a number; (N, H, W, 3) for a slice or a list."""
        if isinstance(key, slice):
            return self.get_batch(range(len(self))[key])
        return self.get_batch(key) if np.ndim(key) else self.get_batch([key])[0]  # type: ignore[arg-type,list-item]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[position] for position in range(len(self)))

    def get_batch(self, indices: Iterable[int]) -> np.ndarray:
        """A new (N, H, W, 3) array. Indices may come in any order, repeat, and count from the end."""
        rows: dict[int, list[int]] = {}
        for row, index in enumerate(indices):
            rows.setdefault(self._position(index), []).append(row)
        positions = sorted(rows)
        batch = _new_batch((sum(map(len, rows.values())), self.height, self.width, 3))
        with self._decoding() as decoder:
            for position, frame in zip(positions, decoder.frames(np.array(positions)), strict=True):
                if isinstance(frame, Damaged):
                    raise BadInput(f"frame {position} cannot be read: {frame.reason}")
                first, *repeats = rows[position]
                self._renderer.rgb(frame, out=batch[first])
                for row in repeats:
                    batch[row] = batch[first]
        return batch

    def get_audio(
        self, start: int = 0, stop: int | None = None, *, sample_rate: int | None = None, mono: bool = False
    ) -> tuple[np.ndarray, int]:
        """The sound under frames `start:stop` as float32 (channels, samples), and its sample rate."""
        frames = range(len(self))[start:stop]
        if not frames:
            raise IndexError(f"{start}:{stop} holds none of the {len(self)} frames of {self.name}")
        sample_rate = None if sample_rate is None else whole_number("sample_rate", sample_rate)
        last_end = self.seconds[-1] + (1 / self.rate if self.rate else 0)
        end = self.seconds[frames.stop] if frames.stop < len(self) else last_end
        zero = self._index.start_seconds
        with self._lock, self._named_errors():
            return read_audio(self._source, zero + self.seconds[frames.start], zero + end, sample_rate, mono)

    def close(self) -> None:
        """Free the decoder and its file. Reading again reopens them. A file object is left open."""
        with self._lock:
            if self._decoder is not None:
                self._decoder.close()
            self._decoder = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("name", "height", "width", "_source", "_index")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget_decoder()

    def _forget_decoder(self) -> None:
        self._decoder = None
        self._renderer = Renderer(self._index, (self.height, self.width))
        self._lock, self._process = threading.Lock(), os.getpid()

    def _position(self, index: int) -> int:
        if isinstance(index, bool | np.bool_):
            raise TypeError("frames are picked by number, not by a mask; use numpy.flatnonzero(mask)")
        if isinstance(index, float | np.floating) and not math.isfinite(index):
            raise IndexError(f"{index} is not the number of a frame")
        index = int(index) if isinstance(index, float | np.floating) else operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"frame {index} is out of range: {self.name} has {len(self)} frames")
        return index % len(self)

    @contextmanager
    def _decoding(self) -> Iterator[FrameDecoder]:
        if self._process != os.getpid():
            self._forget_decoder()  # A forked child shares its parent's place in the open file.
        with self._lock, self._named_errors():
            # Put back only after success: an interrupt can leave a decoder between two steps.
            decoder, self._decoder = self._decoder, None
            decoder = decoder or FrameDecoder(self._source, self._index, show_torn=True)
            yield decoder
            self._decoder = decoder

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            raise BadInput(f"{self.name}: {error}") from error


def _new_batch(shape: tuple[int, ...]) -> np.ndarray:
    """Reuse the memory of a batch that nothing refers to any more. New pages cost more than filling them."""
    size, memory = math.prod(shape), None
    with suppress(IndexError):
        memory = _spare.pop()
    if memory is None or len(memory) != size:
        memory = np.empty(size, np.uint8)
    # Every view of the batch keeps `owner` alive, because NumPy does not look through a memoryview.
    owner = np.frombuffer(memory.data, np.uint8)
    if size <= _MAX_SPARE_BYTES:
        weakref.finalize(owner, _spare.append, memory)
    return owner.reshape(shape)
