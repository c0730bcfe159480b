"""Getting files to their keys with the least traffic: leave, copy on the server, or upload."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from datafactory.storage.bucket import objects, transfers
from datafactory.storage.bucket.client import BucketError
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.bucket.threads import concurrently
from datafactory.storage.remote.lease import Lease

Report = Callable[[int, int, bool], None]
"""Is told the bytes that are done, their total, and whether that was the last file."""


class Parcel(NamedTuple):
    target: BucketPath
    size_bytes: int
    sha256: str
    file: Path | None = None
    absent: bool = False
    """Whether a listing has shown that the key is free, which spares asking."""


class Shipper:
    """`known` gives, by hash, an object that should hold those bytes. The `damaged` ones are never trusted."""

    def __init__(
        self, lease: Lease, known: Mapping[str, BucketPath], damaged: Iterable[BucketPath] = ()
    ) -> None:
        self._lease, self._known, self._damaged = lease, dict(known), set(damaged)

    def send(self, parcels: Iterable[Parcel], report: Report = lambda *_: None) -> None:
        firsts: dict[str, Parcel] = {}
        repeats = [each for each in parcels if firsts.setdefault(each.sha256, each) is not each]
        done, total = 0, sum(each.size_bytes for each in (*firsts.values(), *repeats))
        left = len(firsts) + len(repeats)
        report(0, total, not left)
        for lot in (firsts.values(), repeats):
            for parcel in concurrently(self._send, lot):
                self._known[parcel.sha256] = parcel.target
                self._damaged.discard(parcel.target)
                done, left = done + parcel.size_bytes, left - 1
                report(done, total, not left)

    def _send(self, parcel: Parcel) -> Parcel:
        if not parcel.absent and self._holds(parcel.target, parcel):
            return parcel
        self._lease.require()
        origin = self._known.get(parcel.sha256)
        if origin and origin != parcel.target and (parcel.file is None or self._holds(origin, parcel)):
            transfers.copy(str(origin), str(parcel.target), parcel.size_bytes, parcel.sha256)
        elif parcel.file:
            transfers.upload(parcel.file, str(parcel.target), parcel.sha256)
        else:
            raise BucketError(f"{parcel.target} has no copy to be published from.")
        return parcel

    def _holds(self, place: BucketPath, parcel: Parcel) -> bool:
        stat = None if place in self._damaged else objects.head(str(place))
        return stat is not None and (stat.st_size, stat.sha256) == (parcel.size_bytes, parcel.sha256)
