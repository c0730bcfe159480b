"""What a listing has found so far: each source once, and what is skipped, with the reason."""

import os
import stat
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from datafactory.errors import ConfigError
from datafactory.ingest.folders import printable
from datafactory.ingest.globs import Exclusions, posix
from datafactory.ingest.listed import Listed, Listing
from datafactory.ingest.urls import public_url, scheme_of, url_key
from datafactory.storage.bucket.objects import Stat

if TYPE_CHECKING:
    from datafactory.ingest.manifests import Row


class Findings:
    """`url`, `file` and `bucket_object` describe a source for `keep`, or note that `exclude` leaves it out."""

    def __init__(self, base: str, exclude: Sequence[str]) -> None:
        self._base, self._prefix = base, os.path.join(base, "")
        self._exclusions = Exclusions(exclude, base) if exclude else None
        self._sources: dict[object, Listed] = {}
        self._skipped: dict[str, str] = {}

    def finish(self) -> Listing:
        sources = list(self._sources.values())
        if self._skipped and not sources:
            name, reason = next(iter(self._skipped.items()))
            raise ConfigError(f"sources: nothing is left to build. For one, {name} is {reason}.")
        if self._skipped:  # a file that its folder skips may also be named outright
            for source in sources:
                self._skipped.pop(source.name, None)
        return Listing(sources, list(self._skipped.items()))

    def _name(self, path: str) -> str:
        return printable(posix(path.removeprefix(self._prefix)))

    def excluded(self, path: str, listed: str) -> str | None:
        """Why `exclude` leaves out this path, which was found at or under the `listed` one."""
        if self._exclusions is None:
            return None
        above = self._base if path.startswith(self._prefix) else os.path.dirname(listed)
        return self._exclusions.reason_for_file(path, posix(path[len(above) :]))

    def keep(self, source: Listed | None, row: "Row | None" = None) -> None:
        """Keep a source once. What a manifest says of a whole file replaces a plain mention of it."""
        if source is None:
            return
        key = source.path or (url_key(source.url) if source.url else source.name)
        if row is None or not (details := row.details()):
            known = self._sources.setdefault(key, source)
            if source.folders and not known.folders:
                self._sources[key] = msgspec.structs.replace(known, folders=source.folders)
            return
        source = msgspec.structs.replace(source, **details)
        if row.start is None and row.end is None:
            known = self._sources.setdefault(key, source)
            said = (known.label, known.split, known.group)
            if said == (row.label, row.split, row.group):
                return
            if not any(said):
                self._sources[key] = msgspec.structs.replace(source, folders=known.folders)
                return
        self._sources.setdefault((key, *details.items()), source)

    def url(self, url: str, origin: str) -> Listed | None:
        name = printable(public_url(url))
        if scheme_of(url) not in ("http", "https"):
            raise ConfigError(
                f"{origin}: cannot fetch {name}. Give a path, or an http://, https:// or s3:// URL."
            )
        if self._exclusions and (reason := self._exclusions.reason_for_url(url)):
            self._skipped[name] = reason
            return None
        return Listed(name, url=url)

    def file(self, path: str, listed: str, folders: tuple[str, ...] = ()) -> Listed | None:
        name = self._name(path)
        if reason := self.excluded(path, listed):
            self._skipped[name] = reason
            return None
        try:
            status = os.stat(path)
        except OSError as error:
            what = "the link's target" if os.path.islink(path) else "the file"
            return Listed(name, path, folders=folders, problem=f"cannot open {what}: {error.strerror}")
        problem = None if stat.S_ISREG(status.st_mode) else "not a regular file"
        return Listed(name, path, None, status.st_size, status.st_mtime_ns, folders, problem)

    def bucket_object(
        self, url: str, listed: str, found: Stat | None, folders: tuple[str, ...] = ()
    ) -> Listed | None:
        if reason := self.excluded(url, listed):
            self._skipped[url] = reason
            return None
        if found is None:
            return Listed(url, problem="there is no such object")
        return Listed(url, size=found.st_size, folders=folders, etag=found.etag)

    def skip(self, path: str, reason: str) -> None:
        self._skipped[self._name(path)] = reason

    def skip_unknown(self, path: str, listed: str, suffix: str) -> None:
        unknown = f"not a known type ({printable(suffix) or 'no suffix'}): list it by name to use it"
        self.skip(path, self.excluded(path, listed) or unknown)
