"""The cached stages that extract each modality from every video."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from datafactory.config.extraction import Acoustic, Custom, Visual, Words, WordVectors
from datafactory.config.sequences import SequencesConfig
from datafactory.engine.build import NOT_COMPUTED, Build
from datafactory.engine.functions import UserFunction
from datafactory.engine.progress import downloading
from datafactory.engine.source import Source
from datafactory.engine.stages import Failure, Item, Stage, one_by_one
from datafactory.errors import ConfigError
from datafactory.kinds.sequences.extraction import tasks
from datafactory.kinds.sequences.extraction.acoustic import ROWS_PER_SECOND, dimension_names
from datafactory.kinds.sequences.extraction.clip import Clip
from datafactory.kinds.sequences.extraction.footage import Footage, Video
from datafactory.kinds.sequences.extraction.models.pretrained import Pretrained, find_model, missing_extra
from datafactory.kinds.sequences.extraction.models.speech import WINDOW_SECONDS
from datafactory.kinds.sequences.extraction.rows import Piece
from datafactory.kinds.sequences.extraction.vectors import VectorIndex, index_vectors
from datafactory.media import video as decoding
from datafactory.storage.cache import cache_key

VERSION = 1
"""Raise it when a built-in extractor gives other rows for the same input."""
PIECE_SECONDS = 5 * WINDOW_SECONDS
"""A worker holds this much of a video at a time, and a long video fills every core."""

_INDEX_VECTORS = Stage("Indexing word vectors", one_by_one(index_vectors), VectorIndex, preparatory=True)
_READ_CAPTIONS = Stage("Reading captions", one_by_one(tasks.run), Piece, preparatory=True)


@dataclass
class Modality:
    """The pieces of each video that has all of its own, in order of time."""

    pieces: dict[str, list[Piece]] = field(default_factory=dict)
    dimensions: list[str] | None = None
    origins: dict[str, str] = field(default_factory=dict)
    """For words: the format of each video's captions, or the model that heard them."""


