"""The modalities that a dataset takes `from` a video dataset: as inputs to align, and what is published of them."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.config.extraction import WordVectors
from datafactory.config.sequences import SequencesConfig
from datafactory.engine.build import Build
from datafactory.engine.draft import Draft
from datafactory.engine.source import Source
from datafactory.errors import DataFactoryError
from datafactory.formatting import some
from datafactory.kinds.sequences.entries import decode
from datafactory.kinds.sequences.extraction.footage import Footage, Video
from datafactory.kinds.sequences.extraction.rows import Piece, Rows
from datafactory.kinds.sequences.extraction.stages import Extraction, Modality
from datafactory.kinds.sequences.extraction.tracing import FRAMES, write_frames
from datafactory.kinds.sequences.output import SEGMENTS
from datafactory.kinds.sequences.pieces import Pieces
from datafactory.kinds.sequences.segments import Dropped
from datafactory.kinds.sequences.stages import Input, Stored, Tracks
from datafactory.storage.blobs import blob_bytes
from datafactory.storage.parquet import ROWS_AT_ONCE, parquet_rows

WORDS = "words.parquet"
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


class FromVideos:
    """The steps that the builder adds, in its own order: `inputs`, `left_out`, `folds`, `extend`."""

    def __init__(self, build: Build, config: SequencesConfig) -> None:
        self._build, self._config = build, config
        self.footage = Footage(build, config)
        self._modalities: dict[str, Modality] = {}

    def inputs(self, wanted: Callable[[str], bool], files: Mapping[str, Source]) -> dict[str, Input]:
        """Extract the wanted videos. The others are listed too, with no rows, so that each gets its true reason."""
        videos = self.footage.videos
        chosen = [video for video in videos.values() if wanted(video.id)]
        self._modalities = Extraction(self._build, self._config, self.footage, chosen).run(files)
        inputs = {}
        for name, modality in self._modalities.items():
            captions = [
                file for video in videos.values() if isinstance(file := video.captions.get(name), Source)
            ]
            sources = (
                [files[name]] if name in files else [*captions, *(each.source for each in videos.values())]
            )
            stored = {
                key: self._stored(name, video, modality.pieces.get(key, [])) for key, video in videos.items()
            }
            inputs[name] = Input(sources, stored, {"dimension names": modality.dimensions})
        return inputs

    def left_out(self, video_id: str) -> str | None:
        source = self.footage.videos[video_id].source
        if not source.usable:
            return f"the video {'failed' if source.status == 'failed' else 'was skipped'}: {source.reason}"
        lacking = next((name for name, each in self._modalities.items() if video_id not in each.pieces), None)
        return lacking and f"the video is missing from {lacking}"

    def folds(self, tracks: Tracks) -> tuple[dict[str, str], list[str]]:
        """Each aligned video's split and the names of all splits, as the video dataset has published them."""
        name, published = self.footage.dataset, self.footage.published
        if published is None:
            raise DataFactoryError(f"its splits follow {name}, which is not published. Build {name} first.")
        for video in self.footage.usable:
            if video.source.split is None and video.id in tracks.videos:
                del tracks.videos[video.id]
                reason = (
                    f"the video is not in version {published.receipt.version} of {name}, which is out of date"
                )
                tracks.dropped.append(Dropped(video.id, None, None, reason))
        reasons = {each.video_id: each.reason for each in tracks.dropped}
        for video in self.footage.usable:
            if video.id not in tracks.videos:
                video.leave_out(reasons[video.id])
        for note, videos in self.notes().items():
            self._build.tell(f"{self._build.name}: {some(videos)}: {note}.")
        return {video.id: video.source.split or "" for video in self.footage.usable}, list(
            published.receipt.splits
        )

    def notes(self, modality: str | None = None) -> dict[str, list[str]]:
        """The stored videos that each note is about."""
        found = defaultdict(list)
        for video in self.footage.usable:
            for name, note in video.notes.items():
                if modality in (None, name):
                    found[f"{name}: {note}"].append(video.id)
        return found

    def extend(self, draft: Draft, sources: list[Source]) -> Draft:
        """Add the files that trace segments and words, and say which video each source belongs to."""
        assert self.footage.published
        receipt, columns = self.footage.published.receipt, self._source_columns(sources)
        roles = zip(draft.source_columns["used_as"], columns["used_as"], strict=True)
        columns["used_as"] = [as_file or as_video for as_file, as_video in roles]

        def write(folder: Path) -> None:
            draft.write(folder)
            self._write(folder)

        pieces = [each.pieces for each in self._modalities.values()]
        content = (draft.content, receipt.fingerprint, receipt.version, pieces)
        return replace(draft, write=write, content=content, source_columns=columns)

    def _source_columns(self, sources: list[Source]) -> dict[str, Any]:
        uses = {
            id(source): ("video", video) for video in self.footage.videos.values() for source in video.sources
        }
        for video in self.footage.videos.values():
            uses |= {
                id(file): (name, video) for name, file in video.captions.items() if isinstance(file, Source)
            }
        found = [uses.get(id(source), (None, None)) for source in sources]
        notes = [video.notes if video and role == "video" else {} for role, video in found]
        return {
            "used_as": [role for role, _ in found],
            "video_id": pa.array([video and video.id for _, video in found], pa.string()),
            "note": pa.array(["; ".join(map(": ".join, own.items())) or None for own in notes], pa.string()),
        }

    def _write(self, folder: Path) -> None:
        assert self.footage.published
        segments = parquet_rows(folder / SEGMENTS, ["id", "video_id", "start", "end"])
        write_frames(folder / FRAMES, segments, self.footage.videos, self.footage.published)
        if spoken := {name: each for name, each in self._modalities.items() if each.origins}:
            with pq.ParquetWriter(folder / WORDS, _WORDS) as writer:
                tables, rows = [], 0
                for name, video in ((name, video.id) for name in spoken for video in self.footage.usable):
                    tables.append(self._words(name, video))
                    if (rows := rows + len(tables[-1])) >= ROWS_AT_ONCE:
                        writer.write_table(pa.concat_tables(tables))
                        tables, rows = [], 0
                writer.write_table(pa.concat_tables([_WORDS.empty_table(), *tables]))

    def _words(self, name: str, video: str) -> pa.Table:
        modality = self._modalities[name]
        parts = [Rows.load(self._build.blobs.path(piece.blobs[0])) for piece in modality.pieces[video]]
        starts, ends = np.concatenate([part.intervals for part in parts]).T
        count, words = len(starts), [word for part in parts for word in decode(part.features)]
        estimated = np.concatenate([part.estimated for part in parts])
        columns = [[name] * count, [video] * count, range(count), words, starts, ends, estimated]
        return pa.table([*columns, [modality.origins[video]] * count], schema=_WORDS)

    def _stored(self, name: str, video: Video, pieces: list[Piece]) -> Stored:
        settings, filled = self._config.modalities[name], [piece for piece in pieces if piece.rows]
        row_for_row = (
            isinstance(settings, WordVectors) and self._config.words_of(settings) == self._config.pivot
        )
        blobs = [piece.blobs[0] for piece in filled]
        spans = [(piece.start_seconds, piece.end_seconds) for piece in filled]
        return Stored(
            source=video.source,
            path="",
            pieces=Pieces([self._build.blobs.path(blob) for blob in blobs], spans, row_for_row),
            content=f"{blobs} {row_for_row}",
            keys=[video.id],
            typical_bytes=sum(map(blob_bytes, blobs)),
        )
