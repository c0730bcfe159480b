import pytest

from datafactory.errors import ConfigError
from datafactory.ingest.folder_labels import label_videos, split_by_folders
from tests.ingest.test_listing import listing, make


def layout(base, entries, folders):
    """The class and split that each folder gets, as `class@split`."""
    make(base, *(f"{folder}/x.mp4" for folder in folders))
    rows = label_videos(listing(base, *entries.split()).table).to_pylist()
    found = {row["source"]: f"{row['label'] or ''}@{row['given_split'] or ''}" for row in rows}
    return " ".join(found[f"{folder}/x.mp4"] for folder in folders)


@pytest.mark.parametrize(
    ("entries", "folders", "expected"),
    [
        ("v", "v/cat v/dog/2024 v", "cat@ dog@ @"),
        ("cat dog", "cat dog", "cat@ dog@"),
        ("v", "v/Train/cat v/val/cat v/val", "cat@train cat@val @val"),
        ("v", "v/train/cat v/train/dog", "cat@ dog@"),
        ("v more", "v/train/cat more/cat", "cat@ cat@"),
        ("train val", "train/cat val/dog", "cat@train dog@val"),
        ("a b", "a/train/cat b/test/cat", "cat@train cat@test"),
        ("v/*/*/*.mp4", "v/train/cat v/val/cat", "cat@train cat@val"),
        # Classes with the name of a split
        ("v", "v/train v/bus v/training", "train@ bus@ training@"),
        ("train bus", "train bus", "train@ bus@"),
        ("v", "v/bullet_train v/test_tube", "bullet_train@ test_tube@"),
        ("v", "v/train/train v/train/test v/train/bus v/val/bus", "train@train test@train bus@train bus@val"),
        ("train val", "train/train train/test train/bus val/bus", "train@train test@train bus@train bus@val"),
        # Splits where they are less often found
        ("training", "training/train/cat training/val/cat", "cat@train cat@val"),
        ("training test", "training/train/cat training/val/cat test/cat", "cat@train cat@val cat@test"),
        ("v", "v/unzipped/pets/train/cat v/unzipped/pets/val/dog", "cat@train dog@val"),
        ("v", "v/cat/train v/cat/val v/dog/train", "cat@train cat@val dog@train"),
        ("v", "v/train2017 v/val2017", "@train @val"),
        ("seg_train seg_test", "seg_train/sea seg_test/sea", "sea@train sea@test"),
        ("v", "v/train/cat v/holdout/cat", "cat@train cat@holdout"),
        ("train val more", "train/cat val/cat more/cat", "cat@train cat@val cat@"),
        # Other usual names
        ("v", "v/trainset/cat v/TestSet/cat v/valset/cat", "cat@train cat@test cat@val"),
        ("v", "v/train_images v/test", "@train @test"),
        ("v", "v/train v/test1", "@train @test"),
        ("v", "v/train2014 v/val2014 v/test2015", "@train @val @test"),
        ("v", "v/train_val/cat v/held-out/cat v/devel/cat", "cat@trainval cat@heldout cat@devel"),
        (
            "v",
            "v/Training/sad v/PublicTest/sad v/PrivateTest/sad",
            "sad@training sad@public_test sad@private_test",
        ),
        ("v", "v/train_data/cat v/train_data/dog", "cat@ dog@"),
        ("v", "v/test1 v/test2", "test1@ test2@"),
        # Folders that are named for what their files are
        ("v", "v/train/cat/images v/val/images", "cat@train @val"),
        ("v", "v/Images/cat v/Images/dog", "cat@ dog@"),
        ("v", "v/videos/train/cat v/videos/val/dog", "cat@train dog@val"),
        ("train/images val/images", "train/images val/images", "@train @val"),
        ("videos", "videos", "@"),
    ],
)
def test_folders_give_classes_and_splits(tmp_path, entries, folders, expected):
    assert layout(tmp_path, entries, folders.split()) == expected


@pytest.mark.parametrize(
    ("entry", "folders", "message"),
    [
        ("v", "v/train/cat v/val/cat v/samples", "train.*val could be splits, but samples could not"),
        ("training", "training/train training/val training/extra", "but extra could not"),
        ("v", "v/pets/train/cat v/pets/val/cat v/pets/samples", "but samples could not"),
        ("v", "v/pets/train/cat v/pets/val/cat v/samples", "samples is in none of the split folders"),
        ("v", "v/train/cat v/train/dog v/samples", "train could be splits, but samples"),
        ("v", "v/cat_train v/cat_test v/dog_train v/dog_test", "could be classes or splits"),
    ],
)
def test_folders_that_could_be_classes_or_splits_stop_the_build(tmp_path, entry, folders, message):
    with pytest.raises(ConfigError, match=message):
        layout(tmp_path, entry, folders.split())


def test_each_way_on_that_the_message_gives_works(tmp_path):
    folders = ["v/train", "v/test", "v/bus"]
    make(tmp_path, *(f"{folder}/x.mp4" for folder in folders))
    assert layout(tmp_path, "v/train v/test", folders[:2]) == "@train @test"
    table = label_videos(listing(tmp_path, "v", exclude=["bus"]).table)
    assert table["given_split"].to_pylist() == ["test", "train", None]
    (tmp_path / "m.csv").write_text(
        "path,label\n" + "".join(f"{each}/x.mp4,{each[2:]}\n" for each in folders)
    )
    assert layout(tmp_path, "m.csv", folders) == layout(tmp_path, "v m.csv", folders) == "train@ test@ bus@"


def test_what_a_manifest_says_wins_and_urls_have_no_folder(tmp_path):
    make(tmp_path, "v/train/cat/a.mp4", "v/val/cat/b.mp4")
    (tmp_path / "m.csv").write_text(
        "path,label,split\nv/val/cat/b.mp4,lion,test\nhttps://h.test/val/dog/c.mp4,,\n"
    )
    table = label_videos(listing(tmp_path, "v", "m.csv").table)
    assert table.select(["label", "given_split"]).to_pydict() == {
        "label": ["cat", "lion", None],
        "given_split": ["train", "test", None],
    }


def test_a_manifest_can_say_that_folders_like_cat_train_are_classes(tmp_path):
    folders = ["cat_train", "cat_test", "dog_train", "dog_test"]
    (tmp_path / "m.csv").write_text("path,label\n" + "".join(f"{each}/x.mp4,{each}\n" for each in folders))
    assert layout(tmp_path, "m.csv", folders).split() == [f"{each}@" for each in folders]


def test_folders_that_are_not_classes_still_give_splits(tmp_path):
    make(tmp_path, "v/train/monday/a.mp4", "v/val/friday/b.mp4")
    table = split_by_folders(listing(tmp_path, "v").table)
    assert (table["label"].null_count, table["given_split"].to_pylist()) == (2, ["train", "val"])


def test_a_folder_that_is_listed_beside_a_table_of_other_splits_is_a_split(tmp_path):
    make(tmp_path, "train/cat/a.mp4", "flat/b.mp4")
    (tmp_path / "m.csv").write_text("path,label,split\nflat/b.mp4,cat,val\n")
    table = label_videos(listing(tmp_path, "train", "m.csv").table)
    assert (table["label"].to_pylist(), table["given_split"].to_pylist()) == (
        ["cat", "cat"],
        ["train", "val"],
    )
