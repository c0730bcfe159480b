"""Giving each source that is a URL a local copy."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from contextlib import closing

import numpy as np
import pyarrow as pa

from datafactory.catalog.columns import mask, update
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import fail, skip
from datafactory.config import DatasetConfig
from datafactory.engine.build import Build
from datafactory.engine.progress import downloading
from datafactory.ingest.download.copies import Need
from datafactory.ingest.download.downloads import Download, already_downloaded, download
from datafactory.ingest.download.on_cluster import elsewhere
from datafactory.ingest.globs import Exclusions
from datafactory.ingest.hashing import stat_columns

NOT_DOWNLOADED = "not downloaded yet"
"""The reason of a source that a plan, or a build with no network, has to go without."""

Arrival = tuple[int, Download]
"""A row of the listing, and its download or one item of its playlist."""


def fetch_urls(
    build: Build,
    config: DatasetConfig,
    listing: pa.Table,
    need: Need,
    on_ready: Callable[[pa.Table], None],
    offline: bool,
) -> pa.Table:
    """The listing with a local file for each URL, and no secrets in `url`. `on_ready` gets rows as they arrive."""
    is_url = mask(listing["url"].is_valid()) & mask(listing["etag"].is_null())
    if not is_url.any():
        return listing
    listing, local = listing.combine_chunks(), np.flatnonzero(~is_url)
    rows_of: dict[str, list[int]] = defaultdict(list)
    for row, url in zip(
        np.flatnonzero(is_url).tolist(), listing["url"].filter(is_url).to_pylist(), strict=True
    ):
        rows_of[url].append(row)
    exclusions, is_dry = Exclusions(config.exclude, str(build.project.base)), bool(build.planned or offline)
    if is_dry:
        names = {url: listing["source"][rows[0]].as_py() for url, rows in rows_of.items()}
        batches = _on_disk(build, names, need, or_smaller=offline)
    else:
        batches = _fetched(build, config, list(rows_of), need, exclusions)
    parts, order, told = [listing.take(local)], [(row, 0) for row in local.tolist()], 0
    with closing(batches):
        for number, batch in enumerate(batches):
            if arrivals := [(row, each) for each in batch for row in rows_of[each.listed_url]]:
                parts.append(_arrived(listing, arrivals, exclusions, is_dry))
                order += [(row, each.position) for row, each in arrivals]
            if number and told < len(parts):  # The first batch is what was on disk already.
                on_ready(pa.concat_tables(parts[told:]))
                told = len(parts)
    return pa.concat_tables(parts).take(sorted(range(len(order)), key=order.__getitem__))


def _arrived(
    listing: pa.Table, arrivals: Sequence[Arrival], exclusions: Exclusions, is_dry: bool
) -> pa.Table:
    table, downloads = listing.take([row for row, _ in arrivals]), [each for _, each in arrivals]
    names = [
        each.name if each.in_playlist else name
        for each, name in zip(downloads, table["source"].to_pylist(), strict=True)
    ]
    table = update(table, range(len(table)), source=names, url=names)
    paths = {at: each.path for at, each in enumerate(downloads) if each.path}
    table = update(table, list(paths), **stat_columns(paths.values()))
    errors = {at: each.error or "the download failed" for at, each in enumerate(downloads) if not each.path}
    if is_dry:
        table = skip(table, list(errors), Reason.NOT_DOWNLOADED, NOT_DOWNLOADED)
    else:
        for transient, code in ((False, Reason.DOWNLOAD_FAILED), (True, Reason.UNAVAILABLE)):
            rows = [at for at in errors if downloads[at].transient == transient]
            table = fail(table, rows, code, [errors[at] for at in rows])
    excluded = {at: reason for at, name in enumerate(names) if (reason := exclusions.reason_for_url(name))}
    return skip(table, list(excluded), Reason.EXCLUDED, list(excluded.values()))


def _on_disk(
    build: Build, names: dict[str, str], need: Need, or_smaller: bool
) -> Generator[list[Download], None, None]:
    def found(url: str) -> list[Download] | None:
        folder = build.layout.downloads
        return already_downloaded(
            url, folder, short_edge=need.short_edge, audio=need.audio, or_smaller=or_smaller
        )

    yield [each for url, name in names.items() for each in found(url) or [Download(url, 0, name, None)]]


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
