"""A place in a bucket that reads like a `pathlib.Path`, so that audits, cards and loaders are written once."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple, cast

from datafactory.storage.bucket import objects
from datafactory.storage.bucket.address import is_bucket_url, split_address
from datafactory.storage.bucket.objects import Stat
from datafactory.storage.bucket.transfers import Copies


class Home(NamedTuple):
    """The local side of a project whose root is a bucket."""

    base: Path
    downloads: Path


@dataclass(frozen=True, order=True)
class BucketPath:
    """`str()` gives the address. `os.fspath()` fetches the object and gives the local copy.

    So `open`, Parquet, HDF5 and Pillow read it as they are. Lance tables and Zarr stores are read in place.
    """

    bucket: str
    """With its scheme: `s3://lab`."""
    key: PurePosixPath
    home: Home | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.bucket}{self.key}".removesuffix("/")

    def __fspath__(self) -> str:
        stat = self.stat()
        return self.copies.fetch(str(self), stat.etag, stat.st_size)

    def __truediv__(self, inside: str | os.PathLike[str]) -> "BucketPath":
        return replace(self, key=self.key / inside)

    @property
    def downloads(self) -> Path:
        return self.home.downloads if self.home else Path(_temporary(os.getpid()).name)

    @property
    def copies(self) -> Copies:
        return Copies(self.downloads)

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def stem(self) -> str:
        return self.key.stem

    @property
    def suffix(self) -> str:
        return self.key.suffix

    @property
    def parent(self) -> "BucketPath":
        return replace(self, key=self.key.parent)

    @property
    def parents(self) -> tuple["BucketPath", ...]:
        return tuple(replace(self, key=key) for key in self.key.parents)

    def absolute(self) -> "BucketPath":
        return self

    def with_name(self, name: str) -> "BucketPath":
        return self.parent / name

    def is_relative_to(self, other: object) -> bool:
        return isinstance(other, BucketPath) and (other == self or other in self.parents)

    def relative_to(self, other: "BucketPath") -> PurePosixPath:
        return self.key.relative_to(other.key)

    def stat(self) -> Stat:
        if stat := objects.head(str(self)):
            return stat
        raise FileNotFoundError(2, "No such object", str(self))

    def is_file(self) -> bool:
        return objects.head(str(self)) is not None

    def is_dir(self) -> bool:
        return objects.is_folder(str(self))

    def is_symlink(self) -> bool:
        return False

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def iterdir(self) -> Iterator["BucketPath"]:
        return (self / name for name in objects.children(str(self)))

    def glob(self, pattern: str) -> Iterator["BucketPath"]:
        """The entries that match, where `*` stays within one folder."""
        first, _, rest = pattern.partition("/")
        for entry in self.iterdir():
            if fnmatchcase(entry.name, first):
                yield from entry.glob(rest) if rest else [entry]

    def open(self, mode: str = "r", **options: Any) -> IO[Any]:
        if mode not in ("r", "rb"):
            raise ValueError(f"{self} can only be opened for reading")
        return open(self, mode, **options)

    def read_bytes(self) -> bytes:
        return bytes(objects.read(str(self)))

    def read_tail(self, size_bytes: int) -> bytes:
        """The last bytes. Azure cannot count from the end, so this asks for the size first."""
        stop = self.stat().st_size
        return bytes(objects.read(str(self), (max(stop - size_bytes, 0), stop))) if stop else b""

    def read_text(self, encoding: str = "utf-8") -> str:
        return self.read_bytes().decode(encoding)

    def write_bytes(self, content: bytes) -> None:
        objects.put(str(self), content)


def locate(location: str | os.PathLike[str], home: Home | None = None) -> Path:
    """An absolute `Path`, or for a bucket's address the `BucketPath` that stands in for one."""
    if isinstance(location, BucketPath):
        return cast(Path, location)
    if not is_bucket_url(location):
        return Path(os.path.abspath(location))
    bucket, key = split_address(str(location))
    return cast(Path, BucketPath(bucket, PurePosixPath("/", key.lstrip("/")), home))


@cache
def _temporary(pid: int) -> TemporaryDirectory[str]:
    """For a reader that has no project. It goes when the process ends."""
    return TemporaryDirectory(prefix="datafactory-")
