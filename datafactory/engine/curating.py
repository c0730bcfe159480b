"""From decoded episodes or samples to those of each split: filtering, near-duplicates, and dealing."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from datafactory.catalog.filters import Columns, reasons_to_drop
from datafactory.config.curation import CuratedConfig
from datafactory.engine.build import Build
from datafactory.engine.duplicates import Fingerprints, Link, settle_duplicates
from datafactory.engine.ledger import Ledger
from datafactory.engine.source import Source
from datafactory.storage.layout import FILTERED

Positions = NDArray[np.intp]


@dataclass(frozen=True)
class Measured:
    """Every decoded item of a dataset. The arrays have a value for each."""

    noun: str
    sources: Sequence[Source]
    """All that could have had items, also those that were left out."""
    owners: Positions
    """Each item's place in `sources`."""
    signals: Columns
    places: Mapping[str, np.ndarray]
    """Whatever tells an item from the others of its source."""
    fingerprints: Callable[[], Fingerprints | Callable[[Build], list[Link]]]
    frames: np.ndarray | None = None
    """What each item weighs in its split, unless that is 1."""
    classes: Sequence[str | None] | None = None
    """Each item's class, unless that is its source's label."""


@dataclass(frozen=True)
class Curated:
    """The positions of the items to store, in order: all of them, and those of each split that is asked for."""

    measured: Measured
    kept: Positions
    splits: dict[str, Positions]
    filtered: dict[int, str]

    def write_filtered(self, folder: Path) -> None:
        if positions := list(self.filtered):
            measured = self.measured
            columns = {
                "source": [measured.sources[owner].name for owner in measured.owners[positions]],
                **{name: values[positions] for name, values in measured.places.items()},
                "reason": list(self.filtered.values()),
                **{name: values[positions] for name, values in measured.signals.items()},
            }
            pq.write_table(pa.table(columns), folder / FILTERED)


def curate(build: Build, config: CuratedConfig, ledger: Ledger, measured: Measured) -> Curated:
    """Decide what is stored and where. Each source gets its split, or the reason why it is left out."""
    sources, owners = measured.sources, measured.owners
    filtered = reasons_to_drop(config.filter, measured.signals)
    _account_for(filtered, measured)
    passed = np.delete(np.arange(len(owners)), list(filtered))
    frames = None if measured.frames is None else measured.frames[passed]
    weights = np.bincount(owners[passed], frames, len(sources)).astype(int).tolist()

    lengths = {} if frames is None else dict(zip(map(id, sources), weights, strict=True))
    settle_duplicates(build, config.duplicates, sources, ledger, measured.fingerprints, lengths)
    kept = passed[np.array([source.usable for source in sources], bool)[owners[passed]]]

    names = ledger.split_sources(sources, weights, _rarest_classes(measured, kept))
    numbers = {name: number for number, name in enumerate(names)}
    placed = np.array([numbers.get(source.split or "", -1) for source in sources], np.intp)[owners[kept]]
    return Curated(
        measured, kept, {name: kept[placed == number] for name, number in numbers.items()}, filtered
    )


def _account_for(filtered: Mapping[int, str], measured: Measured) -> None:
    """Sources say what the filter dropped of them, and are skipped if nothing is left."""
    owners = measured.owners[list(filtered)].tolist()
    totals, counts = np.bincount(measured.owners), Counter(owners)
    for owner, reason in zip(owners, filtered.values(), strict=True):
        if count := counts.pop(owner, 0):
            source, total = measured.sources[owner], totals[owner]
            summary = (
                reason if total == 1 else f"{count} of {total} {measured.noun} left out, the first {reason}"
            )
            source.reason = "; ".join(filter(None, (source.reason, summary)))
            if count == total:
                source.skip(source.reason)


def _rarest_classes(measured: Measured, kept: Positions) -> list[str | None] | None:
    """A source whose items have several classes is dealt with the rarest of them."""
    if measured.classes is None:
        return None
    classes = [measured.classes[position] for position in kept.tolist()]
    totals, rarest = Counter(classes), list[str | None]([None] * len(measured.sources))
    owned = zip(classes, measured.owners[kept].tolist(), strict=True)
    for name, owner in sorted(owned, key=lambda pair: (totals[pair[0]], pair[0]), reverse=True):
        rarest[owner] = name
    return rarest