class Extraction:
    """Runs the modalities of one dataset. A video that fails in one is not worked on for the next."""

    def __init__(
        self, build: Build, config: SequencesConfig, footage: Footage, videos: Iterable[Video]
    ) -> None:
        self._build, self._config, self._footage, self._videos = build, config, footage, list(videos)

    def run(self, files: Mapping[str, Source]) -> dict[str, Modality]:
        """`files` has the file of each modality of word vectors. Words go first, as others depend on them."""
        found: dict[str, Modality] = {}
        for name, each in sorted(
            self._config.extracted.items(), key=lambda pair: not isinstance(pair[1], Words)
        ):
            match each:
                case Words():
                    found[name] = self._words(name, each)
                case WordVectors():
                    found[name] = self._vectors(name, files[name], found[self._config.words_of(each)])
                case Acoustic():
                    found[name] = self._acoustic(name, each)
                case Visual():
                    found[name] = self._visual(name, each)
                case Custom():
                    found[name] = self._custom(name, each)
        return {name: found[name] for name in self._config.extracted}

    @property
    def _usable(self) -> list[Video]:
        return [video for video in self._videos if video.source.usable]

    def _words(self, name: str, words: Words) -> Modality:
        work, origins, unwritten = [], {}, {}
        for video in self._usable:
            file = video.captions.get(name)
            if not isinstance(file, Source):
                unwritten[video.id] = (video, file)
            elif file.usable:
                clip, stretches = (
                    video.clip(0, video.stretches[-1][1]),
                    [] if video.whole else video.stretches,
                )
                origins[video.id] = Path(file.path).suffix.lower().lstrip(".")
                key = _key(video, clip, "captions", file.sha256, origins[video.id], words.tier, stretches)
                task = partial(tasks.captions, clip, stretches, file.path, words.tier)
                work.append((video, Item(key, task, 0.005 + file.size / 1e6, file)))
            else:
                video.leave_out(f"its captions, {file.name}, failed")
        pieces = self._compute(name, _READ_CAPTIONS, work) | self._transcribe(name, words, unwritten.values())
        for video in self._usable:
            if (
                name == self._config.pivot
                and video.id in pieces
                and not any(p.rows for p in pieces[video.id])
            ):
                video.leave_out(video.notes.pop(name, "no words were found in it"))
        return Modality(pieces, ["word"], origins | dict.fromkeys(unwritten, words.model))

    def _transcribe(
        self, name: str, words: Words, unwritten: Iterable[tuple[Video, str | None]]
    ) -> dict[str, list[Piece]]:
        """Each video comes with the reason that it has no captions, if it should have had some."""
        videos = []
        for video, problem in unwritten:
            if not words.transcribe:
                video.leave_out(problem or "it has no captions", failed=bool(problem))
            elif problem and not video.source.url:
                video.leave_out(problem, failed=True)
            elif advice := missing_extra("speech"):
                reason = f"{problem or 'it has no captions'}, and {advice}, or set `transcribe: false`"
                video.leave_out(reason, failed=True)
            else:
                videos.append(video)
                video.notes |= {name: f"{problem}, so it was transcribed"} if problem else {}
        model = self._model(words.model, videos)

        def items(video: Video) -> Iterator[Item]:
            for stretch, clip in video.pieces(PIECE_SECONDS) if model else ():
                assert model
                task = partial(tasks.speech, clip, stretch, model, words.language)
                yield _item(video, clip, task, ("speech", model.content, stretch, words.language), 0.5, 200)

        return self._each_video(name, "Transcribing", videos, items)

    def _vectors(self, name: str, file: Source, words: Modality) -> Modality:
        item = Item(cache_key("vector index", VERSION, file.sha256), file.path, 0.1 + file.size / 2e8, file)
        index = self._build.compute(_INDEX_VECTORS, [item])[0] if file.usable else None
        if isinstance(index, Failure):
            file.fail(file.without_path(index.reason))
        if not isinstance(index, VectorIndex):
            return Modality()
        path, work = self._build.blobs.path, []
        for video in self._usable:
            for piece in words.pieces.get(video.id, ()):
                task = partial(
                    tasks.vectors, path(piece.blobs[0]), file.path, path(index.blobs[0]), index.width
                )
                key, size = (
                    cache_key("vectors", VERSION, file.sha256, piece.blobs),
                    piece.rows * index.width * 4,
                )
                work.append((video, Item(key, task, 0.002 + piece.rows * 5e-5, file, disk_bytes=size)))
        return Modality(self._compute(name, Stage("Looking up words", one_by_one(tasks.run), Piece), work))

    def _acoustic(self, name: str, acoustic: Acoustic) -> Modality:
        dimensions = dimension_names(acoustic.mel_bands)
        size = ROWS_PER_SECOND * (4 * len(dimensions) + 18)

        def items(video: Video) -> Iterator[Item]:
            for _, clip in video.pieces(PIECE_SECONDS):
                task = partial(tasks.acoustic, clip, acoustic.mel_bands)
                yield _item(video, clip, task, ("acoustic", acoustic.mel_bands), 0.005, size)

        return Modality(self._each_video(name, "Measuring sound", self._usable, items), dimensions)

    def _visual(self, name: str, visual: Visual) -> Modality:
        if advice := missing_extra("visual"):
            raise ConfigError(f"{name}: {advice}.")
        model, stored = self._model(visual.model, self._usable), self._footage.config
        fps, short_edge = visual.fps or stored.fps, max(stored.short_edge, 384)

        def items(video: Video) -> Iterator[Item]:
            for _, clip in video.pieces(PIECE_SECONDS) if model else ():
                assert model
                task = partial(tasks.visual, clip, model, fps, short_edge)
                yield _item(
                    video, clip, task, ("visual", model.content, fps, short_edge), fps / 10, fps * 4000
                )

        return Modality(self._each_video(name, "Embedding frames", self._usable, items))

    def _custom(self, name: str, custom: Custom) -> Modality:
        function = UserFunction.find(custom.extract, self._build.project.base, name)
        settings = ("custom", custom.extract, function.sha256, custom.version, custom.options)

        def items(video: Video) -> Iterator[Item]:
            for clip in (video.clip(*stretch) for stretch in video.stretches):
                yield _item(
                    video, clip, partial(tasks.custom, clip, function, custom.options), settings, 0.2, 1000
                )

        return Modality(self._each_video(name, f"Extracting {name}", self._usable, items))

    def _model(self, name: str, videos: list[Video]) -> Pretrained | None:
        """None when no video needs it, or when a plan would have to download it."""
        build = self._build
        with downloading(f"{build.name}: Downloading {name}", build.tell) as report:
            model = find_model(name, build.project.path(name), not build.planned, report) if videos else None
        if videos and not model:
            build.tell(f"{build.name}: {name} is yet to be downloaded, so its time is not counted.")
            for video in videos:
                video.source.work = "computed"
        return model

    def _each_video(
        self, name: str, title: str, videos: list[Video], items: Callable[[Video], Iterator[Item]]
    ) -> dict[str, list[Piece]]:
        stage = Stage(title, one_by_one(tasks.run), Piece, unit="seconds")
        return self._compute(name, stage, [(video, item) for video in videos for item in items(video)])

    def _compute(self, name: str, stage: Stage, work: list[tuple[Video, Item]]) -> dict[str, list[Piece]]:
        pieces: dict[str, list[Piece]] = {}
        incomplete = set()
        results = self._build.compute(stage, [item for _, item in work])
        for (video, item), result in zip(work, results, strict=True):
            if isinstance(result, Piece):
                pieces.setdefault(video.id, []).append(result)
                video.notes |= {name: result.note} if result.note else {}
                continue
            incomplete.add(video.id)
            if result is NOT_COMPUTED:
                continue
            if item.source and item.source not in video.sources:
                item.source.fail(item.source.without_path(result.reason))
                video.leave_out(f"its {name} failed, in {item.source.name}")
            else:
                video.leave_out(f"{name}: {result.reason}", failed=True)
        return {video: own for video, own in pieces.items() if video not in incomplete}


def _key(video: Video, clip: Clip, *settings: object) -> bytes:
    return cache_key(
        VERSION, decoding.VERSION, video.source.sha256, clip.start_seconds, clip.end_seconds, *settings
    )


def _item(
    video: Video, clip: Clip, task: tasks.Task, settings: tuple[object, ...], cost: float, size: float
) -> Item:
    """`cost` is the seconds of work, and `size` the bytes of result, for each second of the clip."""
    length = clip.end_seconds - clip.start_seconds
    return Item(
        _key(video, clip, *settings), task, 0.01 + cost * length, video.source, length, int(size * length)
    )
