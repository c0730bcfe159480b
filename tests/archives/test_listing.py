"""Which members become sources, and with what classes, splits and columns."""

import json
import tarfile

import pytest

from datafactory import archives
from datafactory.config.sources import TableSource
from datafactory.errors import ConfigError
from datafactory.ingest.folder_labels import label_videos
from datafactory.ingest.listing import list_sources
from datafactory.media.suffixes import IMAGE_SUFFIXES
from tests.archives.packing import header, pack, packed


@pytest.fixture
def listed(tmp_path):
    archives.keep_indexes_in(tmp_path / ".indexes")

    def rows(*entries, suffixes=IMAGE_SUFFIXES, **options):
        table = list_sources(entries, base=tmp_path, suffixes=suffixes, **options).table
        return {row["source"]: row for row in label_videos(table).to_pylist()}

    return rows


def create(folder, paths):
    """Files, in as many archives as their paths lead through."""

    def grouped(names):
        groups = {}
        for name in names:
            end = match.end() if (match := archives.ARCHIVE_IN_PATH.search(name)) else len(name)
            groups.setdefault(name[:end], []).extend(filter(None, [name[end + 1 :]]))
        return {name: packed(name, grouped(inner)) if inner else b"x" for name, inner in groups.items()}

    for name, data in grouped(paths).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def stored(rows):
    return [name for name, row in rows.items() if row["status"] == "stored"]


@pytest.mark.parametrize(
    "entries, expected",
    [
        ("a.zip", "a.zip/cat/1.png=cat a.zip/dog/1.png=dog"),
        ("a.zip", "a.zip/pets/cat/1.png=cat a.zip/pets/dog/1.png=dog"),
        ("d", "d/a.zip/pets/cat/1.png=cat d/a.zip/pets/dog/1.png=dog"),
        ("a.tar.gz", "a.tar.gz/p/train/cat/1.png=cat,train a.tar.gz/p/val/cat/1.png=cat,val"),
        ("a.zip/x/p", "a.zip/x/p/cat/1.png=cat a.zip/x/p/dog/1.png=dog"),
        ("d", "d/cats.zip/1.png=cats d/dogs.zip/dogs/1.png=dogs d/owls.zip/images/1.png=owls"),
        ("cats.zip dogs.zip", "cats.zip/images/1.png=cats dogs.zip/dogs/1.png=dogs"),
        ("d", "d/train.zip/cat/1.png=cat,train d/val.zip/val/cat/1.png=cat,val"),
        ("train.zip val.zip", "train.zip/p/cat/1.png=cat,train val.zip/cat/1.png=cat,val"),
        ("train2017.zip val2017.zip", "train2017.zip/train2017/1.png=,train val2017.zip/val2017/1.png=,val"),
        (
            "i_train.tar",
            "i_train.tar/n01440764.tar/1.png=n01440764 i_train.tar/n01443537.tar/1.png=n01443537",
        ),
        ("a.zip", "a.zip/test.zip/test/1.png=,test a.zip/train.zip/train/1.png=,train"),
        ("d", "d/part1.zip/cat/1.png=cat d/part2.zip/cat/2.png=cat d/part2.zip/dog/1.png=dog"),
        ("d", "d/000.tar/1.png=d d/001.tar/2.png=d"),
        ("d/*.tar", "d/in-train-0.tar/1.png=,train d/in-train-1.tar/2.png=,train d/in-val-0.tar/3.png=,val"),
        ("d", "d/p-train-0.tar/cat/1.png=cat,train d/p-val-0.tar/val/cat/1.png=cat,val"),
        ("d/s-{000..001}.tar", "d/s-000.tar/cat/a/1.png=cat d/s-001.tar/dog/b/2.png=dog"),
        ("d", "d/part1.zip/pets/cat/1.png=cat d/part2.zip/pets/dog/1.png=dog"),
        ("d/s-{08..09}.tar", "d/s-08.tar/cat/1.png=cat d/s-09.tar/dog/2.png=dog"),
        (
            "d",
            "d/train/part_0.tar.gz/1.png=,train d/train/part_1.tar.gz/2.png=,train d/val/part_0.tar.gz/1.png=,val",
        ),
    ],
)
def test_classes_and_splits(tmp_path, listed, entries, expected):
    expected = dict(each.split("=") for each in expected.split())
    create(tmp_path, expected)
    found = {
        name: f"{row['label'] or ''},{row['given_split'] or ''}".removesuffix(",")
        for name, row in listed(*entries.split()).items()
    }
    assert found == expected


def test_an_archive_beside_loose_sources_is_read_only_by_name(tmp_path, listed):
    create(
        tmp_path, ["d/zips/a.zip/train/cat/1.png", "d/train/cat/1.png", "e.zip/1.png", "e.zip/old.zip/1.png"]
    )
    for entry in ("d", "d/*", "d/**/*.png"):
        assert stored(listed(entry)) == ["d/train/cat/1.png"]
    assert "beside loose sources" in listed("d")["d/zips/a.zip"]["reason"]
    assert not (tmp_path / ".indexes").exists()
    assert stored(listed("d/zips")) == stored(listed("d/**/*.zip")) == ["d/zips/a.zip/train/cat/1.png"]
    rows = listed("e.zip")
    assert stored(rows) == ["e.zip/1.png"] and rows["e.zip/old.zip"]["status"] == "skipped"


