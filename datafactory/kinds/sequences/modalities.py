"""The step of one modality, or of the labels: a cached track for each video, on the pivot's rows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from datafactory.catalog.columns import equals, to_hex
from datafactory.catalog.reasons import Reason
from datafactory.config.extraction import Custom, WordVectors
from datafactory.config.sequences import REDUCERS, SequencesConfig
from datafactory.engine.build import NOT_COMPUTED, Build, Scope
from datafactory.engine.functions import UserFunction, code_hash
from datafactory.engine.records import Record
from datafactory.engine.stages import Failure, SourceFile, Stage, WorkItem
from datafactory.engine.steps import Output, excerpt
from datafactory.ingest.hashing import source_files
from datafactory.kinds.sequences import tasks
from datafactory.kinds.sequences.alignment import Aligner, make_aligner
from datafactory.kinds.sequences.collapse import Reducer
from datafactory.kinds.sequences.extraction.footage import read_videos
from datafactory.kinds.sequences.extraction.models.pretrained import find_model
from datafactory.kinds.sequences.extraction.pieces import Piece, Pieces
from datafactory.kinds.sequences.extraction.stages import Extraction, LeftOut, VideoPieces, count_work
from datafactory.kinds.sequences.files import role_rows
from datafactory.kinds.sequences.layout import odd_videos
from datafactory.kinds.sequences.segments import LABELS
from datafactory.kinds.sequences.selection import BYTES_PER_SECOND
from datafactory.kinds.sequences.tasks import StoredTrack, TrackTask
from datafactory.kinds.sequences.tracks import Rule
from datafactory.storage.blobs import blob_bytes
from datafactory.storage.cache import KEY_BYTES

_VERSION = ("sequence track", tasks.TRACK_VERSION)
_OWN_ROWS = Stage(
    "Reading videos", tasks.make_tracks, StoredTrack, "videos", (0.1, 2), _VERSION, preparatory=True
)
_ALIGN = Stage("Aligning", tasks.make_tracks, StoredTrack, "tracks", (0.1, 2), _VERSION)

_TRACKS = pa.schema(
    {"video_id": pa.string(), "keys": pa.list_(pa.string()), "cache_key": pa.binary(KEY_BYTES)}
)
_FAULTS = pa.schema(
    {"video_id": pa.string(), "source_row": pa.int64(), "reason_code": pa.string(), "reason": pa.string()}
)
_LEFT_OUT = pa.schema({"source_row": pa.int64()} | dict.fromkeys(LeftOut._fields, pa.string()))
_PIECES = pa.schema({"video_id": pa.string(), "piece": pa.binary()})


@dataclass(frozen=True)
class Modality:
    """What the step has stored. `keys` are each video's entries in its file."""

    tracks: dict[str, StoredTrack]
    keys: dict[str, list[str]]
    metadata: dict[str, Any]

    @classmethod
    def read(cls, record: Record) -> "Modality":
        keys = dict(zip(*record["tracks"].select(["video_id", "keys"]).to_pydict().values(), strict=True))
        metadata = msgspec.msgpack.decode(record["metadata"][0][0].as_py())
        return cls(read_tracks(record), keys, metadata)


@dataclass(frozen=True)
class _Input:
    """One video's rows: under `keys` in the .csd file at `path`, or in `pieces`. `content` identifies them."""

    video_id: str
    source_row: int
    file: SourceFile
    content: str
    typical_bytes: int
    keys: list[str]
    path: str = ""
    pieces: Pieces | None = None


def read_tracks(record: Record) -> dict[str, StoredTrack]:
    tracks = map(msgspec.msgpack.Decoder(StoredTrack).decode, record["places"]["track"].to_pylist())
    return dict(zip(record["tracks"]["video_id"].to_pylist(), tracks, strict=True))


def read_pieces(record: Record) -> VideoPieces:
    pieces, decode = defaultdict(list), msgspec.msgpack.Decoder(Piece).decode
    for row in record["pieces"].to_pylist():
        pieces[row["video_id"]].append(decode(row["piece"]))
    return dict(pieces)


def aligner_of(build: Build, only: str | None = None) -> Aligner:
    """With `only`, no other modality's functions are loaded, and just that one's rule holds."""
    config = build.config
    collapse = {name: _reducers(build, name) for name in config.modalities if only in (None, name)}
    labelled = config.labels is not None
    return make_aligner(
        config.modalities, config.pivot, labelled, collapse, config.non_finite, config.tolerance_seconds
    )


