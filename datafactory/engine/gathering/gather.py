"""From the entries in a config to local files with known content."""

from collections import defaultdict
from collections.abc import Callable

from datafactory.config import DatasetConfig
from datafactory.engine.build import Build
from datafactory.engine.gathering.hashing import HASH, hash_item
from datafactory.engine.gathering.objects import fetch_objects
from datafactory.engine.gathering.urls import arrivals, take_download
from datafactory.engine.items import Failure
from datafactory.engine.source import NOT_DOWNLOADED, Source
from datafactory.ingest.download.copies import Need
from datafactory.ingest.globs import Exclusions
from datafactory.ingest.listed import Listed, Listing

_AS_IT_IS = Need(None)


def gather(
    build: Build,
    config: DatasetConfig,
    listing: Listing,
    need: Need = _AS_IT_IS,
    *,
    meanwhile: Callable[[list[Source]], object] | None = None,
    offline: bool = False,
) -> list[Source]:
    """A source for everything listed, downloaded and hashed, and for everything that the listing skipped.

    `meanwhile` is given the sources that are ready while others are still downloading. `offline` takes the
    copies that an earlier gathering left, and downloads nothing.
    """
    files = [listed for listed in listing.sources if not listed.url]
    local = list(map(_source, files))
    fetch_objects(build, [pair for pair in zip(files, local, strict=True) if pair[0].etag])
    _hash(build, local)

    places: dict[str, list[int]] = defaultdict(list)
    for place, listed in enumerate(listing.sources):
        if listed.url:
            places[listed.url].append(place)
    exclusions = Exclusions(config.exclude, str(build.project.base))
    downloaded: dict[int, dict[int, Source]] = defaultdict(dict)  # By place, then by position in a playlist.
    waiting = list(local) if places else []
    with arrivals(build, config, list(places), need, exclusions, offline) as batches:
        for number, batch in enumerate(batches):
            ready = []
            for each in batch:
                for place in places[each.listed_url]:
                    ready.append(source := _source(listing.sources[place]))
                    downloaded[place][each.position] = source
                    take_download(source, each)
                    missing = NOT_DOWNLOADED if (build.planned or offline) and not each.path else None
                    if reason := exclusions.reason_for_url(each.name) or missing:
                        source.skip(reason)
            _hash(build, ready)
            waiting += ready
            if waiting and meanwhile and number:  # The first batch is what was on disk already.
                meanwhile([source for source in waiting if source.usable])
                waiting = []

    sources, in_turn = list[Source](), iter(local)
    for place, listed in enumerate(listing.sources):
        sources += [each for _, each in sorted(downloaded[place].items())] if listed.url else [next(in_turn)]
    return sources + [Source(name, status="skipped", reason=reason) for name, reason in listing.skipped]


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


def _hash(build: Build, sources: list[Source]) -> None:
    sources = [source for source in sources if source.usable]
    for source, sha256 in zip(sources, build.compute(HASH, list(map(hash_item, sources))), strict=True):
        if isinstance(sha256, Failure):
            source.fail(sha256.reason)
        else:
            source.sha256 = sha256
