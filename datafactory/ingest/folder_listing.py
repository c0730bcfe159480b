"""Decide what becomes of each file under a listed folder or glob, on a disk or in a bucket."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from heapq import nsmallest

from datafactory.archives import is_archive_name
from datafactory.catalog.reasons import Reason
from datafactory.formatting import printable
from datafactory.ingest.archived.listing import ArchiveListing, reads_archives
from datafactory.ingest.collector import Collector
from datafactory.ingest.folders import Choice, Folder, FolderId, walk
from datafactory.ingest.globs import Glob
from datafactory.ingest.listed import Listed
from datafactory.ingest.own_output import is_dataset, is_preview, named_like_preview
from datafactory.media.suffixes import (
    ANNOTATION_SUFFIXES,
    LIST_SUFFIXES,
    clutter,
    is_hidden,
    leftovers,
    split_suffix,
)
from datafactory.storage.bucket.objects import Stat

_BY_NAME = "list it by name to use it"
_MOST_SIDECARS = 200


class FolderListing:
    """Adds the files under `top` that match `glob` to `found`. Lists that the glob asks for go to `add_list`."""

    def __init__(
        self,
        found: Collector,
        suffixes: frozenset[str],
        dataset_names: Collection[str],
        add_list: Callable[[str, bool], None],
        top: str,
        glob: Glob | None,
        relative: bool = False,
    ) -> None:
        self._found, self._top, self._glob = found, top, glob
        self._dataset_names, self._add_list, self._relative = dataset_names, add_list, relative
        self.suffixes = suffixes | {glob.suffix} if glob and glob.suffix else suffixes
        self._are_lists = glob is not None and glob.suffix in LIST_SUFFIXES - suffixes
        self._left_out: dict[str, tuple[Reason, str]] = {}
        """By path, the files to skip."""
        self._has_sources = False
        self._archives: ArchiveListing | None = None

    def add_files(self, closed: frozenset[FolderId]) -> bool:
        """Walk a folder on a disk. Returns whether it has any source, even an excluded one."""
        found, top, left_out = self._found, self._top, self._left_out
        if reads_archives(self.suffixes):
            self._archives = ArchiveListing(found, self.suffixes, top, self._glob, self._relative, closed)
        for folder, names in walk(top, closed, self._may_enter, self._choose):
            if folder.same_as:
                reason = f"the same folder as {found.name(folder.same_as, self._relative)}"
                found.add(self._skipped(folder.path, Reason.LISTED_ALREADY, reason))
                continue
            prefix, shown = os.path.join(folder.path, ""), self._shown_prefix(folder)
            folders, rows = tuple(map(printable, folder.parts)), []
            members = self._archives.rows_in(folder, names, shown) if self._archives else {}
            for name in names:
                path = prefix + name
                if path in left_out:
                    rows.append(self._skipped(path, *left_out.pop(path)))
                elif self._are_lists and split_suffix(name)[1] in LIST_SUFFIXES:
                    self._add_list(path, self._relative)
                elif name in members:
                    rows.append(members[name])
                elif not is_preview(
                    path, (row := found.file(shown + printable(name), path, top, folders)).size
                ):
                    rows.append(row)
            found.add_all(rows)
        omitted = self._archives.omitted() if self._archives else []
        found.add_all(omitted)
        return self._has_sources or bool(omitted)

    def add_objects(self, objects: Iterable[tuple[str, tuple[str, ...], Stat]]) -> bool:
        """As `add_files`, given the address, the folders and the stat of every object under a prefix."""
        objects = list(objects)
        by_folder = defaultdict(list)
        for address, folders, _ in objects:
            path, _, name = address.rpartition("/")
            by_folder[Folder(path, folders)].append(name)
        chosen, ours = set[str](), []
        for folder, names in by_folder.items():
            if (choice := self._choose(folder, names)) is None:
                ours.append(f"{folder.path}/")
            else:
                chosen.update(f"{folder.path}/{name}" for name in choice.names)
        datasets = tuple(ours)
        for address, folders, status in objects:
            if address not in chosen or address.startswith(datasets):
                continue
            if address in self._left_out:
                self._found.add(self._skipped(address, *self._left_out[address]))
            elif self._are_lists and split_suffix(address)[1] in LIST_SUFFIXES:
                self._add_list(address, False)
            else:
                self._found.add(self._found.bucket_object(address, self._top, status, folders))
        return self._has_sources

    def _shown_prefix(self, folder: Folder) -> str:
        return self._found.name(os.path.join(folder.path, "_"), self._relative)[:-1]

    def _skipped(self, path: str, code: Reason, reason: str) -> Listed:
        return self._found.skipped(
            self._found.name(path, self._relative), path, self._top, code, printable(reason)
        )

    def _may_enter(self, folder: Folder) -> bool:
        if self._glob and not self._glob.may_enter(len(folder.parts) - 1, folder.parts[-1]):
            return False
        is_closed = not os.access(folder.path, os.R_OK | os.X_OK) and os.path.isdir(folder.path)
        if is_closed and (reason := self._found.excluded(folder.path, self._top)):
            self._found.add(self._skipped(folder.path, Reason.EXCLUDED, reason))
            return False
        return True

    def _choose(self, folder: Folder, names: list[str]) -> Choice | None:
        """The files of one folder that get a row, or None if the folder is a dataset that we wrote."""
        prefix = os.path.join(folder.path, "")
        if is_dataset(folder.path, names):
            return None
        ignored, temporary = clutter(names, self.suffixes), leftovers(names, self.suffixes)
        below = "".join(f"{part}/" for part in folder.parts)
        chosen, has_sources, others = [], False, list(ignored)
        entered = self._archives.to_enter(folder, names, temporary) if self._archives else {}
        for name in names:
            if name in ignored or name in entered or (self._glob and not self._glob.matches(below + name)):
                continue
            chosen.append(name)
            path, suffix = prefix + name, split_suffix(name)[1]
            # A dead link may be a whole folder on a drive that is not there, so it fails as a source.
            if suffix not in self.suffixes and (os.path.exists(path) or not os.path.islink(path)):
                self._left_out[path] = Reason.UNKNOWN_TYPE, self._unknown(name, suffix, temporary)
                others.append(name)
            elif name[0] == ".":
                self._left_out[path] = Reason.HIDDEN, f"hidden, as its name starts with a dot: {_BY_NAME}"
            elif name in temporary:
                self._left_out[path] = Reason.TEMPORARY_FILE, f"{temporary[name]}: {_BY_NAME}"
            elif ignored and f"{name}.part" in ignored and os.path.isfile(path) and not os.path.getsize(path):
                self._left_out[path] = Reason.TEMPORARY_FILE, f"empty while {name}.part is being downloaded"
            elif "-preview" in name and named_like_preview(name, self._dataset_names):
                if os.path.isfile(path) and is_preview(path, os.path.getsize(path)):
                    chosen.pop()
                else:
                    self._left_out[path] = Reason.OWN_OUTPUT, f"named like a preview of a dataset: {_BY_NAME}"
            elif not has_sources:
                self._has_sources = True
                has_sources = not self._found.excluded(path, self._top)
        if (
            not (chosen or entered)
            and folder.parts
            and not any(split_suffix(name)[1] in self.suffixes for name in names)
        ):
            self._note_if_excluded(folder.path)
        self._note_sidecars(prefix, below, others)
        return Choice(chosen, has_sources or bool(entered), list(entered))

    def _note_sidecars(self, prefix: str, below: str, names: list[str]) -> None:
        by_suffix = defaultdict(list)
        for name in names:
            by_suffix[split_suffix(name)[1]].append(name)
        for suffix in sorted(by_suffix.keys() & ANNOTATION_SUFFIXES):
            for name in nsmallest(_MOST_SIDECARS, (each for each in by_suffix[suffix] if each[0] != ".")):
                if not self._glob or self._glob.matches(below + name):
                    self._found.sidecars.append(self._found.name(prefix + name, self._relative))

    def _unknown(self, name: str, suffix: str, temporary: Mapping[str, str]) -> str:
        if not (self._archives and is_archive_name(name)):
            return f"not a known type ({suffix or 'no suffix'}): {_BY_NAME}"
        return f"{temporary.get(name, 'an archive beside loose sources, which it may repeat')}: {_BY_NAME}"

    def _note_if_excluded(self, path: str) -> None:
        """An empty folder gets a row when it is excluded, which says that it is meant to have no sources."""
        if (reason := self._found.excluded(path, self._top)) and os.path.isdir(path):
            with os.scandir(path) as entries:
                if not any(entry.is_dir() and not is_hidden(entry.name) for entry in entries):
                    self._found.add(self._skipped(path, Reason.EXCLUDED, reason))
