"""The cached stages that extract a modality from every video."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import is_stored
from datafactory.config.extraction import Acoustic, Custom, Visual, Words
from datafactory.config.video import frames_a_second
from datafactory.engine.build import NOT_COMPUTED, Build, Results
from datafactory.engine.functions import UserFunction
from datafactory.engine.progress import downloading
from datafactory.engine.stages import Failure, SourceFile, Stage, WorkItem, one_by_one
from datafactory.engine.steps import COMPUTED, REUSED
from datafactory.engine.unpacking import packed_path
from datafactory.errors import ConfigError
from datafactory.ingest.hashing import source_files
from datafactory.kinds.sequences.extraction import tasks
from datafactory.kinds.sequences.extraction.acoustic import ROWS_PER_SECOND, dimension_names
from datafactory.kinds.sequences.extraction.footage import Video
from datafactory.kinds.sequences.extraction.models.pretrained import Pretrained, find_model, missing_extra
from datafactory.kinds.sequences.extraction.models.speech import WINDOW_SECONDS
from datafactory.kinds.sequences.extraction.pieces import Piece
from datafactory.kinds.sequences.extraction.vectors import VectorIndex, index_vectors
from datafactory.kinds.sequences.files import stored_rows, without_path
from datafactory.media import video as decoding
from datafactory.media.video.clip import Clip
from datafactory.storage.cache import cache_key

VERSION = 1
"""Raise it when a built-in extractor gives other rows for the same input."""
PIECE_SECONDS = 5 * WINDOW_SECONDS
"""A worker holds this much of a video at a time, and a long video fills every core."""

_INDEX_VECTORS = Stage("Indexing word vectors", one_by_one(index_vectors), VectorIndex, preparatory=True)
_READ_CAPTIONS = Stage("Reading captions", one_by_one(tasks.run), Piece, preparatory=True)
_LOOK_UP = Stage("Looking up words", one_by_one(tasks.run), Piece)

VideoPieces = dict[str, list[Piece]]
"""The pieces of each video that has all of its own, in order of time."""


class LeftOut(NamedTuple):
    """The status that a source has after extraction."""

    status: str
    reason_code: str
    reason: str


def count_work(work: np.ndarray, rows: Sequence[int], results: Results) -> None:
    """Add to `Output.work` what was done for the source at each of `rows`."""
    np.maximum.at(
        work, np.array(rows, np.intp), np.where(results.computed, COMPUTED, REUSED).astype(np.uint8)
    )


class Extraction:
    """The extraction of one step. Its attributes collect what it finds besides the pieces."""

    def __init__(self, build: Build, sources: pa.Table, files: pa.Table, videos: Sequence[Video]) -> None:
        self._build, self._sources, self._files, self._videos = build, sources, files, videos
        self.work = np.zeros(len(sources), np.uint8)
        self.left_out: dict[int, LeftOut] = {}
        """By row of the sources."""
        self.notes: dict[str, str] = {}
        self.origins: dict[str, str] = {}
        """For words: the format of each video's captions, or the model that heard them."""
        self.models: dict[str, str] = {}
        """The content of each model that was needed."""

    def run(self, name: str, words: VideoPieces | None = None) -> tuple[VideoPieces, list[str] | None]:
        """The pieces and the names of their dimensions. Word vectors extract their `words` if not given them."""
        config = self._build.config
        match settings := config.modalities[name]:
            case Words():
                return self._words(name, settings), ["word"]
            case Acoustic():
                return self._acoustic(name, settings), dimension_names(settings.mel_bands)
            case Visual():
                return self._visual(name, settings), None
            case Custom():
                return self._custom(name, settings), None
        return self._vectors(name, self.run(config.words_of(settings))[0] if words is None else words), None

    def _words(self, name: str, words: Words) -> VideoPieces:
        work, unwritten, stored = [], [], is_stored(self._sources)
        for video in self._videos:
            links = self._sources["captions"][video.rows[0]].as_py()
            link: dict[str, Any] = next((each for each in links if each["modality"] == name), {})
            if (row := link.get("source_row")) is None:
                unwritten.append((video, link.get("problem")))
                self.origins[video.id] = words.model
            elif stored[row]:
                (file, sha256), clip = self._file(row), video.clip(0, video.stretches[-1][1])
                stretches = [] if video.whole else video.stretches
                self.origins[video.id] = origin = Path(file.path).suffix.lower().lstrip(".")
                key = _key(video, clip, "captions", sha256, origin, words.tier, stretches)
                task = partial(tasks.captions, clip, stretches, file.path, words.tier)
                read = video.file if packed_path(video.file) else file  # The task opens the video too.
                work.append((video, row, WorkItem(key, task, 0.005 + file.size_bytes / 1e6, read)))
            else:
                self._skip(video, Reason.NO_WORDS, f"its captions, {self._sources['source'][row]}, failed")
        pieces = self._compute(name, _READ_CAPTIONS, work) | self._transcribe(name, words, unwritten)
        for video in self._videos if name == self._build.config.pivot else ():
            if video.id in pieces and not any(piece.rows for piece in pieces[video.id]):
                self._skip(video, Reason.NO_WORDS, self.notes.pop(video.id, "no words were found in it"))
                del pieces[video.id]
        return pieces

    def _transcribe(
        self, name: str, words: Words, unwritten: Iterable[tuple[Video, str | None]]
    ) -> VideoPieces:
        """Each video comes with the reason that it has no captions, if it should have had some."""
        videos = []
        for video, problem in unwritten:
            if problem and not (words.transcribe and self._sources["url"][video.rows[0]].is_valid):
                self._fail(video, Reason.EXTRACTION_FAILED, problem)
            elif not words.transcribe:
                self._skip(video, Reason.NO_WORDS, "it has no captions")
            elif advice := missing_extra("speech"):
                reason = f"{problem or 'it has no captions'}, and {advice}, or set `transcribe: false`"
                self._fail(video, Reason.EXTRACTION_FAILED, reason)
            else:
                videos.append(video)
                self.notes |= {video.id: f"{problem}, so it was transcribed"} if problem else {}
        if not (model := self._model(words.model, videos)):
            return {}

        def items(video: Video) -> Iterator[WorkItem]:
            for stretch, clip in video.pieces(PIECE_SECONDS):
                task = partial(tasks.speech, clip, stretch, model, words.language)
                yield _item(video, clip, task, ("speech", model.content, stretch, words.language), 0.5, 200)

        return self._each_video(name, "Transcribing", videos, items, words.gpus)

    def _vectors(self, name: str, words: Mapping[str, list[Piece]]) -> VideoPieces:
        if not (rows := stored_rows(self._sources, name).tolist()):
            return {}
        row, (file, sha256) = rows[0], self._file(rows[0])
        item = WorkItem(
            cache_key("vector index", VERSION, sha256), file.path, 0.1 + file.size_bytes / 2e8, file
        )
        results = self._build.compute(_INDEX_VECTORS, [item])
        count_work(self.work, [row], results)
        if isinstance(index := results[0], Failure):
            self._fail_file(row, index)
            return {}
        path, work = self._build.blobs.path, []
        for video in self._videos:
            for piece in words.get(video.id, ()):
                task = partial(
                    tasks.vectors, path(piece.blobs[0]), file.path, path(index.blobs[0]), index.width
                )
                key, size = cache_key("vectors", VERSION, sha256, piece.blobs), piece.rows * index.width * 4
                work.append(
                    (video, row, WorkItem(key, task, 0.002 + piece.rows * 5e-5, file, disk_bytes=size))
                )
        return self._compute(name, _LOOK_UP, work)

    def _acoustic(self, name: str, acoustic: Acoustic) -> VideoPieces:
        size = ROWS_PER_SECOND * (4 * len(dimension_names(acoustic.mel_bands)) + 18)

        def items(video: Video) -> Iterator[WorkItem]:
            for _, clip in video.pieces(PIECE_SECONDS):
                task = partial(tasks.acoustic, clip, acoustic.mel_bands)
                yield _item(video, clip, task, ("acoustic", acoustic.mel_bands), 0.005, size)

        return self._each_video(name, "Measuring sound", self._videos, items)

    def _visual(self, name: str, visual: Visual) -> VideoPieces:
        if advice := missing_extra("visual"):
            raise ConfigError(f"{name}: {advice}.")
        if not (model := self._model(visual.model, self._videos)):
            return {}
        stored = self._build.project.datasets[visual.dataset].model_dump(include={"fps", "short_edge"})
        fps, short_edge = frames_a_second(visual.fps or stored["fps"]), max(stored["short_edge"], 384)
        rate = fps if fps < math.inf else 30  # For guessing the time and the disk.

        def items(video: Video) -> Iterator[WorkItem]:
            for _, clip in video.pieces(PIECE_SECONDS):
                task = partial(tasks.visual, clip, model, fps, short_edge)
                yield _item(
                    video, clip, task, ("visual", model.content, fps, short_edge), rate / 10, rate * 4000
                )

        return self._each_video(name, "Embedding frames", self._videos, items, visual.gpus)

    def _custom(self, name: str, custom: Custom) -> VideoPieces:
        function = UserFunction.find(custom.extract, self._build.project.base, name)
        settings = ("custom", custom.extract, function.sha256, custom.version, custom.options)

        def items(video: Video) -> Iterator[WorkItem]:
            for clip in (video.clip(*stretch) for stretch in video.stretches):
                task = partial(tasks.custom, clip, function, custom.options)
                yield _item(video, clip, task, settings, 0.2, 1000)

        return self._each_video(name, f"Extracting {name}", self._videos, items, custom.gpus)

    def _model(self, name: str, videos: Sequence[Video]) -> Pretrained | None:
        """None when no video needs it, or when a plan would have to download it."""
        build = self._build
        with downloading(f"{build.name}: Downloading {name}", build.tell) as report:
            model = find_model(name, build.project.path(name), not build.planned, report) if videos else None
        if model:
            self.models[name] = model.content
        elif videos:
            build.tell(f"{build.name}: {name} is yet to be downloaded, so its time is not counted.")
            self.work[[video.rows[0] for video in videos]] = COMPUTED
        return model

    def _each_video(
        self,
        name: str,
        title: str,
        videos: Sequence[Video],
        items: Callable[[Video], Iterator[WorkItem]],
        gpus: float = 0,
    ) -> VideoPieces:
        stage = Stage(title, one_by_one(tasks.run), Piece, unit="seconds", gpus=gpus)
        work = [(video, video.rows[0], item) for video in videos for item in items(video)]
        return self._compute(name, stage, work)

    def _compute(self, name: str, stage: Stage, work: list[tuple[Video, int, WorkItem]]) -> VideoPieces:
        """Each item comes with its video, and the row of the source that it reads."""
        pieces: VideoPieces = {}
        incomplete = set()
        results = self._build.compute(stage, [item for *_, item in work])
        count_work(self.work, [row for _, row, _ in work], results)
        for (video, row, _), result in zip(work, results, strict=True):
            if isinstance(result, Piece):
                pieces.setdefault(video.id, []).append(result)
                self.notes |= {video.id: result.note} if result.note else {}
                continue
            incomplete.add(video.id)
            if result is NOT_COMPUTED:
                continue
            if row in video.rows:
                self._fail(video, result.code or Reason.EXTRACTION_FAILED, f"{name}: {result.reason}")
            else:
                self._fail_file(row, result)
                reason = f"its {name} failed, in {self._sources['source'][row]}"
                self._skip(video, Reason.MISSING_MODALITY, reason)
        return {video: own for video, own in pieces.items() if video not in incomplete}

    def _file(self, row: int) -> tuple[SourceFile, str]:
        sha256 = self._sources["sha256"]
        return source_files(self._files, np.array([row]), sha256)[0], sha256[row].as_py().hex()

    def _skip(self, video: Video, code: str, reason: str) -> None:
        for row in video.rows:
            self.left_out.setdefault(row, LeftOut("skipped", code, reason))

    def _fail(self, video: Video, code: str, reason: str) -> None:
        """A file with several stretches counts as one failure."""
        self.left_out.setdefault(video.rows[0], LeftOut("failed", code, reason))
        self._skip(video, code, reason)

    def _fail_file(self, row: int, failure: Failure) -> None:
        reason = without_path(failure.reason, self._file(row)[0].path, self._sources["source"][row].as_py())
        self.left_out[row] = LeftOut("failed", failure.code or Reason.UNREADABLE, reason)


def _key(video: Video, clip: Clip, *settings: object) -> bytes:
    return cache_key(VERSION, decoding.VERSION, video.sha256, clip.start_seconds, clip.end_seconds, *settings)


def _item(
    video: Video, clip: Clip, task: tasks.Task, settings: tuple[object, ...], cost: float, size: float
) -> WorkItem:
    """`cost` is the seconds of work, and `size` the bytes of result, for each second of the clip."""
    length = clip.end_seconds - clip.start_seconds
    key = _key(video, clip, *settings)
    return WorkItem(key, task, 0.01 + cost * length, video.file, length, int(size * length))
