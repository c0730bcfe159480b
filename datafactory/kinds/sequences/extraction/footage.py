"""The sources of a video dataset and their captions, as a dataset that is extracted from them sees them."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, cast

import numpy as np
import pyarrow as pa

from datafactory import dataset
from datafactory.catalog.columns import equals, to_hex, update, with_columns
from datafactory.catalog.identical import skip_identical
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import fail, is_stored, names, skip
from datafactory.config import Project
from datafactory.config.extraction import Words
from datafactory.config.sequences import SequencesConfig, download_needs
from datafactory.config.video import VideoConfig
from datafactory.dataset import Dataset
from datafactory.engine.build import Build, Scope
from datafactory.engine.records import Record
from datafactory.engine.stages import SourceFile
from datafactory.errors import BadInput
from datafactory.ingest.download.captions import downloaded_captions
from datafactory.ingest.download.copies import Need
from datafactory.ingest.gather import gather
from datafactory.ingest.hashing import source_files
from datafactory.ingest.listed import Listed, Listing
from datafactory.kinds.sequences.extraction.names import video_ids
from datafactory.kinds.sequences.extraction.sidecars import Candidate, Sidecars, choose, listed_file
from datafactory.kinds.sequences.files import VIDEO
from datafactory.kinds.video import steps as video_steps
from datafactory.kinds.video.survey import Survey
from datafactory.media.video.clip import Clip, duration_seconds
from datafactory.media.video.index import VideoIndex
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.storage.layout import SOURCES, published_folder
from datafactory.storage.receipt import read_receipt

Stretch = tuple[float, float]
Content = tuple[str | None, float | None, float | None]
"""Equal for sources that are the same stretch of the same bytes."""

CANDIDATE = "(captions)"
"""The role, in the listing only, of a caption file that may belong to a video."""
# For each modality of words, the source that has a video's captions, or why there is none although there should be.
_CAPTIONS = pa.list_(pa.struct({"modality": pa.string(), "source_row": pa.int64(), "problem": pa.string()}))
_FOOTAGE = pa.schema(
    {
        "video_id": pa.string(),
        "source_rows": pa.list_(pa.int64()),
        "sha256": pa.string(),
        "index": pa.large_binary(),
        "stretches": pa.list_(pa.list_(pa.float64())),
        "whole": pa.bool_(),
    }
)


@dataclass(frozen=True)
class Video:
    """One file. It has several `rows` of sources when a manifest lists several stretches of it."""

    id: str
    rows: list[int]
    file: SourceFile
    sha256: str
    index: bytes
    stretches: list[Stretch]
    whole: bool

    def clip(self, start_seconds: float, end_seconds: float) -> Clip:
        return Clip(self.file.path, start_seconds, end_seconds, self.index)

    def pieces(self, seconds: float) -> Iterator[tuple[Stretch, Clip]]:
        """Each stretch, cut at the multiples of `seconds`."""
        for start, end in self.stretches:
            inner = [
                number * seconds for number in range(int(start // seconds) + 1, math.ceil(end / seconds))
            ]
            yield from (((start, end), self.clip(*edges)) for edges in pairwise([start, *inner, end]))


def published_videos(scope: Scope) -> Dataset | None:
    """The newest version of the video dataset that this one is made from, if any. Reading it needs no lock."""
    folder = published_folder(scope.project, name) if (name := scope.config.upstream) else None
    return dataset.open(folder) if folder and read_receipt(folder) else None


def version_identity(published: Dataset | None) -> str | None:
    return f"{published.version} {published.receipt.fingerprint}" if published else None


def follows_published(scope: Scope, record: Record) -> bool:
    """Whether the record's fact `upstream` is the version of the video dataset that is published."""
    return record.facts["upstream"] == version_identity(published_videos(scope))


def published_sources(published: Dataset) -> list[dict[str, Any]]:
    wanted = ["source", "sha256", "start_seconds", "end_seconds", "split", "reason", "reason_code"]
    return published.table(SOURCES, wanted).to_pylist()


