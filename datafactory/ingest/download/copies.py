"""Our copies of URLs on disk.

Each URL has a folder named by its hash, so nothing that a site says becomes part of a path. A finished file's
name says all we know of it, and so one rename commits it. Everything unfinished is under `partial/`.
"""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec

from datafactory.ingest.download.captions import is_settled
from datafactory.urls import url_key

FORMAT = "v1"
_NAME = re.compile(r"(?:file|video-(\d+)p(-largest)?(-audio)?)-(\d+)(?:\.[a-z0-9]+)?")


class Download(msgspec.Struct, frozen=True):
    """What became of one URL, or of one item of a playlist. It has a `path` or an `error`."""

    listed_url: str
    """As it was given, secrets included."""
    position: int
    """The item's place in its playlist, from 0."""
    name: str
    path: str | None
    error: str | None = None
    fresh: bool = False
    """It was fetched by this call."""
    in_playlist: bool = False
    """If not, the listing's name for the URL is the one to show, since it tells lookalike URLs apart."""
    transient: bool = False
    """The cause of its `error` may pass."""


@dataclass(frozen=True)
class Quality:
    """What a video download holds."""

    short_edge: int
    largest: bool
    """The site has nothing bigger."""
    audio: bool
    """It has the sound, or the site has none."""


@dataclass(frozen=True)
class Need:
    """What a dataset asks of a download. With no `short_edge`, the file as the server has it."""

    short_edge: int | None
    audio: bool = False
    captions: tuple[str, ...] = ()
    """Their languages, where an empty one stands for the video's own."""


class Member(msgspec.Struct, frozen=True):
    """An item of a playlist, without its secrets."""

    key: str
    name: str


class Slot:
    """The folder of one URL. Hold its lock to write there; reading needs none."""

    def __init__(self, folder: Path, key: str) -> None:
        self.path = os.path.join(os.path.abspath(folder), FORMAT, key[:2], key)
        self.lock = os.path.join(self.path, "lock")
        self.partial = os.path.join(self.path, "partial")
        self._playlist = os.path.join(self.path, "playlist.json")

    def complete(self, need: Need) -> str | None:
        """The copy that meets the need, unless there are captions still to ask for."""
        return self.find(need) if all(is_settled(self.path, each) for each in need.captions) else None

    def find(self, need: Need, *, or_smaller: bool = False) -> str | None:
        """The smallest whole copy that meets the need. With `or_smaller`, failing that, the largest or a silent one."""
        enough: list[tuple[int, bool, str]] = []
        smaller: list[tuple[int, bool, str]] = []
        try:
            for name in os.listdir(self.path):
                if not (match := _NAME.fullmatch(name)):
                    continue
                edge, largest, audio, size = match.groups()
                path = os.path.join(self.path, name)
                if (edge is None) != (need.short_edge is None) or os.path.getsize(path) != int(size):
                    continue
                if edge is None or need.short_edge is None:
                    return path
                if audio or not need.audio:
                    covers = largest or int(edge) >= need.short_edge
                    (enough if covers else smaller).append((int(edge), bool(audio), path))
        except OSError:
            return None
        if enough:
            return min(enough)[2]
        if or_smaller and not smaller and need.audio:
            return self.find(Need(need.short_edge), or_smaller=True)
        return max(smaller)[2] if smaller and or_smaller else None

    def commit(self, finished: str, suffix: str, quality: Quality | None) -> str:
        """Make a file under `partial/` the URL's copy, and return its path."""
        kind = "file"
        if quality:
            kind = f"video-{quality.short_edge}p{'-largest' * quality.largest}{'-audio' * quality.audio}"
        suffix = suffix if re.fullmatch(r"\.[a-z0-9]{1,7}", suffix) else ""
        path = os.path.join(self.path, f"{kind}-{os.path.getsize(finished)}{suffix}")
        replace_durably(finished, path)
        shutil.rmtree(self.partial, ignore_errors=True)
        return path

    def members(self) -> list[Member] | None:
        """The items that this URL had when it was last listed, if it is a playlist."""
        try:
            with open(self._playlist, "rb") as file:
                return msgspec.json.decode(file.read(), type=list[Member])
        except (OSError, msgspec.DecodeError):
            return None

    def save_members(self, members: list[Member]) -> None:
        if members != self.members():
            draft = Path(f"{self._playlist}.part")
            draft.write_bytes(msgspec.json.encode(members))
            replace_durably(str(draft), self._playlist)


def stored_playlist(
    url: str, folder: Path, need: Need, error: str, or_smaller: bool = False
) -> list[Download] | None:
    """The playlist as it was last listed, with `error` for each item that we have no copy of."""
    members = Slot(folder, url_key(url)).members()
    if not members or need.short_edge is None:
        return None
    paths = [Slot(folder, member.key).find(need, or_smaller=or_smaller) for member in members]
    return [
        Download(url, position, member.name, path, None if path else error, in_playlist=True)
        for position, (member, path) in enumerate(zip(members, paths, strict=True))
    ]


def replace_durably(source: str, target: str) -> None:
    with open(source, "r+b") as file:
        os.fsync(file.fileno())
    os.replace(source, target)
