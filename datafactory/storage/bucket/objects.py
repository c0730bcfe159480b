"""Requests for objects, by their `s3://` address."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from datafactory.storage.bucket.address import SCHEME, split_address
from datafactory.storage.bucket.client import BucketError, connect, explained

PAGE_KEYS = 1000
_BLOCK_BYTES = 1 << 20
_MOST_BREAKS = 5


class Stat(NamedTuple):
    """What the server says of an object. The first two fields are named as in `os.stat`."""

    st_size: int
    st_mtime_ns: int
    etag: str
    sha256: str | None = None
    """The hash that we noted when uploading it. Listings leave it out."""


def call(operation: str, url: str, **parameters: Any) -> dict[str, Any]:
    """One request about one object."""
    bucket, key = split_address(url)
    client = connect(bucket).client
    with explained(url):
        return getattr(client, operation)(Bucket=bucket, Key=key, **parameters)


def head(url: str) -> Stat | None:
    try:
        return _stat(call("head_object", url)) if split_address(url)[1] else None
    except FileNotFoundError:
        return None


def blocks(url: str, **parameters: str) -> Iterator[bytes]:
    """An object's content, a piece at a time. The client retries requests, and this resumes a broken answer."""
    breaks = 0
    while True:
        response = call("get_object", url, **parameters)
        span = re.match(r"bytes (\d+)-", response.get("ContentRange") or "")
        at = int(span[1]) if span else 0
        stop = at + response["ContentLength"]
        try:
            with closing(response["Body"]) as body, explained(url):
                while block := body.read(_BLOCK_BYTES):
                    at += len(block)
                    yield block
            return
        except BucketError:
            if (breaks := breaks + 1) > _MOST_BREAKS or at == stop:
                raise
            parameters = {"Range": f"bytes={at}-{stop - 1}", "IfMatch": response["ETag"]}


def read(url: str, **parameters: str) -> bytes:
    return b"".join(blocks(url, **parameters))


def read_with_age(url: str) -> tuple[bytes, str, float]:
    """The content, the ETag, and the seconds since it was written, by the server's clock alone."""
    response = call("get_object", url)
    now = parsedate_to_datetime(response["ResponseMetadata"]["HTTPHeaders"]["date"])
    with explained(url):
        return response["Body"].read(), response["ETag"], (now - response["LastModified"]).total_seconds()


def sha256(url: str) -> str:
    digest = hashlib.sha256()
    for block in blocks(url):
        digest.update(block)
    return digest.hexdigest()


def put(url: str, content: bytes, **parameters: Any) -> str:
    """Write an object, and return its ETag."""
    return call("put_object", url, Body=content, **parameters)["ETag"]


def pages(prefix: str, **parameters: Any) -> Iterator[dict[str, Stat | None]]:
    """The objects whose address starts with `prefix`. With `Delimiter`, folders come too, as None."""
    bucket, key = split_address(prefix)
    client, start = connect(bucket).client, f"{SCHEME}{bucket}/"
    with explained(prefix):
        for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=key, **parameters):
            folders = {start + each["Prefix"]: None for each in page.get("CommonPrefixes", ())}
            yield {start + each["Key"]: _stat(each) for each in page.get("Contents", ())} | folders


def walk(folder: object) -> dict[str, Stat]:
    """Every object below a folder, by its path from there. The empty ones that stand for folders are left out."""
    prefix = f"{str(folder).removesuffix('/')}/"
    return {
        url[len(prefix) :]: stat
        for page in pages(prefix)
        for url, stat in page.items()
        if stat and not url.endswith("/")
    }


def delete(urls: Sequence[str]) -> None:
    """Remove objects of one bucket."""
    for first in range(0, len(urls), PAGE_KEYS):
        bucket, _ = split_address(urls[first])
        keys = [{"Key": split_address(url)[1]} for url in urls[first : first + PAGE_KEYS]]
        with explained(urls[first]):
            done = connect(bucket).client.delete_objects(
                Bucket=bucket, Delete={"Objects": keys, "Quiet": True}
            )
        for error in done.get("Errors", ()):
            raise BucketError(f"Cannot delete {SCHEME}{bucket}/{error['Key']} ({error['Code']}).")


def _stat(fields: dict[str, Any]) -> Stat:
    return Stat(
        fields["Size"] if "Size" in fields else fields["ContentLength"],
        int(fields["LastModified"].timestamp()) * 10**9,
        fields["ETag"].strip('"'),
        {name.lower(): value for name, value in fields.get("Metadata", {}).items()}.get("sha256"),
    )