def test_globs_exclusions_and_lists_reach_into_archives(tmp_path, listed):
    names = ["d/a.zip/x/1.png", "d/a.zip/x/2.jpg", "d/a.zip/y/3.png", "d/b.tar/x/4.png"]
    create(tmp_path, [*names, "d/a.zip/__MACOSX/x/._1.png", "d/a.zip/x/notes.txt"])
    assert list(listed("d")) == names
    assert stored(listed("d/a.zip/*/*.png")) == stored(listed("d/*.zip/**/*.png")) == [names[0], names[2]]
    assert stored(listed("d/**/*.jpg")) == stored(listed("d/a.zip/x/2.jpg")) == [names[1]]
    assert stored(listed("d", exclude=["y", "*.jpg", "b.tar"])) == [names[0]]
    assert stored(listed("d", exclude=["d/a.zip/x/*"])) == names[2:]
    pack(tmp_path / "l.tar.gz", {"l.txt": b"1.png\n", "1.png": b"x"})
    assert stored(listed("l.tar.gz/l.txt")) == ["l.tar.gz/1.png"]


def test_tables_lie_in_archives_and_lead_into_them(tmp_path, listed):
    tables = {"m.csv": b"path,label\n1.png,cat\n", "m.jsonl": b'{"path": "1.png", "label": "cat"}\n'}
    pack(tmp_path / "a.tar.gz", tables | {"1.png": b"x"})
    for name in tables:
        assert listed(TableSource(table=f"a.tar.gz/{name}"))["a.tar.gz/1.png"]["label"] == "cat"
    create(tmp_path, ["d/part1.zip/007.png", "d/part2.tar/008.jpg"])
    (tmp_path / "t.csv").write_text("id,label\n007,cat\n008,dog\n")
    rows = listed(TableSource(table="t.csv", path="d/*/{id}.*"))
    assert stored(rows) == ["d/part1.zip/007.png", "d/part2.tar/008.jpg"]


def test_every_unusable_member_has_a_reason(tmp_path, listed):
    link = header("link.png", tarfile.SYMTYPE, "a.png")
    members = [("a.png", b"1"), ("a.png", b"2"), ("../up.png", b"3"), (link, b""), ("caf\udce9.png", b"4")]
    pack(tmp_path / "d/a.tar", members)
    (tmp_path / "d/cut.tar").write_bytes(packed("tar", {"1.png": b"1", "2.png": bytes(900)})[:1600])
    (tmp_path / "d/not.zip").write_bytes(b"<html>")
    found = {name: (row["status"], row["reason"]) for name, row in listed("d").items()}
    assert found == {
        "d/a.tar/a.png": ("stored", None),
        "d/a.tar/caf\\xe9.png": ("stored", None),
        "d/a.tar/a.png (replaced)": ("skipped", "a later member of the archive has the same name"),
        "d/a.tar/../up.png": ("failed", "its name in the archive has `..` in it"),
        "d/a.tar/link.png": (
            "failed",
            "cannot open the file: it is a link in an archive, which is not followed",
        ),
        "d/cut.tar/1.png": ("stored", None),
        "d/cut.tar": ("failed", "the archive is cut short"),
        "d/not.zip": ("failed", "it is not a whole zip file (File is not a zip file)"),
    }
    assert listed("d/a.tar", "d/not.zip", exclude=["not.zip"])["d/not.zip"]["status"] == "skipped"
    with pytest.raises(ConfigError, match=r"cannot read .*not\.zip: it is not a whole zip file"):
        listed("d/not.zip/train")


def test_archives_that_cannot_be_read_in_place_are_refused(tmp_path, listed):
    with pytest.raises(ConfigError, match=r"a\.tar\.gz\?token=\*\*\* is an archive"):
        listed("http://127.0.0.1/a.tar.gz?token=secret")
    create(tmp_path, ["a.zip/a.csd"])
    with pytest.raises(ConfigError, match=r"Unpack .*a\.zip"):
        listed("a.zip/a.csd", suffixes=frozenset({".csd"}))


def test_webdataset_samples_give_labels_and_columns(tmp_path, listed):
    def sample(key, label, text, fields):
        parts = {"png": "x", "cls": label, "txt": text, "json": json.dumps(fields)}
        return {f"{key}.{suffix}": data.encode() for suffix, data in parts.items()}

    pack(tmp_path / "s/0.tar", sample("a", "3", "un café", {"w": 1, "id": 7, "tags": [], "exif": {"f": 2}}))
    more = sample("b", "12\n", "two\nlines\n", {"w": 0.5, "id": "007", "tags": ["x"], "text": "other"})
    pack(tmp_path / "s/1.tar.gz", more | {"c.left.png": b"x", "c.cls": b"1", "d.png": b"x", "d.json": b"{"})
    a, b, c, d = listed("s").values()
    names = ["label", "input_text", "input_w", "input_id", "input_tags", "input_exif", "input_text_json"]
    assert [a[name] for name in names] == ["3", "un café", 1.0, "7", [], '{"f": 2}', None]
    assert [b[name] for name in names] == ["12", "two\nlines", 0.5, "007", ["x"], None, "other"]
    assert (c["label"], c["input_text"]) == ("1", None)
    assert (d["status"], d["reason"][:22]) == ("failed", "d.json cannot be read:")
