"""From the entries in a config to local files with known content."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import chain

from datafactory.config import DatasetConfig, Project
from datafactory.pipeline.build import Build
from datafactory.pipeline.hashing import hash_file
from datafactory.pipeline.items import Failure, Item, Stage, one_by_one
from datafactory.pipeline.objects import fetch_objects
from datafactory.pipeline.progress import Activity
from datafactory.pipeline.remote_fetch import elsewhere
from datafactory.pipeline.source import Source
from datafactory.sources.downloads import Download, already_downloaded, download
from datafactory.sources.globs import Exclusions
from datafactory.sources.listed import Listed, Listing
from datafactory.sources.listing import list_sources
from datafactory.store.cache import cache_key
from datafactory.store.layout import Layout, published_folder
from datafactory.store.receipt import read_receipt

_HASH = Stage(
    "Hashing",
    one_by_one(hash_file),
    str,
    unit="bytes",
    batch_seconds=(0.25, 2),
    preparatory=True,
    counts=False,
)
NOT_DOWNLOADED = "not downloaded yet"


def list_inputs(project: Project, name: str, entries: Sequence[str], suffixes: frozenset[str]) -> Listing:
    """The files and URLs that a dataset's entries stand for. Our own output is never among them."""
    layout = Layout(project.root)
    ours = [
        layout.state,
        *(folder for folder in map(layout.published, project.datasets) if read_receipt(folder)),
    ]
    if project.bucket:
        ours += [published_folder(project, each) for each in project.datasets]
    exclude = project.datasets[name].exclude
    return list_sources(entries, base=project.base, suffixes=suffixes, exclude=exclude, skip_dirs=ours)


def gather(
    build: Build,
    config: DatasetConfig,
    listing: Listing,
    short_edge: int | None = None,
    meanwhile: Callable[[list[Source]], object] | None = None,
    *,
    audio: bool = False,
    captions: tuple[str, ...] = (),
    offline: bool = False,
) -> list[Source]:
    """A source for everything listed, downloaded and hashed, and for everything that the listing skipped.

    `short_edge` makes URLs videos, for yt-dlp; without it they are plain files. `meanwhile` is given
    the sources that are ready while others are still downloading. Videos come with `audio`, and with `captions`
    in these languages. `offline` takes the copies that an earlier gathering left, and downloads nothing.
    """
    found = [[] if listed.url else [_source(listed)] for listed in listing.sources]
    in_buckets = [(listed, own[0]) for listed, own in zip(listing.sources, found, strict=True) if listed.etag]
    fetch_objects(build, in_buckets, NOT_DOWNLOADED)
    _hash(build, [source for sources in found for source in sources])
    places: dict[str, list[int]] = defaultdict(list)
    for place, listed in enumerate(listing.sources):
        if listed.url:
            places[listed.url].append(place)

    positions: dict[int, int] = {}
    exclusions = Exclusions(config.exclude, str(build.project.base))

    def arrived(downloads: Sequence[Download]) -> list[Source]:
        ready = []
        for each in downloads:
            for place in places[each.listed_url]:
                ready.append(_downloaded(listing.sources[place], each))
                missing = NOT_DOWNLOADED if (build.planned or offline) and not each.path else None
                if reason := exclusions.reason_for_url(each.name) or missing:
                    ready[-1].skip(reason)
                positions[id(ready[-1])] = each.position
                found[place].append(ready[-1])
        _hash(build, ready)
        return [source for source in ready if source.usable]

    if build.planned or offline:
        for url, at in places.items():
            on_disk = already_downloaded(
                url, build.layout.downloads, short_edge=short_edge, audio=audio, or_smaller=offline
            )
            arrived(on_disk or [Download(url, 0, listing.sources[at[0]].name, None)])
    elif places:
        activity = Activity(f"{build.name}: Downloading", 0, "bytes")

        def on_progress(done_bytes: float, total_bytes: float) -> None:
            activity.done, activity.total = done_bytes, total_bytes

        cookies = build.project.path(config.cookies) if config.cookies else None
        batches = download(
            list(places),
            build.layout.downloads,
            short_edge=short_edge,
            cookies=cookies,
            audio=audio,
            captions=captions,
            on_progress=on_progress,
            exclude=exclusions.reason_for_url,
            elsewhere=lambda: elsewhere(build.workers),
        )
        waiting = [source for sources in found for source in sources if source.usable]
        with closing(batches):
            for number, batch in enumerate(batches):
                waiting += arrived(batch)
                if activity.total:
                    build.tell(activity)
                if waiting and meanwhile and number:  # The first batch is what was on disk already.
                    meanwhile(waiting)
                    waiting = []
        if activity.total:
            activity.finished = True
            build.tell(activity)

    for place in chain.from_iterable(places.values()):
        found[place].sort(key=lambda source: positions[id(source)])
    skipped = [Source(name, status="skipped", reason=reason) for name, reason in listing.skipped]
    return [source for sources in found for source in sources] + skipped


def skip_copies(sources: Sequence[Source]) -> None:
    """Keep the first of byte-identical sources, and skip the others."""
    first: dict[object, Source] = {}
    for source in sources:
        if source.usable:
            original = first.setdefault((source.sha256, source.start, source.end), source)
            if original is not source:
                other_label = (
                    f", which is labelled '{original.label}'" if original.label != source.label else ""
                )
                source.skip(f"byte-identical to {original.name}{other_label if original.label else ''}")


def _source(listed: Listed) -> Source:
    source = Source(
        name=listed.name,
        path=listed.path or "",
        size=listed.size,
        mtime_ns=listed.mtime_ns,
        folders=listed.folders,
        label=listed.label,
        start=listed.start,
        end=listed.end,
        group=listed.group,
        given_split=listed.split,
    )
    if listed.problem:
        source.fail(listed.problem)
    return source


def _downloaded(listed: Listed, result: Download) -> Source:
    source = _source(listed)
    source.name = source.url = result.name
    if result.path:
        stat = os.stat(result.path)
        source.path, source.size, source.mtime_ns = result.path, stat.st_size, stat.st_mtime_ns
    else:
        source.fail(result.error or "the download failed")
    return source


def _hash(build: Build, sources: list[Source]) -> None:
    sources = [source for source in sources if source.usable]
    items = [
        Item(
            key=cache_key("sha256", os.fsencode(source.path), source.size, source.mtime_ns),
            payload=source.path,
            seconds=5e-5 + source.size / 1e9,
            source=source,
            units=source.size,
        )
        for source in sources
    ]
    for source, sha256 in zip(sources, build.compute(_HASH, items), strict=True):
        if isinstance(sha256, Failure):
            source.fail(sha256.reason)
        else:
            source.sha256 = sha256
