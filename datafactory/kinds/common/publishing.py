"""The last step of every dataset: write a version, audit it, publish it and pin it in the lock file."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock
from msgspec.structs import replace

from datafactory.catalog import columns
from datafactory.catalog.ledger import Ledger
from datafactory.catalog.lock_file import Entry, LockFile
from datafactory.catalog.locked import public_settings, require_same
from datafactory.catalog.sources import published
from datafactory.config import DatasetConfig
from datafactory.dataset import checks_of, run_checks
from datafactory.dataset import open as open_dataset
from datafactory.engine.build import Build
from datafactory.engine.records import Record
from datafactory.engine.steps import Output, Step, kind_of
from datafactory.kinds.common.gathering import failures_of
from datafactory.kinds.common.user_checks import check_staged, checks_code, load_checks, run_user_checks
from datafactory.storage.cache import KEY_BYTES, cache_key
from datafactory.storage.files import remove
from datafactory.storage.inventory import write_inventory
from datafactory.storage.layout import SOURCES
from datafactory.storage.parquet import ROWS_AT_ONCE
from datafactory.storage.receipt import FORMAT, Failed, Receipt

_FAILURES_IN_RECEIPT = 1000

Write = Callable[..., pa.Table]
"""Takes the build, the staged folder, the receipt and the step's inputs, and writes the kind's own files.

It may fill in the receipt's `counts` and `splits`. It returns the rows and columns of `sources.parquet`.
"""


def publishing_step(
    config: DatasetConfig,
    publishes: Mapping[str, tuple[str, str]],
    inputs: Sequence[str],
    version: object,
    write: Write,
) -> Step:
    """`version` changes whenever the same inputs give other files.

    The last of `inputs` decides the version. It has the tables `sources` and `ledger`, and these facts:
    - those of `history_facts`, and the receipt's `counts` and `splits`;
    - `failures`: the source and the reason of each failed part of a source;
    - `rows`, and perhaps `code`, as in the lock file's `Entry`;
    - perhaps `content`: whatever else decides the files.
    """
    name = next(iter(publishes))
    # Without defaults, so that a release which adds a setting publishes nothing anew.
    settings = (version, public_settings(config, defaults=False))

    def is_current(build: Build, record: Record) -> bool:
        receipt = msgspec.convert(record.facts["receipt"], Receipt)
        with LockFile(build.project) as lock:
            is_pinned = (
                build.name in lock.entries and lock.entries[build.name].fingerprint == receipt.fingerprint
            )
        # Nothing tells whether a check that is given as an object has changed.
        if not is_pinned or build.locked or any(map(callable, config.checks)):
            return False
        current = _is_published(build, receipt)
        return current is not None and replace(current, checks=receipt.checks) == receipt

    def run(build: Build, *records: Record) -> Output:
        decided = records[-1]
        if build.locked:
            require_same(
                build.project,
                build.name,
                decided["sources"],
                decided.facts.get("code", {}),
                decided.facts["rows"],
            )
        receipt = _receipt(build, decided, settings)
        if current := _is_published(build, receipt):
            receipt, changed = _checked_again(build, current), False
            if earlier := Record.read(build.layout.steps(build.name) / name):
                keys = earlier.cache_keys()  # What it wrote is still in use.
                build.uses.add(keys[at : at + KEY_BYTES] for at in range(0, len(keys), KEY_BYTES))
        else:
            receipt = _stage_and_publish(
                build, receipt, decided, lambda folder: write(build, folder, receipt, *records)
            )
            changed = _has_passed(receipt)
        if _has_passed(receipt) and not build.locked:
            _pin(build, receipt, decided)
        facts = {
            "receipt": msgspec.to_builtins(receipt),
            "changed": changed,
            "fingerprint": receipt.fingerprint,
        }
        return Output(facts=facts, local=("receipt", "changed"), has_failures=not _has_passed(receipt))

    return Step(
        name,
        "",
        run,
        tuple(inputs),
        settings,
        code=lambda scope: checks_code(scope.project, scope.name),
        validate=lambda build: load_checks(build.project, build.name),
        is_current=is_current,
        plans=False,
        publishes=publishes,
    )


def _has_passed(receipt: Receipt) -> bool:
    return all(check.passed for check in receipt.checks)


def _is_published(build: Build, receipt: Receipt) -> Receipt | None:
    """The receipt of the published version, if that is this one and is intact."""
    current = build.publisher.current()
    is_same = current and current.fingerprint == receipt.fingerprint and build.publisher.is_intact(current)
    return current if is_same else None


def _checked_again(build: Build, receipt: Receipt) -> Receipt:
    """The published receipt, with the results of the user's checks as they are now. The stored one stays as it is."""
    built_in = checks_of(receipt.kind)
    checks = [check for check in receipt.checks if check.name in built_in]
    if build.config.checks:
        checks += run_user_checks(
            build.project, build.name, open_dataset(build.publisher.folder, receipt.version)
        )
    return replace(receipt, checks=checks)


