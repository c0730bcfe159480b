"""Finding sources in a bucket: objects by name, and everything under a prefix."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator

from datafactory.media.suffixes import is_hidden
from datafactory.storage.bucket import objects
from datafactory.storage.bucket.address import is_bucket_url, split_address
from datafactory.storage.bucket.objects import Stat
from datafactory.storage.threads import for_each

_WORTH_A_PAGE = 20
"""A page of a listing costs about as much as asking for this many objects one by one."""


class Lookups:
    """The size and ETag of named objects. A manifest's are asked for together."""

    def __init__(self) -> None:
        self._known: dict[str, Stat | None] = {}

    def get(self, url: str) -> Stat | None:
        if url not in self._known:
            self._known[url] = None if url.endswith("/") else objects.head(url)
        return self._known[url]

    def prefetch(self, entries: Iterable[str]) -> None:
        by_bucket = defaultdict(list)
        for url in sorted({entry for entry in entries if is_bucket_url(entry)}.difference(self._known)):
            by_bucket[split_address(url)[0]].append(url)
        for urls in by_bucket.values():
            self._list_while_dense(urls)
            for_each(self.get, [url for url in urls if url not in self._known])

    def _list_while_dense(self, urls: list[str]) -> None:
        if len(urls) < _WORTH_A_PAGE:
            return
        passed, folder = 0, os.path.commonprefix(urls).rpartition("/")[0]  # noqa: RUF071 (these are no paths)
        for page in objects.pages(folder, after=urls[0]):
            before, passed = passed, bisect_right(urls, max(page, default=""))
            self._known.update((url, page[url]) for url in urls[before:passed] if url in page)
            if passed - before < _WORTH_A_PAGE or passed == len(urls):
                return


def walk_objects(folder: str, closed: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...], Stat]]:
    """The address, folders and stat of each object that is in no hidden or `closed` folder, in a disk's order."""
    for parts, stat in sorted((key.split("/"), stat) for key, stat in objects.walk(folder).items()):
        address, folders = "/".join((folder, *parts)), tuple(filter(None, parts[:-1]))
        if not address.startswith(closed) and not any(map(is_hidden, folders)):
            yield address, folders, stat
