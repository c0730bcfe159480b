"""Replacing a Zarr store in a bucket in one step.

Zarr has two spellings for a chunk's key, `c/0/0` and `c.0.0`. A new version takes the one that the published
version does not use, so its chunks can be put in place unseen. The group's metadata holds that of all its
arrays, and writing that one object switches readers over.
"""

import json
import re
import warnings
from pathlib import Path

from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.files import remove, walk_files

METADATA = "zarr.json"
_CHUNK = re.compile(r"[^/]+/c([./]\d+)*")


def respell(staged: Path, published: BucketPath) -> None:
    """Rename the staged store's chunks so that none has the key of a published one."""
    import zarr

    for array in (path.parent for path in sorted(staged.glob(f"*/{METADATA}"))):
        separator = "/" if _separator(published, array.name) == "." else "."
        for name, _ in list(walk_files(array)):
            if name != METADATA:
                target = array / re.sub("[./]", separator, name)
                target.parent.mkdir(parents=True, exist_ok=True)
                (array / name).rename(target)
        if separator == ".":
            remove(array / "c")
        fields = json.loads((array / METADATA).read_bytes())
        fields["chunk_key_encoding"] = {"name": "default", "configuration": {"separator": separator}}
        (array / METADATA).write_text(json.dumps(fields, indent=2))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")  # It is an extension of the specification.
        zarr.consolidate_metadata(staged)


def is_chunk(name: str) -> bool:
    """Whether a path from the dataset's folder is that of a chunk."""
    return _CHUNK.fullmatch(name.partition(".zarr/")[2]) is not None


def _separator(store: BucketPath, array: str) -> str | None:
    try:
        fields = json.loads((store / array / METADATA).read_bytes())
        return fields["chunk_key_encoding"]["configuration"]["separator"]
    except (FileNotFoundError, ValueError, KeyError):
        return None
