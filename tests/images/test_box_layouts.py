"""The same boxes in each format and layout, as its makers publish it, through whole builds."""

import json

import numpy as np
import pytest

from datafactory.config import load_project
from datafactory.engine.session import Session
from datafactory.errors import ConfigError, DataFactoryError
from datafactory.kinds.images.audit import audit_dataset
from datafactory.kinds.images.boxes.annotations import Annotations
from tests.images.datasets import build
from tests.images.pictures import noise, save, voc

SHAPE = (20, 40)
BOXES = {"dog": (22, 12, 30, 20), "cat": (2, 4, 10, 12)}
SPLITS = {"train": [0, 1, 2], "val": [3, 4]}
EMPTY = 2
"""The image without boxes."""
HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax,sure\n"


def boxes_of(number):
    return {} if number == EMPTY else BOXES


def write(path, text):
    save(path, text.encode())


def photos(base, template):
    for split, numbers in SPLITS.items():
        for number in numbers:
            save(base / template.format(split=split, number=number), noise(*SHAPE, number))


def coco_json(numbers):
    boxes = [(number, *box) for number in numbers for box in boxes_of(number).items()]
    annotations = [
        {
            "id": at,
            "image_id": 7 * number,
            "category_id": {"dog": 18, "cat": 90}[name],
            "iscrowd": int(name == "dog"),
        }
        | {"bbox": [left + 0.2, top, right - left, bottom - top], "segmentation": [[1.5, 2, 3, 4, 5, 6]]}
        for at, (number, name, (left, top, right, bottom)) in enumerate(boxes)
    ]
    images = [{"id": 7 * each, "file_name": f"{each}.png", "height": 20, "width": 40} for each in numbers]
    categories = [{"id": 0, "name": "pets"}, {"id": 18, "name": "dog"}, {"id": 90, "name": "cat"}]
    return json.dumps({"images": images, "annotations": annotations[::-1], "categories": categories})


def csv(numbers):
    rows = [
        (f"{each}.png", 40, 20, name, *box, int(name == "dog"))
        for each in numbers
        for name, box in boxes_of(each).items()
    ]
    return HEADER + "".join(",".join(map(str, row)) + "\n" for row in rows)


def yolo_labels(base, template):
    for split, numbers in SPLITS.items():
        for number in numbers:
            rows = [
                f"{at} {(left + right) / 80:.6f} {(top + bottom) / 40:.6f} 0.2 0.4\n"
                for at, (left, top, right, bottom) in enumerate(boxes_of(number).values())
            ]
            write(base / template.format(split=split, number=number), "".join(rows))


def pascal(base):
    photos(base, "voc/JPEGImages/{number}.png")
    for number in range(5):
        xml = voc(f"{number}.png", SHAPE, *((name, *box) for name, box in boxes_of(number).items()))
        for name, difficult in ((b"dog", b"1"), (b"cat", b"0")):
            xml = xml.replace(name + b"</name>", name + b"</name><difficult>" + difficult + b"</difficult>")
        save(base / f"voc/Annotations/{number}.xml", xml)
    lists = {"Main/train": "0\n1\n2\n", "Main/val": "3\r\n4", "Main/trainval": "0\n1\n2\n3\n4\n"}
    for name, text in (lists | {"Main/train_val": "0 -1\n", "Segmentation/val": "0\n"}).items():
        write(base / f"voc/ImageSets/{name}.txt", text)
    return {"sources": ["voc/JPEGImages"], "boxes": "voc/Annotations"}, "difficult"


def coco(base):
    photos(base, "{split}2017/{number}.png")
    for split, numbers in SPLITS.items():
        write(base / f"annotations/instances_{split}2017.json", coco_json(numbers))
    boxes = {split: f"annotations/instances_{split}2017.json" for split in SPLITS}
    return {"sources": ["train2017", "val2017"], "boxes": boxes}, "iscrowd"


def roboflow_coco(base):
    photos(base, "export/{split}/{number}.png")
    write(base / "export/README.roboflow.txt", "Exported on a Tuesday")
    for split, numbers in SPLITS.items():
        write(base / f"export/{split}/_annotations.coco.json", coco_json(numbers))
    return {"sources": ["export"], "boxes": "export"}, "iscrowd"


