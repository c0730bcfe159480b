"""What a card says, apart from how. The page, the Markdown and the Croissant file are all written from it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

BLANK_CHECKSUM = f"datafactory-card-{'0' * 16}-{'0' * 16}"
"""Every file of a card is rendered with this, ahead of any user's text. `writing` fills in the digits."""
MOST_ROWS = 200
_MOST_CHARACTERS = 240
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def text(value: object) -> str:
    """A value as one line of bounded length, with nothing in it that reorders or hides its neighbours."""
    if value is None:
        return ""
    if type(value) is int:
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    line = _CONTROLS.sub("\ufffd", " ".join(str(value).split()))
    half = _MOST_CHARACTERS // 2
    return line if len(line) <= _MOST_CHARACTERS else f"{line[:half]} … {line[-half:]}"


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""
    bars: Sequence[Sequence[float]] = ()
    """For each row, its amount in each split."""
    folded: bool = False


@dataclass(frozen=True)
class LeftOut:
    """Items that were left out for the same kind of reason. `examples` has names and their own reasons."""

    status: str
    summary: str
    count: int
    unit: str
    listed_in: str
    examples: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Histogram:
    """`stored` and `dropped` count the values in each bin. The three figures are of the stored ones."""

    name: str
    meaning: str
    bins: Sequence[str]
    ends: tuple[str, str]
    stored: Sequence[int]
    dropped: Sequence[int]
    lowest: float
    median: float
    highest: float

    @property
    def tallest(self) -> int:
        return max(map(sum, zip(self.stored, self.dropped, strict=True)))


@dataclass(frozen=True)
class Tile:
    jpeg: bytes | None
    """None for a source that has no stored pixels."""
    about: str
    heading: str = ""
    lines: Sequence[str] = ()
    caption: str = ""


@dataclass(frozen=True)
class Strip:
    title: str
    note: str
    tiles: Sequence[Tile]
    caption: str = ""


@dataclass(frozen=True)
class Gallery:
    """Strips of `columns` pictures, `abreast` of them side by side."""

    title: str
    note: str
    strips: Sequence[Strip]
    cell: tuple[int, int]
    columns: int
    abreast: int = 1


@dataclass(frozen=True)
class Section:
    title: str
    lead: str = ""
    histograms: Sequence[Histogram] = ()
    reasons: Sequence[LeftOut] = ()
    galleries: Sequence[Gallery] = ()
    tables: Sequence[Table] = ()


@dataclass(frozen=True)
class File:
    """A published file. Parquet files have `columns`."""

    path: str
    size_bytes: int
    sha256: str
    columns: dict[str, "pa.DataType"] = field(default_factory=dict)


@dataclass(frozen=True)
class Card:
    name: str
    kind: str
    version: int
    created: str
    fingerprint: str
    summary: str
    figures: dict[str, object]
    usage: str
    splits: Sequence[str]
    sections: Sequence[Section]
    files: Sequence[File]
    stores: Sequence[str]
    """The outputs that are folders: Lance tables and Zarr stores."""
    meanings: dict[str, str]
    """Of the columns that are signals."""
