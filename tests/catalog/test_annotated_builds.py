"""Annotations through whole builds."""

import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import datafactory
from datafactory.ingest.listed import Listing
from tests.images.datasets import fill

IMAGES = {"kind": "images", "sources": ["in"], "sizes": [8], "splits": {"train": 1.0}}


@pytest.fixture
def annotate(monkeypatch):
    from datafactory.kinds.images import steps as images
    from datafactory.kinds.video import steps as video

    given = {}
    for module in (images, video):

        def listing(project, name, plain=module.listing):
            table = plain(project, name).table
            for key, values in given.items():
                table = table.append_column(key, pa.array(values))
            return Listing(table)

        monkeypatch.setattr(module, "listing", listing)
    return given


def test_video(lab, annotate):
    a = lab.add("a.mp4")
    lab.add("c.mp4")
    (a.parent / "b.mp4").write_bytes(a.read_bytes())
    annotate.update(
        input_text=["x", "y", None], labels=[["p", "q"], [], None], input_fps=[Decimal("1.5")] * 3
    )
    assert lab.build().outcome.published
    items = datafactory.open(lab.out).items
    assert items["text"].to_pylist() == ["x", "x", "y", "y", None, None]
    assert items["labels"].to_pylist()[::2] == [[0, 1], [], None]
    assert len(lab.table()) == 48
    annotate["input_text"][0] = "z"
    result = lab.build()
    assert (result.computed, result.outcome.receipt.version) == (0, 2)


def test_images(lab, annotate):
    fill(lab.folder / "in", range(3))
    annotate.update(input_day=[datetime.date(2020, 1, 1)] * 3, input_s=[{"a": [1]}] * 3, labels=[["p"]] * 3)
    assert lab.write(IMAGES).build().outcome.published
    assert pq.read_table(lab.out / "samples.parquet")["s"].to_pylist() == [{"a": [1]}] * 3