def function_hashes(name: str, scope: Scope) -> dict[str, str]:
    """Of the user's functions that extract or collapse this modality."""
    references = [each for each in _reducer_names(scope.config, name) if each not in REDUCERS]
    if isinstance(settings := scope.config.modalities.get(name), Custom):
        references.append(settings.extract)
    return {each: code_hash(each, scope.project.base) for each in references}


def models_are_unchanged(scope: Scope, record: Record) -> bool:
    """Models are no part of `Step.code`, since one that no video needs must not be looked for."""
    return all(
        (model := find_model(name, scope.project.path(name), download=False)) and model.content == content
        for name, content in record.facts["models"].items()
    )


def align_modality(name: str, build: Build, gathered: Record, selected: Record, *earlier: Record) -> Output:
    """`earlier` has the record of the pivot, unless this is the pivot, and for word vectors that of their words.

    `tracks` has a row for each video that is aligned, `faults` for each that cannot be, and `left_out` for each
    source that extraction skips or fails.
    """
    config, sources, files = build.config, selected["sources"], gathered["files"]
    aligner, before = aligner_of(build, only=name), {record.facts["name"]: record for record in earlier}
    pivots = read_tracks(before[aligner.reference]) if name != aligner.reference else {}
    wanted = set(selected["videos"]["video_id"].to_pylist() if name == aligner.reference else pivots)

    videos = read_videos(selected["footage"], sources, files) if name in config.extracted else []
    extraction = Extraction(build, sources, files, [video for video in videos if video.id in wanted])
    pieces: VideoPieces = {}
    if name in config.extracted:
        words = before.get(words_name(config, name) or "")
        pieces, dimensions = extraction.run(name, read_pieces(words) if words else None)
        metadata, row_for_row = (
            msgspec.msgpack.encode({"dimension names": dimensions}),
            _is_row_for_row(config, name),
        )
        inputs = [
            _from_pieces(build, video.id, video.rows[0], video.file, pieces[video.id], row_for_row)
            for video in videos
            if video.id in pieces
        ]
    else:
        metadata = selected["metadata"][name][0].as_py()
        inputs = [each for each in _from_files(build, name, selected, files) if each.video_id in wanted]

    stage = _OWN_ROWS if name in (aligner.reference, LABELS) else _ALIGN
    items = [_item(build, each, aligner.rules[name], pivots.get(each.video_id)) for each in inputs]
    results = build.compute(stage, items)
    count_work(extraction.work, [each.source_row for each in inputs], results)
    found = {each.video_id: result for each, result in zip(inputs, results, strict=True)}
    odd = odd_videos({video: each.facts for video, each in found.items() if isinstance(each, StoredTrack)})
    found |= {video: Failure(fault) for video, fault in odd.items()}
    aligned = [at for at, each in enumerate(found.values()) if isinstance(each, StoredTrack)]
    tracks = [found[inputs[at].video_id] for at in aligned]
    faults = [
        (each.video_id, each.source_row, fault.code or Reason.BAD_ROWS, fault.reason)
        for each, fault in zip(inputs, found.values(), strict=True)
        if isinstance(fault, Failure) and fault is not NOT_COMPUTED
    ]
    extracted = [(video, piece) for video, own in pieces.items() for piece in own]
    tables = {
        "tracks": _table([(inputs[at].video_id, inputs[at].keys, items[at].key) for at in aligned], _TRACKS),
        "places": pa.table({"track": pa.array([results.encoded[at] for at in aligned], pa.binary())}),
        "metadata": pa.table({"metadata": [metadata]}),
        "faults": _table(faults, _FAULTS),
        "left_out": _table([(row, *each) for row, each in extraction.left_out.items()], _LEFT_OUT),
        "pieces": _table([(video, msgspec.msgpack.encode(piece)) for video, piece in extracted], _PIECES),
    }
    shown = _shown(name, sources, tracks, tables, extraction.notes)
    return Output(
        tables=tables,
        facts={
            "name": name,
            "functions": function_hashes(name, build),
            "models": extraction.models,
            "origins": extraction.origins,
            "notes": extraction.notes,
        },
        local=("places",),  # Which tracks share a file depends on how the work was batched.
        blobs={blob for each in (*tracks, *(piece for _, piece in extracted)) for blob in each.blobs},
        shown=shown,
        work=extraction.work,
        has_failures="failures" in shown,
    )


