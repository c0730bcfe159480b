"""Moving whole files: up, down and within the bucket. Large ones go in concurrent parts."""

import hashlib
import os
import re
import threading
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from datafactory.storage.bucket import aws, objects
from datafactory.storage.bucket.address import split_address
from datafactory.storage.bucket.client import connect
from datafactory.storage.bucket.errors import Conflict, explained
from datafactory.storage.bucket.objects import Stat
from datafactory.storage.threads import concurrently, raise_if_stopped

PART_BYTES = 8 << 20
_PARTS_AT_ONCE = 8
_MOST_PARTS = 10_000
_large_files = threading.Semaphore(4)
"""Each has its running parts in memory."""
_SUFFIX = re.compile(r"\.\w{1,16}$", re.ASCII)


def upload(path: Path, url: str, sha256: str) -> None:
    """The object appears whole at the end, or not at all."""
    (bucket, key), size_bytes, noted = split_address(url), path.stat().st_size, {"sha256": sha256}
    store, part_bytes = connect(bucket).store(slow=True), max(PART_BYTES, -(-size_bytes // _MOST_PARTS))

    def parts() -> Iterator[bytes]:
        while part := file.read(part_bytes):
            raise_if_stopped()
            yield part

    with open(path, "rb") as file, explained(url):
        if size_bytes <= PART_BYTES:
            store.put(key, file.read(), attributes=noted, use_multipart=False)
            return
        with _large_files:
            store.put(key, parts(), attributes=noted, chunk_size=part_bytes, max_concurrency=_PARTS_AT_ONCE)


def copy(source: str, url: str, size_bytes: int, sha256: str) -> None:
    """The server does the copying, so no data crosses the network."""
    (bucket, key), source_key = split_address(url), split_address(source)[1]
    connection = connect(bucket)
    if connection.aws and size_bytes > aws.COPY_PART_BYTES:
        connection.aws.copy_in_parts(source_key, key, size_bytes, {"sha256": sha256})
    else:
        with explained(url):
            connection.store(slow=True).copy(source_key, key)


def abort_unfinished(prefix: str) -> None:
    """Drop the parts of S3 uploads that were cut off. They are billed, and no listing of objects shows them."""
    bucket, key = split_address(prefix)
    if settings := connect(bucket).aws:
        settings.abort_uploads(key)


class Copies:
    """Local copies of objects: a folder for each address, with one file named after the ETag and size."""

    def __init__(self, downloads: Path) -> None:
        self._folder = os.path.join(downloads, "objects")

    def path(self, url: str, etag: str, size_bytes: int) -> str:
        place, suffix = _digest(url), _SUFFIX.search(url)
        name = _digest(f"{etag} {size_bytes}") + (suffix[0] if suffix else "")
        return os.path.join(self._folder, place[:2], place, name)

    def last(self, url: str) -> Path | None:
        """The copy that was fetched last, without asking the server."""
        return next(Path(self.path(url, "", 0)).parent.glob("[!.]*"), None)

    def has(self, url: str, etag: str, size_bytes: int) -> bool:
        try:
            return os.stat(self.path(url, etag, size_bytes)).st_size == size_bytes
        except FileNotFoundError:
            return False

    def fetch(self, url: str, etag: str, size_bytes: int) -> str:
        """The copy's path. Raises `Conflict` if the object no longer has this ETag."""
        path = self.path(url, etag, size_bytes)
        if not self.has(url, etag, size_bytes):
            draft = self._draft(path)
            try:
                _download(url, etag, size_bytes, draft)
                self._keep(draft, path)
            except FileNotFoundError:  # Another process may have finished first, and tidied up.
                if not self.has(url, etag, size_bytes):
                    raise
            finally:
                draft.unlink(missing_ok=True)
        return path

    def adopt(self, file: Path, url: str, stat: Stat) -> None:
        """Move a file that was just uploaded here, so that it need not be fetched."""
        path = self.path(url, stat.etag, stat.st_size)
        self._keep(file.replace(self._draft(path)), path)

    def _draft(self, path: str) -> Path:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return Path(path).with_name(f".{uuid.uuid4().hex}")

    def _keep(self, draft: Path, path: str) -> None:
        """An equal copy that is there stays, since a build may be reading it. Outdated ones go."""
        if not os.path.exists(path) or os.path.getsize(path) != draft.stat().st_size:
            draft.replace(path)
        for other in list(draft.parent.iterdir()):
            if str(other) != path:
                with suppress(FileNotFoundError):
                    other.unlink()


def _download(url: str, etag: str, size_bytes: int, target: Path) -> None:
    def fetch_part(first: int) -> int:
        part = objects.read(url, (first, min(first + PART_BYTES, size_bytes)), etag)
        with open(target, "r+b") as file:
            file.seek(first)
            return file.write(part)

    if size_bytes <= PART_BYTES:
        fetched_bytes = target.write_bytes(objects.read(url, etag=etag))
    else:
        target.touch()
        with _large_files:
            fetched_bytes = sum(concurrently(fetch_part, range(0, size_bytes, PART_BYTES), _PARTS_AT_ONCE))
    if fetched_bytes != size_bytes:
        raise Conflict(f"{url} changed while it was being fetched.")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
