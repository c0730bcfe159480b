"""The sources of a video dataset, as a dataset that is extracted from it sees them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import cast

from datafactory.config import Project
from datafactory.config.extraction import Words
from datafactory.config.sequences import SequencesConfig, download_needs
from datafactory.config.video import VideoConfig
from datafactory.engine.build import Build
from datafactory.engine.gathering.gather import gather
from datafactory.engine.gathering.identical import skip_copies
from datafactory.engine.source import Source
from datafactory.errors import BadInput
from datafactory.ingest.download.captions import downloaded_captions
from datafactory.ingest.download.copies import Need
from datafactory.ingest.listed import Listed, Listing
from datafactory.kinds.sequences.extraction.clip import Clip, duration_seconds
from datafactory.kinds.sequences.extraction.names import video_ids
from datafactory.kinds.sequences.extraction.published import Published
from datafactory.kinds.sequences.extraction.sidecars import Candidate, Sidecars, choose, listed_file
from datafactory.kinds.video.builder import VideoBuilder
from datafactory.kinds.video.episodes import survey_videos
from datafactory.kinds.video.survey import Survey
from datafactory.media.video.index import VideoIndex
from datafactory.storage.bucket.address import is_s3

Stretch = tuple[float, float]


@dataclass
class Video:
    """One file. `sources` has more than one entry when a manifest lists several stretches of it."""

    id: str
    sources: list[Source]
    survey: Survey | None = None
    stretches: list[Stretch] = field(default_factory=list)
    captions: dict[str, Source | str | None] = field(default_factory=dict)
    """For each modality of words: its file, or why there is none although there should be."""
    notes: dict[str, str] = field(default_factory=dict)

    @property
    def source(self) -> Source:
        return next((source for source in self.sources if source.usable), self.sources[0])

    @property
    def whole(self) -> bool:
        return any(source.usable and source.start is None and source.end is None for source in self.sources)

    def clip(self, start_seconds: float, end_seconds: float) -> Clip:
        assert self.survey
        return Clip(self.source.path, start_seconds, end_seconds, self.survey.index)

    def pieces(self, seconds: float) -> Iterator[tuple[Stretch, Clip]]:
        """Each stretch, cut at the multiples of `seconds`."""
        for start, end in self.stretches:
            inner = [
                number * seconds for number in range(int(start // seconds) + 1, math.ceil(end / seconds))
            ]
            yield from (((start, end), self.clip(*edges)) for edges in pairwise([start, *inner, end]))

    def leave_out(self, reason: str, failed: bool = False) -> None:
        """A file with several stretches counts as one failure."""
        for number, source in enumerate([each for each in self.sources if each.usable]):
            source.fail(reason) if failed and not number else source.skip(reason)


class Footage:
    """Gathers the video dataset's sources again, under this dataset's lock, from the cache and with no network."""

    def __init__(self, build: Build, config: SequencesConfig) -> None:
        project, self.dataset = build.project, cast(str, config.upstream)
        self.config = cast(VideoConfig, project.datasets[self.dataset])
        self.published = Published.read(project, self.dataset)
        listing = Listing.of(VideoBuilder.listing(project, self.dataset).sources)
        need = Need(self.config.short_edge, *download_needs(project.datasets, self.dataset))
        self.sources = gather(build, self.config, listing, need, offline=True)
        if self.published:
            self.published.follow(self.sources, planned=bool(build.planned))
        skip_copies(self.sources)

        names = {id(source): source.name for source in self.sources}
        first_content = {source.name: source.sha256 for source in reversed(self.sources) if source.usable}
        by_name = defaultdict(list)
        for source in self.sources:
            if source.usable and source.sha256 != first_content[source.name]:  # URLs that differ in a secret
                names[id(source)] += f"&{source.sha256[:8]}"
            by_name[names[id(source)]].append(source)
        ids = video_ids(by_name)
        self.videos = {ids[name]: Video(ids[name], sources) for name, sources in by_name.items()}
        self._measure(build)
        self.sources += self._gather_captions(build, config)

    @staticmethod
    def listing(project: Project, config: SequencesConfig) -> list[Listed]:
        """The videos, and every caption file that may be theirs."""
        videos, sidecars = (
            VideoBuilder.listing(project, cast(str, config.upstream)).sources,
            Sidecars(project.base),
        )
        found: list[Candidate] = []
        for words in _words(config).values():
            found += [
                each
                for video in videos
                if not (video.url or video.problem)
                for each in sidecars.beside(video.path or video.name)
            ]
            found += sidecars.all_in(folder) if (folder := _folder(project, words)) else []
        return videos + list(dict.fromkeys(file for _, file in found))

    @property
    def usable(self) -> list[Video]:
        return [video for video in self.videos.values() if video.source.usable]

    def _measure(self, build: Build) -> None:
        surveys = {id(each.source): each.survey for each in survey_videos(build, self.config, self.sources)}
        for video in self.usable:
            video.survey = surveys[id(video.source)]
            duration = duration_seconds(VideoIndex.from_bytes(video.survey.index))
            listed = [
                (each.start or 0.0, min(each.end or duration, duration))
                for each in video.sources
                if each.usable
            ]
            for start, end in sorted(listed):
                if video.stretches and start <= video.stretches[-1][1]:
                    start, earlier_end = video.stretches.pop()
                    end = max(end, earlier_end)
                video.stretches.append((start, end))

    def _gather_captions(self, build: Build, config: SequencesConfig) -> list[Source]:
        sidecars = Sidecars(build.project.base)
        users: dict[Listed, list[tuple[Video, str]]] = defaultdict(list)
        for name, words in _words(config).items():
            folder = _folder(build.project, words)
            for video in self.usable:
                try:
                    if listed := _find_captions(sidecars, video, folder, words.language):
                        users[listed].append((video, name))
                except BadInput as error:
                    video.captions[name] = str(error)
        sources = gather(build, config, Listing.of(users))
        for source, own in zip(sources, users.values(), strict=True):
            if source.path.startswith(str(build.layout.downloads)):
                source.url = source.name
            for video, name in own:
                video.captions[name] = source
        return sources


def _words(config: SequencesConfig) -> dict[str, Words]:
    return {name: each for name, each in config.modalities.items() if isinstance(each, Words)}


def _folder(project: Project, words: Words) -> str | None:
    return words.captions and (words.captions if is_s3(words.captions) else str(project.path(words.captions)))


def _find_captions(
    sidecars: Sidecars, video: Video, folder: str | None, language: str | None
) -> Listed | None:
    source, in_bucket = video.source, is_s3(video.source.name)
    spellings = (video.id, video.id.replace("(", "[").replace(")", "]"))
    if folder and (found := choose(sidecars.named(folder, *spellings), language)):
        return found
    if source.url and not in_bucket:
        path = downloaded_captions(source.path, language or "")
        return listed_file(path, f"{source.name} ({language or 'original'} captions)") if path else None
    return choose(sidecars.beside(source.name if in_bucket else source.path), language)
