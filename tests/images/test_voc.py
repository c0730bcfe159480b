import pytest

from datafactory.errors import BadInput
from datafactory.kinds.images.voc import parse, place
from datafactory.media.image.geometry import Rect, Size
from tests.images.pictures import voc


def test_decimal_and_reversed_coordinates_are_read():
    annotation = parse(voc("a.jpg", (30, 40), (" cat\n", "20.6", "1e1", "2.4", "5")))
    assert annotation == ("a.jpg", "images", (30, 40), (("cat", (2, 5, 21, 10)),))


def test_a_part_of_a_person_is_not_an_object():
    part = b"<part><name>head</name><bndbox><xmin>7</xmin><ymin>7</ymin></bndbox></part>"
    data = voc("a.jpg", (30, 40), ("person", 1, 2, 3, 4)).replace(b"<object>", b"<object>" + part)
    assert parse(data).boxes == (("person", (1, 2, 3, 4)),)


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
    assert place(rects, Size(30, 40), Size(30, 40), 1, "upright") == [(0, 0, 40, 10), None, None]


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
    assert place([Rect(0, 0, 10, 5)], drawn_on, Size(40, 30), orientation, assume) == [expected]


def test_boxes_drawn_on_another_size_are_refused():
    with pytest.raises(BadInput, match="drawn on 80x60 pixels, but the image has 40x30"):
        place([Rect(0, 0, 10, 5)], Size(60, 80), Size(30, 40), 1, "upright")
