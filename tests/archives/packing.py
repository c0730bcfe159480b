"""Small archives for tests."""

import io
import tarfile
import zipfile

import pyarrow as pa

from tests.images.pictures import encode, noise

KINDS = ["zip", "stored.zip", "tar", "tar.gz", "tar.bz2", "tar.xz", "tar.zst"]


def picture(seed):
    return encode(noise(8, 8, seed))


def packed(name, members):
    """The bytes of an archive of the kind that `name` says. A member is a name or a header, with its content."""
    members, out = members.items() if isinstance(members, dict) else members, io.BytesIO()
    if name.endswith("zip"):
        method = zipfile.ZIP_STORED if name.endswith("stored.zip") else zipfile.ZIP_DEFLATED
        with zipfile.ZipFile(out, "w", method) as archive:
            for member, data in members:
                archive.writestr(member, data)
        return out.getvalue()
    codec = name.rpartition(".")[2]
    with tarfile.open(fileobj=out, mode=f"w:{codec}" if codec in ("gz", "bz2", "xz") else "w") as archive:
        for member, data in members:
            info = tarfile.TarInfo(member) if isinstance(member, str) else member
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return pa.compress(out.getvalue(), "zstd", asbytes=True) if codec == "zst" else out.getvalue()


def pack(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(packed(path.name, members))
    return path


def header(name, kind, target=""):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, target
    return info
