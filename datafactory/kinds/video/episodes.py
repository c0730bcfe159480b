"""From gathered videos to decoded episodes, through the cache."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from datafactory.config.video import VideoConfig
from datafactory.engine.build import Build
from datafactory.engine.items import Failure, Item, Stage, one_by_one
from datafactory.engine.source import Source
from datafactory.kinds.video.meter import Measures
from datafactory.kinds.video.pieces import Piece, Rows, Stored, Video, decode_pieces
from datafactory.kinds.video.survey import Cut, Survey, survey
from datafactory.media import video as decoding
from datafactory.storage.cache import Key, cache_key
from datafactory.storage.receipt import Failed

_VERSION = 8
_PIECE_FRAMES = 128
_SURVEY = Stage(
    "Indexing", one_by_one(survey), Survey, unit="videos", batch_seconds=(0.25, 5), preparatory=True
)
_DECODE = Stage("Decoding", decode_pieces, Stored, unit="frames", batch_seconds=(2, 30))


class Surveyed(msgspec.Struct, gc=False):
    source: Source
    survey: Survey
    frames: int
    """The selected frames, less a tail that is too short to keep."""


class Episode(msgspec.Struct, gc=False):
    video: Surveyed
    number: int
    """Its place among its source's episodes."""
    key: Key
    piece: Stored
    rows: Rows

    @property
    def measures(self) -> Measures:
        assert self.rows.measures, "a damaged episode is not measured"
        return self.rows.measures

    @property
    def span_seconds(self) -> tuple[float, float]:
        return self.video.survey.spans_seconds[self.number]


def survey_videos(build: Build, config: VideoConfig, sources: Sequence[Source]) -> list[Surveyed]:
    """Index the usable sources. Those that cannot be read are failed, and those too short are skipped."""
    sources = [source for source in sources if source.usable]
    items = []
    for source in sources:
        cut = _cut(config, source)
        key = cache_key("survey", _VERSION, decoding.VERSION, source.sha256, cut)
        items.append(Item(key, (source.path, cut), 0.002 + source.size / 5e8, source))
    videos = []
    for source, found in zip(sources, build.compute(_SURVEY, items), strict=True):
        if isinstance(found, Failure):
            source.fail(found.reason)
            continue
        tail = found.frames % config.episode_frames
        videos.append(
            Surveyed(source, found, found.frames - (tail if tail < config.min_episode_frames else 0))
        )
        if not videos[-1].frames:
            source.skip(_too_short(config, found))
    return videos


def decode_videos(
    build: Build, config: VideoConfig, videos: Sequence[Surveyed], packed: bool
) -> list[Episode]:
    """Every episode of the usable videos, in order, damaged ones too.

    When `packed`, videos that are headed for the same split share files.
    """
    usable = [video for video in videos if video.source.usable]
    in_turn = sorted(usable, key=lambda video: video.source.split or "") if packed else usable
    work = [(video, item) for video in in_turn for item in _items(config, video, packed)]
    found: dict[int, list[Episode]] = {id(video): [] for video in usable}
    for (video, item), piece in zip(work, build.compute(_DECODE, [item for _, item in work]), strict=True):
        if isinstance(piece, Failure):
            video.source.fail(video.source.reason or piece.reason)
        else:
            own = found[id(video)]
            own += [
                Episode(video, len(own) + at, item.key, piece, rows) for at, rows in enumerate(piece.episodes)
            ]
    return [episode for video in usable if video.source.usable for episode in found[id(video)]]


def account_for_damage(episodes: Sequence[Episode]) -> list[Failed]:
    """The damaged episodes. Their sources get a reason, and fail if nothing else is left of them."""
    damaged = [episode for episode in episodes if episode.rows.damage]
    counts = Counter(id(episode.video) for episode in damaged)
    totals = Counter(id(episode.video) for episode in episodes)
    for episode in reversed(damaged):
        count, total, source = counts[id(episode.video)], totals[id(episode.video)], episode.video.source
        source.reason = f"{count} of {total} episodes failed, the first being the {_where(episode)}"
        if count == total:
            source.fail(source.reason)
    return [Failed(episode.video.source.name, _where(episode)) for episode in damaged]


def _where(episode: Episode) -> str:
    start, end = episode.span_seconds
    return f"episode at {start:.1f}-{end:.1f} s: {episode.rows.damage}"


def _cut(config: VideoConfig, source: Source) -> Cut:
    return Cut(config.fps, config.short_edge, config.episode_frames, source.start, source.end)


def _items(config: VideoConfig, surveyed: Surveyed, packed: bool) -> Iterator[Item]:
    source, found = surveyed.source, surveyed.survey
    cut = _cut(config, source)
    video = Video(
        source.path, found.index, cut, config.jpeg_quality, config.decoder, source.split if packed else None
    )
    decoded_pixels = found.source_pixels * max(found.rate / (found.stored_rate or 1), 1)
    frame_seconds = 1e-4 + 2e-9 * decoded_pixels + 5e-9 * found.height * found.width
    step = -(-_PIECE_FRAMES // config.episode_frames) * config.episode_frames
    for first in range(0, surveyed.frames, step):
        frames = min(step, surveyed.frames - first)
        settings = (cut, config.jpeg_quality, config.decoder)
        yield Item(
            key=cache_key("frames", _VERSION, decoding.VERSION, source.sha256, settings, first, frames),
            payload=Piece(video, first, frames),
            seconds=0.002 + frames * frame_seconds,
            source=source,
            units=frames,
            disk_bytes=frames * (1000 + found.height * found.width),
        )


def _too_short(config: VideoConfig, found: Survey) -> str:
    if not found.frames:
        return f"too short to give a frame at fps: {config.fps:g}; a higher fps would keep it"
    return (
        f"too short: it gives {found.frames} frames and an episode needs {config.min_episode_frames}; "
        f"`min_episode_frames: {found.frames}` would keep it"
    )
