"""Write a dataset's files from its tracks, holding one video in memory at a time."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.catalog.annotations import annotations_at, with_annotations
from datafactory.catalog.columns import find_values
from datafactory.catalog.splits import is_training
from datafactory.config.extraction import Words
from datafactory.engine.build import Build
from datafactory.engine.records import Record
from datafactory.errors import DataFactoryError
from datafactory.formats.csd.entries import decode
from datafactory.formats.csd.file import CsdWriter
from datafactory.formats.segments.schema import Description
from datafactory.formats.segments.write import write, write_rows
from datafactory.kinds.sequences.alignment import Aligner, Report
from datafactory.kinds.sequences.extraction.footage import published_videos, version_identity, video_rows
from datafactory.kinds.sequences.extraction.pieces import Rows
from datafactory.kinds.sequences.extraction.tracing import FRAMES, WORDS, write_frames
from datafactory.kinds.sequences.modalities import Modality, aligner_of, read_pieces
from datafactory.kinds.sequences.published import DESCRIPTION, DROPPED, SEGMENTS, TIMELINE
from datafactory.kinds.sequences.segments import LABELS, Segments
from datafactory.kinds.sequences.selection import dropped_table, read_dropped
from datafactory.kinds.sequences.statistics import RunningStatistics
from datafactory.kinds.sequences.timeline import draw_timeline
from datafactory.storage.blobs import blob_sha256
from datafactory.storage.parquet import ROWS_AT_ONCE, parquet_rows
from datafactory.storage.receipt import Receipt

_SEGMENTS = pa.schema(
    {
        "split": pa.string(),
        "index": pa.int64(),
        "id": pa.string(),
        "video_id": pa.string(),
        "start": pa.float64(),
        "end": pa.float64(),
        "rows": pa.int32(),
    }
)
_WORDS = pa.schema(
    {
        "modality": pa.string(),
        "video_id": pa.string(),
        "row": pa.int32(),
        "word": pa.string(),
        "start": pa.float64(),
        "end": pa.float64(),
        "estimated": pa.bool_(),
        "origin": pa.string(),
    }
)


def write_version(build: Build, folder: Path, receipt: Receipt, selected: Record, *later: Record) -> pa.Table:
    """`later` are the records of the modalities and the labels, and last that of the splits."""
    *records, decided = later
    aligner, by_name = aligner_of(build), {record.facts["name"]: record for record in records}
    modalities = {name: Modality.read(by_name[name]) for name in aligner.rules}
    writer = _SegmentWriter(build, aligner, modalities, decided)
    writer.write(folder)
    pq.write_table(_annotated(writer.segments(), selected), folder / SEGMENTS, ROWS_AT_ONCE)
    receipt.counts, receipt.splits = writer.counts, writer.splits
    if videos := build.config.upstream:
        published = published_videos(build)
        if published is None or version_identity(published) != decided.facts["upstream"]:
            raise DataFactoryError(f"{videos} was published again meanwhile. Build {build.name} again.")
        footage = {row["video_id"]: (row["sha256"], row["index"]) for row in selected["footage"].to_pylist()}
        segments = parquet_rows(folder / SEGMENTS, ["id", "video_id", "start", "end"])
        write_frames(folder / FRAMES, segments, footage, published)
        kept = set(decided["videos"]["video_id"].to_pylist())
        stored = [video for video in video_rows(selected["sources"]) if video in kept]
        _write_words(build, folder / WORDS, {name: by_name[name] for name in build.config.extracted}, stored)
    return decided["sources"]


def _annotated(segments: pa.Table, selected: Record) -> pa.Table:
    if "annotations" not in selected:
        return segments
    given = selected["annotations"]
    rows = find_values(segments["id"], given["id"])  # A file of labels may lack the columns of another.
    return with_annotations(segments, annotations_at(given, pa.array(rows, mask=rows < 0)), ())


def _write_words(build: Build, path: Path, records: Mapping[str, Record], videos: list[str]) -> None:
    if not (spoken := [name for name in records if isinstance(build.config.modalities[name], Words)]):
        return
    with pq.ParquetWriter(path, _WORDS) as writer:
        tables, rows = [], 0
        for name in spoken:
            pieces, origins = read_pieces(records[name]), records[name].facts["origins"]
            for video in videos:
                parts = [Rows.load(build.blobs.path(piece.blobs[0])) for piece in pieces[video]]
                starts, ends = np.concatenate([part.intervals for part in parts]).T
                count, words = len(starts), [word for part in parts for word in decode(part.features)]
                estimated = np.concatenate([part.estimated for part in parts])
                columns = [[name] * count, [video] * count, range(count), words, starts, ends, estimated]
                tables.append(pa.table([*columns, [origins[video]] * count], schema=_WORDS))
                if (rows := rows + count) >= ROWS_AT_ONCE:
                    writer.write_table(pa.concat_tables(tables))
                    tables, rows = [], 0
        writer.write_table(pa.concat_tables([_WORDS.empty_table(), *tables]))


class _SegmentWriter:
    """`write` fills in `counts` and `splits`."""

    def __init__(
        self, build: Build, aligner: Aligner, inputs: Mapping[str, Modality], decided: Record
    ) -> None:
        self._build, self._aligner, self._inputs, self._formats = build, aligner, inputs, build.config.formats
        self._folds: dict[str, list[str]] = {name: [] for name in decided.facts["splits"]}
        split_of = dict(zip(*decided["videos"].to_pydict().values(), strict=True))
        for video, split in split_of.items():
            self._folds[split].append(video)
        self.counts: dict[str, Any] = {}
        self.splits = {name: {"videos": 0, "segments": 0, "rows": 0} for name in self._folds}
        self._report, self._layouts = Report(dropped=read_dropped(decided)), {}
        for name, each in inputs.items():
            facts = [each.tracks[video].facts for video in split_of]
            self._layouts[name] = aligner.layout(name, facts, each.metadata)
            self._report.add_sources(name, facts)
        modalities = {name: layout for name, layout in self._layouts.items() if name != LABELS}
        self._description = Description(
            pivot=aligner.pivot,
            modalities=modalities,
            label=self._layouts.get(LABELS),
            classes=decided.facts["classes"],
        )
        shares = build.project.datasets[build.config.upstream or build.name].splits
        filled = [name for name, videos in self._folds.items() if videos]
        training = ["train"] if "train" in filled else [each for each in filled if is_training(each, shares)]
        # With nothing to train on, words still need ids, but no mean may be taken from held-out data.
        self._counted = training or filled
        self._statistics = RunningStatistics(
            {name: each for name, each in modalities.items() if training or each.text}
        )
        self._listed: list[tuple[Any, ...]] = []
        self._example: Segments | None = None

    def write(self, folder: Path) -> None:
        drafts, schema = {}, self._description.schema().remove_metadata()
        with ExitStack() as stack:
            writers = {}
            for name, layout in self._layouts.items() if "csd" in self._formats else ():
                (folder / "csd").mkdir(exist_ok=True)
                metadata = layout.metadata(name, self._inputs[name].metadata)
                writers[name] = stack.enter_context(
                    closing(CsdWriter(folder / "csd" / f"{name}.csd", metadata))
                )
            for fold in self._folds:
                videos = self._cut(fold, writers)
                if "lance" in self._formats:
                    drafts[fold] = self._build.blobs.draft(".lance")
                    write_rows(drafts[fold], map(Segments.columns, videos), schema)
                else:
                    deque(videos, maxlen=0)

        is_counted = any(self.splits[fold]["segments"] for fold in self._counted)
        statistics = self._statistics.result() if is_counted else None
        description = msgspec.structs.replace(self._description, statistics=statistics)
        for fold, draft in drafts.items():
            if count := self.splits[fold]["segments"]:
                name = write(table := folder / f"{fold}.lance", draft, count, description.schema())
                self._build.linked_sha256[str(table / "data" / name)] = blob_sha256(name)
        (folder / DESCRIPTION).write_bytes(msgspec.json.encode(description))
        dropped = sorted(self._report.dropped, key=lambda each: each.video_id)
        pq.write_table(dropped_table(dropped), folder / DROPPED)
        if self._example:
            draw_timeline(self._example, description).save(folder / TIMELINE, compress_level=1)
        self._count()

    def segments(self) -> pa.Table:
        """A row for each segment that was written."""
        return pa.table(list(zip(*self._listed, strict=True)) or [()] * len(_SEGMENTS), schema=_SEGMENTS)

    def _cut(self, fold: str, writers: dict[str, CsdWriter]) -> Iterator[Segments]:
        """A fold's videos, each counted and exported as it goes by."""
        aligner, layouts, counts = self._aligner, self._layouts, self.splits[fold]
        for video in self._folds[fold]:
            tracks = {name: each.tracks[video].load(self._build.blobs) for name, each in self._inputs.items()}
            keys = {name: each.keys[video] for name, each in self._inputs.items()}
            segments, dropped = aligner.segments(video, tracks, keys, layouts, whole=True)
            self._report.add_segments(segments, dropped)
            if not len(segments.intervals):
                continue
            if writers:
                exported = (
                    segments if LABELS in layouts else aligner.segments(video, tracks, keys, layouts)[0]
                )
                for name, writer in writers.items():
                    for key, entry in exported.for_export(name, layouts[name].shape):
                        writer.add(key, entry)
            if fold in self._counted:
                self._statistics.add(segments)
            listed = zip(
                segments.ids, segments.intervals.tolist(), segments.steps.counts.tolist(), strict=True
            )
            for index, (key, span, rows) in enumerate(listed, counts["segments"]):
                self._listed.append((fold, index, key, video, *span, rows))
            counts["videos"] += 1
            counts["segments"] += len(segments.intervals)
            counts["rows"] += len(segments.steps.rows)
            self._example = self._example or segments
            yield segments

    def _count(self) -> None:
        dropped, coverage = self._report.dropped, self._report.coverage
        for unit in ("videos", "segments", "rows"):
            self.counts[unit] = sum(counts[unit] for counts in self.splits.values())
        self.counts |= {
            "unlabelled": 0 if LABELS in self._layouts else self.counts["segments"],
            "dropped_videos": len({each.video_id for each in dropped if each.row is None}),
            "dropped_rows": sum(each.row is not None for each in dropped),
            "non_finite": sum(each.non_finite for each in coverage.values()),
            "coverage": {name: asdict(each) for name, each in coverage.items()},
        }
        name = self._build.name
        if dropped and self.counts["segments"]:
            reasons = Counter(
                each.reason.partition(":")[0]
                if each.row is None
                else f"a row of {each.modality}: {each.reason}"
                for each in dropped
            )
            summary = "; ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common(5))
            self._build.tell(f"{name}: left out, as {DROPPED} lists: {summary}.")
        for fold, counts in self.splits.items():
            if self.counts["segments"] and not counts["segments"]:
                self._build.tell(f"{name}: the split '{fold}' has no segments, so it has no table.")
