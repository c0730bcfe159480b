from collections import defaultdict
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from datafactory.formats.tfrecord.records import example_pixels
from datafactory.images import read_examples
from tests.images.datasets import build, fill
from tests.images.pictures import difference, encode, noise, save, voc

SHAPE = (20, 30)
BOX = ("cat", 2, 4, 10, 12)


def test_each_box_is_a_sample_and_crops_of_a_photo_share_a_split(tmp_path):
    fill(tmp_path / "in", range(10), SHAPE)
    for seed in range(10):
        boxes = [("dog", 22.2, 11.8, 45, 20), ("line", 5, 5, 5, 9), BOX]
        save(tmp_path / f"xml/{seed}.xml", voc("stale.jpg", SHAPE, *boxes))
    built = build(tmp_path, boxes="xml", sizes=[4, 8])
    assert built.receipt.classes == ["cat", "dog"]
    splits = defaultdict(set)
    for sample in built.samples:
        photo = np.asarray(Image.open(tmp_path / sample["source"]))
        assert np.array_equal(built.pixels(sample), [photo[4:12, 2:10], photo[12:, 22:]][sample["label"]])
        splits[sample["source"]].add(sample["split"])
    assert sorted(map(list, splits.values())) == [["train"]] * 9 + [["val"]]
    assert len(built.samples) == 20
    assert "zero area" in dict(built.result.skipped)["xml/3.xml, object 2"]

    save(tmp_path / "xml/0.xml", (tmp_path / "xml/0.xml").read_bytes().replace(b"dog", b"ant"))
    save(tmp_path / "xml/1.xml", voc("1.png", SHAPE, BOX))
    edited = build(tmp_path, boxes="xml", sizes=[4, 8])
    assert (edited.result.computed, edited.receipt.classes, len(edited.samples)) == (
        1,
        ["cat", "dog", "ant"],
        19,
    )


def test_boxes_drawn_before_and_after_rotation_give_the_same_upright_crop(tmp_path):
    stored = noise(*SHAPE)
    for name, size, box in [("before", SHAPE, BOX), ("after", SHAPE[::-1], ("cat", 8, 2, 16, 10))]:
        save(tmp_path / f"in/{name}.png", encode(stored, orientation=6))
        save(tmp_path / f"in/{name}.xml", voc(f"{name}.png", size, box))
    built = build(tmp_path, boxes="in")
    assert len(built.samples) == 2
    assert all(np.array_equal(built.pixels(each), np.rot90(stored[4:12, 2:10], -1)) for each in built.samples)


def test_every_image_and_annotation_is_accounted_for(tmp_path):
    fill(tmp_path / "in", range(1, 7), SHAPE)
    for folder in "xy":
        save(tmp_path / f"in/{folder}/same.png", noise(*SHAPE, ord(folder)))
        save(tmp_path / f"xml/{folder}/same.xml", voc("same.png", SHAPE, (folder, *BOX[1:])))
    for name, data in {
        "renamed": voc("1.PNG", SHAPE, BOX),
        "second": voc("1.png", SHAPE, BOX),
        "2": voc("2.png", SHAPE),
        "3": voc("3.png", SHAPE, BOX),
        "4": b'<!DOCTYPE a [<!ENTITY x "y">]><annotation>&x;</annotation>',
        "5": voc("5.png", (40, 60), BOX),
        "lost": voc("lost.png", SHAPE, BOX),
        "same": voc("same.png", SHAPE, BOX),
    }.items():
        save(tmp_path / f"xml/{name}.xml", data)
    built = build(tmp_path, boxes="xml", exclude=["3.png"], max_failed=9)
    assert built.by_source("class_name") == {"in/1.png": "cat", "in/x/same.png": "x", "in/y/same.png": "y"}
    expected = {
        "in/5.png": "drawn on 60x40",
        "xml/4.xml": "entities",
        "xml/lost.xml": "not among the sources",
        "xml/same.xml": "could be in/x/same.png or in/y/same.png",
        "xml/second.xml": "annotates already",
    }
    assert built.failures.keys() == expected.keys()
    assert all(words in built.failures[name] for name, words in expected.items())
    assert dict(built.result.skipped).keys() == {"in/2.png", "in/3.png", "xml/3.xml", "in/4.png", "in/6.png"}


def test_real_annotations_give_the_crops_that_pillow_gives(tmp_path, corpus):
    folder = corpus / "media/voc"
    built = build(tmp_path, sources=[str(folder)], boxes=str(folder), sizes="original", formats="tfrecord")
    objects = {str(path): ElementTree.parse(path).findall("object") for path in folder.rglob("*.xml")}
    assert len(built.result.skipped) == 2
    assert len(built.samples) == sum(map(len, objects.values())) - 2
    records = {
        name: list(read_examples(built.folder / f"original/{name}.tfrecords")) for name in ("train", "val")
    }
    for sample in built.samples:
        node, example = (
            objects[sample["annotation"]][sample["object"] - 1],
            records[sample["split"]][sample["index"]],
        )
        box = [int(node.findtext(f"bndbox/{tag}")) for tag in ("xmin", "ymin", "xmax", "ymax")]
        with Image.open(sample["source"]) as photo:
            allowed = 10 if "icc_profile" in photo.info else 0
            assert difference(example_pixels(example), photo.convert("RGB").crop(box)) <= allowed
        assert built.receipt.classes[example["label"][0]] == node.findtext("name")
