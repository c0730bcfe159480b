"""The records that a listing of sources consists of."""

import msgspec


class Listed(msgspec.Struct, frozen=True, gc=False):
    """One source. Only `name` is fit to show or store: `url` may hold secrets, and `path` any bytes."""

    name: str
    path: str | None = None
    url: str | None = None
    size: int = 0
    mtime_ns: int = 0
    folders: tuple[str, ...] = ()
    """The folders between the listed folder, or a glob's fixed prefix, and the file."""
    problem: str | None = None
    """Why this source fails: a manifest row or a link whose file is missing or unreadable."""
    label: str | None = None
    start: float | None = None
    end: float | None = None
    split: str | None = None
    group: str | None = None
    etag: str | None = None
    """Set for an object in a bucket, whose address is its `name`."""


class Listing(msgspec.Struct, frozen=True):
    """The sources in the order listed, and the name and reason of each file that was left out."""

    sources: list[Listed]
    skipped: list[tuple[str, str]]
