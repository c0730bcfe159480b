"""The stored output of a step: a folder of Arrow files, and `record.json`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from datafactory.engine.steps import REUSED, Output
from datafactory.storage.blobs import Blob
from datafactory.storage.cache import cache_key
from datafactory.storage.files import remove, replace, sha256_of
from datafactory.storage.layout import Layout

FORMAT = 2
_SUMMARY, _KEYS, _WORK = "record.json", "cache-keys", "work"


class Origin(NamedTuple):
    """What a record is made from. See `Summary`."""

    key: str
    inputs: dict[str, str]
    code: dict[str, str]


class Summary(msgspec.Struct, frozen=True):
    """See `Output` for the fields that it shares."""

    datafactory_format: int
    key: str
    """Of the step's inputs, settings and code."""
    inputs: dict[str, str]
    """The fingerprint of each input."""
    code: dict[str, str]
    """See `Step.code`."""
    fingerprint: str
    """Of the key and the output. It is the asset's data version."""
    files: dict[str, str]
    """The SHA-256 of each file in the folder."""
    facts: dict[str, Any]
    blobs: list[Blob]
    notes: list[str]
    shown: dict[str, Any]
    has_failures: bool


@dataclass(frozen=True)
class Record:
    """Tables are mapped from their files on each use, so a record holds no memory."""

    folder: Path
    summary: Summary

    @classmethod
    def read(cls, folder: Path) -> "Record | None":
        """None if the record is absent, damaged or of another format. Its step then makes a new one."""
        try:
            summary = msgspec.json.decode((folder / _SUMMARY).read_bytes(), type=Summary)
            whole = all(sha256_of(folder / name) == sha256 for name, sha256 in summary.files.items())
        except (OSError, msgspec.DecodeError):
            return None
        return cls(folder, summary) if whole and summary.datafactory_format == FORMAT else None

    @classmethod
    def write(
        cls, folder: Path, draft: Path, origin: Origin, output: Output, cache_keys: Iterable[bytes]
    ) -> "Record":
        """Write into `draft`, and then replace `folder` in one step. This empties `output.tables`."""
        remove(draft)
        draft.mkdir(parents=True)
        names = sorted(output.tables)
        for name in names:
            table = output.tables.pop(name)
            with pa.ipc.new_file(str(draft / f"{name}.arrow"), table.schema) as writer:
                writer.write_table(table.combine_chunks())
        with open(draft / _KEYS, "wb") as file:
            file.writelines(cache_keys)
        np.minimum(() if output.work is None else output.work, REUSED).astype(np.uint8).tofile(draft / _WORK)
        files = {path.name: sha256_of(path) for path in draft.iterdir()}
        tables = [files[f"{name}.arrow"] for name in names if name not in output.local]
        facts = {name: value for name, value in output.facts.items() if name not in output.local}
        summary = Summary(
            datafactory_format=FORMAT,
            **origin._asdict(),
            fingerprint=cache_key(origin.key, tables, facts).hex(),
            files=files,
            facts=output.facts,
            blobs=sorted(output.blobs),
            notes=list(output.notes),
            shown=output.shown,
            has_failures=output.has_failures,
        )
        content = msgspec.json.encode(summary)
        (draft / _SUMMARY).write_bytes(content)
        folder.parent.mkdir(parents=True, exist_ok=True)
        replace(draft, folder)
        return cls(folder, msgspec.json.decode(content, type=Summary))

    def __getitem__(self, name: str) -> pa.Table:
        return pa.ipc.open_file(pa.memory_map(str(self.folder / f"{name}.arrow"))).read_all()

    def __contains__(self, name: str) -> bool:
        return f"{name}.arrow" in self.summary.files

    @property
    def facts(self) -> dict[str, Any]:
        return self.summary.facts

    @property
    def fingerprint(self) -> str:
        return self.summary.fingerprint

    def cache_keys(self) -> bytes:
        """The keys of the cached results that the step used, end to end."""
        return (self.folder / _KEYS).read_bytes()

    def work(self) -> np.ndarray:
        """`Output.work` as it is when the record is reused."""
        return np.fromfile(self.folder / _WORK, np.uint8)


def forget_records(layout: Layout) -> None:
    """Have every step under a root run again, through the cache. A build that is running is not disturbed."""
    for summary in layout.steps("").glob(f"*/*/{_SUMMARY}"):
        summary.unlink(missing_ok=True)
