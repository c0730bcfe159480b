"""Fixed-length clips from a table of JPEG frames or of MP4 files."""

import math
import os
import random
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from torch.utils.data import Dataset

from datafactory.arguments import one_of, whole_number
from datafactory.errors import BadInput
from datafactory.formats.frames.schema import EPISODES
from datafactory.loaders.batches import ClipBatch, ClipMemory, lone_clip
from datafactory.loaders.columns import ItemColumns
from datafactory.loaders.crops import Box, Crop, resize_into
from datafactory.loaders.draws import Seeds, call_seeded, checked_index
from datafactory.loaders.frame_table import FrameTable
from datafactory.loaders.sampling import Sampling
from datafactory.loaders.tracks import Sound, Steps

_OWN_KEYS = ("frame", "start", "view", "audio")


class _Clip(NamedTuple):
    episode: int
    steps: list[int]
    box: Box
    view: int
    seed: int


class ClipDataset(Dataset[Any]):
    """Samples are `{"frame": uint8 (T, 3, H, W), "label": int, "episode_idx": int, "start": int}`.

    Args:
        path: A video table, such as `data/walks/train.lance`.
        num_frames, frame_stride: A clip is steps `start + frame_stride * [0 .. num_frames)` of one episode.
            It needs an episode of `num_frames * frame_stride` frames.
        clips_per_video: Samples from each episode in an epoch.
        pad_short: Keep shorter episodes and repeat their last frame, rather than leave them out.
        transform: Called with the sample's dict, as torchvision's v2 transforms expect; returns the sample.
        sampling: That `"window"`, or one frame from each of `num_frames` equal `"segments"` of any episode.
        views: For evaluation, `(times, crops)`: every episode gives so many clips, spread evenly over its length
            and along its longer side. Each sample also has its episode's "id", and its "view" from 0.
        steps: Columns of the dataset's `steps`. Each is float32 (T, D) in a sample; see `mean` and `std`.
        audio: Whether a sample has "audio", the clip's sound as float32 (samples,) at `sample_rate`.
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
        sampling: Literal["window", "segments"] = "window",
        views: Sequence[int] | None = None,
        steps: Sequence[str] = (),
        audio: bool = False,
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
        by_segments = one_of("sampling", sampling, "window", "segments") == "segments"
        self._sampling = Sampling(self.num_frames, self.frame_stride, by_segments)
        self.views = None if views is None else _checked_views(views, self._crop)
        if self.views:
            self.clips_per_video = math.prod(self.views)
        self._seeds = Seeds()
        self._table = table = FrameTable(path, None if version is None else whole_number("version", version))
        self.episodes, self.version = table.episodes, table.version
        key = ("episode_idx", lambda: self.episodes.episode_idx)
        always = ["id"] if self.views and table.split and table.split.dataset else []
        self._columns = ItemColumns(table.split, EPISODES, key, columns, where, _OWN_KEYS, always)
        self.selection, rows = self._columns.selection, self._columns.rows
        rows = np.arange(len(self.episodes.frames)) if rows is None else rows
        self._usable = rows if pad_short or by_segments or self.views else self._long_enough(rows)
        self.left_out = len(rows) - len(self._usable)
        self._steps = Steps(table.split, steps) if len(steps) else None
        self.mean, self.std = (self._steps.mean, self._steps.std) if self._steps else ({}, {})
        covered = self.episodes.frames[self._usable] if by_segments else np.array(self.span)
        self._sound = Sound(table.split, self.episodes.episode_idx[self._usable], covered) if audio else None
        self.sample_rate = self._sound.rate if self._sound else None

    @property
    def span(self) -> int:
        return self._sampling.span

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

    def _long_enough(self, rows: np.ndarray) -> np.ndarray:
        lengths = self.episodes.frames[rows]
        needed = f"a clip spans num_frames * frame_stride = {self.span} frames"
        advice = 'Lower either, or pass pad_short=True or sampling="segments".'
        if lengths.max() < self.span:
            raise BadInput(
                f"{self._table.name} has no episode long enough: {needed}, and the longest has {lengths.max()}. {advice}"
            )
        if short := np.count_nonzero(lengths < self.span):
            message = f"{short:,} of the {len(rows):,} episodes in {self._table.name} are left out: {needed}. {advice}"
            warnings.warn(message, stacklevel=3)
        return rows[lengths >= self.span]

    def _load(self, indices: Sequence[int], memory: Callable[[int, tuple[int, ...]], ClipMemory]) -> list:
        if not (clips := [self._choose(index) for index in indices]):
            return []
        episodes, steps = [clip.episode for clip in clips], [clip.steps for clip in clips]
        samples = []
        for number, (clip, decode) in enumerate(zip(clips, self._table.fetch(episodes, steps), strict=True)):
            size = (self._crop.height, self._crop.width) if self._crop else clip.box[2:]
            frames, target = memory(number, (self.num_frames, 3, *size))
            if self._crop:
                decode(cropped := np.empty((self.num_frames, *clip.box[2:], 3), np.uint8), clip.box)
                resize_into(cropped, target)
            else:
                decode(target.permute(0, 2, 3, 1).numpy(), clip.box)
            samples.append(
                {
                    "frame": frames,
                    "label": int(self.episodes.label[clip.episode]),
                    "episode_idx": int(self.episodes.episode_idx[clip.episode]),
                    "start": clip.steps[0],
                    **({"view": clip.view} if self.views else {}),
                }
            )
        if self._steps:
            self._steps.add_to(samples, steps)
        if self._sound:
            self._sound.add_to(samples, [self._covered(clip) for clip in clips])
        self._columns.add_to(samples, episodes)
        if self.transform is None:
            return samples
        return [self._transformed(sample, clip.seed) for sample, clip in zip(samples, clips, strict=True)]

    def _choose(self, index: int) -> _Clip:
        number, view = divmod(checked_index(index, len(self)), self.clips_per_video)
        episodes, episode, seed = self.episodes, int(self._usable[number]), self._seeds.of(index)
        length, height, width = (
            int(each[episode]) for each in (episodes.frames, episodes.height, episodes.width)
        )
        box, generator = Box(0, 0, height, width), random.Random(seed)
        if self.views:
            times, crops = self.views
            steps = self._sampling.view(length, view // crops, times)
            box = self._crop.view(height, width, view % crops, crops) if self._crop else box
        else:
            is_random = self.starts == "random"
            steps = (
                self._sampling.random(length, generator) if is_random else self._sampling.view(length, 0, 1)
            )
            box = self._crop.box(height, width, generator) if self._crop else box
        return _Clip(episode, steps, box, view, seed)

    def _covered(self, clip: _Clip) -> range:
        """The steps whose sound goes with a clip. Segments stand for their whole episode."""
        length = int(self.episodes.frames[clip.episode])
        first = clip.steps[0]
        return range(length) if self._sampling.by_segments else range(first, min(first + self.span, length))

    def _transformed(self, sample: dict[str, Any], seed: int) -> Any:
        assert self.transform is not None
        try:
            return call_seeded(self.transform, sample, seed)
        except (TypeError, AttributeError) as error:
            error.add_note('ClipDataset calls its transform with a dict; the pixels are in sample["frame"].')
            raise


def _checked_views(views: Sequence[int], crop: Crop | None) -> tuple[int, int]:
    if not isinstance(views, Sequence) or len(views) != 2:
        raise ValueError(f"views must be (times, crops), such as (2, 3), not {views!r}")
    times, crops = (whole_number("views", each) for each in views)
    if crop and crop.is_random:
        raise ValueError('views are the same in every epoch, so they do not go with crop="random"')
    if crops > 1 and not crop:
        raise ValueError("views with several crops need a size, such as size=224")
    return times, crops
