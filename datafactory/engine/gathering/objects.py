"""Giving each source that is in a bucket a local copy."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from datafactory.engine.build import Build
from datafactory.engine.gathering.remote_objects import Object, fetch_on_nodes
from datafactory.engine.progress import Activity
from datafactory.engine.source import NOT_DOWNLOADED, Source
from datafactory.ingest.listed import Listed
from datafactory.storage.bucket.client import Conflict
from datafactory.storage.bucket.threads import concurrently
from datafactory.storage.bucket.transfers import Copies


def fetch_objects(build: Build, wanted: Sequence[tuple[Listed, Source]]) -> None:
    """Set each source's `path`. An outage or a refusal stops the build, since no source is to blame for it."""
    copies = Copies(build.layout.downloads)
    sharing: dict[Object, list[Source]] = defaultdict(list)
    for listed, source in wanted:
        source.url = listed.name
        sharing[listed.name, listed.etag or "", listed.size].append(source)

    missing = [each for each in sharing if not copies.has(*each)]
    if build.planned:
        for each in missing:
            for source in sharing.pop(each):
                source.skip(NOT_DOWNLOADED)
    else:
        for each, reason in _fetch(build, copies, missing).items():
            for source in sharing.pop(each):
                source.fail(reason)
    for each, sources in sharing.items():
        path = copies.path(*each)
        mtime_ns = os.stat(path).st_mtime_ns
        for source in sources:
            source.path, source.mtime_ns = path, mtime_ns


def _fetch(build: Build, copies: Copies, missing: list[Object]) -> dict[Object, str]:
    """Returns why some could not be fetched."""
    fetch = partial(_fetch_one, copies)
    if missing and build.workers.beside():
        arrivals = fetch_on_nodes(build, fetch, missing)
    else:
        arrivals = zip(missing, concurrently(fetch, missing), strict=True)
    activity = Activity(f"{build.name}: Fetching", sum(size for _, _, size in missing), "bytes")
    failures = {}
    for number, (each, reason) in enumerate(arrivals, 1):
        if reason:
            failures[each] = reason
        activity.done += each[2]
        activity.finished = number == len(missing)
        build.tell(activity)
    return failures


def _fetch_one(copies: Copies, each: Object) -> str | None:
    try:
        copies.fetch(*each)
    except Conflict:
        return "changed during the build; build again when it is complete"
    except FileNotFoundError:
        return "vanished during the build"
    return None
