"""Builds from archives, against the same files unpacked."""

import shutil

import numpy as np
import pytest

import datafactory as df
from datafactory.archives import index, members
from datafactory.engine import dispatch, unpacking
from datafactory.ingest.archived import indexing
from datafactory.storage.garbage import find_garbage
from datafactory.storage.layout import Layout
from datafactory.verify import sources_intact
from datafactory.video import VideoReader
from tests.archives.packing import pack, picture

IMAGES = {"kind": "images", "sizes": [8], "duplicates": "ignore"}


def pets(count=12):
    """Not in the order of their names, as in most archives."""
    return {
        f"pets/{('train', 'val')[n % 3 == 0]}/{('cat', 'dog')[n % 2]}/{n}.png": picture(n)
        for n in np.random.default_rng(0).permutation(count).tolist()
    }


@pytest.fixture
def expansions(monkeypatch):
    """How often this process has started at the beginning of a compressed tar."""
    started, decompressor = [], members._decompressor
    monkeypatch.setattr(
        members, "_decompressor", lambda *given: started.append(given[1]) or decompressor(*given)
    )
    return lambda: started.count("gzip")


@pytest.mark.parametrize("kind", ["zip", "tar", "tar.gz"])
def test_unpacking_images_changes_no_sample_and_decodes_nothing(lab, kind):
    archive = pack(lab.folder / f"a.{kind}", pets())
    lab.write(IMAGES | {"sources": [archive.name]}).build()
    packed, blobs = lab.parquet("samples"), set(lab.root.rglob("*.pack"))
    assert set(packed.class_name) == {"cat", "dog"} and set(packed.split) == {"train", "val"}
    assert sources_intact(lab.out, lab.folder).passed
    assert lab.build(locked=True).outcome.receipt.version == 1

    shutil.unpack_archive(archive, lab.folder)
    lab.write(IMAGES | {"sources": ["pets"]}).build()
    assert lab.parquet("samples").drop(columns="source").equals(packed.drop(columns="source"))
    assert set(lab.root.rglob("*.pack")) == blobs


@pytest.mark.parametrize("kind, decoder", [("zip", "pyav"), ("tar", "decord"), ("tar.gz", "pyav")])
def test_videos_give_the_frames_that_they_do_unpacked(lab, tmp_path, kind, decoder):
    if decoder == "decord":
        pytest.importorskip("decord")
    files = [lab.add(name) for name in ("run/b.mp4", "walk/a.mkv", "run/a.mp4")]
    lab.configure(decoder=decoder).build()
    expected = lab.table()
    archive = pack(
        lab.folder / f"v.{kind}", {f"{each.parent.name}/{each.name}": each.read_bytes() for each in files}
    )
    shutil.rmtree(lab.root)
    lab.configure(sources=[archive.name], decoder=decoder).build()
    assert lab.table().equals(expected)
    assert np.array_equal(VideoReader(archive / "run/a.mp4")[::9], VideoReader(files[2])[::9])


def test_a_compressed_tar_takes_three_passes_and_little_room_and_a_rerun_none(lab, monkeypatch, expansions):
    copies, unpack = [], unpacking.Unpacker._unpack

    def counted(self, path):
        copies.append(len(self._copies))
        return unpack(self, path)

    monkeypatch.setattr(unpacking.Unpacker, "_unpack", counted)
    monkeypatch.setattr(dispatch, "_MOST_UNPACKED_BYTES", 1000)
    pack(lab.folder / "a.tar.gz", pets(120))
    lab.write(IMAGES | {"sources": ["a.tar.gz"]}).build()
    assert expansions() == 3  # to index and hash, to decode, and to audit
    assert len(copies) == len(lab.parquet("samples")) == 120 and max(copies) < 40
    index._loaded.clear()
    lab.build()
    assert expansions() == 3


def test_workers_index_large_archives(lab, monkeypatch):
    monkeypatch.setattr(indexing, "_WORTH_WORKERS_BYTES", 1)
    monkeypatch.setattr(index, "Scan", None)
    for n in range(3):
        pack(lab.folder / f"s/{n:03}.tar", {f"{n}.png": picture(n)})
    lab.write(IMAGES | {"sources": ["s"], "splits": {"train": 1.0}}).build()
    assert len(lab.parquet("samples")) == 3


def test_shards_reach_the_items_and_gc_erases_a_deleted_one(lab):
    for n, text in enumerate([b"a public caption", b"a private caption"]):
        pack(
            lab.folder / f"s/{n:06}.tar",
            {f"{n}.png": picture(n), f"{n}.cls": b"%d" % (n + 1), f"{n}.txt": text},
        )
    lab.write(IMAGES | {"sources": ["s"], "splits": {"train": 1.0}}).build()
    items = df.open(lab.out).items.select(["label", "text"])
    assert items.to_pydict() == {"label": [1, 2], "text": ["a public caption", "a private caption"]}

    (lab.folder / "s/000001.tar").unlink()
    lab.build()
    find_garbage(Layout(lab.root), lab.file, ["walks"], [], keep=1).remove()
    kept = b"".join(path.read_bytes() for path in lab.root.rglob("*") if path.is_file())
    assert b"public caption" in kept and b"private caption" not in kept


def test_verify_finds_a_member_that_changed(lab):
    files = pets()
    archive = pack(lab.folder / "a.zip", files)
    lab.write(IMAGES | {"sources": ["a.zip"]}).build()
    pack(archive, files | {"pets/val/cat/0.png": picture(99)})
    check = sources_intact(lab.out, lab.folder)
    assert not check.passed and check.detail == "a.zip/pets/val/cat/0.png has changed"
