"""Members read by their paths, against what was packed."""

import gzip
import hashlib
import io
import os
import pickle
import tarfile
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datafactory import archives
from datafactory.archives import index, scanning
from datafactory.archives.members import member_sha256
from tests.archives.packing import KINDS, header, pack, packed

FILES = {
    "top.bin": b"x" * 700,
    "a/b/é.bin": np.random.default_rng(0).bytes(70_000),
    "a/empty": b"",
    "a/n.txt": b"hi",
}


@pytest.fixture(autouse=True)
def indexes(tmp_path):
    archives.keep_indexes_in(tmp_path / "indexes")


def read(path):
    with archives.open_file(path) as file:
        return file.read()


def omissions(archive):
    return {
        os.fsdecode(each.name or each.archive): each.reason for each in archives.find(archive)[0].omissions
    }


@pytest.mark.parametrize("outer", KINDS[:4])
def test_members_read_in_any_order_however_they_are_nested(tmp_path, outer):
    inner = {f"in/x.{kind}": packed(kind, FILES | {"deep.zip": packed("zip", FILES)}) for kind in KINDS}
    archive = pack(tmp_path / f"all.{outer}", FILES | inner)
    assert archives.scan(archive) == (["top.bin"], ["a", "in"])
    assert archives.scan(archive / "in") == (sorted(name[3:] for name in inner), [])
    folders = [archive, *(archive / name / deep for name in inner for deep in ("", "deep.zip"))]
    for folder in reversed(folders):
        assert (
            archives.is_dir(folder) and archives.is_dir(folder / "a/b") and not archives.exists(folder / "b")
        )
        for name, data in FILES.items():
            assert archives.stat(folder / name).st_size == len(data)
            sent = pickle.loads(pickle.dumps(archives.located(str(folder / name))))
            assert read(sent) == data
            assert (sent.member.sha256 or member_sha256(sent)) == hashlib.sha256(data).digest()
    with archives.open_file(folders[-1] / "a/b/é.bin") as file:
        file.seek(-5, os.SEEK_END)
        assert file.read(99) == FILES["a/b/é.bin"][-5:]
    with archives.as_file(str(archive / "top.bin")) as path, open(path, "rb") as file:
        assert file.read() == FILES["top.bin"]


def test_content_tells_the_kind_and_joined_tars_are_one(tmp_path):
    (tmp_path / "a.tar").write_bytes(packed("tar.gz", {"1": b"1"}) + packed("tar.gz", {"2": b"2"}))
    (tmp_path / "b.tar.gz").write_bytes(packed("tar", {"1": b"1"}) + packed("tar", {"2": b"2"}))
    for name in ("a.tar", "b.tar.gz"):
        assert [read(tmp_path / name / each) for each in "12"] == [b"1", b"2"]


def test_names_stay_inside_and_only_files_are_read(tmp_path):
    members = [(name, b"bad") for name in ("/abs.png", "../up.png", "a/../b.png", "C:/win.png", "twice.png")]
    members += [("./twice.png", b"last"), (header("same.png", tarfile.LNKTYPE, "twice.png"), b"")]
    members += [
        (header("link.png", tarfile.SYMTYPE, "twice.png"), b""),
        (header("pipe.png", tarfile.FIFOTYPE), b""),
    ]
    members += [(header("out.png", tarfile.LNKTYPE, "../up.png"), b"")]
    archive = pack(tmp_path / "a.tar", members)
    assert archives.scan(archive) == (["link.png", "out.png", "pipe.png", "same.png", "twice.png"], [])
    assert read(archive / "twice.png") == read(archive / "same.png") == b"last"
    assert list(omissions(archive)) == ["/abs.png", "../up.png", "a/../b.png", "C:/win.png", "./twice.png"]
    for name, reason in [("link.png", "a link"), ("out.png", "a link"), ("pipe.png", "not a regular file")]:
        with pytest.raises(OSError, match=reason):
            read(archive / name)


