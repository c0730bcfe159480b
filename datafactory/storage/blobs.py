"""Files in the cache, named by their content."""

import os
import uuid
from dataclasses import dataclass
from pathlib import Path

from datafactory.storage.files import flush, sha256_of

Blob = str
"""A file's name in the cache: `<sha256>-<bytes><suffix>`."""


def blob_sha256(blob: Blob) -> str:
    return blob[:64]


def blob_bytes(blob: Blob) -> int:
    return int(blob[65:].partition(".")[0])


def content_name(path: Path) -> Blob:
    return f"{sha256_of(path)}-{path.stat().st_size}{path.suffix}"


@dataclass(frozen=True)
class Blobs:
    """Where a task writes its large outputs: write to `draft()`, then `keep()` it."""

    folder: Path
    drafts: Path

    def path(self, blob: Blob) -> Path:
        return self.folder / blob[:2] / blob

    def draft(self, suffix: str) -> Path:
        """A new path to write to. The next build removes drafts that were never kept."""
        return self.drafts / f"{uuid.uuid4().hex}{suffix}"

    def keep(self, draft: Path) -> Blob:
        """Move a finished draft into the cache."""
        blob = content_name(draft)
        path = self.path(blob)
        if path.exists() and sha256_of(path) == blob_sha256(blob):
            draft.unlink()  # Published tables may be links to the file that is there.
        else:
            flush(draft)
            path.parent.mkdir(parents=True, exist_ok=True)
            os.replace(draft, path)
        return blob
