"""Published segments, for the card and `preview`."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from datafactory.dataset import Dataset
from datafactory.formats.segments.reader import flat_cells
from datafactory.formats.segments.schema import Layout, column_types
from datafactory.formatting import some
from datafactory.kinds.sequences.alignment import Coverage
from datafactory.kinds.sequences.audit import read_description
from datafactory.kinds.sequences.extraction import tracing
from datafactory.kinds.sequences.overlap import Overlaps
from datafactory.kinds.sequences.published import DROPPED, SEGMENTS, TIMELINE
from datafactory.kinds.sequences.segments import Rows, Segments
from datafactory.kinds.sequences.timeline import draw_timeline
from datafactory.report.contents import COLUMNS_TITLE, Contents, Details, Item, Origin
from datafactory.report.description import MOST_ROWS, Table
from datafactory.storage.parquet import parquet_rows
from datafactory.storage.receipt import Receipt
from datafactory.storage.tables import open_table

_MOST_LABELS = 7
_DROPPED_TITLE = "Dropped"


class AlignedSegments(Contents):
    """Pictures and labels come from the Lance tables. Without them there is only the stored timeline."""

    UNIT, FILE, CELL, COLUMNS, TYPICAL_ROWS, STILL_SECONDS = "segment", SEGMENTS, (960, 480), 1, 2, 3.0
    LEGEND = "Each lane is a modality. Colour is a value's rank within its dimension, from blue to yellow."

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        self._description = read_description(dataset.path)

    def read(self) -> pa.Table:
        table = self._columns("split", "index", "video_id", "id", "start", "end", "rows")
        columns = dict(zip(table.column_names, table.columns, strict=True))
        columns["source"] = columns.pop("video_id")
        columns["duration"] = pc.subtract(table["end"], table["start"])
        columns["class_name"] = pa.nulls(len(table), pa.string())
        if self._tables and (label := self._description.label):
            labels = pa.concat_tables(each.to_table(["label"]) for each in self._tables.values())["label"]
            if label.text:
                columns["class_name"] = labels if label.width == 1 else pc.list_element(labels, 0)
            else:
                columns |= {name: pc.list_element(labels, n) for n, name in enumerate(self._label_names)}
        return pa.table(columns)

    @cached_property
    def measures(self) -> dict[str, str]:
        return {
            **dict.fromkeys(self._label_names, "The value to be learned."),
            "duration": "The length of a segment in seconds.",
            "rows": f"Rows of {self._description.pivot or 'the labels'} in a segment.",
        }

    @property
    def extremes(self) -> list[str]:
        return ["duration"]

    @property
    def has_pictures(self) -> bool:
        return bool(self._tables)

    def summary(self) -> str:
        pivot = self._description.pivot
        return f"with {some(list(self._description.modalities), 8)} aligned to {pivot or 'the labels'}"

    def schema(self) -> dict[str, str]:
        return self.with_annotations(column_types(self._description))

    def origins(self) -> dict[str, list[Origin]]:
        def track(name: str) -> list[Origin]:
            return [(name, "tracks.cache_key")]

        video, pivot = [("_splits", "videos.video_id")], track(self.receipt.settings["pivot"] or "labels")
        times = track("labels") if self._description.label else pivot
        return {
            **dict.fromkeys(("id, video_id", "segments.id", "segments.video_id"), video),
            **dict.fromkeys(
                ("segment", "start, end", "segments.index", "segments.start", "segments.end"), times
            ),
            **dict.fromkeys(("intervals", "segments.rows"), pivot),
            "label": track("labels"),
            **{
                name + suffix: track(name)
                for name in self._description.modalities
                for suffix in ("", "_mask", "_intervals", "_spans")
            },
        }

    def usage(self) -> str:
        return _usage(self.dataset.published, self.receipt)

    def details(self) -> Details:
        return (
            _details(self.dataset.path, self.receipt) | tracing.details(self.dataset.path) | super().details()
        )

    def figures(self) -> dict[str, object]:
        counts = self.receipt.counts
        return {
            "rows": counts["rows"],
            "videos": counts["videos"],
            "modalities": len(self._description.modalities),
        }

    def tables(self) -> list[Table]:
        return [
            Table(title, header, rows[:MOST_ROWS], f"The first {MOST_ROWS}." if len(rows) > MOST_ROWS else "")
            for title, (header, rows) in self.details().items()
            if title not in (_DROPPED_TITLE, COLUMNS_TITLE)
        ]

    def dropped(self) -> list[tuple[str, str, pa.Table]]:
        table = self.dataset.table(DROPPED)
        codes = "reason_code" if "reason_code" in table.column_names else "reason"  # Release 0.2.0 had none.
        videos, rows = (table.filter(test(table["row"])) for test in (pc.is_null, pc.is_valid))
        numbers = rows["row"].cast(pa.string())
        names = pc.binary_join_element_wise(rows["video_id"], "[", numbers, "] of ", rows["modality"], "")
        # A video may have several rows with one code, such as one for each modality that it lacks.
        videos = pa.table({"name": videos["video_id"], "reason": videos["reason"], "code": videos[codes]})
        videos = videos.group_by(["name", "code"], use_threads=False).aggregate([("reason", "list")])
        return [
            (DROPPED, "video", videos.append_column("reason", pc.binary_join(videos["reason_list"], "; "))),
            (DROPPED, "row", pa.table({"name": names, "reason": rows["reason"], "code": rows[codes]})),
        ]

    def origin(self, item: Item) -> str:
        return f"{item['source']}, {item['start']:.1f}-{item['end']:.1f} s"

    def pictures(self, items: Sequence[Item], frames: int = 1) -> list[list[Image.Image]]:
        rows = (self._tables[item["split"]].take([item["index"]]) for item in items)
        return [[draw_timeline(self._segment(row), self._description)] for row in rows]

    def cover(self) -> Image.Image:
        with Image.open(self.dataset.path / TIMELINE) as picture:
            return picture.copy()

    @cached_property
    def _tables(self) -> dict[str, lance.LanceDataset]:
        return {
            split: open_table(self.dataset.path / name, self.dataset.lance_version(name))
            for split in self.receipt.splits
            if (name := f"{split}.lance") in self.receipt.outputs
        }

    @property
    def _label_names(self) -> list[str]:
        label = self._description.label
        if not (label and self._tables) or label.text:
            return []
        names = label.dimensions[:_MOST_LABELS]
        return [f"label {name if names.count(name) == 1 else n}" for n, name in enumerate(names)]

    def _segment(self, row: pa.Table) -> Segments:
        """A table's row, as it was before it was stored."""
        times = _cells(row["intervals"]).reshape(-1, 2)
        modalities = {}
        for name, layout in self._description.modalities.items():
            own = times if layout.in_step else _cells(row[f"{name}_intervals"]).reshape(-1, 2)
            features, mask = _features(row[name], layout), _cells(row[f"{name}_mask"])
            modalities[name] = Rows(np.array([0, len(own)]), own, features, mask)
        label, number = self._description.label, row["segment"][0].as_py()
        return Segments(
            video_id=row["video_id"][0].as_py(),
            pivot=self._description.pivot or "",
            numbers=None if number is None else np.array([number]),
            intervals=np.array([[row["start"][0].as_py(), row["end"][0].as_py()]]),
            steps=Overlaps(np.array([0, len(times)]), np.arange(len(times)), *times.T),
            modalities=modalities,
            labels=_features(row["label"], label) if label else None,
        )


