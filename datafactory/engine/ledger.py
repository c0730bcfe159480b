"""What a dataset remembers from one version to the next: who is in which split, and the class numbers."""

import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.catalog.classes import number_classes
from datafactory.catalog.groups import Groups
from datafactory.catalog.splits import Unit, assign_splits
from datafactory.config import DatasetConfig
from datafactory.engine.source import Source
from datafactory.errors import ConfigError
from datafactory.ingest.urls import public_url
from datafactory.storage.layout import LEDGER
from datafactory.storage.parquet import ROWS_AT_ONCE, parquet_rows
from datafactory.storage.receipt import read_receipt

_SCHEMA = pa.schema({"key": pa.string(), "split": pa.string()})


@dataclass
class Pins:
    """Splits by each way of knowing a source. An entry stays after its source has gone."""

    group: dict[str, str] = field(default_factory=dict)
    id: dict[str, str] = field(default_factory=dict)
    """Of units that are not files, such as the video ids inside one."""
    name: dict[str, str] = field(default_factory=dict)
    sha256: dict[str, str] = field(default_factory=dict)


@dataclass
class Ledger:
    config: DatasetConfig
    pins: Pins = field(default_factory=Pins)
    classes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path, config: DatasetConfig) -> "Ledger | None":
        """The ledger of a published folder, if it has a whole one."""
        receipt, pins = read_receipt(folder), Pins()
        try:
            for key, split in parquet_rows(folder / LEDGER, _SCHEMA.names):
                way, _, value = key.partition(":")
                getattr(pins, way)[value] = sys.intern(split)
        except (OSError, pa.ArrowInvalid):
            return None
        if receipt is None:
            return None
        return cls(config, pins if same_splitting(receipt.settings, config) else Pins(), receipt.classes)

    def write(self, folder: Path) -> None:
        with pq.ParquetWriter(folder / LEDGER, _SCHEMA, use_dictionary=["split"]) as writer:
            for way, splits in vars(self.pins).items():
                values = sorted(splits)
                for first in range(0, len(values), ROWS_AT_ONCE):
                    some = values[first : first + ROWS_AT_ONCE]
                    # An earlier release may have pinned a name with a secret that it did not know as one.
                    keys = [
                        f"{way}:{public_url(value) if '://' in value and way == 'name' else value}"
                        for value in some
                    ]
                    columns = [keys, [splits[value] for value in some]]
                    writer.write_table(pa.table(columns, schema=_SCHEMA))

    def number(self, labels: Iterable[str | None]) -> dict[str, int]:
        """Each class's number, after adding any new ones among `labels`."""
        self.classes = number_classes({label for label in labels if label is not None}, self.classes)
        return {name: number for number, name in enumerate(self.classes)}

    def split_ids(self, weights: Mapping[str, float], strata: Mapping[str, str]) -> dict[str, str]:
        """Splits for units that are not files."""
        units = [
            Unit(name, weight, strata.get(name), self._asked_for(self.pins.id.get(name)))
            for name, weight in weights.items()
        ]
        chosen = dict(zip(weights, assign_splits(units, self.config.splits, self.config.seed), strict=True))
        self.pins.id.update(chosen)
        return chosen

    def split_sources(
        self,
        sources: Sequence[Source],
        weights: Iterable[float],
        strata: Iterable[str | None] | None = None,
        remember: bool = True,
    ) -> list[str]:
        """Set the `split` of every usable source, and return the names of the splits that are asked for.

        Sources with the same content or group, and near-duplicates, stay together, also when the link is a
        skipped copy, so pass all of them. `strata` are the labels unless given.
        Without `remember`, this is only a forecast.
        """
        leaders = Groups.sharing(map(ties, sources)).leaders()
        units: dict[int, Unit] = {}
        strata = strata or (source.label for source in sources)
        for leader, source, weight, stratum in zip(leaders, sources, weights, strata, strict=True):
            if source.usable and (unit := units.get(leader)):
                unit.identity, unit.weight = min(unit.identity, source.sha256), unit.weight + weight
            elif source.usable:
                units[leader] = Unit(source.sha256, weight, stratum)
        for leader, split in _given_splits(sources, leaders).items():
            units[leader].split = split
        for pinned in (self._by_content, self._by_name) if self.pins.sha256 else ():
            for leader, source in zip(leaders, sources, strict=True):
                if (unit := units.get(leader)) and not unit.split:
                    unit.split = pinned(source)

        chosen = assign_splits(list(units.values()), self.config.splits, self.config.seed)
        for unit, split in zip(units.values(), chosen, strict=True):
            unit.split = split
        for leader, source in zip(leaders, sources, strict=True):
            if source.usable:
                source.split = units[leader].split
                if remember:
                    self._pin(source)
        given = {source.given_split for source in sources if source.given_split}
        shared_out = not given or any(source.usable and not source.given_split for source in sources)
        return list(dict.fromkeys([*(self.config.splits if shared_out else ()), *sorted(given)]))

    def split_of(self, source: Source) -> str | None:
        """The split that a source is bound to, by the user's choice or an earlier version."""
        return source.given_split or self._by_content(source) or self._by_name(source)

    def _by_content(self, source: Source) -> str | None:
        original = source.duplicate_of if source.usable else None
        return (
            self._asked_for(self.pins.sha256.get(source.sha256))
            or (self._asked_for(self.pins.group.get(source.group)) if source.group else None)
            or (self._asked_for(self.pins.sha256.get(original.sha256)) if original else None)
        )

    def _by_name(self, source: Source) -> str | None:
        """This keeps a file in its split when it is edited."""
        return self._asked_for(self.pins.name.get(source.name))

    def _asked_for(self, split: str | None) -> str | None:
        return split if split in self.config.splits else None

    def _pin(self, source: Source) -> None:
        assert source.split
        self.pins.sha256[source.sha256] = self.pins.name[source.name] = source.split
        if source.group:
            self.pins.group[source.group] = source.split


def same_splitting(settings: Mapping[str, object], config: DatasetConfig) -> bool:
    """Whether splits made under `settings` still hold. New shares or a new seed deal everything again."""
    return (settings.get("splits"), settings.get("seed")) == (config.splits, config.seed)


def ties(source: Source) -> list[Hashable]:
    """Keys that a source has in common with all that must share its split."""
    keys: list[Hashable] = [source.sha256] if source.sha256 else []
    if source.group:
        keys.append(("group", source.group))
    if source.duplicate_of and source.usable:
        keys.append(source.duplicate_of.sha256)
    return keys


def _given_splits(sources: Sequence[Source], leaders: Sequence[int]) -> dict[int, str]:
    """The split that the user chose for each group that has one."""
    first: dict[int, Source] = {}
    for leader, source in zip(leaders, sources, strict=True):
        if source.given_split and source.usable:
            one = first.setdefault(leader, source)
            if one.given_split != source.given_split:
                raise ConfigError(
                    f"{one.name} is listed for '{one.given_split}' and {source.name} for '{source.given_split}', "
                    "but they share their content or their group, and would leak from one split to the other. "
                    "Give them one split."
                )
    return {leader: source.given_split for leader, source in first.items() if source.given_split}
