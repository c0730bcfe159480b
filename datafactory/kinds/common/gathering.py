"""The first step of every dataset: list its sources, download them and hash them."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from datafactory.catalog import columns
from datafactory.catalog.locked import require_same
from datafactory.catalog.reasons import Reason
from datafactory.engine.build import Build, Scope
from datafactory.engine.records import Record
from datafactory.engine.steps import COMPUTED, MOST_SHOWN_ROWS, REUSED, Output, Step, excerpt
from datafactory.errors import DataFactoryError
from datafactory.formatting import some
from datafactory.ingest.archived.indexing import indexing_with
from datafactory.ingest.changes import LISTED, snapshot
from datafactory.ingest.class_file import fixed_classes
from datafactory.ingest.globs import Exclusions
from datafactory.ingest.inputs import require_folders_not_emptied
from datafactory.ingest.listed import Listing
from datafactory.storage.cache import cache_key
from datafactory.storage.layout import SOURCES

Gather = Callable[[Build, pa.Table], tuple[pa.Table, pa.Table]]
_USES = ("sources", "exclude", "labels", "classes", "boxes", "modalities", "folds", "recipe", "mirror")


def gathering_step(
    name: str, description: str, settings: object, list_all: Callable[[], Listing], gather: Gather
) -> Step:
    """Its record has the tables `sources` and `files`, as `datafactory.ingest.gather.gather` gives them."""
    looked_at: list[
        Listing
    ] = []  # Listing a million files takes seconds, so `run` takes over that of `is_current`.

    def is_current(build: Build, record: Record) -> bool:
        if build.locked or record.facts["listing"] is None:
            return False
        with indexing_with(build):
            listing = list_all()
        if (_local_digest(listing.table), listing.notes) == (
            record.facts["listing"],
            record.facts.get("columns"),
        ):
            return True
        looked_at.append(listing)
        return False

    def run(build: Build) -> Output:
        with indexing_with(build):
            listing = looked_at.pop() if looked_at else list_all()
        require_folders_not_emptied(listing, _stored_names(build), build.project.base)
        sources, files = gather(build, listing.table)
        classes = _class_labels(build)
        if build.locked:
            require_same(build.project, build.name, sources, classes=classes[0] if classes else None)
        unmatched = _unmatched(build, listing, sources)
        return Output(
            tables={"sources": sources, "files": files, LISTED: snapshot(listing.table)},
            facts={"listing": _local_digest(listing.table), "columns": listing.notes, "classes": classes},
            local=("files", LISTED, "listing"),
            notes=[f"`exclude` has patterns that match nothing: {some(unmatched, 10)}"] * bool(unmatched)
            + listing.notes,
            shown=({"columns": excerpt(pa.table({"used as": listing.notes}))} if listing.notes else {})
            | _shown(sources),
            has_failures=bool(columns.equals(sources["status"], "failed").any()),
        )

    return Step(
        name,
        description,
        run,
        settings=settings,
        uses=_USES,
        code=_classes_hash,
        is_current=is_current,
        observes=True,
        technology="file",
    )


def failures_of(sources: pa.Table, parts: Sequence[Sequence[str]] = ()) -> pa.Table:
    """The `source` and `reason` of what has failed: whole sources, then `parts`. A source is not listed as both."""
    whole = sources.select(["source", "reason"]).filter(columns.equals(sources["status"], "failed"))
    listed = pa.table([[source for source, _ in parts], [reason for _, reason in parts]], schema=whole.schema)
    return pa.concat_tables(
        [whole.filter(columns.find_values(whole["source"], listed["source"]) < 0), listed]
    )


def work_shown(sources: pa.Table, work: np.ndarray, parts: Sequence[Sequence[str]] = ()) -> dict[str, object]:
    """For the page of a step that works on sources. `parts` are as for `failures_of`."""
    failures, work = (
        failures_of(sources, parts),
        work[~columns.equals(sources["status"][: len(work)], "failed")],
    )
    return {
        "computed": int((work == COMPUTED).sum()),
        "reused": int((work == REUSED).sum()),
        "failed": len(failures),
        "failures": excerpt(failures),
    }


def _class_labels(scope: Scope) -> list[list[str]] | None:
    """The names and codes that `classes` gives. As a fact, they make later steps run again when its file changes."""
    fixed = fixed_classes(scope.project, scope.config)
    return [list(fixed.names), list(fixed.codes)] if fixed else None


def _classes_hash(scope: Scope) -> dict[str, str]:
    """A file that cannot be used has no hash, and is reported when the step runs."""
    if (classes := scope.config.classes) is None:
        return {}
    file = classes if isinstance(classes, str) else "classes"
    try:
        return {file: cache_key(_class_labels(scope)).hex()}
    except (DataFactoryError, OSError):
        return {file: ""}


def _local_digest(listing: pa.Table) -> str | None:
    """None when a listing has URLs or objects, of whose local copies it says nothing."""
    is_local = listing["url"].null_count == listing["etag"].null_count == len(listing)
    return columns.digest(listing) if is_local else None


def _stored_names(build: Build) -> pa.Array:
    """Of the published version."""
    with suppress(OSError, pa.ArrowInvalid):
        table = pq.ParquetFile(build.publisher.folder / SOURCES).read(["source", "status"], use_threads=False)
        return columns.whole(table["source"].filter(pc.equal(table["status"], "stored")))
    return pa.array([], pa.string())


def _unmatched(build: Build, listing: Listing, sources: pa.Table) -> list[str]:
    """The listing has not seen the items of playlists."""
    items = sources["url"].filter(pc.equal(sources["reason_code"], Reason.EXCLUDED)).drop_null().to_pylist()
    return [
        repr(pattern)
        for pattern in listing.unmatched
        if not any(map(Exclusions([pattern], str(build.project.base)).reason_for_url, items))
    ]


def _shown(sources: pa.Table) -> dict[str, object]:
    counts = {
        status: int(columns.equals(sources["status"], status).sum())
        for status in ("stored", "skipped", "failed")
    }
    first = sources[:MOST_SHOWN_ROWS]
    listed = {
        "source": first["source"],
        "bytes": first["bytes"],
        "sha256": pc.utf8_slice_codeunits(columns.to_hex(first["sha256"]), 0, 12),
        "label": first["label"],
        "left out because": first["reason"],
    }
    return {
        "dagster/row_count": counts["stored"],
        "megabytes": round((pc.sum(sources["bytes"]).as_py() or 0) / 1e6, 1),
        "skipped": counts["skipped"],
        "failed": counts["failed"],
        "sources": excerpt(pa.table(listed), len(sources)),
    } | ({"failures": excerpt(failures_of(sources))} if counts["failed"] else {})
