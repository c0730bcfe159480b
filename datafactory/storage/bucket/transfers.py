"""Moving whole files: up, down and within the bucket. Large ones go in concurrent parts."""

import hashlib
import os
import re
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from datafactory.storage.bucket import objects
from datafactory.storage.bucket.address import split_address
from datafactory.storage.bucket.client import Conflict, connect, explained
from datafactory.storage.bucket.objects import Stat
from datafactory.storage.bucket.threads import concurrently

PART_BYTES = 32 << 20
_PARTS_AT_ONCE = 8
_MOST_PARTS = 10_000
_in_memory = threading.Semaphore(_PARTS_AT_ONCE)
_SUFFIX = re.compile(r"\.\w{1,16}$", re.ASCII)


def upload(path: Path, url: str, sha256: str) -> None:
    def send(first: int, count: int, **part: Any) -> str:
        with _in_memory, open(path, "rb") as file:
            file.seek(first)
            return objects.call("upload_part", url, Body=file.read(count), **part)["ETag"]

    if (size_bytes := path.stat().st_size) > PART_BYTES:
        _in_parts(url, size_bytes, sha256, send)
    else:
        with open(path, "rb") as file:
            objects.call("put_object", url, Body=file, Metadata={"sha256": sha256})


def copy(source: str, url: str, size_bytes: int, sha256: str) -> None:
    """The server does the copying, so no data crosses the network."""
    origin = dict(zip(("Bucket", "Key"), split_address(source), strict=True))

    def send(first: int, count: int, **part: Any) -> str:
        span = f"bytes={first}-{first + count - 1}"
        done = objects.call("upload_part_copy", url, CopySource=origin, CopySourceRange=span, **part)
        return done["CopyPartResult"]["ETag"]

    if size_bytes > PART_BYTES:
        _in_parts(url, size_bytes, sha256, send)
    else:
        noted = {"Metadata": {"sha256": sha256}, "MetadataDirective": "REPLACE"}
        objects.call("copy_object", url, CopySource=origin, **noted)


def _in_parts(url: str, size_bytes: int, sha256: str, send: Callable[..., str]) -> None:
    """The object appears whole at the end, or not at all."""
    part_bytes = max(PART_BYTES, -(-size_bytes // _MOST_PARTS))
    upload_id = objects.call("create_multipart_upload", url, Metadata={"sha256": sha256})["UploadId"]

    def send_part(first: int) -> dict[str, Any]:
        number = first // part_bytes + 1
        etag = send(first, min(part_bytes, size_bytes - first), UploadId=upload_id, PartNumber=number)
        return {"PartNumber": number, "ETag": etag}

    parts = list(concurrently(send_part, range(0, size_bytes, part_bytes), _PARTS_AT_ONCE))
    objects.call("complete_multipart_upload", url, UploadId=upload_id, MultipartUpload={"Parts": parts})


def abort_unfinished(prefix: str) -> None:
    """Drop the parts of uploads that were cut off. They are billed, and no listing of objects shows them."""
    bucket, key = split_address(prefix)
    client = connect(bucket).client
    with explained(prefix):
        for page in client.get_paginator("list_multipart_uploads").paginate(Bucket=bucket, Prefix=key):
            for each in page.get("Uploads", ()):
                client.abort_multipart_upload(Bucket=bucket, Key=each["Key"], UploadId=each["UploadId"])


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
    same = {"IfMatch": f'"{etag}"'}

    def fetch_part(first: int) -> int:
        last = min(first + PART_BYTES, size_bytes) - 1
        part = {"Range": f"bytes={first}-{last}"} if size_bytes > PART_BYTES else {}
        with open(target, "r+b") as file:
            file.seek(first)
            return sum(map(file.write, objects.blocks(url, **same, **part)))

    target.touch()
    parts = range(0, size_bytes, PART_BYTES)
    sizes = concurrently(fetch_part, parts, _PARTS_AT_ONCE) if parts[1:] else map(fetch_part, parts)
    if sum(sizes) != size_bytes:
        raise Conflict(f"{url} changed while it was being fetched.")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
