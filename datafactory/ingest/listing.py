"""Turn the config's `sources` into one record for each file, URL or manifest row."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from datafactory.errors import BadInput, ConfigError
from datafactory.ingest.findings import Findings
from datafactory.ingest.folders import folder_id, folder_ids, printable, walk
from datafactory.ingest.globs import Glob, absolute, has_wildcard, posix
from datafactory.ingest.listed import Listing
from datafactory.ingest.objects import Lookups, walk_objects
from datafactory.ingest.spelling import address_of, respell
from datafactory.ingest.suffixes import split_suffix
from datafactory.ingest.urls import public_url, scheme_of
from datafactory.storage.bucket.address import is_s3
from datafactory.storage.bucket.path import locate
from datafactory.text import open_text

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
    start = os.path.abspath(base)
    found = Findings(start, exclude)
    lister = _Lister(start, suffixes, found, skip_dirs)
    for entry in entries:
        lister.add(entry, start)
    return found.finish()


class _Lister:
    def __init__(
        self, base: str, suffixes: frozenset[str], found: Findings, skip_dirs: Sequence[Path]
    ) -> None:
        self._base, self._suffixes, self._found = base, suffixes, found
        self._closed = folder_ids(path for path in skip_dirs if not is_s3(path))
        self._closed_prefixes = tuple(f"{path}/" for path in skip_dirs if is_s3(path))
        self._lookups = Lookups()
        self._lists_read: set[str] = set()

    def add(self, entry: str, start: str, origin: str = "sources") -> None:
        """Add one entry, whose relative paths begin at `start`. `origin` says where it is written."""
        if not entry.strip() or "\0" in entry:
            raise ConfigError(f"{origin}: {entry!r} is not a path or a URL. Correct or remove it.")
        if url := address_of(entry, start):
            self._add_objects(url, origin)
            return
        if scheme_of(entry):
            self._found.keep(self._found.url(entry.strip(), origin))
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

    def _add_objects(self, url: str, origin: str) -> None:
        """An object, a prefix or a glob."""
        if self._lookups.get(url):
            self._add_named_file(url)
            return
        folder, glob, glob_suffix = url.rstrip("/"), None, ""
        if has_wildcard(url) and not locate(folder).is_dir():
            glob, glob_suffix = Glob(url, self._base), split_suffix(f"_{os.path.basename(url)}")[1]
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
                self._found.keep(self._found.bucket_object(address, folder, status, folders))
            else:
                self._found.skip_unknown(address, folder, suffix)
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

    def _add_named_file(self, path: str) -> None:
        suffix = split_suffix(path)[1]
        if suffix not in _LIST_SUFFIXES or suffix in self._suffixes:
            self._found.keep(
                self._found.bucket_object(path, path, self._lookups.get(path))
                if is_s3(path)
                else self._found.file(path, path)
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
            if not os.access(path, os.R_OK | os.X_OK) and (reason := self._found.excluded(path, folder)):
                self._found.skip(path, reason)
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
                self._found.keep(self._found.file(path, folder, folders))
            else:
                self._found.skip_unknown(path, folder, suffix)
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
        from datafactory.ingest.manifests import read_manifest  # loads Arrow

        start = os.path.dirname(path)
        rows = read_manifest(locate(path))
        self._lookups.prefetch(address_of(row.source, start) or "" for row in rows)
        for row in rows:
            if url := address_of(row.source, start):
                listed = start if url.startswith(start) else url
                self._found.keep(self._found.bucket_object(url, listed, self._lookups.get(url)), row)
                continue
            if scheme_of(row.source):
                self._found.keep(self._found.url(row.source, f"{printable(path)}, line {row.line}"), row)
                continue
            file = absolute(respell(row.source, start), start)
            source = self._found.file(file, start if file.startswith(start) else file)
            if source and not source.problem and not os.access(file, os.R_OK):
                source = msgspec.structs.replace(source, problem="cannot open the file: Permission denied")
            self._found.keep(source, row)


def _examples(suffixes: frozenset[str]) -> str:
    return ", ".join(sorted(suffixes & _COMMON_SUFFIXES or suffixes))
