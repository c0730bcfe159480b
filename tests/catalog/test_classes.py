"""The `classes` setting: its files, and the labels that stand for its classes."""

import pyarrow as pa
import pytest

import datafactory
from datafactory.catalog.annotations import with_fixed_classes
from datafactory.catalog.classes import FixedClasses, number_classes
from datafactory.config import load_project
from datafactory.errors import ConfigError, DataFactoryError
from datafactory.ingest.class_file import fixed_classes
from tests.catalog.tables import sources_of
from tests.images.datasets import fill

IMAGES = {"kind": "images", "sources": ["in"], "sizes": [8], "splits": {"train": 1.0}}


def read(lab, name, content):
    (lab.folder / name).write_text(content, newline="")
    project = load_project(lab.configure(classes=name).file)
    return fixed_classes(project, project.datasets["walks"])


@pytest.mark.parametrize(
    ("name", "content", "label"),
    [
        ("names.txt", "\ufeffno\r\nsea lion \r\n\r\n", "1"),
        ("classInd.txt", "2 sea lion\n1 no\n", "2"),
        ("synsets.txt", "n09 no\nn01 sea lion\n", "n01"),
        ("plain.csv", "0,no\n1,sea lion\n", "01"),
        ("map.csv", "index;mid;Display Name\n10;/m/a;sea lion\n9;/m/b;no\n", "10"),
        ("names.csv", "class\nno\nsea lion\n", "Sea_Lion"),
        ("list.json", '["no", "sea lion"]', "sea lion."),
        ("labels.json", '{"sea lion": "1", "no": "0"}', "1"),
        ("config.json", '{"id2label": {"1": "sea lion", "0": "no"}, "layers": 3}', "1"),
        ("data.yaml", "nc: 2\nnames: [no, sea lion]\n", "1"),
    ],
)
def test_files_of_classes(lab, name, content, label):
    fixed = read(lab, name, content)
    assert (fixed.names, fixed.name_of(label)) == (("no", "sea lion"), "sea lion")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "\n", "names no class"),
        ("a.txt", "cat\ndog\ncat\n", "has 'cat' twice"),
        ("a.json", '{"cat": 0, "dog": 0}', "has '0' twice"),
        ("a.json", '[{"name": "cat"}]', "should hold a list of names"),
        ("a.json", "[cat", "cannot be parsed"),
        ("a.csv", "cat\ndog\n", "no column is named name"),
    ],
)
def test_a_file_that_cannot_be_used_is_named(lab, name, content, message):
    with pytest.raises(ConfigError, match=f"classes: .*{name}.*{message}"):
        read(lab, name, content)


def test_numbers_are_not_sorted_as_text():
    assert number_classes(["10", "9", "0"]) == [str(number) for number in range(11)]


def test_where_names_are_numbers_a_label_is_never_a_place_in_the_list():
    fixed = FixedClasses(("1", "2", "3"))
    assert [fixed.name_of(label) for label in "013"] == [None, "1", "3"]


def test_labels_become_names_and_only_those_in_use_must_be_known():
    rows = [("a", "1", "stored"), ("b", None, "stored"), ("c", "cow", "skipped")]
    listing = sources_of(*(dict(zip(("source", "label", "status"), row, strict=True)) for row in rows))
    fixed = FixedClasses(("dog", "cat"))
    named = with_fixed_classes(listing.append_column("labels", pa.array([None, ["Cat", "0"], []])), fixed)
    assert named["label"].to_pylist() == ["cat", None, None]
    assert named["labels"].to_pylist() == [None, ["cat", "dog"], []]
    with pytest.raises(ConfigError, match=r"label '2' of b\. They are numbered from 0 to 1\."):
        with_fixed_classes(listing.append_column("labels", pa.array([None, ["2"], []])), fixed)


def test_classes_win_over_earlier_numbers_and_their_file_is_pinned(lab):
    fill(lab.folder / "in/cat", [1])
    fill(lab.folder / "in/dog", [2])
    lab.write(IMAGES).build()
    (file := lab.folder / "classes.txt").write_text("dog\nbird\ncat\n")
    with lab.write(IMAGES | {"classes": file.name}).session(workers=1) as session:
        session.listeners.append((told := []).append)
        session.build("walks")
    assert session.results["walks"].computed == 0
    assert any("0 was 'cat' and is 'dog'" in str(each) for each in told)
    assert datafactory.open(lab.out).items["label"].to_pylist() == [2, 0]

    file.write_text("cat\ndog\n")
    with pytest.raises(DataFactoryError, match="classes: dog, bird, cat are pinned"):
        lab.build(locked=True)
    assert lab.build().outcome.receipt.classes == ["cat", "dog"]
    file.write_text("cat\ndogs\n")
    with pytest.raises(ConfigError, match=r"'dog' of in/dog/2\.png\. Did you mean 'dogs'"):
        lab.build()
