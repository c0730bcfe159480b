"""The ledger: the split of every source that a dataset has held, and its class numbers."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from datafactory.catalog import columns
from datafactory.catalog.classes import FixedClasses, number_classes
from datafactory.catalog.columns import Rows, find_keys, find_values, mask, prefixes, same_values
from datafactory.catalog.sources import SHA256, conform
from datafactory.config import DatasetConfig
from datafactory.errors import DataFactoryError
from datafactory.formatting import some
from datafactory.storage.cache import cache_key
from datafactory.storage.layout import LEDGER, SOURCES
from datafactory.storage.receipt import read_receipt
from datafactory.urls import public_url

FORMAT = 2
SCHEMA = pa.schema(
    {
        "source": pa.string(),  # A file's name, or the id of a video in sequences.
        "sha256": SHA256,
        "group": pa.string(),
        "split": pa.string(),
        "perceptual_hashes": pa.binary(),  # 8 bytes for an image, and for each stretch of a video.
    }
)
_METADATA = b"datafactory.ledger"


@dataclass(frozen=True)
class Ledger:
    """Newer rows come first. A row stays after its source has gone, until the splits are dealt again."""

    table: pa.Table = field(default_factory=SCHEMA.empty_table)
    classes: list[str] = field(default_factory=list)
    is_inherited: bool = False
    """Whether it is that of another dataset, which may be this one under an earlier name."""

    @classmethod
    def read(cls, folder: Path, config: DatasetConfig) -> Self | None:
        """The ledger of a published folder, if it has a whole one."""
        try:
            with pq.ParquetFile(folder / LEDGER) as file:
                if (header := _header(file, folder)) is None:
                    return None
                if not same_splitting(header, config):
                    return cls(classes=header["classes"])
                table = file.read(use_threads=False).replace_schema_metadata()
        except (OSError, pa.ArrowInvalid):
            return None
        return cls(_from_format_1(table) if "key" in table.column_names else table, header["classes"])

    @classmethod
    def recover(cls, folder: Path, config: DatasetConfig) -> Self | None:
        """What `sources.parquet` and the receipt still tell, when every ledger is lost."""
        receipt = read_receipt(folder)
        if receipt is None or not same_splitting(receipt.settings, config):
            return cls(classes=receipt.classes) if receipt else None
        try:
            table = pq.ParquetFile(folder / SOURCES).read(["source", "sha256", "group", "split"])
        except (OSError, pa.ArrowInvalid):
            return None
        table = table.filter(table["split"].is_valid())
        table = columns.with_columns(table, sha256=columns.from_hex(table["sha256"], SHA256))
        return cls(conform(table, SCHEMA), receipt.classes)

    def write(self, folder: Path, config: DatasetConfig) -> None:
        header = {"datafactory_format": FORMAT, "digest": self.digest(config), "classes": self.classes}
        header |= {"splits": config.splits, "seed": config.seed}
        table = self.table.replace_schema_metadata({_METADATA: json.dumps(header)})
        pq.write_table(table, folder / LEDGER, columns.BATCH_ROWS, use_dictionary=["group", "split"])

    def digest(self, config: DatasetConfig) -> str:
        """Equal for ledgers that say the same."""
        return cache_key(columns.digest(self.table), self.classes, config.splits, config.seed).hex()

    def number(self, labels: Collection[str], fixed: FixedClasses | None = None) -> list[str]:
        """Class names by number, unless they are `fixed`. Inherited ones count only if some are among `labels`."""
        if fixed:
            return fixed.require(labels)
        is_unrelated = self.is_inherited and set(labels).isdisjoint(self.classes)
        return number_classes(labels, () if is_unrelated else self.classes)

    def renumbered(self, classes: Sequence[str]) -> list[str]:
        """A note, if `classes` gives any number another meaning than it had."""
        moved = [
            f"{number} was {old!r} and is {new!r}"
            for number, (old, new) in enumerate(zip(self.classes, classes, strict=False))
            if old not in (new, str(number))
        ]
        note = (
            f"`classes` changes the class numbers, so earlier models do not fit this version: {some(moved)}."
        )
        return [note] if moved and not self.is_inherited else []

    def updated(self, current: pa.Table, classes: list[str]) -> "Ledger":
        """With `current` in front, and without the rows that then add nothing."""
        current = conform(current, SCHEMA)
        return Ledger(pa.concat_tables([current, not_covered(self.table, current)]), classes)

    def merged(self, other: "Ledger") -> "Ledger":
        """With what only `other` knows of splits, and with its classes if this has none."""
        if not len(self.table):
            return Ledger(other.table, self.classes or other.classes)
        more = [
            not_covered(*(each.filter(pc.equal(each["split"], split)) for each in (other.table, self.table)))
            for split in columns.distinct(other.table["split"])
        ]
        return Ledger(pa.concat_tables([self.table, *more]), self.classes or other.classes)


def not_covered(old: pa.Table, new: pa.Table, among: Rows | None = None) -> pa.Table:
    """The old rows whose content, name or group has no row in `new`, or none `among` those rows of it."""
    if not len(old):
        return old
    among = np.arange(len(new)) if among is None else among
    same = find_keys(prefixes(old["sha256"]), prefixes(new["sha256"])[among])
    same[same >= 0] = among[same[same >= 0]]
    covered = (same >= 0) | mask(old["sha256"].is_null())
    for name in ("source", "group"):
        # Nearly always the row with the same content has the same name, which spares hashing the names.
        values, unsure = columns.whole(new[name]), covered & mask(old[name].is_valid())
        for at in range(0, len(old), columns.BATCH_ROWS):
            some = slice(at, at + columns.BATCH_ROWS)
            unsure[some] &= ~same_values(old[name][some], columns.take(values, same[some]))
        if len(rest := np.flatnonzero(unsure)):
            covered[rest] = find_values(old[name].take(rest), values.take(among)) >= 0
    return old.filter(~covered)


def published_digest(folder: Path) -> str | None:
    """The digest of a published folder's ledger, without reading its rows."""
    try:
        with pq.ParquetFile(folder / LEDGER) as file:
            return (_header(file, folder) or {}).get("digest")
    except (OSError, pa.ArrowInvalid):
        return None