def _stage_and_publish(
    build: Build, receipt: Receipt, decided: Record, write: Callable[[Path], pa.Table]
) -> Receipt:
    """A version that fails a check is not published. The user's checks get only one that has passed ours."""
    staged = build.scratch / "staged"
    staged.mkdir()
    try:
        _write_sources(staged / SOURCES, write(staged))
        Ledger(decided["ledger"], receipt.classes).write(staged, build.config)
        pa.default_memory_pool().release_unused()
        build.publisher.prepare(staged)
        receipt.checks = run_checks(staged, receipt)
        if not _has_passed(receipt):
            return receipt
        pa.default_memory_pool().release_unused()
        write_inventory(staged, build.linked_sha256)
        receipt.checks += check_staged(build.project, build.name, staged, receipt)
        return build.publisher.publish(staged, receipt) if _has_passed(receipt) else receipt
    finally:
        remove(staged)


def _write_sources(path: Path, sources: pa.Table) -> None:
    with pq.ParquetWriter(path, published(sources[:0]).schema) as writer:
        for start in range(0, len(sources), ROWS_AT_ONCE):
            writer.write_table(published(sources.slice(start, ROWS_AT_ONCE)))


def _receipt(build: Build, decided: Record, settings: object) -> Receipt:
    project, facts, sources = build.project, decided.facts, decided["sources"]
    failures = failures_of(sources, facts["failures"])
    decisive = [facts.get(name) for name in ("rows", "classes", "splits", "failures", "code", "content")]
    return Receipt(
        datafactory_format=FORMAT,
        name=build.name,
        kind=build.config.kind,
        version=build.publisher.next_version(),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        fingerprint=cache_key(settings, columns.digest(sources.drop_columns("given_split")), decisive).hex(),
        base=os.path.relpath(project.base, project.root),
        settings=public_settings(build.config),
        libraries=dict(
            _library_versions(("datafactory", "pyarrow", "numpy", *kind_of(build.config).libraries))
        ),
        counts=dict(facts["counts"]),
        splits={name: dict(counts) for name, counts in facts["splits"].items()},
        classes=facts["classes"],
        failed=len(failures),
        failures=[Failed(**row) for row in failures[:_FAILURES_IN_RECEIPT].to_pylist()],
    )


def _pin(build: Build, receipt: Receipt, decided: Record) -> None:
    """A config in a read-only folder goes without a lock file."""
    facts: dict[str, Any] = decided.facts
    entry = Entry(
        receipt.fingerprint,
        receipt.settings,
        receipt.classes,
        facts["rows"],
        facts.get("code", {}),
        facts["ledger"],
    )
    with FileLock(build.layout.state / "lock-file.lock"), LockFile(build.project) as lock:
        if build.name not in lock.entries or lock.entries[build.name].fingerprint != receipt.fingerprint:
            # Several projects that are defined in Python may share a lock file, so they drop no entry.
            kept = build.project.datasets if build.project.has_config else lock.entries.keys() | {build.name}
            try:
                lock.write(build.name, entry, decided["sources"], Ledger(decided["ledger"]), kept)
            except OSError as error:
                build.tell(f"{lock.path} was not updated: {error.strerror}.")


def _library_versions(names: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for name in names:
        for distribution in metadata.distributions(name=name):
            yield name, distribution.version
            break
