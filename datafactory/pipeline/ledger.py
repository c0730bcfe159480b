"""What a dataset remembers from one version to the next: who is in which split, and the class numbers."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.config import DatasetConfig
from datafactory.curation.classes import number_classes
from datafactory.curation.groups import Groups
from datafactory.curation.splits import Unit, assign_splits
from datafactory.errors import ConfigError
from datafactory.pipeline.source import Source
from datafactory.store.layout import LEDGER
from datafactory.store.parquet import ROWS_AT_ONCE, parquet_rows
from datafactory.store.receipt import read_receipt


@dataclass
class Ledger:
    """Splits by key: `sha256:`, `group:` or `name:` and a value. A key stays after its source has gone."""

    config: DatasetConfig
    pins: dict[str, str] = field(default_factory=dict)
    classes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path, config: DatasetConfig) -> "Ledger | None":
        """The ledger of a published folder, if it has a whole one."""
        receipt = read_receipt(folder)
        try:
            pins = {key: sys.intern(split) for key, split in parquet_rows(folder / LEDGER, ["key", "split"])}
        except (OSError, pa.ArrowInvalid):
            return None
        if receipt is None:
            return None
        return cls(config, pins if same_splitting(receipt.settings, config) else {}, receipt.classes)

    def write(self, folder: Path) -> None:
        keys, schema = sorted(self.pins), pa.schema({"key": pa.string(), "split": pa.string()})
        with pq.ParquetWriter(folder / LEDGER, schema) as writer:
            for first in range(0, len(keys), ROWS_AT_ONCE):
                some = keys[first : first + ROWS_AT_ONCE]
                writer.write_table(pa.table([some, [self.pins[key] for key in some]], schema=schema))

    def number(self, labels: Iterable[str | None]) -> dict[str, int]:
        """Each class's number, after adding any new ones among `labels`."""
        self.classes = number_classes({label for label in labels if label is not None}, self.classes)
        return {name: number for number, name in enumerate(self.classes)}

    def split_names(
        self, weights: Mapping[str, float], strata: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        """Splits for units that are not files, such as the video ids inside one."""
        units = [
            Unit(name, weight, (strata or {}).get(name), self._pinned([f"id:{name}"]))
            for name, weight in weights.items()
        ]
        chosen = dict(zip(weights, assign_splits(units, self.config.splits, self.config.seed), strict=True))
        self.pins.update((f"id:{name}", split) for name, split in chosen.items())
        return chosen

    def split_sources(
        self,
        sources: Sequence[Source],
        weights: Sequence[float],
        strata: Sequence[str | None] | None = None,
        remember: bool = True,
    ) -> list[str]:
        """Set the `split` of every usable source, and return the names of the splits that are asked for.

        Sources with the same content or group, and near-duplicates, stay together, also when the link is a
        skipped copy, so pass all of them. `strata` are the labels unless given.
        Without `remember`, this is only a forecast.
        """
        groups = [
            members
            for members in Groups.sharing(map(ties, sources)).members()
            if any(sources[member].usable for member in members)
        ]
        units = []
        for members in groups:
            together = [sources[member] for member in members]
            usable = [member for member in members if sources[member].usable]
            identity = min(sources[member].sha256 for member in usable)
            stratum = strata[usable[0]] if strata else sources[usable[0]].label
            split = _given_split(together) or (self._pinned(_keys(together)) if self.pins else None)
            units.append(Unit(identity, sum(weights[member] for member in usable), stratum, split))
        chosen = assign_splits(units, self.config.splits, self.config.seed)
        for members, split in zip(groups, chosen, strict=True):
            usable = [member for member in members if sources[member].usable]
            for member in usable:
                sources[member].split = split
            if remember:
                self.pins.update(dict.fromkeys(_keys([sources[member] for member in usable]), split))

        given = [source.given_split for source in sources if source.given_split]
        shared_out = not given or any(source.usable and not source.given_split for source in sources)
        return list(dict.fromkeys([*(self.config.splits if shared_out else ()), *sorted(set(given))]))

    def split_of(self, source: Source) -> str | None:
        """The split that a source is bound to, by the user's choice or an earlier version."""
        return source.given_split or self._pinned(_keys([source]))

    def _pinned(self, keys: list[str]) -> str | None:
        return next((self.pins[key] for key in keys if self.pins.get(key) in self.config.splits), None)


def same_splitting(settings: Mapping[str, object], config: DatasetConfig) -> bool:
    """Whether splits made under `settings` still hold. New shares or a new seed deal everything again."""
    return (settings.get("splits"), settings.get("seed")) == (config.splits, config.seed)


def ties(source: Source) -> list[str]:
    """Keys that a source has in common with all that must share its split."""
    keys = [f"sha256:{source.sha256}"] if source.sha256 else []
    if source.group:
        keys.append(f"group:{source.group}")
    if source.duplicate_of and source.usable:
        keys.append(f"sha256:{source.duplicate_of.sha256}")
    return keys


def _keys(sources: list[Source]) -> list[str]:
    """Content and group come first. The name keeps a file in its split when it is edited."""
    return [key for source in sources for key in ties(source)] + [f"name:{source.name}" for source in sources]


def _given_split(sources: list[Source]) -> str | None:
    given = {source.given_split: source for source in sources if source.given_split and source.usable}
    if len(given) > 1:
        (one_split, one), (other_split, other), *_ = given.items()
        raise ConfigError(
            f"{one.name} is listed for '{one_split}' and {other.name} for '{other_split}', but they share "
            "their content or their group, and would leak from one split to the other. Give them one split."
        )
    return next(iter(given), None)
