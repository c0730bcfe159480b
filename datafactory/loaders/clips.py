"""Fixed-length clips from a table of JPEG frames."""

import os
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch.utils.data import Dataset

from datafactory.arguments import one_of, whole_number
from datafactory.errors import BadInput
from datafactory.formats.frames.schema import EPISODES
from datafactory.loaders.batches import ClipBatch, ClipMemory, lone_clip
from datafactory.loaders.columns import ItemColumns
from datafactory.loaders.crops import Box, Crop, resize_into
from datafactory.loaders.draws import Seeds, call_seeded, checked_index
from datafactory.loaders.frame_table import FrameTable
from datafactory.loaders.jpeg import decode_into


class _Clip(NamedTuple):
    episode: int
    start: int
    rows: list[int]
    frame_shape: tuple[int, int, int]
    box: Box | None
    seed: int


class ClipDataset(Dataset[Any]):
    """Samples are `{"frame": uint8 (T, 3, H, W), "label": int, "episode_idx": int, "start": int}`.

    Args:
        path: A six-column table, such as `data/walks/train.lance`.
        num_frames, frame_stride: A clip is steps `start + frame_stride * [0 .. num_frames)` of one episode.
            It needs an episode of `num_frames * frame_stride` frames.
        clips_per_video: Samples from each episode in an epoch.
        pad_short: Keep shorter episodes and repeat their last frame, rather than leave them out.
        transform: Called with the sample's dict, as torchvision's v2 transforms expect; returns the sample.
        starts: Uniformly `"random"`, or `"center"` for evaluation.
        size: A side or (height, width) to crop and resize to. Needed to batch episodes of different sizes.
        crop: The largest `"center"` box of that shape, or a `"random"` one with a share of the area in
            `crop_scale` and a width / height in `crop_ratio`. A clip's frames all get the same box.
        version: A version that `datafactory inspect` lists, or the Lance version of a table made elsewhere.
            The default is the current one, and later builds do not change what is read.
        columns: Columns of `episodes.parquet` to add to each sample, such as `["id", "caption"]`.
        where: A SQL condition on those columns, such as `"brightness > 0.1"`. Only the episodes that meet it are served.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        num_frames: int = 16,
        frame_stride: int = 2,
        clips_per_video: int = 200,
        pad_short: bool = False,
        transform: Callable[[dict[str, Any]], Any] | None = None,
        *,
        starts: Literal["random", "center"] = "random",
        size: int | Sequence[int] | None = None,
        crop: Literal["center", "random"] = "center",
        crop_scale: Sequence[float] = (0.08, 1.0),
        crop_ratio: Sequence[float] = (3 / 4, 4 / 3),
        version: int | None = None,
        columns: Sequence[str] | None = None,
        where: str | None = None,
    ) -> None:
        self.num_frames = whole_number("num_frames", num_frames)
        self.frame_stride = whole_number("frame_stride", frame_stride)
        self.clips_per_video = whole_number("clips_per_video", clips_per_video)
        self.transform = transform
        self.starts = one_of("starts", starts, "random", "center")
        random_crop = one_of("crop", crop, "center", "random") == "random"
        if random_crop and size is None:
            raise ValueError('crop="random" needs a size to resize to, such as size=224')
        self._crop = None if size is None else Crop.checked(size, random_crop, crop_scale, crop_ratio)
        self._seeds = Seeds()
        self._table = FrameTable(path, None if version is None else whole_number("version", version))
        self.episodes, self.version = self._table.episodes, self._table.version
        key = ("episode_idx", lambda: self.episodes.episode_idx)
        self._columns = ItemColumns(self._table.split, EPISODES, key, columns, where, ("frame", "start"))
        self.selection, rows = self._columns.selection, self._columns.rows
        rows = np.arange(len(self.episodes.frames)) if rows is None else rows
        self._usable = rows[self.episodes.frames[rows] >= (1 if pad_short else self.span)]
        if not len(self._usable):
            raise BadInput(
                f"{self._table.name} has no episode long enough: a clip spans num_frames * frame_stride = "
                f"{self.span} frames, and the longest has {self.episodes.frames[rows].max()}. "
                "Lower either, or pass pad_short=True."
            )

    @property
    def span(self) -> int:
        return self.num_frames * self.frame_stride

    def __len__(self) -> int:
        return len(self._usable) * self.clips_per_video

    def __getitem__(self, index: int) -> Any:
        return self._load([index], lambda _, shape: lone_clip(shape))[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        return self.load_into(ClipBatch(len(indices)), range(len(indices)), indices)

    def load_into(self, batch: ClipBatch, positions: Sequence[int], indices: Sequence[int]) -> list[Any]:
        """The samples at `indices`, from one read, decoded into those `positions` of `batch`."""
        if type(self).__getitem__ is not ClipDataset.__getitem__:
            return [self[index] for index in indices]  # A subclass's samples are its own.
        if self.transform is not None:
            return self._load(indices, lambda _, shape: lone_clip(shape))
        return self._load(indices, lambda number, shape: batch.row(positions[number], shape))

    def _load(self, indices: Sequence[int], memory: Callable[[int, tuple[int, ...]], ClipMemory]) -> list:
        clips = [self._choose(index) for index in indices]
        jpegs = self._table.read(np.array([clip.rows for clip in clips]))
        samples = []
        for number, clip in enumerate(clips):
            size = (self._crop.height, self._crop.width) if self._crop else clip.frame_shape[:2]
            frames, target = memory(number, (self.num_frames, 3, *size))
            self._fill(target, clip, jpegs)
            sample = {
                "frame": frames,
                "label": int(self.episodes.label[clip.episode]),
                "episode_idx": int(self.episodes.episode_idx[clip.episode]),
                "start": clip.start,
            }
            samples.append(sample)
        self._columns.add_to(samples, [clip.episode for clip in clips])
        if self.transform is None:
            return samples
        return [self._transformed(sample, clip.seed) for sample, clip in zip(samples, clips, strict=True)]

    def _choose(self, index: int) -> _Clip:
        episodes = self.episodes
        episode = int(self._usable[checked_index(index, len(self)) // self.clips_per_video])
        seed = self._seeds.of(index)
        generator = random.Random(seed)
        length, first_row = int(episodes.frames[episode]), int(episodes.first_row[episode])
        last_start = max(0, length - self.span)
        start = generator.randint(0, last_start) if self.starts == "random" else last_start // 2
        rows = [
            first_row + min(step, length - 1) for step in range(start, start + self.span, self.frame_stride)
        ]
        height, width = int(episodes.height[episode]), int(episodes.width[episode])
        box = self._crop.box(height, width, generator) if self._crop else None
        return _Clip(episode, start, rows, (height, width, 3), box, seed)

    def _fill(self, frames: torch.Tensor, clip: _Clip, jpegs: Mapping[int, pa.Buffer | None]) -> None:
        if clip.box is None:
            for row, pixels in zip(clip.rows, frames.permute(0, 2, 3, 1).numpy(), strict=True):
                self._decode(row, jpegs[row], pixels)
            return
        top, left, height, width = clip.box
        whole = np.empty(clip.frame_shape, dtype=np.uint8)
        cropped = np.empty((self.num_frames, height, width, 3), dtype=np.uint8)
        for row, pixels in zip(clip.rows, cropped, strict=True):
            self._decode(row, jpegs[row], whole, top + height)
            pixels[:] = whole[top : top + height, left : left + width]
        resize_into(cropped, frames)

    def _decode(
        self, row: int, jpeg: pa.Buffer | None, pixels: np.ndarray, bottom: int | None = None
    ) -> None:
        try:
            if not jpeg:
                raise ValueError("it is empty")
            decode_into(memoryview(jpeg).cast("B"), pixels, bottom)
        except ValueError as error:
            raise BadInput(f"{self._table.name}: the JPEG in row {row} cannot be used: {error}") from error

    def _transformed(self, sample: dict[str, Any], seed: int) -> Any:
        assert self.transform is not None
        try:
            return call_seeded(self.transform, sample, seed)
        except (TypeError, AttributeError) as error:
            error.add_note('ClipDataset calls its transform with a dict; the pixels are in sample["frame"].')
            raise
