"""Write a dataset's files from its tracks, holding one video in memory at a time."""

from collections import Counter, deque
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.engine.build import Build
from datafactory.kinds.sequences import lance_table
from datafactory.kinds.sequences.arrow import Description
from datafactory.kinds.sequences.csd import CsdWriter
from datafactory.kinds.sequences.plan import Plan
from datafactory.kinds.sequences.report import Report
from datafactory.kinds.sequences.segments import LABELS, Segments
from datafactory.kinds.sequences.stages import Input, Tracks
from datafactory.kinds.sequences.statistics import TRAINING_FOLD, Tally
from datafactory.kinds.sequences.timeline import draw_timeline
from datafactory.storage.blobs import blob_sha256

DESCRIPTION, SEGMENTS, DROPPED, TIMELINE = (
    "sequences.json",
    "segments.parquet",
    "dropped.parquet",
    "timeline.png",
)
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
_DROPPED = pa.schema(
    {"video_id": pa.string(), "modality": pa.string(), "row": pa.int32(), "reason": pa.string()}
)


class Output:
    """`write` fills in `counts` and `splits`."""

    def __init__(
        self,
        build: Build,
        plan: Plan,
        inputs: dict[str, Input],
        tracks: Tracks,
        folds: dict[str, list[str]],
        classes: list[str],
        formats: Collection[str],
    ) -> None:
        self._build, self._plan, self._inputs, self._tracks = build, plan, inputs, tracks
        self._folds, self._formats = folds, formats
        self.counts: dict[str, Any] = {}
        self.splits = {name: {"videos": 0, "segments": 0, "rows": 0} for name in folds}
        self._report, self._layouts = Report(dropped=list(tracks.dropped)), {}
        for name, each in inputs.items():
            facts = [own[name].facts for own in tracks.videos.values()]
            self._layouts[name] = plan.layout(name, facts, each.metadata)
            self._report.add_sources(name, facts)
        modalities = {name: layout for name, layout in self._layouts.items() if name != LABELS}
        self._description = Description(
            pivot=plan.pivot, modalities=modalities, label=self._layouts.get(LABELS), classes=classes
        )
        self._tally = Tally(modalities)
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
                    lance_table.write_rows(drafts[fold], videos, schema)
                else:
                    deque(videos, maxlen=0)

        trained = self.splits.get(TRAINING_FOLD, {}).get("segments")
        description = msgspec.structs.replace(
            self._description, statistics=self._tally.result() if trained else None
        )
        for fold, draft in drafts.items():
            if count := self.splits[fold]["segments"]:
                name = lance_table.commit(
                    table := folder / f"{fold}.lance", draft, count, description.schema()
                )
                self._build.linked_sha256[str(table / "data" / name)] = blob_sha256(name)
        (folder / DESCRIPTION).write_bytes(msgspec.json.encode(description))
        rows = [dict(zip(_SEGMENTS.names, row, strict=True)) for row in self._listed]
        pq.write_table(pa.Table.from_pylist(rows, _SEGMENTS), folder / SEGMENTS)
        dropped = sorted(self._report.dropped, key=lambda each: each.video_id)
        pq.write_table(pa.Table.from_pylist(list(map(vars, dropped)), _DROPPED), folder / DROPPED)
        if self._example:
            draw_timeline(self._example, description).save(folder / TIMELINE, compress_level=1)
        self._count()

    def _cut(self, fold: str, writers: dict[str, CsdWriter]) -> Iterator[Segments]:
        """A fold's videos, each counted and exported as it goes by."""
        plan, layouts, counts = self._plan, self._layouts, self.splits[fold]
        for video in self._folds[fold]:
            tracks = {name: each.load(self._build.blobs) for name, each in self._tracks.videos[video].items()}
            keys = {name: each.videos[video].keys for name, each in self._inputs.items()}
            segments, dropped = plan.segments(video, tracks, keys, layouts, whole=True)
            self._report.add_segments(segments, dropped)
            if not len(segments.intervals):
                continue
            if writers:
                exported = segments if LABELS in layouts else plan.segments(video, tracks, keys, layouts)[0]
                for name, writer in writers.items():
                    for key, entry in exported.for_export(name, layouts[name].shape):
                        writer.add(key, entry)
            if fold == TRAINING_FOLD:
                self._tally.add(segments)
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
