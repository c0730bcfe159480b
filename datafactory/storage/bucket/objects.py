"""Requests for objects, by their address. A forked process can make those that loaders need: see `is_forked`."""

import hashlib
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from datafactory.storage.bucket.address import split_address
from datafactory.storage.bucket.client import connect, is_forked
from datafactory.storage.bucket.errors import explained
from datafactory.storage.threads import concurrently

PAGE_KEYS = 1000

Revision = Mapping[str, Any]
"""One state of an object, for a conditional write. S3 and Azure go by its ETag, and Google by its generation."""


class Stat(NamedTuple):
    """What the server says of an object. The first two fields are named as in `os.stat`."""

    st_size: int
    st_mtime_ns: int
    etag: str
    sha256: str | None = None
    """The hash that we noted when uploading it. Listings leave it out."""


def head(url: str) -> Stat | None:
    bucket, key = split_address(url)
    if not key:
        return None
    try:
        with explained(url):
            if is_forked():  # Lance tells only the size, so no earlier copy may pass for this object.
                return Stat(connect(bucket).files().size(key), 0, uuid.uuid4().hex)
            found = connect(bucket).store().get(key, options={"head": True})
            return _stat(found.meta, {name.lower(): value for name, value in found.attributes.items()})
    except FileNotFoundError:
        return None


def read(url: str, span: tuple[int, int] | None = None, etag: str | None = None) -> memoryview:
    """The content, or its bytes from `span[0]` up to `span[1]`. Raises `Conflict` if it has another `etag`."""
    bucket, key = split_address(url)
    with explained(url):
        if is_forked():
            files = connect(bucket).files()
            start, stop = span or (0, files.size(key))
            return memoryview(files.read_range(key, start, stop - start) if stop > start else b"")
        options = ({"range": span} if span else {}) | ({"if_match": f'"{etag}"'} if etag else {})
        return memoryview(connect(bucket).store().get(key, options=options).bytes())


def read_revision(url: str) -> tuple[bytes, Revision, Stat]:
    bucket, key = split_address(url)
    with explained(url):
        found = connect(bucket).store().get(key)
        meta = found.meta
        return bytes(found.bytes()), _revision(meta), _stat(meta)


def sha256(url: str) -> str:
    (bucket, key), digest = split_address(url), hashlib.sha256()
    with explained(url):
        for block in connect(bucket).store().get(key).stream(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def put(url: str, content: bytes, mode: str | Revision = "overwrite") -> Revision:
    """Raises `Conflict` if `mode` is "create" and the object exists, or is a revision that it no longer has."""
    bucket, key = split_address(url)
    with explained(url):
        return _revision(connect(bucket).store().put(key, content, mode=mode, use_multipart=False))


def delete(urls: Sequence[str]) -> None:
    """Remove objects of one bucket, in no particular order."""
    if urls:
        with explained(urls[0]):
            connect(split_address(urls[0])[0]).store().delete([split_address(url)[1] for url in urls])


def pages(folder: str, after: str | None = None) -> Iterator[dict[str, Stat]]:
    """The objects below a folder, by address and in order of keys. `after` is an address to skip past."""
    bucket, key = split_address(folder)
    with explained(folder):
        offset = split_address(after)[1] if after else None
        for page in connect(bucket).store().list(key, offset=offset, chunk_size=PAGE_KEYS):
            yield {f"{bucket}/{meta['path']}": _stat(meta) for meta in page}


def walk(folder: object) -> dict[str, Stat]:
    """Every object below a folder, by its path from there. The empty ones that stand for folders are left out."""
    prefix = f"{str(folder).removesuffix('/')}/"
    if is_forked():
        bucket, key = split_address(prefix)
        with explained(prefix):
            names = [path[len(key) :] for path in connect(bucket).files().list(key.rstrip("/") or None)]
        sizes = concurrently(head, [prefix + name for name in names])
        return {name: stat for name, stat in zip(names, sizes, strict=True) if stat}
    found = {url[len(prefix) :]: stat for page in pages(prefix) for url, stat in page.items()}
    # A listing drops the slash that ends such an object's key.
    if empty := {name for name, stat in found.items() if not stat.st_size}:
        folders = {str(each) for name in found for each in PurePosixPath(name).parents}
        unsure = list(empty - folders - {""})
        stats = concurrently(head, [prefix + name for name in unsure])
        for name in empty.difference(name for name, stat in zip(unsure, stats, strict=True) if stat):
            del found[name]
    return found


def is_folder(url: str) -> bool:
    return bool(children(url) if is_forked() else next(pages(url), None))


def children(folder: str) -> dict[str, Stat | None]:
    """The objects directly in a folder, by name. Subfolders have None, and so has everything after a fork."""
    bucket, key = split_address(folder.rstrip("/"))
    with explained(folder):
        if is_forked():
            names = connect(bucket).files().list_with_delimiter(key or None)
            found: dict[str, Stat | None] = dict.fromkeys([*names.common_prefixes, *names.objects])
        else:
            listed = connect(bucket).store().list_with_delimiter(key)
            found = dict.fromkeys(listed["common_prefixes"])
            found |= {meta["path"]: _stat(meta) for meta in listed["objects"]}
    return {path.rpartition("/")[2]: stat for path, stat in found.items() if path != key}


def _revision(meta: Mapping[str, Any]) -> Revision:
    return {name: meta[name] for name in ("e_tag", "version") if meta[name]}


def _stat(meta: Mapping[str, Any], attributes: Mapping[str, str] | None = None) -> Stat:
    mtime_ns = int(meta["last_modified"].timestamp()) * 10**9
    return Stat(meta["size"], mtime_ns, (meta["e_tag"] or "").strip('"'), (attributes or {}).get("sha256"))
