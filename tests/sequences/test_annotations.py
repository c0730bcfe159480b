"""The other columns of a table of labels, and tables whose headings are unusual."""

import json

import pytest

import datafactory
from datafactory.errors import ConfigError
from datafactory.kinds.sequences.timed_table import read_timed_table
from tests.projects import snapshot
from tests.sequences.project import build, write_inputs

LABELS = """\
video_id,start,end,label,text,id,age
b,0,2,1,"was bad, really",007,41
a,0,3,0,the film was,008,
a,3,3,0,of zero length,009,30
c,0,2,0,a private remark,010,52
a,2.5,4,1,see https://me:private@example.org/a,011,30
"""


def test_each_segment_keeps_the_other_cells_of_its_row(tmp_path):
    (write_inputs(tmp_path) / "labels.csv").write_text(LABELS)
    result = build(tmp_path, classes=["glad", "cross"], exclude=["c"])
    assert result.columns == ["labels.csv: the label is in label. Kept as columns: text, id, age."]
    talks = datafactory.open(tmp_path / "data/talks")
    assert talks.items.select(["id", "text", "input_id", "age"]).to_pydict() == {
        "id": ["a[0]", "a[2]", "b[0]"],
        "text": ["the film was", "see https://example.org/a", "was bad, really"],
        "input_id": ["008", "011", "007"],
        "age": [None, 30, 41],
    }
    assert [talks.classes[talks.read(each)["label"]] for each in ("a[0]", "b[0]")] == ["glad", "cross"]
    assert not any(b"private" in content for content in snapshot(tmp_path / "data").values())
    with pytest.raises(ConfigError, match="does not have the label '1'"):
        build(tmp_path, classes=["glad"])


def test_labels_in_nested_json_under_other_names(tmp_path):
    clips = {"a": [([0, 3], 0.5), ([3, 4], 1)], "b": [([0, 2], -1)]}
    rows = {
        video: {"by": "x", "clips": [{"span": span, "mood": mood} for span, mood in own]}
        for video, own in clips.items()
    }
    (write_inputs(tmp_path) / "moods.json").write_text(json.dumps({"version": 1, "all": rows}))
    labels = {"path": "moods.json", "records": "all", "start": "span[0]", "end": "span[1]", "columns": "mood"}
    assert build(tmp_path, labels=labels).outcome.published
    talks = datafactory.open(tmp_path / "data/talks")
    assert talks.items.select(["end", "by"]).to_pydict() == {"end": [3, 4, 2], "by": ["x"] * 3}
    assert talks.read("b[0]")["label"].tolist() == [-1]


def test_a_mapping_wins_over_a_column_that_has_the_usual_name(tmp_path):
    (path := tmp_path / "pitch.txt").write_text("v 100 1 2 0.5\n")
    header = ["talk", "start", "t0", "t1", "f0"]
    entry = read_timed_table(path, ["f0"], header=header, video_id="talk", start="t0", end="t1")["v"]
    assert (entry.intervals.tolist(), entry.features.tolist()) == ([[1, 2]], [[0.5]])