def _features(column: pa.ChunkedArray, layout: Layout) -> np.ndarray:
    cells = _cells(column)
    return (np.char.encode(cells.astype(str)) if layout.text else cells).reshape(-1, layout.width)


def _cells(column: pa.ChunkedArray) -> np.ndarray:
    return flat_cells(column.combine_chunks())


def _details(folder: Path, receipt: Receipt) -> Details:
    coverage = {name: Coverage(**counts) for name, counts in receipt.counts["coverage"].items()}
    rows = [
        (name, f"{each.share:.1%}", each.pivot_rows - each.covered, each.source_rows, each.non_finite)
        for name, each in coverage.items()
    ]
    tables: Details = {"Coverage": (["sequence", "covered", "gaps", "rows read", "non-finite values"], rows)}
    cases: dict[tuple[str, str], list[str]] = {}
    for video, name, row, reason in parquet_rows(folder / DROPPED, ["video_id", "modality", "row", "reason"]):
        what = "video" if row is None else f"row of {name}"
        cases.setdefault((what, reason), []).append(video if row is None else f"{video}[{row}]")
    if cases:
        dropped = [(what, reason, len(ids), some(ids)) for (what, reason), ids in cases.items()]
        tables[_DROPPED_TITLE] = (["what", "reason", "count", "which"], dropped)
    return tables


def _usage(folder: Path, receipt: Receipt) -> str:
    name = list(receipt.settings["modalities"])[-1]
    if "lance" not in receipt.settings["formats"]:
        return (
            f"from datafactory.sequences import read_csd\nread_csd({str(folder / 'csd' / f'{name}.csd')!r})"
        )
    split = next(split for split, counts in receipt.splits.items() if counts["segments"])
    return (
        "from datafactory.loaders import SequenceDataset  # and collate_sequences, for a DataLoader\n"
        f"segments = SequenceDataset({str(folder / f'{split}.lance')!r})\n"
        f'segments[0]["features"]["{name}"], segments[0]["masks"]["{name}"]  # a row for each step'
    )
