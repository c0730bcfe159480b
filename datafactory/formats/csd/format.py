"""The format of a .csd file, ours or anyone's."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from datafactory.errors import BadInput
from datafactory.formats import Item
from datafactory.formats.checks import AuditFailed, Foreign, run_check
from datafactory.formats.csd.entries import Entry, is_text, keys_by_video, load_video, row_kind, unlike_most
from datafactory.formats.csd.file import CsdFile, write_csd
from datafactory.formatting import some
from datafactory.storage.receipt import Check

write = write_csd


class EntryReader(CsdFile):
    def read(self, item: Item) -> Entry:
        """A labelled segment is one entry. One that is a whole video has an entry for each pivot row with data."""
        keys = [item["id"]] if item["id"] in self else keys_by_video(self).get(item["id"])
        return load_video(self, keys) if keys else Entry(np.zeros((0, 2)), np.zeros((0, 0), np.float32))


def open(path: Path, version: int | None = None) -> EntryReader:
    return EntryReader(path)


def audit(path: Path) -> list[Check]:
    return [run_check("entries_valid", lambda: _entries_valid(path))]


def foreign(path: Path) -> Foreign | None:
    if path.suffix.lower() != ".csd" or not path.is_file():
        return None
    with CsdFile(path) as file:
        facts = {
            "root name": file.metadata["root name"],
            "videos": len(keys_by_video(file)),
            "entries": len(file),
        }
        columns = {}
        for key in list(file)[:1]:
            with suppress(BadInput):  # the audit says what is wrong with it
                arrays = {name: file.unchecked(key)[name] for name in ("intervals", "features")}
                columns = {
                    name: f"{a.dtype} (n, {', '.join(map(str, a.shape[1:]))})" for name, a in arrays.items()
                }
    return Foreign(facts, columns, lambda: audit(path))


def _entries_valid(path: Path) -> str:
    faults, kinds, rows, non_finite = {}, {}, 0, 0
    with CsdFile(path) as file:
        for video, keys in keys_by_video(file).items():
            try:
                features = load_video(file, keys).features
            except BadInput as error:
                faults[video] = str(error)
                continue
            if len(features):
                kinds[video] = row_kind(is_text(features), features.shape[1:])
                rows += len(features)
                non_finite += (
                    int(np.count_nonzero(~np.isfinite(features))) if features.dtype.kind == "f" else 0
                )
    if faults := faults | unlike_most(kinds):
        raise AuditFailed(
            some([f"video {video}: {fault}" for video, fault in faults.items()], separator="; ")
        )
    return f"{rows:,} rows have valid times and one width; {non_finite:,} values are not finite"
