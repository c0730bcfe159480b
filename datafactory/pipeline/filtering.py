"""Leaving out the items that a filter drops, and accounting for them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.config.curation import PictureFilter
from datafactory.curation.filters import Columns, reasons_to_drop
from datafactory.pipeline.source import Source
from datafactory.store.layout import FILTERED


@dataclass(frozen=True)
class Measured:
    """Every decoded episode or sample: its source, its signals, and whatever else tells it from the others."""

    noun: str
    sources: Sequence[Source]
    signals: Columns
    places: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def apply(self, wanted: PictureFilter) -> dict[int, str]:
        """The positions to drop, with reasons. Their sources say so, and are skipped if nothing is left."""
        dropped = reasons_to_drop(wanted, self.signals)
        totals = Counter(map(id, self.sources)) if dropped else Counter()
        counts = Counter(id(self.sources[position]) for position in dropped)
        for position, reason in dropped.items():
            source = self.sources[position]
            if count := counts.pop(id(source), 0):
                total = totals[id(source)]
                summary = (
                    reason if total == 1 else f"{count} of {total} {self.noun} left out, the first {reason}"
                )
                source.reason = "; ".join(filter(None, (source.reason, summary)))
                if count == total:
                    source.skip(source.reason)
        return dropped

    def write_dropped(self, folder: Path, dropped: Mapping[int, str]) -> None:
        if positions := list(dropped):
            columns = {
                "source": [self.sources[position].name for position in positions],
                **{
                    name: [values[position] for position in positions] for name, values in self.places.items()
                },
                "reason": list(dropped.values()),
                **{name: values[positions] for name, values in self.signals.items()},
            }
            pq.write_table(pa.table(columns), folder / FILTERED)
