"""Find the file that an annotation or a list means, without trusting the path that it remembers."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Folders = tuple[str, ...]


class File(NamedTuple):
    row: int
    """In `sources`."""
    name: str
    status: str = "stored"
    is_file: bool = True
    """False for what the listing passed over."""


class Mention(NamedTuple):
    """How one file refers to another."""

    stems: tuple[str, ...]
    """What the other's `stem` may be, the likeliest first."""
    near: str
    """The file that refers to it."""
    folders: Folders = ()
    """The folders that it is said to be in."""
    filename: str = ""
    hint: str = ""
    """A split's or a folder's name, which tells files of one name apart."""

    @classmethod
    def of(cls, written: str, near: str, hint: str = "") -> "Mention":
        """For a path from any machine, with or without its suffix."""
        folders, filename = parts(written.replace("\\", "/"))
        return cls((stem(filename), _folded(filename)), near, folders, filename, hint)


class Match(NamedTuple):
    files: list[File]
    """Those that fit best. There are several when nothing tells them apart."""
    quality: tuple[int, ...] = ()


class Finder:
    def __init__(self, files: Iterable[File]) -> None:
        self._by_stem: dict[str, dict[Folders, list[File]]] = defaultdict(dict)
        self._by_tail: dict[Folders, set[Folders]] = defaultdict(set)
        known: dict[Folders, Folders] = {}
        for file in files:
            folders, filename = parts(file.name)
            same = self._by_stem[stem(filename)].setdefault(known.setdefault(folders, folders), [])
            if all(each.name != file.name for each in same):
                same.append(file)
        for folders in known:
            for start in range(len(folders)):
                self._by_tail[folders[start:]].add(folders)

    def find(self, mentions: Sequence[Mention]) -> Iterator[Match]:
        """Where the folders of some mentions are real, all must be. Otherwise only their last ones count, if any."""
        are_real = any(mention.folders in self._by_tail for mention in mentions)
        for mention in mentions:
            tails = (mention.folders[start:] for start in range(1 if are_real else len(mention.folders)))
            homes = next((self._by_tail[tail] for tail in tails if tail in self._by_tail), None)
            if homes is None and are_real and mention.folders:
                homes = set()
            yield self._best(mention, homes)

    def _best(self, mention: Mention, homes: set[Folders] | None) -> Match:
        near = parts(mention.near)[0]
        for rank, key in enumerate(mention.stems):
            by_folder = self._by_stem.get(key, {})
            if homes is not None:
                allowed = (
                    by_folder.keys() & homes
                    if len(homes) < 8
                    else [each for each in by_folder if each in homes]
                )
            else:
                allowed = [near] if any(file.is_file for file in by_folder.get(near, ())) else list(by_folder)
            scored = [
                (_likeness(file, folders, mention, near), file)
                for folders in allowed
                for file in by_folder[folders]
            ]
            if scored:
                most = max(likeness for likeness, _ in scored)
                return Match(sorted(file for likeness, file in scored if likeness == most), (-rank, *most))
        return Match([])


def likeliest_names(written: pa.ChunkedArray, file: str) -> list[int]:
    """The reverse of `Finder`: the places of those written paths that have most in common with a file's."""
    folders, filename = parts(file)
    own = stem(filename)
    is_ascii = pc.string_is_ascii(written)
    possible = np.flatnonzero(pc.or_(pc.match_substring(pc.ascii_lower(written), own), pc.invert(is_ascii)))
    scores = {}
    for at, path in zip(possible.tolist(), written.take(possible).to_pylist(), strict=True):
        if own in (mention := Mention.of(path, "")).stems:
            shared = len(list(takewhile(bool, map(str.__eq__, mention.folders[::-1], folders[::-1]))))
            scores[at] = shared, shared == len(mention.folders), mention.filename == filename
    most = max(scores.values(), default=None)
    return [at for at, score in scores.items() if score == most]


def _likeness(file: File, folders: Folders, mention: Mention, near: Folders) -> tuple[int, ...]:
    filename, hint = file.name.rpartition("/")[2], mention.hint.lower()
    return (
        file.is_file or filename.rpartition(".")[2].lower() == mention.filename.rpartition(".")[2].lower(),
        folders == (*near, *mention.folders) or folders == near,
        len(set(folders) & set(near)),
        filename == mention.filename,
        folders[-1:] == (mention.hint,),
        bool(hint) and any(each.lower().startswith(hint) for each in folders),
        file.status == "stored",
    )


def parts(path: str) -> tuple[Folders, str]:
    """A path's folders, without `.` and `..`, and its last name."""
    *folders, filename = path.split("/")
    return tuple(each for each in folders if each not in ("", ".", "..")), filename


def stem(path: str) -> str:
    """A file's name without its suffix, in one case and one spelling of accents."""
    filename = path.rpartition("/")[2]
    before, _, suffix = filename.rpartition(".")
    has_suffix = before and suffix.isalnum() and not suffix.isdigit()  # Some tools leave it out.
    return _folded(before if has_suffix else filename)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
