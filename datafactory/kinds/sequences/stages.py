"""The cached stages of a build: which videos each input holds, then a track for each of them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from datafactory.config.sequences import SequenceFile
from datafactory.engine.build import Build, Stage
from datafactory.engine.source import Source
from datafactory.engine.stages import Failure, Item, one_by_one
from datafactory.kinds.sequences import tasks
from datafactory.kinds.sequences.files import TABLE_SUFFIXES
from datafactory.kinds.sequences.layout import odd_videos
from datafactory.kinds.sequences.pieces import Pieces
from datafactory.kinds.sequences.plan import Plan
from datafactory.kinds.sequences.segments import LABELS, Dropped
from datafactory.kinds.sequences.tasks import Index, IndexTask, StoredTrack, TrackTask
from datafactory.kinds.sequences.tracks import Rule
from datafactory.storage.cache import cache_key
from datafactory.storage.receipt import Failed

_INDEX = Stage("Reading", one_by_one(tasks.index_file), Index, preparatory=True, counts=False)
_OWN_ROWS = Stage(
    "Reading videos", tasks.make_tracks, StoredTrack, "videos", batch_seconds=(0.1, 2), preparatory=True
)
_ALIGN = Stage("Aligning", tasks.make_tracks, StoredTrack, "tracks", batch_seconds=(0.1, 2))
_BYTES_PER_SECOND = 1e8


@dataclass(frozen=True)
class Stored:
    """One video of a modality: under `keys` in the .csd file at `path`, which `content` identifies."""

    source: Source
    path: str
    content: str
    keys: list[str]
    typical_bytes: int
    pieces: Pieces | None = None
    """Its rows, in place of a file, when they were extracted from a video."""


@dataclass
class Input:
    """A modality or the labels. Each video may come from a file of its own."""

    sources: list[Source]
    videos: dict[str, Stored] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)

    def add(self, source: Source, index: Index, path: str, content: str) -> None:
        names = [metadata.get("dimension names") for metadata in (index.metadata, self.metadata)]
        if repeated := next((video for video in index.keys if video in self.videos), None):
            source.fail(f"video {repeated} is also in {self.videos[repeated].source.name}. Keep one of them.")
        elif all(names) and names[0] != names[1]:
            first = next(iter(self.videos.values())).source.name
            source.fail(f"its columns are not those of {first}, in the same order")
        elif not index.keys:
            source.fail("it holds no videos")
        else:
            size = source.size // len(index.keys)
            self.videos |= {
                video: Stored(source, path, content, keys, size) for video, keys in index.keys.items()
            }
            self.metadata = self.metadata or index.metadata


def index_inputs(
    build: Build, sources: dict[str, list[Source]], settings: dict[str, SequenceFile]
) -> dict[str, Input]:
    """A file that cannot be read fails, and holds no videos."""
    wanted = [(name, source) for name in sources for source in sources[name] if source.usable]
    items = []
    for name, source in wanted:
        file, suffix = settings[name], Path(source.path).suffix.lower()
        task = IndexTask(source.path, suffix in TABLE_SUFFIXES, file.columns, file.text)
        key = cache_key("sequence index", tasks.INDEX_VERSION, source.sha256, suffix, file.columns, file.text)
        size = source.size if task.is_table else 0
        items.append(Item(key, task, 0.1 + size / _BYTES_PER_SECOND, source, disk_bytes=size * 4))

    inputs = {name: Input(own) for name, own in sources.items()}
    for (name, source), index in zip(wanted, build.compute(_INDEX, items), strict=True):
        if isinstance(index, Failure):
            source.fail(source.without_path(index.reason))
        elif index.blobs:
            inputs[name].add(source, index, str(build.blobs.path(index.blobs[0])), index.blobs[0])
        else:
            inputs[name].add(source, index, source.path, source.sha256)
    return inputs


@dataclass(frozen=True)
class Tracks:
    """By video, then by sequence, for the videos of which nothing failed."""

    videos: dict[str, dict[str, StoredTrack]]
    dropped: list[Dropped]
    failures: list[Failed]


def align_videos(
    build: Build, plan: Plan, inputs: dict[str, Input], videos: list[str], dropped: list[Dropped]
) -> Tracks:
    """The pivot and the labels come first, since nothing else can be planned without them."""
    tracks = Tracks({video: {} for video in videos}, dropped, [])
    first = [name for name in inputs if name in (plan.reference, LABELS)]
    for stage, names in ((_OWN_ROWS, first), (_ALIGN, [name for name in inputs if name not in first])):
        wanted = [(name, video) for name in names for video in tracks.videos]
        items = [
            _item(
                build,
                video,
                inputs[name].videos[video],
                plan.rules[name],
                tracks.videos[video].get(plan.reference),
            )
            for name, video in wanted
        ]
        faults: dict[tuple[str, str], str] = {}
        for (name, video), result in zip(wanted, build.compute(stage, items), strict=True):
            if isinstance(result, Failure):
                faults[name, video] = result.reason
            else:
                tracks.videos[video][name] = result
        for name in names:
            facts = {video: own[name].facts for video, own in tracks.videos.items() if name in own}
            faults |= {(name, video): fault for video, fault in odd_videos(facts).items()}
        for (name, video), fault in faults.items():
            tracks.videos.pop(video, None)
            source = inputs[name].videos[video].source
            source.reason = source.reason or f"video {video}: {fault}"
            tracks.failures.append(Failed(source.name, f"video {video}: {fault}"))
            tracks.dropped.append(Dropped(video, name, None, f"the video failed: {fault}"))
    return tracks


def _item(build: Build, video: str, stored: Stored, rule: Rule, pivot: StoredTrack | None) -> Item:
    """The key holds the pivot's times, and nothing of the labels unless they are the pivot."""
    pivot = pivot if rule.reducers else None
    times = pivot.intervals_sha256 if pivot else None
    return Item(
        key=cache_key("sequence track", tasks.TRACK_VERSION, stored.content, video, repr(rule), times),
        payload=TrackTask(
            stored.path, video, stored.keys, rule, pivot.place(build.blobs) if pivot else None, stored.pieces
        ),
        seconds=0.002 + stored.typical_bytes / _BYTES_PER_SECOND,
        source=stored.source,
        disk_bytes=1000 + 3 * stored.typical_bytes,
    )
