"""The published version of a video dataset: which split each source is in, and its episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from datafactory.config import Project
from datafactory.engine.source import NOT_DOWNLOADED, Source
from datafactory.storage.layout import SOURCES, published_folder
from datafactory.storage.parquet import parquet_rows
from datafactory.storage.receipt import Receipt, read_receipt
from datafactory.storage.versions import pin

_COLUMNS = ["source", "sha256", "start_seconds", "end_seconds", "split", "reason"]


@dataclass(frozen=True)
class Published:
    """`folder` is the version's own, which a later build does not change, so reading it needs no lock."""

    folder: Path
    receipt: Receipt

    @classmethod
    def read(cls, project: Project, name: str) -> "Published | None":
        folder = published_folder(project, name)
        receipt = read_receipt(folder)
        return cls(pin(folder, receipt.version)[0], receipt) if receipt else None

    def follow(self, sources: Sequence[Source], planned: bool) -> None:
        """Give each source the split that it has there, and skip what was left out there. New ones get neither."""
        splits, reasons = {}, {}
        for name, sha256, start, end, split, reason in parquet_rows(self.folder / SOURCES, _COLUMNS):
            if split:
                splits[sha256, start, end] = split
            else:
                reasons[name, sha256 or "", start, end] = reason
        stored_names = {
            name for name, split in parquet_rows(self.folder / SOURCES, ["source", "split"]) if split
        }
        for source in sources:
            content = source.content
            if source.reason == NOT_DOWNLOADED and planned:
                continue
            if (source.name, *content) in reasons:
                source.skip(f"left out of {self.receipt.name}: {reasons[source.name, *content]}")
            elif source.usable:
                source.split = splits.get(content)
            elif source.reason == NOT_DOWNLOADED and source.name in stored_names:
                source.fail(f"its download is gone. `datafactory build {self.receipt.name}` fetches it again")
