"""Giving each source that is a URL a local copy."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

from datafactory.config import DatasetConfig
from datafactory.engine.build import Build
from datafactory.engine.progress import downloading
from datafactory.engine.source import Source
from datafactory.ingest.download.copies import Need
from datafactory.ingest.download.downloads import Download, already_downloaded, download
from datafactory.ingest.download.on_cluster import elsewhere
from datafactory.ingest.folders import printable
from datafactory.ingest.globs import Exclusions
from datafactory.ingest.urls import public_url


@contextmanager
def arrivals(
    build: Build,
    config: DatasetConfig,
    urls: Sequence[str],
    need: Need,
    exclusions: Exclusions,
    offline: bool,
) -> Iterator[Iterable[list[Download]]]:
    """Batches of downloads as they finish, those on disk first. Leaving stops the rest."""
    if build.planned or offline or not urls:
        yield [[each for url in urls for each in _on_disk(build, url, need, or_smaller=offline)]]
    else:
        with closing(_fetched(build, config, urls, need, exclusions)) as batches:
            yield batches


def take_download(source: Source, result: Download) -> None:
    source.name = source.url = result.name if result.in_playlist else source.name
    if result.path:
        stat = os.stat(result.path)
        source.path, source.size, source.mtime_ns = result.path, stat.st_size, stat.st_mtime_ns
    else:
        source.fail(result.error or "the download failed")


def _on_disk(build: Build, url: str, need: Need, or_smaller: bool) -> list[Download]:
    found = already_downloaded(
        url, build.layout.downloads, short_edge=need.short_edge, audio=need.audio, or_smaller=or_smaller
    )
    return found or [Download(url, 0, printable(public_url(url)), None)]


def _fetched(
    build: Build, config: DatasetConfig, urls: Sequence[str], need: Need, exclusions: Exclusions
) -> Generator[list[Download], None, None]:
    with downloading(f"{build.name}: Downloading", build.tell) as report:
        yield from download(
            urls,
            build.layout.downloads,
            short_edge=need.short_edge,
            cookies=build.project.path(config.cookies) if config.cookies else None,
            audio=need.audio,
            captions=need.captions,
            on_progress=report,
            exclude=exclusions.reason_for_url,
            elsewhere=lambda: elsewhere(build.workers),
        )
