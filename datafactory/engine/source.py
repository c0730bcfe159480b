"""One input of a dataset, and what became of it."""

import os
from typing import Literal

import msgspec

from datafactory.storage.bucket.address import is_s3

NOT_DOWNLOADED = "not downloaded yet"
"""The reason of a source that a plan, or a build with no network, had to go without."""


class Source(msgspec.Struct, gc=False):
    """A file, or the stretch of one that a manifest row names. It counts as stored until it is left out."""

    name: str
    path: str = ""
    url: str | None = None
    size: int = 0
    mtime_ns: int = 0
    sha256: str = ""
    folders: tuple[str, ...] = ()
    label: str | None = None
    start: float | None = None
    end: float | None = None
    group: str | None = None
    given_split: str | None = None
    """The split that the user chose, in a manifest or by folder."""
    duplicate_of: "Source | None" = None
    """The first of its group of near-duplicates, unless that is this one."""
    split: str | None = None
    status: Literal["stored", "skipped", "failed"] = "stored"
    reason: str | None = None
    work: Literal["none", "reused", "computed"] = "none"

    @property
    def usable(self) -> bool:
        return self.status == "stored"

    @property
    def content(self) -> tuple[str, float | None, float | None]:
        """Equal for sources that are the same stretch of the same bytes."""
        return self.sha256, self.start, self.end

    @property
    def location(self) -> str:
        """Where the user keeps it, in folders on a disk or in a bucket. Other URLs have no folders."""
        return (self.url if is_s3(self.url) else "") if self.url else self.path

    def skip(self, reason: str) -> None:
        self.status, self.reason, self.split = "skipped", reason, None

    def fail(self, reason: str) -> None:
        self.status, self.reason, self.split = "failed", reason, None

    def without_path(self, reason: str) -> str:
        """A reader's message, for a place that already names the source."""
        rest = reason.removeprefix(self.path)
        return (f"it{rest}" if rest.startswith(" ") else rest.lstrip(",: ")).replace(self.path, self.name)

    def change(self) -> str | None:
        """How the file differs from when it was listed, if it does."""
        try:
            stat = os.stat(self.path)
        except OSError:
            return "vanished during the build"
        if (stat.st_size, stat.st_mtime_ns) != (self.size, self.mtime_ns):
            return "changed during the build; build again when it is complete"
        return None
