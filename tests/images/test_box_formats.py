"""Reading each format of annotations, without a build."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from datafactory.errors import BadInput
from datafactory.kinds.images.boxes import coco, table, yolo
from datafactory.kinds.images.boxes.annotations import Annotations
from datafactory.kinds.images.boxes.geometry import Drawn, enclosing, place
from datafactory.kinds.images.boxes.matching import File, Finder, Mention
from datafactory.kinds.images.boxes.pairing import mention_of
from datafactory.kinds.images.boxes.voc import parse
from datafactory.media.image.geometry import Rect, Size
from tests.images.pictures import voc


def test_decimal_and_reversed_coordinates_are_read():
    annotation = parse(voc("a.jpg", (30, 40), (" cat\n", "20.6", "1e1", "2.4", "5")))
    assert (*annotation[:3], annotation.boxes[0].name) == ("a.jpg", "images", (30, 40), "cat")
    assert Annotations.of_files([(0, annotation)], False).drawn(0).corners == [[2, 5, 21, 10]]


def test_a_part_of_a_person_is_not_an_object():
    part = b"<part><name>head</name><bndbox><xmin>7</xmin><ymin>7</ymin></bndbox></part>"
    data = voc("a.jpg", (30, 40), ("person", 1, 2, 3, 4)).replace(b"<object>", b"<object>" + part)
    assert parse(data).boxes == (("person", (1, 2, 3, 4), {}),)


def test_a_size_of_zero_is_no_size():
    assert parse(voc("a.jpg", (0, 0))).size is None


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'<!DOCTYPE a [<!ENTITY x "y">]><annotation>&x;</annotation>', "entities"),
        (b"<annotation><object>", "cannot be read"),
        (b"<svg/>", "not a Pascal VOC file"),
        (voc("a.jpg", (9, 9), ("cat", "1,5", 1, 5, 5)), "object 1 has '1,5' for bndbox/xmin"),
        (voc("a.jpg", (9, 9), ("cat", 1, "nan", 5, 5)), "'nan'"),
        (voc("a.jpg", (9, 9), ("cat", 1, 1, "inf", 5)), "'inf'"),
        (voc("a.jpg", (9, 9), ("", 1, 1, 5, 5)), "no <name>"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(data, message):
    with pytest.raises(BadInput, match=message):
        parse(data)


def test_boxes_are_clamped_and_those_with_no_area_left_are_dropped():
    rects = [Rect(-5, -5, 50, 10), Rect(3, 3, 3, 9), Rect(45, 0, 60, 10)]
    assert place(Drawn(Size(30, 40), rects), Size(30, 40), 1, "upright") == [(0, 0, 40, 10), None, None]


@pytest.mark.parametrize(
    ("drawn_on", "orientation", "assume", "expected"),
    [
        (Size(40, 30), 6, "stored", (0, 0, 10, 5)),
        (Size(30, 40), 6, "upright", (25, 0, 30, 10)),
        (Size(40, 30), 3, "upright", (0, 0, 10, 5)),
        (Size(40, 30), 3, "stored", (20, 35, 30, 40)),
        (None, 6, "upright", (0, 0, 10, 5)),
    ],
)
def test_the_size_tells_whether_boxes_came_before_rotation(drawn_on, orientation, assume, expected):
    assert place(Drawn(drawn_on, [(0, 0, 10, 5)]), Size(40, 30), orientation, assume) == [expected]


def test_boxes_drawn_on_another_size_are_refused():
    with pytest.raises(BadInput, match="drawn on 80x60 pixels, but the image has 40x30"):
        place(Drawn(Size(60, 80), [(0, 0, 10, 5)]), Size(30, 40), 1, "upright")


@pytest.mark.parametrize(("assume", "expected"), [("upright", (0, 0, 15, 10)), ("stored", (22, 0, 30, 20))])
def test_fractions_are_of_the_picture_that_they_were_drawn_on(assume, expected):
    assert place(Drawn(None, [(0, 0, 0.5, 0.25)], True), Size(40, 30), 6, assume) == [expected]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(5, 60), st.integers(5, 60), st.floats(0, 360))
def test_a_rotated_box_is_enclosed_as_pillow_draws_it(half_width, half_height, degrees):
    corners, picture = (
        (100 - half_width, 100 - half_height, 100 + half_width, 100 + half_height),
        Image.new("L", (200, 200)),
    )
    picture.paste(255, corners)
    assert enclosing(corners, degrees) == pytest.approx(picture.rotate(-degrees).getbbox(), abs=1.5)


@pytest.mark.parametrize(
    ("row", "keypoint_values"),
    [
        ("3 0.3 0.5 0.4 0.2", 0),
        ("\ufeff3.0\t0.3 0.5 0.4 0.2 \r\n\r\n", 0),
        ("3 0.1 0.4 0.5 0.5 0.2 0.6", 0),
        ("3 0.2 0.4 0.5 0.5 0.4 0.6 0.1 0.5", 0),
        ("3 0.3 0.5 0.4 0.2 0.9 0.9 0.1 0.1", 4),
    ],
)
def test_yolo_boxes_polygons_oriented_boxes_and_poses(row, keypoint_values):
    (box,) = yolo.parse(row.encode(), keypoint_values).boxes
    assert (box.name, box.corners) == ("3", pytest.approx((0.1, 0.4, 0.5, 0.6)))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0 30 50 40 20", "outside 0 to 1"),
        ("0 0.3 0.5 0.4 0.2 0.9", "5 numbers"),
        ("0 0.3 0.5 0.4 0.2 0.9 0.9 2 0.1 0.1 2", "outside 0 to 1"),
        ("cat 0.3 0.5 0.4 0.2", "not a class number"),
        ("0.5 0.3 0.5 0.4 0.2", "not a class number"),
        ("0 0,3 0,5 0,4 0,2", "not a class number"),
    ],
)
def test_a_yolo_row_that_could_mean_something_else_is_refused(row, message):
    with pytest.raises(BadInput, match=f"line 2 .*{message}"):
        yolo.parse(f"\n{row}".encode())


def test_yolo_class_names_stay_as_written():
    assert yolo.parse_metadata("data.yaml", b"names: [no, 007, on]").names == {
        "0": "no",
        "1": "007",
        "2": "on",
    }
    assert yolo.parse_metadata("a.yaml", b"names: {4: hot dog}\nkpt_shape: [17, 3]\ntest:")[1:] == (
        {"4": "hot dog"},
        51,
        {},
    )
    assert yolo.parse_metadata("obj.names", b"a\r\n\r\nc\r\n\r\n").names == {"0": "a", "2": "c"}
    assert yolo.parse_metadata("hyp.yaml", b"lr: 0.1") is None


def coco_file(*annotations, **more):
    images = [{"id": 9, "file_name": "a.jpg", "height": 30, "width": 40}, {"id": 2, "file_name": "b.jpg"}]
    content = {"images": images, "categories": [{"id": 90, "name": "cat"}], "annotations": annotations}
    return json.dumps(content | more).encode()


def test_coco_keeps_attributes_and_fails_bad_annotations_alone(monkeypatch):
    monkeypatch.setattr(coco, "_DECODED_AT_ONCE", 2)
    box = {"image_id": 9, "category_id": 90, "bbox": [1, 2, 10, 4], "segmentation": [[1, 2]]}
    found = coco.parse(
        b"\xef\xbb\xbf"
        + coco_file(
            box
            | {"image_id": "2", "area": 40, "note": 7, "attributes": {"rotation": 90.0, "occluded": True}},
            box | {"bbox": []},
            box
            | {"area": 1.5, "note": "tail", "iscrowd": 1, "segmentation": {"counts": [1], "size": [1, 1]}},
            box | {"image_id": 5},
            box | {"category_id": 1},
        ),
        "f.json",
        0,
    )
    assert [found.drawn(0)[:2], found.drawn(1)[:2]] == [((30, 40), [[1, 2, 11, 6]]), (None, [[4, -1, 8, 9]])]
    assert found.boxes.select(found.attributes).to_pydict() == {
        "input_category_id": [90, 90],
        "input_area": [1.5, 40],
        "input_note": ["tail", "7"],
        "input_iscrowd": [1, None],
        "input_rotation": [None, 90],
        "input_occluded": [None, True],
    }
    assert [(place, fault.split()[1]) for place, fault in found.failed] == [
        ("f.json, annotation 2", "bbox,"),
        ("f.json, annotation 4", "image_id,"),
        ("f.json, annotation 5", "category_id,"),
    ]
    assert coco.parse(coco_file(), "f.json", 0).images["boxes"].to_pylist() == [0, 0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'[{"image_id": 1}]', "not COCO JSON"),
        (coco_file()[:-9], "cannot be read"),
        (coco_file(images=[{"id": 1, "file_name": "a"}, {"id": 1, "file_name": "b"}]), "have the id 1"),
    ],
)
def test_a_bad_coco_file_is_refused(data, message):
    with pytest.raises(BadInput, match=message):
        coco.parse(data, "f.json", 0)


def read_table(tmp_path, text, first_pixel=0, **chosen):
    (tmp_path / "_annotations.csv").write_text(text)
    return table.read(tmp_path / "_annotations.csv", 0, chosen, first_pixel)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("filename,width,height,class,xmin,ymin,xmax,ymax\n\na.jpg,40,20,cat,4,2,12,10", {}),
        ("\na.jpg,4,2,12,10,cat\nb.jpg,,,,,", {}),
        ("Image;Label;X1;Y1;X2;Y2\na.jpg;cat;3,6;2;12;10", {}),
        ("image,label,xmin,ymin,xmax,ymax,width,height\na.jpg,cat,4,2,12,10,8,8", {}),
        ("image,label,xmin,ymin,xmax,ymax\na.jpg,cat,5,3,12,10", {"first_pixel": 1}),
        (
            "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\ncat,4,2,8,8,a.jpg,40,20",
            {},
        ),
        ("image,class,x_center,y_center,width,height\na.jpg,cat,0.2,0.3,0.2,0.4", {}),
        ("ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,0.1,0.3,0.1,0.5", {}),
        ("image,label,species,x,y,w,h\na.jpg,7,cat,4,2,8,8", {"label": "species", "xmin": "x", "ymin": "y"}),
        (
            "image,class,x,y,width,height\na.jpg,cat,8,6,8,8",
            {"x_center": "x", "y_center": "y", "box_width": "width", "box_height": "height"},
        ),
    ],
)
def test_each_form_of_table_gives_the_same_box(tmp_path, text, options):
    found = read_table(tmp_path, text, **options)
    assert found.boxes["class_name"].to_pylist() == ["cat"]
    assert place(found.drawn(0), Size(20, 40), 1, "upright") == [(4, 2, 12, 10)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,class,x,y,w,h\na,cat,1,2,3,4", "box_columns: {x_center: x"),
        ("a.jpg,cat,1,2,3,4\nb.jpg,cat,1,2,3,4", "needs a header"),
        ("image,class,x1,y1,x2,y2,x3,y3,x4,y4\na,cat,1,2,3,4,5,6,7,8", "do not say where"),
        ("image,species,xmin,ymin,xmax,ymax\na,cat,1,2,3,4", "box_columns: {label: COLUMN}"),
        ("image,class,xmin,ymin,xmax,ymax\na,cat,1,,3,4", "line 2: ymin is no coordinate"),
        ("image,class,xmin,ymin,xmax,ymax\na,b\x1b,1,2,3,4", "control character"),
        ("image,class,xmin,ymin,xmax,ymax\na,,1,2,3,4", "line 2: class is empty"),
        (
            "image,class,xmin,ymin,xmax,ymax,width,height\na,b,1,2,3,4,9,9\na,b,1,2,3,4,8,9",
            "line 3: width '8' differs",
        ),
    ],
)
def test_a_table_in_doubt_is_refused(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        read_table(tmp_path, text)


def test_a_table_groups_its_rows_by_image(tmp_path):
    found = read_table(
        tmp_path, "image,class,xmin,ymin,xmax,ymax,tag\n01,a,1,2,3,4,07\n02,,,,,,\n01,b,5,6,7,8,12"
    )
    assert found.images.select(["name", "boxes"]).to_pydict() == {"name": ["01", "02"], "boxes": [2, 0]}
    assert np.array_equal(found.corners, [[1, 2, 3, 4], [5, 6, 7, 8]])
    assert found.boxes["input_tag"].to_pylist() == ["07", "12"]


@pytest.mark.parametrize(
    ("mentions", "expected"),
    [
        ([Mention.of("C:\\old\\val\\1.jpg", "a.json"), Mention.of("/old/train/1", "a.json")], [[1], [0]]),
        ([Mention.of("1.jpg", "a.json", "val"), Mention.of("1.jpg", "a.json")], [[1], [0, 1]]),
        ([Mention.of("train/1.jpg", "a.json"), Mention.of("test/a_jpg.rf.9f.jpg", "a.json")], [[0], []]),
        ([Mention.of("a_jpg.rf.9f", "train.txt")], [[2]]),
        ([mention_of("ds/labels/val/1.txt", ""), mention_of("ds/labels/val/a_jpg.rf.9f.txt", "")], [[1], []]),
    ],
)
def test_folders_tell_images_of_one_name_apart(mentions, expected):
    finder = Finder(
        map(
            File,
            range(3),
            ["ds/images/train/1.jpg", "ds/images/val/1.jpg", "ds/images/train/a_jpg.rf.9f.jpg"],
        )
    )
    assert [[file.row for file in match.files] for match in finder.find(mentions)] == expected