def test_odd_entries_of_zip_files(tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    data = bytearray(
        packed("zip", [("secret", b"1"), ("big", b"1"), ("win\\AA", b"2"), ("B", b"3"), (link, b"B")])
    )
    first = data.index(b"PK\1\2")
    data[first + 8] |= 1
    data[data.index(b"PK\1\2", first + 1) + 10] = 9
    archive = tmp_path / "a.zip"
    archive.write_bytes(data.replace(b"\\AA", "\\é".encode()))
    assert read(archive / "win/é") == b"2"
    for name, reason in [("secret", "encrypted"), ("big", "Deflate64"), ("link", "a link")]:
        with pytest.raises(OSError, match=reason):
            read(archive / name)


@pytest.mark.parametrize("kind", KINDS)
def test_damage_never_passes_in_silence(tmp_path, kind):
    files = {f"{n}.bin": np.random.default_rng(n).bytes(1024) for n in range(4)}
    whole = packed(kind, files)
    end = 4 * 1536 if kind == "tar" else len(whole) - 1

    @given(st.integers(0, end), st.booleans())
    def check(at, is_cut):
        if not is_cut and kind in ("tar", "tar.zst"):  # These have no checksum of the content.
            at = at // 1536 * 1536 if kind == "tar" else 0
        archive = tmp_path / f"{at}-{is_cut}.{kind}"
        archive.write_bytes(
            whole[:at] if is_cut else whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]
        )
        found, refused = [], bool(omissions(archive))
        for name in (f"{folder}/{each}" for folder in [archive] for each in archives.scan(archive)[0]):
            with suppress(archives.ArchiveError):
                archives.stat(name)
                found.append(member_sha256(archives.located(name)))
                continue
            refused = True
        assert set(found) <= {hashlib.sha256(data).digest() for data in files.values()}
        assert refused or len(found) == 4 or archives.scan(archive)[1]

    check()


def test_limits(tmp_path):
    huge = tarfile.TarInfo("huge.png")
    huge.size = 2**31
    (tmp_path / "huge.tgz").write_bytes(gzip.compress(huge.tobuf()))
    assert "expands past the limit" in omissions(tmp_path / "huge.tgz")[""]

    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.png", b"0" * 99)
        archive.infolist()[0].file_size = 2**31
    (tmp_path / "huge.zip").write_bytes(out.getvalue())
    assert "expands past the limit" in omissions(tmp_path / "huge.zip")[""]

    long_name = header("././@LongLink", tarfile.GNUTYPE_LONGNAME)
    long_name.size = 2**30
    (tmp_path / "name.tar").write_bytes(long_name.tobuf(tarfile.GNU_FORMAT) + bytes(1024))
    assert "header is past the limit" in omissions(tmp_path / "name.tar")[""]

    content = b"1"
    for name in ("file", "4.zip", "3.zip", "2.zip"):
        content = packed("zip", {name: content})
    (tmp_path / "1.zip").write_bytes(content)
    assert omissions(tmp_path / "1.zip") == {
        "2.zip/3.zip/4.zip": "it is past the limit of 3 archives inside one another"
    }


def test_an_index_serves_until_it_or_its_archive_changes(tmp_path, monkeypatch):
    scans = []
    monkeypatch.setattr(index, "Scan", lambda *given: scans.append(given) or scanning.Scan(*given))

    def read_afresh():
        archives.keep_indexes_in(tmp_path / "other")
        archives.keep_indexes_in(tmp_path / "indexes")
        return read(archive / "a.txt"), len(scans)

    archive = pack(tmp_path / "a.tar.gz", {"a.txt": b"one"})
    assert read_afresh() == read_afresh() == (b"one", 1)
    (kept,) = (tmp_path / "indexes").iterdir()
    kept.write_bytes(kept.read_bytes().replace(b"one", b"eno"))
    assert read_afresh() == (b"one", 2)
    assert index.stale_indexes(kept.parent) == []
    pack(archive, {"a.txt": b"other"})
    assert index.stale_indexes(kept.parent) == [kept]
    assert read_afresh() == (b"other", 3)