def same_splitting(settings: Mapping[str, object], config: DatasetConfig) -> bool:
    """Whether splits made under `settings` still hold. New shares or a new seed deal everything again."""
    return (settings.get("splits"), settings.get("seed")) == (config.splits, config.seed)


def without_secrets(names: columns.Column) -> pa.Array:
    """An earlier release may have pinned a URL with a secret that it did not know as one."""
    table = pa.table({"name": names})
    rows = np.flatnonzero(mask(pc.match_substring(names, "://")))
    masked = list(map(public_url, names.take(rows).to_pylist()))
    return columns.whole(columns.update(table, rows, name=masked)["name"])


def _header(file: pq.ParquetFile, folder: Path) -> dict[str, Any] | None:
    if stored := (file.schema_arrow.metadata or {}).get(_METADATA):
        header = json.loads(stored)
        if header["datafactory_format"] > FORMAT:
            raise DataFactoryError(f"{folder} was written by a newer datafactory. Upgrade to build it.")
        return header
    receipt = read_receipt(folder) if "key" in file.schema_arrow.names else None
    return receipt.settings | {"digest": receipt.fingerprint, "classes": receipt.classes} if receipt else None


def _from_format_1(table: pa.Table) -> pa.Table:
    """Format 1 has a row for each key: `sha256:…`, `name:…`, `id:…` or `group:…`."""
    parts = []
    for prefix, name in (("sha256:", "sha256"), ("name:", "source"), ("id:", "source"), ("group:", "group")):
        rows = table.filter(pc.starts_with(table["key"], prefix))
        values = pc.utf8_slice_codeunits(rows["key"], len(prefix))
        if name != "group":
            values = columns.from_hex(values, SHA256) if name == "sha256" else without_secrets(values)
        parts.append(conform(pa.table({name: values, "split": rows["split"]}), SCHEMA))
    return pa.concat_tables(parts)
