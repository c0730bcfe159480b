"""What a kind hands over to be published, and what comes of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from datafactory.engine.source import Source
from datafactory.storage.receipt import Failed, Receipt


@dataclass
class Draft:
    """A version that is decided but not yet written."""

    write: Callable[[Path], None]
    """Writes the kind's own files into an empty folder. It is not called when nothing has changed."""
    content: object
    """Whatever decides those files besides the settings, the sources table and the splits."""
    counts: dict[str, Any]
    splits: dict[str, dict[str, int]]
    """Counts for each requested split, also the empty ones. `write` may still fill in both kinds of count."""
    failures: list[Failed] = field(default_factory=list)
    """Failed parts of sources. Sources that failed whole are counted already."""
    source_columns: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    """How a build ended. `receipt` describes the version that was published, already there, or refused."""

    receipt: Receipt
    published: bool
    """Whether the published version is now what the config asks for."""
    changed: bool


def sources_table(sources: Sequence[Source], extra: Mapping[str, Any]) -> pa.Table:
    """The content of `sources.parquet`. `extra` holds a kind's own columns, a value for each source."""

    def text(field: str) -> pa.Array:
        return pa.array([getattr(source, field) or None for source in sources], pa.string())

    return pa.table(
        {
            "source": text("name"),
            "url": text("url"),
            "bytes": pa.array([source.size for source in sources], pa.int64()),
            **{field: text(field) for field in ("sha256", "status", "reason", "split", "label", "group")},
            "duplicate_of": pa.array(
                [each.duplicate_of and each.duplicate_of.name for each in sources], pa.string()
            ),
            **extra,
        }
    )