def roboflow_csv(base):
    photos(base, "export/{split}/{number}.png")
    for split, numbers in SPLITS.items():
        write(base / f"export/{split}/_annotations.csv", csv(numbers))
    return {"sources": ["export"], "boxes": "export"}, "sure"


def tensorflow_csv(base):
    photos(base, "images/{number}.png")
    for split, numbers in SPLITS.items():
        write(base / f"{split}_labels.csv", csv(numbers))
    return {"sources": ["images"], "boxes": {split: f"{split}_labels.csv" for split in SPLITS}}, "sure"


def ultralytics(base):
    photos(base, "ds/images/{split}/{number}.png")
    yolo_labels(base, "ds/labels/{split}/{number}.txt")
    write(
        base / "pets.yaml",
        "path: /content/ds\ntrain: images/train\nval: [images/val]\nnames: {0: dog, 1: cat}\n",
    )
    return {"sources": ["ds/images"], "boxes": "pets.yaml"}, None


def roboflow_yolo(base):
    photos(base, "ds/{split}/images/{number}.png")
    yolo_labels(base, "ds/{split}/labels/{number}.txt")
    (base / "ds/val").rename(base / "ds/valid")
    write(base / "ds/README.dataset.txt", "Pets")
    write(
        base / "ds/data.yaml",
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [dog, cat]\n",
    )
    return {"sources": ["ds"], "boxes": "ds"}, None


def darknet(base):
    photos(base, "ds/obj/{number}.png")
    yolo_labels(base, "ds/obj/{number}.txt")
    write(base / "ds/obj.names", "dog\ncat\n")
    for split, numbers in SPLITS.items():
        write(base / f"ds/{split}.txt", "".join(f"data/obj/{number}.png\n" for number in numbers))
    return {"sources": ["ds/obj"], "boxes": "ds/obj"}, None


def splits_of(built):
    return {int(name[-5]): split for name, split in built.by_source("split").items()}


@pytest.mark.parametrize(
    "layout", [pascal, coco, roboflow_coco, roboflow_csv, tensorflow_csv, ultralytics, roboflow_yolo, darknet]
)
def test_each_layout_gives_its_crops_classes_attributes_and_splits(tmp_path, layout, monkeypatch):
    settings, is_dog = layout(tmp_path)
    built = build(tmp_path, **settings)
    assert splits_of(built) == {0: "train", 1: "train", 3: "val", 4: "val"}
    assert (built.receipt.classes, len(built.samples)) == (["cat", "dog"], 8)
    for sample in built.samples:
        left, top, right, bottom = BOXES[sample["class_name"]]
        assert np.array_equal(
            built.pixels(sample), noise(*SHAPE, int(sample["source"][-5]))[top:bottom, left:right]
        )
        assert (sample[is_dog] if is_dog else 1 - sample["class_id"]) == (sample["class_name"] == "dog")
    assert [name[-5:] for name, _ in built.result.skipped] == [f"{EMPTY}.png"]
    assert built.receipt.checks[2].detail.startswith("8 samples match")

    drawn = Annotations.drawn
    monkeypatch.setattr(
        Annotations, "drawn", lambda *each: drawn(*each)._replace(corners=drawn(*each).corners[::-1])
    )
    assert [check.name for check in audit_dataset(built.folder, built.receipt) if not check.passed] == [
        "round_trip"
    ]


@pytest.mark.parametrize(
    ("layout", "file"), [(coco, "annotations/instances_val2017.json"), (roboflow_yolo, "ds/data.yaml")]
)
def test_renaming_a_class_breaks_the_lock_and_decodes_nothing(tmp_path, layout, file):
    def build_locked():
        with Session(load_project(tmp_path), 1, locked=True) as session:
            session.build("set")

    settings, _ = layout(tmp_path)
    build(tmp_path, **settings)
    build_locked()
    write(tmp_path / file, (tmp_path / file).read_text().replace("dog", "wolf"))
    with pytest.raises(DataFactoryError, match=f"changed: {file}"):
        build_locked()
    built = build(tmp_path, **settings)
    assert (built.result.computed, built.receipt.classes[-1]) == (0, "wolf")


