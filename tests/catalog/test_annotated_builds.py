"""The user's columns through whole builds: what is published, pinned and shown."""

import datetime
from decimal import Decimal

import mlcroissant
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import datafactory
from datafactory.cli import inspect
from datafactory.errors import DataFactoryError
from datafactory.report.writing import write_card
from tests.images.datasets import fill
from tests.report.reading import page, rows, section, words

CLIPS = """\
path,caption,tags,fps
videos/a.mp4,a walk,park day,30
videos/copy.mp4,a stroll,,30
videos/c.mp4,,day,
"""
MARKUP = "<b>cat</b> | [a](b) https://u:hunter2@example.org/x"
GIVEN = {
    "text": [MARKUP, "a dog", "ünï"],
    "taken on": [datetime.date(2024, 2, day) for day in (27, 28, 29)],
    "taken_on": [datetime.datetime(2024, 2, 29, 12)] * 3,
    "price": [Decimal("1.50"), Decimal("2.25"), Decimal("0.10")],
    "meta": [{"sizes": [1, 2]}, None, {"sizes": []}],
    "words": [["a", "b"], ["c"], ["d"]],
    "motion": ["still", "fast", "slow"],
}


def test_a_changed_caption_is_another_version_and_decodes_nothing(lab, capsys, monkeypatch):
    lab.add("copy.mp4").write_bytes(lab.add("a.mp4").read_bytes())
    lab.add("c.mp4")
    (table := lab.folder / "clips.csv").write_text(CLIPS)
    source = {"table": table.name, "text": "caption", "multi_label": {"column": "tags", "separator": " "}}
    result = lab.configure(sources=[source]).build()
    assert "caption" in " ".join(result.columns)
    walks = datafactory.open(lab.out)
    assert walks.items.select(["text", "input_fps"]).take([0, 2, 4]).to_pydict() == {
        "text": ["a walk", "a stroll", None],
        "input_fps": [30, 30, None],
    }
    assert [each or [] for each in walks.items["labels"].to_pylist()[::2]] == [[0, 1], [], [0]]
    assert (walks.classes, walks.receipt.counts["unlabelled"]) == (["day", "park"], 2)
    assert lab.build(locked=True).outcome.published

    frames = {
        path.stat().st_ino for path in lab.out.glob("train.lance/data/*") if b"JFIF" in path.read_bytes()
    }
    assert len(frames) == 2
    table.write_text(CLIPS.replace("a walk", "a run"))
    with pytest.raises(DataFactoryError, match=r"lock:\n  annotations changed: videos/a\.mp4\nRestore"):
        lab.build(locked=True)
    result = lab.build()
    assert (result.computed, result.outcome.receipt.version) == (0, 2)
    assert {path.stat().st_ino for path in lab.out.glob("train.lance/data/*")} > frames
    monkeypatch.chdir(lab.folder)
    inspect.run("walks", (1, 2))
    assert capsys.readouterr().out.split("\n", 1)[1].split() == ["annotations", "changed", "videos/a.mp4"]

    table.write_text(CLIPS.replace("fps", "rate"))
    with pytest.raises(DataFactoryError, match=r"lock:\n  new column: rate\n  vanished column: fps\nRestore"):
        lab.build(locked=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_type_is_published_and_shown_as_text(lab):
    fill(lab.folder / "in", range(3))
    own = {"path": [f"in/{number}.png" for number in range(3)], "tags": [["cat", "pet"], ["pet"], []]}
    pq.write_table(pa.table(own | GIVEN), lab.folder / "photos.parquet")
    source = {"table": "photos.parquet", "multi_label": "tags"}
    lab.write({"kind": "images", "sources": [source], "sizes": [8], "splits": {"train": 1.0}}).build()
    published = datafactory.open(lab.out).items.select(list(GIVEN))
    assert published.to_pydict() == GIVEN | {"text": [MARKUP.replace("u:hunter2@", ""), "a dog", "ünï"]}
    assert published.schema.types == pa.table(GIVEN).schema.types

    write_card(lab.out, print)
    root = page(lab.out)
    listed = [[cell for cell in row if cell] for row in rows(section(root, "what-came-out"))]
    assert ["1", "pet", "2", "66.7%"] in listed
    assert ["-1", "(no label)", "1", "33.3%"] in listed
    assert ["taken on", "date", "0", "2024-02-27 · 2024-02-28 · 2024-02-29"] in listed
    assert "<b>cat</b> | [a](b) https://example.org/x" in words(section(root, "a-look-inside"))
    assert r"\<b\>cat\</b\> \| \[a\]" in (lab.out / "card.md").read_text()
    assert not any(b"hunter2" in path.read_bytes() for path in lab.out.glob("c[ar]*"))

    first = next(iter(mlcroissant.Dataset(lab.out / "croissant.json").records("samples")))
    assert (first["samples/words"], first["samples/labels"]) == ([b"a", b"b"], [0, 1])
    assert (first["samples/price"], first["samples/taken_on"].day) == (1.5, 27)
