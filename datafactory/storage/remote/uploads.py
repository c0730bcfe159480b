"""Getting files to their keys with the least traffic: leave, copy on the server, or upload."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from datafactory.storage.bucket import objects, transfers
from datafactory.storage.bucket.errors import BucketError
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.remote.lease import Lease
from datafactory.storage.threads import concurrently

Progress = Callable[[int, int, bool], None]
"""Is told the bytes that are done, their total, and whether that was the last file."""


class Upload(NamedTuple):
    target: BucketPath
    size_bytes: int
    sha256: str
    file: Path | None = None
    absent: bool = False
    """Whether a listing has shown that the key is free, which spares asking."""


def upload_all(
    uploads: Iterable[Upload],
    lease: Lease,
    known: Mapping[str, BucketPath],
    damaged: Iterable[BucketPath],
    progress: Progress = lambda *_: None,
) -> None:
    """`known` gives, by hash, an object that should hold those bytes. The `damaged` ones are never trusted."""
    known, damaged = dict(known), set(damaged)

    def holds(place: BucketPath, upload: Upload) -> bool:
        stat = None if place in damaged else objects.head(str(place))
        return stat is not None and (stat.st_size, stat.sha256) == (upload.size_bytes, upload.sha256)

    def send(upload: Upload) -> Upload:
        if not upload.absent and holds(upload.target, upload):
            return upload
        lease.require()
        origin = known.get(upload.sha256)
        if origin and origin != upload.target and (upload.file is None or holds(origin, upload)):
            transfers.copy(str(origin), str(upload.target), upload.size_bytes, upload.sha256)
        elif upload.file:
            transfers.upload(upload.file, str(upload.target), upload.sha256)
        else:
            raise BucketError(f"{upload.target} has no copy to be published from.")
        return upload

    firsts: dict[str, Upload] = {}
    repeats = [each for each in uploads if firsts.setdefault(each.sha256, each) is not each]
    done, total = 0, sum(each.size_bytes for each in (*firsts.values(), *repeats))
    left = len(firsts) + len(repeats)
    progress(0, total, not left)
    for batch in (firsts.values(), repeats):
        for upload in concurrently(send, batch):
            known[upload.sha256] = upload.target
            damaged.discard(upload.target)
            done, left = done + upload.size_bytes, left - 1
            progress(done, total, not left)
