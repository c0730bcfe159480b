"""The pictures or videos of a listing and the annotation files near them, by the names that a config gives them."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from datafactory import archives
from datafactory.catalog.columns import Column
from datafactory.errors import DataFactoryError
from datafactory.ingest.split_folders import named_split
from datafactory.media.suffixes import VIDEO_SUFFIXES, split_suffix
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.storage.bucket.path import locate

_EXCERPT_BYTES = 1 << 16


class Survey:
    """`media` and `annotations` are paths from `base`, or absolute ones, or addresses in a bucket.

    `subject` is the annotation file that the user named, if any, which a layout has to include.
    """

    def __init__(
        self, base: Path, media: Column, annotations: Iterable[str], subject: str | None = None
    ) -> None:
        self._base, self.media, self.subject = base, media, subject
        self.annotations = sorted(set(annotations), key=lambda name: (name != subject, name.count("/"), name))
        self._excerpts: dict[str, str] = {}

    @property
    def has_videos(self) -> bool:
        return len(self.media) > 0 and split_suffix(self.media[0].as_py())[1] in VIDEO_SUFFIXES

    def path(self, name: str) -> Path:
        return locate(name) if is_bucket_url(name) else self._base / name

    def excerpt(self, name: str) -> str:
        """The start of a file and, for JSON, its end. Empty if it cannot be read."""
        if name not in self._excerpts:
            try:
                is_pipe = not is_bucket_url(name) and not archives.is_file(self.path(name))
                self._excerpts[name] = "" if is_pipe else _excerpt(self.path(name))
            except (OSError, DataFactoryError):
                self._excerpts[name] = ""
        return self._excerpts[name]

    def folders(self, pattern: str = "[^/]+") -> list[str]:
        """What comes before the match, for the media whose paths end with a match of this pattern."""
        ending = rf"(?is)(?:^|/)(?:{pattern})$"
        matching = self.media.filter(pc.match_substring_regex(self.media, ending))
        return sorted(pc.replace_substring_regex(matching, ending, "").unique().to_pylist())

    def named(self, names: Collection[str]) -> list[str]:
        """The media whose file names, with or without their suffixes, are among these."""
        wanted = pa.array(list(names), pa.string())
        chosen = pc.or_(pc.is_in(self._file_names, wanted), pc.is_in(self._stems, wanted))
        return self.media.filter(chosen).to_pylist()

    def is_about_media(self, name: str) -> bool:
        """Whether the start of this file names any of the media. It is a quick test that lets numbers pass."""
        text = self.excerpt(name)
        words = {*re.split(r'[,;|\t"\r\n/\\]', text), *re.split(r'[,;|\s"/\\]', text)}
        return bool(self.named({word.strip() for word in words}))

    @cached_property
    def _file_names(self) -> pa.Array:
        rooted = pc.binary_join_element_wise("/", self.media, "")
        return pc.list_element(pc.split_pattern(rooted, "/", max_splits=1, reverse=True), 1)

    @cached_property
    def _stems(self) -> pa.Array:
        return pc.list_element(pc.split_pattern(self._file_names, ".", max_splits=1, reverse=True), 0)


def _excerpt(path: Path) -> str:
    with archives.open_file(path) as file:
        data = file.read(_EXCERPT_BYTES)
        if path.suffix.lower() == ".json" and len(data) == _EXCERPT_BYTES:
            file.seek(-_EXCERPT_BYTES, os.SEEK_END)
            data += b"\n" + file.read()
    return data.decode("utf-8-sig", errors="replace")


def common_folder(folders: Iterable[str]) -> str:
    """The innermost folder that is or holds all of these. The config's own folder is the empty text."""
    levels = zip(*(folder.split("/") for folder in folders), strict=False)
    return "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))


def is_within(name: str, folder: str) -> bool:
    if not folder:
        return not (name.startswith(("/", "../")) or is_bucket_url(name))
    return f"{name}/".startswith(f"{folder}/")


def folder_template(folders: Sequence[str]) -> str:
    """The start of a path template that fits each of these folders, such as `videos/*/`."""
    paths = [folder.split("/") if folder else [] for folder in folders]
    if len(set(map(len, paths))) > 1:
        parts = [*filter(None, [common_folder(folders)]), "**"]
    else:
        parts = [names[0] if len(set(names)) == 1 else "*" for names in zip(*paths, strict=True)]
    return "".join(re.sub(r"[{}]", r"\g<0>\g<0>", part) + "/" for part in parts)


def split_folder(folder: str, top: str) -> tuple[str, str] | None:
    """The innermost folder below `top` that is or holds this one and is named after a split, and that split."""
    while len(folder) > len(top) and folder != "/":
        if split := named_split(folder):
            return folder, split
        folder = posixpath.dirname(folder)
    return None


def usual_split(name: str) -> str:
    """`train`, `val` or `test` for their longer forms, such as `validation`. Other names stay."""
    return next((each for each in ("train", "val", "test") if name.startswith(each)), name)
