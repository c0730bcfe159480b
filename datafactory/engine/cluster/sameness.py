"""Whether a node would give the same bytes as this machine: the same software, reading the same files."""

import hashlib
import os
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import datafactory
from datafactory.engine.workers.pool import File

_SECOND_NS = 10**9


def software(libraries: Iterable[str]) -> dict[str, str]:
    """The version of each library here, and of our own code, whose number alone does not tell clones apart."""
    package, digest = Path(datafactory.__file__).parent, hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        digest.update(path.read_bytes())
    ours = f"{_version('datafactory')} (code {digest.hexdigest()[:8]})"
    return {"datafactory": ours, **{name: _version(name) for name in libraries}}


def difference(file: File) -> str | None:
    """How the file, as this machine sees it, differs from the one that is meant."""
    path, size_bytes, mtime_ns = file
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # Unlike stat, this refreshes NFS's cache.
    except OSError as error:
        return error.strerror
    try:
        stat = os.fstat(descriptor)
    finally:
        os.close(descriptor)
    # Mounts of one file system can differ in how finely they give times.
    if (stat.st_size, stat.st_mtime_ns // _SECOND_NS) != (size_bytes, mtime_ns // _SECOND_NS):
        return "it has another file at that path"
    return None


def _version(name: str) -> str:
    return next((each.version for each in metadata.distributions(name=name)), "not installed")
