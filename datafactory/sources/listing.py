"""Turn the config's `sources` into one record for each file, URL or manifest row."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from datafactory.bucket.address import is_s3
from datafactory.bucket.objects import Stat
from datafactory.bucket.path import locate
from datafactory.errors import BadInput, ConfigError
from datafactory.sources.folders import folder_id, folder_ids, printable, walk
from datafactory.sources.globs import Exclusions, Glob, absolute, has_wildcard, posix
from datafactory.sources.listed import Listed, Listing
from datafactory.sources.objects import Lookups, walk_objects
from datafactory.sources.spelling import address_of, respell
from datafactory.sources.suffixes import split_suffix
from datafactory.sources.text import open_text
from datafactory.sources.urls import public_url, scheme_of, url_key

if TYPE_CHECKING:
    from datafactory.sources.manifests import Row

_MANIFEST_SUFFIXES = (".csv", ".tsv")
_LIST_SUFFIXES = (".txt", *_MANIFEST_SUFFIXES)
_COMMON_SUFFIXES = frozenset({".mp4", ".mov", ".mkv", ".jpg", ".png"})


def list_sources(
    entries: Sequence[str],
    *,
    base: Path,
    suffixes: frozenset[str],
    exclude: Sequence[str] = (),
    skip_dirs: Sequence[Path] = (),
) -> Listing:
    """List files, folders, globs, URLs, `.txt` lists and `.csv` manifests, relative to `base`.

    `suffixes` (such as `.mp4`) picks the files in folders, and `skip_dirs` are never entered.
    Raises `ConfigError` for an entry that is missing, unreadable or empty.
    """
    lister = _Lister(os.path.abspath(base), suffixes, exclude, skip_dirs)
    for entry in entries:
        lister.add(entry, lister.base)
    return lister.finish()


class _Lister:
    def __init__(
        self, base: str, suffixes: frozenset[str], exclude: Sequence[str], skip_dirs: Sequence[Path]
    ) -> None:
        self.base = base
        self._prefix = os.path.join(base, "")
        self._suffixes = suffixes
        self._exclusions = Exclusions(exclude, base) if exclude else None
        self._closed = folder_ids(path for path in skip_dirs if not is_s3(path))
        self._closed_prefixes = tuple(f"{path}/" for path in skip_dirs if is_s3(path))
        self._lookups = Lookups()
        self._lists_read: set[str] = set()
        self._sources: dict[object, Listed] = {}
        self._skipped: dict[str, str] = {}

    def add(self, entry: str, start: str, origin: str = "sources") -> None:
        """Add one entry, whose relative paths begin at `start`. `origin` says where it is written."""
        if not entry.strip() or "\0" in entry:
            raise ConfigError(f"{origin}: {entry!r} is not a path or a URL. Correct or remove it.")
        if url := address_of(entry, start):
            self._add_objects(url, origin)
            return
        if scheme_of(entry):
            self._keep(self._url(entry.strip(), origin))
            return
        path = absolute(entry, start)
        if os.path.isdir(path):
            self._add_folder(path, None, f"{origin}: the folder {printable(path)}")
        elif os.path.lexists(path):
            self._add_named_file(path)
        elif has_wildcard(entry) and os.path.isdir((glob := Glob(entry, start)).folder):
            suffix = split_suffix(f"_{os.path.basename(entry)}")[1]
            self._add_folder(glob.folder, glob, f"{origin}: the pattern {printable(path)}", suffix)
        else:
            raise ConfigError(
                f"{origin}: {public_url(printable(path))} does not exist. "
                "Correct the path, or connect its drive."
            )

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

    def _excluded(self, path: str, listed: str) -> str | None:
        """Why `exclude` leaves out this path, which was found at or under the `listed` one."""
        if self._exclusions is None:
            return None
        above = self.base if path.startswith(self._prefix) else os.path.dirname(listed)
        return self._exclusions.reason_for_file(path, posix(path[len(above) :]))

    def _keep(self, source: Listed | None, row: "Row | None" = None) -> None:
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

    def _url(self, url: str, origin: str) -> Listed | None:
        name = printable(public_url(url))
        if scheme_of(url) not in ("http", "https"):
            raise ConfigError(
                f"{origin}: cannot fetch {name}. Give a path, or an http://, https:// or s3:// URL."
            )
        if self._exclusions and (reason := self._exclusions.reason_for_url(url)):
            self._skipped[name] = reason
            return None
        return Listed(name, url=url)

    def _file(self, path: str, listed: str, folders: tuple[str, ...] = ()) -> Listed | None:
        name = self._name(path)
        if reason := self._excluded(path, listed):
            self._skipped[name] = reason
            return None
        try:
            status = os.stat(path)
        except OSError as error:
            what = "the link's target" if os.path.islink(path) else "the file"
            return Listed(name, path, folders=folders, problem=f"cannot open {what}: {error.strerror}")
        problem = None if stat.S_ISREG(status.st_mode) else "not a regular file"
        return Listed(name, path, None, status.st_size, status.st_mtime_ns, folders, problem)

    def _object(
        self, url: str, listed: str, found: Stat | None, folders: tuple[str, ...] = ()
    ) -> Listed | None:
        if reason := self._excluded(url, listed):
            self._skipped[url] = reason
            return None
        if found is None:
            return Listed(url, problem="there is no such object")
        return Listed(url, size=found.st_size, folders=folders, etag=found.etag)

    def _add_objects(self, url: str, origin: str) -> None:
        """An object, a prefix or a glob."""
        if self._lookups.get(url):
            self._add_named_file(url)
            return
        folder, glob, glob_suffix = url.rstrip("/"), None, ""
        if has_wildcard(url) and not locate(folder).is_dir():
            glob, glob_suffix = Glob(url, self.base), split_suffix(f"_{os.path.basename(url)}")[1]
            folder = glob.folder
        if f"{folder}/".startswith(self._closed_prefixes):
            raise ConfigError(
                f"{origin}: {url} is where datasets are written. Give `root` a prefix of its own."
            )
        suffixes, found = self._with_suffix(glob_suffix), False
        for address, folders, status in walk_objects(folder, suffixes, self._closed_prefixes):
            if glob and not glob.matches(address[len(folder) + 1 :]):
                continue
            suffix = split_suffix(os.path.basename(address))[1]
            found |= suffix in suffixes
            if suffix == glob_suffix and suffix in _LIST_SUFFIXES:
                self._add_named_file(address)
            elif suffix in suffixes:
                self._keep(self._object(address, folder, status, folders))
            else:
                self._skip_unknown(address, folder, suffix)
        if not found:
            raise ConfigError(
                f"{origin}: {url} has no source files (such as {_examples(suffixes)}). Correct it."
            )

    def _with_suffix(self, glob_suffix: str) -> frozenset[str]:
        return (
            self._suffixes | {glob_suffix}
            if glob_suffix and not has_wildcard(glob_suffix)
            else self._suffixes
        )

    def _skip_unknown(self, path: str, listed: str, suffix: str) -> None:
        unknown = f"not a known type ({printable(suffix) or 'no suffix'}): list it by name to use it"
        self._skipped[self._name(path)] = self._excluded(path, listed) or unknown

    def _add_named_file(self, path: str) -> None:
        suffix = split_suffix(path)[1]
        if suffix not in _LIST_SUFFIXES or suffix in self._suffixes:
            self._keep(
                self._object(path, path, self._lookups.get(path)) if is_s3(path) else self._file(path, path)
            )
        elif (real := os.path.realpath(path)) not in self._lists_read:
            self._lists_read.add(real)
            try:
                self._add_manifest(path) if suffix in _MANIFEST_SUFFIXES else self._add_list(path)
            except BadInput as error:
                raise ConfigError(str(error)) from None

    def _add_folder(self, folder: str, glob: Glob | None, subject: str, glob_suffix: str = "") -> None:
        if os.access(folder, os.R_OK) and folder_id(folder) in self._closed:
            raise ConfigError(f"{subject} is where datasets are written. Give `root` a folder of its own.")
        suffixes = self._with_suffix(glob_suffix)
        start = len(os.path.join(folder, ""))

        def may_enter(folders: tuple[str, ...], path: str) -> bool:
            if glob and not glob.may_enter(len(folders), os.path.basename(path)):
                return False
            if not os.access(path, os.R_OK | os.X_OK) and (reason := self._excluded(path, folder)):
                self._skipped[self._name(path)] = reason
                return False
            return True

        found = False
        for entry, folders in walk(folder, suffixes, self._closed, may_enter):
            path = entry.path
            if glob and not glob.matches(posix(path[start:])):
                continue
            suffix = split_suffix(entry.name)[1]
            if suffix == glob_suffix and suffix in _LIST_SUFFIXES:
                found = True
                self._add_named_file(path)
            elif suffix in suffixes or (entry.is_symlink() and not os.path.exists(path)):
                found = True  # a dead link may be a whole folder on a drive that is not there
                self._keep(self._file(path, folder, folders))
            else:
                self._skip_unknown(path, folder, suffix)
        if not found:
            examples = _examples(suffixes)
            raise ConfigError(
                f"{subject} has no source files (such as {examples}). Correct the path, or connect its drive."
            )

    def _add_list(self, path: str) -> None:
        with open_text(locate(path)) as file:
            lines = [(number, line.strip()) for number, line in enumerate(file, 1)]
        start = os.path.dirname(path)
        entries = [
            (number, line)
            for number, line in lines
            if line and (not line.startswith("#") or (line != "#" and os.path.lexists(absolute(line, start))))
        ]
        if not entries:
            raise ConfigError(f"{printable(path)} lists no sources. Write a path or a URL on each line.")
        self._lookups.prefetch(address_of(line, start) or "" for _, line in entries)
        for number, line in entries:
            if len(line) > 1 and line[0] == line[-1] == '"':  # as Windows' "Copy as path" writes it
                line = line[1:-1]
            entry = line.split(" #")[0].rstrip() if scheme_of(line) else respell(line, start)
            self.add(entry, start, f"{printable(path)}, line {number}")

    def _add_manifest(self, path: str) -> None:
        from datafactory.sources.manifests import read_manifest  # loads Arrow

        start = os.path.dirname(path)
        rows = read_manifest(locate(path))
        self._lookups.prefetch(address_of(row.source, start) or "" for row in rows)
        for row in rows:
            if url := address_of(row.source, start):
                listed = start if url.startswith(start) else url
                self._keep(self._object(url, listed, self._lookups.get(url)), row)
                continue
            if scheme_of(row.source):
                self._keep(self._url(row.source, f"{printable(path)}, line {row.line}"), row)
                continue
            file = absolute(respell(row.source, start), start)
            source = self._file(file, start if file.startswith(start) else file)
            if source and not source.problem and not os.access(file, os.R_OK):
                source = msgspec.structs.replace(source, problem="cannot open the file: Permission denied")
            self._keep(source, row)


def _examples(suffixes: frozenset[str]) -> str:
    return ", ".join(sorted(suffixes & _COMMON_SUFFIXES or suffixes))
