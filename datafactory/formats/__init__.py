"""The stored layouts. Each is a folder here with a `format.py`, and has its name in `NAMES`."""

from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

if TYPE_CHECKING:
    from datafactory.formats.checks import Foreign
    from datafactory.storage.receipt import Check

NAMES = ("tfrecord", "zarr", "csd", "segments", "mp4", "frames")
"""In the order in which they are asked to recognise a path. `frames` is last, since it takes any Lance table."""

Item = Mapping[str, Any]
"""A row of `episodes.parquet`, `samples.parquet` or `segments.parquet`."""


class Reader(Protocol):
    """One split, opened."""

    def read(self, item: Item) -> Any: ...


class Format(Protocol):
    """What a `format.py` defines. `path` is one split's file or folder."""

    write: Callable[..., Any]
    """Takes `path`, and then the data in the form that suits this layout."""

    def open(self, path: Path, version: int | None = None) -> Reader:
        """`version` is the Lance version of a table. Other formats have none."""

    def audit(self, path: Path) -> "list[Check]":
        """The checks that need nothing but the split itself."""

    def foreign(self, path: Path) -> "Foreign | None":
        """A description of `path` that needs no receipt, or None when it is not in this format."""


def get(name: str) -> Format:
    """Only this format's libraries are imported."""
    return cast(Format, import_module(f"{__name__}.{name}.format"))


def foreign(path: Path) -> "Foreign | None":
    """Data that was made elsewhere, as the first format that recognises it describes it."""
    return next(filter(None, (get(name).foreign(path) for name in NAMES)), None)