def words_name(config: SequencesConfig, name: str) -> str | None:
    """If this modality is word vectors, the one that has their words."""
    settings = config.modalities.get(name)
    return config.words_of(settings) if isinstance(settings, WordVectors) else None


def _is_row_for_row(config: SequencesConfig, name: str) -> bool:
    return config.pivot is not None and words_name(config, name) == config.pivot


def _reducers(build: Build, name: str) -> list[Reducer]:
    return [
        each if each in REDUCERS else UserFunction.find(each, build.project.base, "collapse")
        for each in _reducer_names(build.config, name)
    ]


def _reducer_names(config: SequencesConfig, name: str) -> Sequence[str]:
    return () if name in (LABELS, config.pivot) else config.reducers(name)


def _from_files(build: Build, name: str, selected: Record, files: pa.Table) -> Iterator[_Input]:
    entries, sha256 = selected["entries"], selected["sources"]["sha256"]
    entries = entries.filter(equals(entries["modality"], name))
    rows = np.unique(entries["source_row"].to_numpy())
    by_row = dict(zip(rows.tolist(), source_files(files, rows, sha256), strict=True))
    for entry in entries.to_pylist():
        file, copy = by_row[entry["source_row"]], entry["copy"]
        content, path = (
            (copy, str(build.blobs.path(copy))) if copy else ((file.sha256 or b"").hex(), file.path)
        )
        yield _Input(
            entry["video_id"], entry["source_row"], file, content, entry["typical_bytes"], entry["keys"], path
        )


def _from_pieces(
    build: Build, video: str, row: int, file: SourceFile, pieces: list[Piece], row_for_row: bool
) -> _Input:
    filled = [piece for piece in pieces if piece.rows]
    blobs, spans = (
        [piece.blobs[0] for piece in filled],
        [(each.start_seconds, each.end_seconds) for each in filled],
    )
    rows = Pieces([build.blobs.path(blob) for blob in blobs], spans, row_for_row)
    return _Input(
        video, row, file, f"{blobs} {row_for_row}", sum(map(blob_bytes, blobs)), [video], pieces=rows
    )


def _item(build: Build, rows: _Input, rule: Rule, pivot: StoredTrack | None) -> WorkItem:
    """The key holds the pivot's times, and nothing of the labels unless they are the pivot."""
    times, place = (
        (pivot.intervals_sha256, pivot.place(build.blobs)) if pivot and rule.reducers else (None, None)
    )
    return WorkItem(
        key=_ALIGN.key(rows.content, rows.video_id, repr(rule), times),
        payload=TrackTask(rows.path, rows.video_id, rows.keys, rule, place, rows.pieces),
        seconds=0.002 + rows.typical_bytes / BYTES_PER_SECOND,
        file=rows.file,
        disk_bytes=1000 + 3 * rows.typical_bytes,
    )


def _table(rows: list[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)) or [()] * len(schema), schema=schema)


def _shown(
    name: str,
    sources: pa.Table,
    tracks: list[StoredTrack],
    tables: Mapping[str, pa.Table],
    notes: Mapping[str, str],
) -> dict[str, Any]:
    facts, left_out = [track.facts for track in tracks], tables["left_out"]
    own = sources.take(role_rows(sources, name))
    files = {"source": own["source"], "bytes": own["bytes"], "sha256": to_hex(own["sha256"])}

    def named(rows: pa.Table) -> pa.Table:
        return pa.table({"source": sources["source"].take(rows["source_row"]), "reason": rows["reason"]})

    is_failed = equals(left_out["status"], "failed")
    failures = pa.concat_tables([named(left_out.filter(is_failed)), named(tables["faults"])])
    lists = {
        "sources": pa.table(files),
        "left out": named(left_out.filter(~is_failed)),
        "notes": pa.table({"video": list(notes), "note": list(notes.values())}),
        "failures": failures,
    }
    return {
        "dagster/row_count": sum(each.rows for each in facts),
        "videos": len(facts),
        "coverage (%)": round(
            100 * sum(each.covered for each in facts) / (sum(each.length for each in facts) or 1), 2
        ),
        "non-finite values": sum(each.non_finite for each in facts),
    } | {title: excerpt(table) for title, table in lists.items() if len(table)}