def published_splits(published: Dataset, sources: pa.Table) -> list[str | None]:
    """The split that each source's content has in the video dataset."""
    splits = {_content(row): row["split"] for row in published_sources(published) if row["split"]}
    return [splits.get(_content(row)) for row in _rows(sources)]


def download_need(project: Project, videos: str) -> Need:
    config = cast(VideoConfig, project.datasets[videos])
    return Need(config.short_edge, *download_needs(project.datasets, videos))


def list_footage(project: Project, config: SequencesConfig) -> pa.Table:
    """The videos, and every caption file that may be theirs, with their `roles`."""
    videos, sidecars = (
        video_steps.listing(project, cast(str, config.upstream)).sources,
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
    captions = list(dict.fromkeys(file for _, file in found))
    roles = pa.array([VIDEO] * len(videos) + [CANDIDATE] * len(captions), pa.string())
    return Listing.of(videos + captions).table.append_column("roles", roles)


def add_footage(
    build: Build, listing: pa.Table, sources: pa.Table, files: pa.Table
) -> tuple[pa.Table, pa.Table]:
    """Append the listed videos and their captions, and the columns `video_id` and `captions`.

    The videos are gathered again, under this dataset's lock, from the cache and with no network.
    """
    project, name = build.project, build.config.upstream
    config = project.datasets[name]
    videos, video_files = gather(build, config, listing, download_need(project, name), offline=True)
    if published := published_videos(build):
        videos = _follow(videos, published, is_planned=bool(build.planned))
    videos, listed = skip_identical(videos, config.splits, keep_one=True), videos["source"].to_pylist()
    ids = video_ids(set(listed))
    videos = with_columns(videos, video_id=pa.array([ids[each] for each in listed], pa.string()))
    videos, captions, caption_files = _gather_captions(build, videos, video_files, len(sources) + len(videos))
    return (
        pa.concat_tables([sources, videos, captions], promote_options="default"),
        pa.concat_tables([files, video_files, caption_files]),
    )


def video_rows(sources: pa.Table) -> dict[str, list[int]]:
    """The rows of `sources` that each video has, the stored ones first."""
    rows, stored = np.flatnonzero(equals(sources["roles"], VIDEO)), is_stored(sources)
    found = defaultdict(list)
    for row, video in zip(rows.tolist(), sources["video_id"].take(rows).to_pylist(), strict=True):
        found[video].append(row)
    return {video: sorted(own, key=lambda row: not stored[row]) for video, own in found.items()}


def footage_table(sources: pa.Table, surveys: Mapping[int, Survey], wanted: Sequence[str]) -> pa.Table:
    """What extraction needs to know of these videos. Stretches that touch are joined."""
    stored, rows_of, listed, found = is_stored(sources), video_rows(sources), _rows(sources), []
    for video in wanted:
        rows = [row for row in rows_of[video] if stored[row]]
        index, spans = surveys[rows[0]].index, [_content(listed[row])[1:] for row in rows]
        duration, stretches = duration_seconds(VideoIndex.from_bytes(index)), list[list[float]]()
        for start, end in sorted((start or 0.0, min(end or duration, duration)) for start, end in spans):
            if stretches and start <= stretches[-1][1]:
                stretches[-1][1] = max(end, stretches[-1][1])
            else:
                stretches.append([start, end])
        found.append((video, rows, listed[rows[0]]["sha256"], index, stretches, (None, None) in spans))
    return pa.table(list(zip(*found, strict=True)) or [()] * len(_FOOTAGE), schema=_FOOTAGE)


def read_videos(footage: pa.Table, sources: pa.Table, files: pa.Table) -> list[Video]:
    rows = footage.to_pylist()
    firsts = np.array([row["source_rows"][0] for row in rows], np.intp)
    return [
        Video(
            row["video_id"],
            row["source_rows"],
            file,
            row["sha256"],
            row["index"],
            [(start, end) for start, end in row["stretches"]],
            row["whole"],
        )
        for row, file in zip(rows, source_files(files, firsts, sources["sha256"]), strict=True)
    ]


def _rows(sources: pa.Table) -> list[dict[str, Any]]:
    table = sources.select(["source", "start_seconds", "end_seconds", "reason_code"])
    return with_columns(table, sha256=to_hex(sources["sha256"])).to_pylist()


def _content(row: Mapping[str, Any]) -> Content:
    return row["sha256"], row["start_seconds"], row["end_seconds"]


def _follow(videos: pa.Table, published: Dataset, is_planned: bool) -> pa.Table:
    """Skip what the video dataset left out."""
    name, theirs = published.name, published_sources(published)
    reasons = {(row["source"], _content(row)): row["reason"] for row in theirs if not row["split"]}
    stored_names = {row["source"] for row in theirs if row["split"]}
    left_out, lost = {}, []
    for number, row in enumerate(_rows(videos)):
        is_absent = row["reason_code"] == Reason.NOT_DOWNLOADED
        if is_absent and is_planned:
            continue
        if (key := (row["source"], _content(row))) in reasons:
            left_out[number] = f"left out of {name}: {reasons[key]}"
        elif is_absent and row["source"] in stored_names:
            lost.append(number)
    reason = f"its download is gone. `datafactory build {name}` fetches it again"
    videos = fail(videos, lost, Reason.DOWNLOAD_FAILED, reason)
    return skip(videos, list(left_out), Reason.LEFT_OUT_UPSTREAM, list(left_out.values()))


def _gather_captions(
    build: Build, videos: pa.Table, files: pa.Table, first_row: int
) -> tuple[pa.Table, pa.Table, pa.Table]:
    """The videos with `captions`, and the sources and files of those, which will start at `first_row`."""
    sidecars, stored = Sidecars(build.project.base), is_stored(videos)
    usable = {video: rows[0] for video, rows in video_rows(videos).items() if stored[rows[0]]}
    listed = with_columns(videos.select(["source", "url", "video_id"]), path=files["path"]).to_pylist()
    links: list[list[tuple[str, int | None, str | None]]] = [[] for _ in listed]
    numbers: dict[Listed, int] = {}
    users: dict[Listed, tuple[str, str]] = {}
    for name, words in _words(build.config).items():
        folder = _folder(build.project, words)
        for video, row in usable.items():
            try:
                if file := _find_captions(sidecars, listed[row], folder, words.language):
                    links[row].append((name, first_row + numbers.setdefault(file, len(numbers)), None))
                    users[file] = name, video
            except BadInput as error:
                links[row].append((name, None, str(error)))
    captions, caption_files = gather(build, build.config, Listing.of(users).table)
    downloads = str(build.layout.downloads)
    fetched = [at for at, file in enumerate(users) if (file.path or "").startswith(downloads)]
    captions = with_columns(
        update(captions, fetched, url=names(captions, fetched)),
        roles=pa.array([name for name, _ in users.values()], pa.string()),
        video_id=pa.array([video for _, video in users.values()], pa.string()),
    )
    by_video = [links[usable.get(row["video_id"], number)] for number, row in enumerate(listed)]
    return with_columns(videos, captions=pa.array(by_video, _CAPTIONS)), captions, caption_files


def _words(config: SequencesConfig) -> dict[str, Words]:
    return {name: each for name, each in config.modalities.items() if isinstance(each, Words)}


def _folder(project: Project, words: Words) -> str | None:
    return words.captions and (
        words.captions if is_bucket_url(words.captions) else str(project.path(words.captions))
    )


def _find_captions(
    sidecars: Sidecars, video: Mapping[str, Any], folder: str | None, language: str | None
) -> Listed | None:
    name, path, video_id = video["source"], os.fsdecode(video["path"]), video["video_id"]
    spellings = (video_id, video_id.replace("(", "[").replace(")", "]"))
    if folder and (found := choose(sidecars.named(folder, *spellings), language)):
        return found
    if video["url"] and not is_bucket_url(name):
        fetched = downloaded_captions(path, language or "")
        return listed_file(fetched, f"{name} ({language or 'original'} captions)") if fetched else None
    return choose(sidecars.beside(name if is_bucket_url(name) else path), language)
