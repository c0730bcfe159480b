"""The base class of each kind: it gathers, transforms and drafts, and this stages, audits and publishes."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from importlib import import_module, metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, cast

import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.config import DatasetConfig, Project
from datafactory.engine.build import Build
from datafactory.engine.curating import Measured
from datafactory.engine.destination import publisher_for
from datafactory.engine.draft import Draft, Outcome, sources_table
from datafactory.engine.ledger import Ledger
from datafactory.engine.lock_file import LockFile, public_settings
from datafactory.engine.source import Source
from datafactory.formats.checks import Foreign, no_failures
from datafactory.ingest.listed import Listing
from datafactory.storage.cache import cache_key
from datafactory.storage.files import remove
from datafactory.storage.inventory import write_inventory
from datafactory.storage.layout import SOURCES
from datafactory.storage.parquet import ROWS_AT_ONCE
from datafactory.storage.receipt import FORMAT, Check, Failed, Receipt
from datafactory.storage.versions import kept_versions

if TYPE_CHECKING:
    from datafactory.report.contents import Contents

Config = TypeVar("Config", bound=DatasetConfig)
_FAILURES_IN_RECEIPT = 1000


class Builder(ABC, Generic[Config]):
    """Builds one dataset. Each step runs the steps before it, and does its own work only once."""

    VERSION: ClassVar[int]
    """Raise it when the same inputs give other published files."""
    CHECKS: ClassVar[dict[str, str]]
    """The name and description of each blocking check."""
    LIBRARIES: ClassVar[tuple[str, ...]]
    """The distributions whose versions go in the receipt."""

    def __init__(self, build: Build, locked: bool = False) -> None:
        self.build = build
        self.config = cast(Config, build.project.datasets[build.name])
        self.publisher = publisher_for(build)
        self.publisher.claim()
        self._locked = locked
        self._lock_file = LockFile(build.project, build.name)

    @classmethod
    @abstractmethod
    def listing(cls, project: Project, name: str) -> Listing:
        """Every file and URL that the dataset reads. It does no work, so the sensor calls it too."""

    @abstractmethod
    def gather(self) -> list[Source]:
        """Every input, local and hashed. Read it as `sources`."""

    @abstractmethod
    def transform(self) -> None:
        """Do all the cached work, through `build.compute`. `plan` calls this too, and then gets failures."""

    @abstractmethod
    def draft(self) -> Draft:
        """Decide, from the results of `transform`, what is stored. Splits and classes come from `ledger`."""

    @classmethod
    @abstractmethod
    def audit(cls, folder: Path, receipt: Receipt) -> list[Check]:
        """All of `CHECKS` but `no_failures`, on a staged or a published folder."""

    @classmethod
    @abstractmethod
    def contents(cls, folder: Path, receipt: Receipt) -> "Contents":
        """What is published, as the card, the UI, `inspect` and `preview` show it."""

    @classmethod
    def foreign(cls, path: Path) -> Foreign | None:
        """The description and audits of data of this kind that was made elsewhere, if `path` is such data."""
        return None

    def measured(self) -> Measured | None:
        """The quality signals of what `transform` has decoded, if this kind has any."""
        return None

    @classmethod
    def run_checks(cls, folder: Path, receipt: Receipt) -> list[Check]:
        return [no_failures(receipt), *cls.audit(folder, receipt)]

    @cached_property
    def sources(self) -> list[Source]:
        sources = self.gather()
        if self._locked:
            self._lock_file.require_same(sources)
        return sources

    @cached_property
    def ledger(self) -> Ledger:
        """The published ledger, else the lock file's. A locked build always takes the lock file's."""
        folders = [self.publisher.folder, *reversed(kept_versions(self.publisher.folder).values())]
        kept = (Ledger.read(folder, self.config) for folder in ([] if self._locked else folders))
        return next(filter(None, kept), None) or self._lock_file.ledger() or Ledger(self.config)

    @cached_property
    def outcome(self) -> Outcome:
        """Stage, audit and publish, unless what is published is already the same."""
        self.transform()
        draft = self.draft()
        table = sources_table(self.sources, draft.source_columns)
        receipt, current = self._receipt(draft, table), self.publisher.current()
        if current and current.fingerprint == receipt.fingerprint and self.publisher.is_intact(current):
            return self._conclude(Outcome(current, published=True, changed=False))

        staged = self.build.scratch / "staged"
        staged.mkdir()
        try:
            pq.write_table(table, staged / SOURCES, row_group_size=ROWS_AT_ONCE)
            del table  # The audits need the room.
            draft.write(staged)
            self.ledger.write(staged)
            self.publisher.prepare(staged)
            receipt.checks = self.run_checks(staged, receipt)
            if not all(check.passed for check in receipt.checks):
                return Outcome(receipt, published=False, changed=False)
            write_inventory(staged, self.build.linked_sha256)
            return self._conclude(
                Outcome(self.publisher.publish(staged, receipt), published=True, changed=True)
            )
        finally:
            remove(staged)

    def failures(self, parts: Sequence[Failed] = ()) -> list[Failed]:
        """The sources that have failed so far, and `parts`. A source whose parts are listed is not listed again."""
        in_parts = {part.source for part in parts}
        failed = [
            source for source in self.sources if source.status == "failed" and source.name not in in_parts
        ]
        return [*(Failed(source.name, source.reason or "") for source in failed), *parts]

    def _conclude(self, outcome: Outcome) -> Outcome:
        self.build.uses.trim()
        if not self._locked:
            self._lock_file.write(outcome.receipt, self.sources, self.ledger, self.build.tell)
        return outcome

    def _receipt(self, draft: Draft, table: pa.Table) -> Receipt:
        project, settings = self.build.project, public_settings(self.config)
        failures = self.failures(draft.failures)
        ids = {f"id:{name}": split for name, split in self.ledger.pins.id.items()}
        decisive = (self.VERSION, settings, _digest(table), ids, self.ledger.classes, failures, draft.content)
        return Receipt(
            datafactory_format=FORMAT,
            name=self.build.name,
            kind=self.config.kind,
            version=self.publisher.next_version(),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            fingerprint=cache_key(*decisive).hex(),
            base=os.path.relpath(project.base, project.root),
            settings=settings,
            libraries=dict(_library_versions(("datafactory", "pyarrow", "numpy", *self.LIBRARIES))),
            counts=draft.counts,
            splits=draft.splits,
            classes=self.ledger.classes,
            failed=len(failures),
            failures=failures[:_FAILURES_IN_RECEIPT],
        )


def builder_class(kind: str) -> type[Builder[Any]]:
    return getattr(import_module(f"datafactory.kinds.{kind}.builder"), f"{kind.title()}Builder")


def _digest(table: pa.Table) -> bytes:
    digest = hashlib.sha256()
    for batch in table.to_batches(max_chunksize=ROWS_AT_ONCE):
        digest.update(batch.serialize())
    return digest.digest()


def _library_versions(names: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for name in names:
        for distribution in metadata.distributions(name=name):
            yield name, distribution.version
            break