def test_lists_hold_out_what_is_in_two_and_skip_what_is_in_none(tmp_path):
    settings, _ = pascal(tmp_path)
    for name, text in {"train": "0\n3\n", "trainval": "0\n1\n3\n", "val": "3\ngone\n"}.items():
        write(tmp_path / f"voc/ImageSets/Main/{name}.txt", text)
    built = build(tmp_path, **settings)
    assert splits_of(built) == {0: "train", 1: "train", 3: "val"}
    assert dict(built.result.skipped)["voc/JPEGImages/4.png"] == "in none of the splits of voc/ImageSets/Main"
    assert len(splits_of(build(tmp_path, **settings, exclude=["ImageSets"]))) == 4


def test_a_yaml_whose_val_is_its_train_has_no_splits(tmp_path):
    photos(tmp_path, "ds/images/{number}.png")
    yolo_labels(tmp_path, "ds/labels/{number}.txt")
    write(tmp_path / "ds/data.yaml", "train: images\nval: images\nnames: [dog, cat]\n")
    settings = {"sources": ["ds/images"], "boxes": "ds/labels", "splits": {"train": 0.5, "val": 0.5}}
    assert sorted(splits_of(build(tmp_path, **settings)).values()) == ["train", "train", "val", "val"]
    write(tmp_path / "ds/data.yaml", "train: a\nval: b\nnames: [dog, cat]\n")
    with pytest.raises(ConfigError, match="none of the images is in a split of ds/data"):
        build(tmp_path, **settings)


def test_every_row_of_a_table_is_accounted_for(tmp_path):
    settings, _ = tensorflow_csv(tmp_path)
    write(
        tmp_path / "train_labels.csv",
        csv([0, 3, 9]) + "0.png,40,20,cat,5,5,5,9,0\n1.png,80,40,cat,1,1,9,9,0\n",
    )
    built = build(tmp_path, **settings, max_failed=2)
    assert splits_of(built) == {0: "train", 3: "val", 4: "val"}
    assert built.failures.keys() == {"train_labels.csv, image 9.png", "images/1.png"}
    assert dict(built.result.skipped) == {
        "images/2.png": "no usable annotation in `boxes`",
        "train_labels.csv, image 3.png": "images/3.png is also in 'val'",
        "train_labels.csv, image 0.png, object 3": "the 'cat' box (5, 5, 5, 9) has zero area inside images/0.png",
    }


def test_what_is_in_doubt_stops_the_build_with_the_config_that_settles_it(tmp_path):
    settings, _ = coco(tmp_path)
    write(tmp_path / "annotations/captions_val2017.json", "{}")
    with pytest.raises(ConfigError) as error:
        build(tmp_path, **settings | {"boxes": "annotations"})
    assert json.loads(str(error.value).rpartition("boxes: ")[2]) == settings["boxes"]
    write(tmp_path / "train2017/_annotations.csv", csv([0]))
    with pytest.raises(ConfigError, match=r'sources: \["train2017"\]\n  boxes: "train2017/_annotations.csv"'):
        build(tmp_path, sources=["train2017/_annotations.csv"])


def test_classes_settles_names_that_look_alike_and_fixes_their_numbers(tmp_path):
    settings, _ = tensorflow_csv(tmp_path)
    write(tmp_path / "val_labels.csv", csv([3, 4]).replace("dog", "Dog"))
    with pytest.raises(ConfigError, match=r"'dog' and 'Dog' may be one(.|\n)*classes: \[.cat., .dog.\]"):
        build(tmp_path, **settings)
    built = build(tmp_path, **settings, classes=["dog", "cat"])
    assert [sample["label"] for sample in built.samples] == [0, 1] * 4
    with pytest.raises(ConfigError, match="the label 'cat' of train_labels"):
        build(tmp_path, **settings, classes=["dog"])
