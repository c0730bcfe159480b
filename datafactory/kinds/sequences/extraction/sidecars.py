"""The caption files that belong to videos in a folder or a bucket: `talk.vtt`, `talk.en.srt`, `talk.mp4.srt`."""

import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from datafactory import archives
from datafactory.errors import ConfigError
from datafactory.formatting import printable
from datafactory.ingest.download.captions import choose_language
from datafactory.ingest.globs import posix
from datafactory.ingest.listed import INODE_MASK, Listed
from datafactory.media.suffixes import CAPTION_SUFFIXES, VIDEO_SUFFIXES, is_hidden, split_suffix
from datafactory.storage.bucket import objects
from datafactory.storage.bucket.address import is_bucket_url

_TAGGED = re.compile(r"(.+)\.([A-Za-z]{2,3}(?:[-_][A-Za-z0-9]{2,8})*)")

Candidate = tuple[str, Listed]
"""A language tag, empty when the name has none, and the file."""


class Sidecars:
    """Reads each folder once, however many videos it holds."""

    def __init__(self, base: Path) -> None:
        self._prefix = os.path.join(base, "")
        self._folders: dict[str, dict[str, list[Candidate]]] = {}

    def named(self, folder: str, *stems: str) -> list[Candidate]:
        return [each for stem in stems for each in self._by_stem(folder).get(_plain(stem), ())]

    def beside(self, video: str) -> list[Candidate]:
        folder, file = os.path.split(video)
        return self.named(folder, file, split_suffix(file)[0])

    def all_in(self, folder: str) -> list[Candidate]:
        return [each for own in self._by_stem(folder).values() for each in own]

    def _by_stem(self, folder: str) -> dict[str, list[Candidate]]:
        if folder not in self._folders:
            found = self._folders[folder] = defaultdict[str, list[Candidate]](list)
            names, files = _list_objects(folder) if is_bucket_url(folder) else self._list_files(folder)
            videos = {stem for stem, suffix in map(split_suffix, names) if suffix in VIDEO_SUFFIXES}
            for name, file in files.items():
                stem = split_suffix(name)[0]
                found[_plain(stem)].append(("", file))
                # `talk.old.vtt` is not in a language when there is a `talk.old.mp4`, nor is `talk.mov.vtt`.
                tagged = _TAGGED.fullmatch(stem)
                if tagged and stem not in videos and f".{tagged[2].lower()}" not in VIDEO_SUFFIXES:
                    found[_plain(tagged[1])].append((tagged[2], file))
        return self._folders[folder]

    def _list_files(self, folder: str) -> tuple[list[str], dict[str, Listed]]:
        try:
            names = archives.scan(folder)[0]
        except OSError as error:
            raise ConfigError(f"Cannot look for captions in {printable(folder)}: {error.strerror}.") from None
        paths = {name: os.path.join(folder, name) for name in filter(_is_captions, names)}
        return names, {
            name: listed_file(path, printable(posix(path.removeprefix(self._prefix))))
            for name, path in paths.items()
        }


def listed_file(path: str, name: str) -> Listed:
    try:
        status = archives.stat(path)
    except OSError as error:
        return Listed(name, path, problem=f"cannot open the file: {error.strerror}")
    return Listed(
        name, path, None, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino & INODE_MASK
    )


def choose(candidates: list[Candidate], language: str | None) -> Listed | None:
    """The file in the language asked for, else one with no tag. Raises `BadInput` if the language is in doubt."""
    tags = {tag for tag, _ in candidates}
    chosen = "" if "" in tags and not language else choose_language(tags - {""}, language) or ""
    files = [file for tag, file in candidates if tag == chosen]
    return min(files, key=lambda file: CAPTION_SUFFIXES.index(split_suffix(file.name)[1]), default=None)


def _list_objects(folder: str) -> tuple[list[str], dict[str, Listed]]:
    found = {
        name: Listed(f"{folder.rstrip('/')}/{name}", size=stat.st_size, etag=stat.etag)
        for name, stat in objects.children(folder).items()
        if stat
    }
    return list(found), {name: file for name, file in found.items() if _is_captions(name)}


def _is_captions(name: str) -> bool:
    return split_suffix(name)[1] in CAPTION_SUFFIXES and not is_hidden(name)


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name)
