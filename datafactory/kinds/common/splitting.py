"""The step before publishing, which decides what is stored and in which split."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from datafactory.catalog import columns
from datafactory.catalog.columns import Column, Rows, find_keys, find_values, prefixes
from datafactory.catalog.curate import curate
from datafactory.catalog.duplicates import recordings, search
from datafactory.catalog.history import history_digests, read_history
from datafactory.catalog.ledger import Ledger
from datafactory.catalog.placement import NO_LINKS
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import is_stored, names
from datafactory.config.curation import CuratedConfig
from datafactory.engine.build import Build, Scope
from datafactory.engine.records import Record
from datafactory.engine.steps import Output, Step, excerpt
from datafactory.formatting import some
from datafactory.ingest.class_file import fixed_classes
from datafactory.storage.layout import FILTERED

_VERSION = 2


def history_facts(build: Build, ledger: Ledger) -> dict[str, Any]:
    """Facts for the record of a step that read the dataset's history and made `ledger`. `history` is local."""
    before = history_digests(build.project, build.name, build.locked)
    return {"classes": ledger.classes, "ledger": ledger.digest(build.config), "history": before}


def _history_is_unchanged(scope: Scope, record: Record) -> bool:
    """Whether the history is still what the step read, or is what it made of that."""
    now = history_digests(scope.project, scope.name, scope.locked)
    return now in (record.facts["history"], [record.facts["ledger"]])


READS_HISTORY = {"the splits or classes in the lock file or the published ledger": _history_is_unchanged}
"""`Step.reads` for a step that has `history_facts`."""


def curating_step(
    config: CuratedConfig,
    decoded: str,
    find_links: Callable[[Build, Record], Rows],
    hashes: Callable[[Record], Column],
    places: Sequence[str],
    count: Callable[[pa.Table, np.ndarray], dict[str, int]],
) -> Step:
    """For kinds that hold pictures. The step `decoded` has the tables `sources` and `items`, and the fact `noun`.

    `find_links` gives near-duplicates and `hashes` perceptual hashes, as `curate` takes them. `places` are the
    columns that tell an item from the others of its source. `count` gives the counts for some rows of `items`.
    """

    def run(build: Build, record: Record) -> Output:
        links = NO_LINKS if config.duplicates == "ignore" else find_links(build, record)
        sources, items = record["sources"], record["items"]
        history = read_history(build.project, build.name, sources, build.locked)
        fixed = fixed_classes(build.project, config)
        curated = curate(sources, items, config, history, links, hashes(record), record.facts["noun"], fixed)
        notes = [*_near_duplicates(curated.sources), *_replacements(curated.sources, history)]
        notes += history.renumbered(curated.classes)
        del history
        rows = curated.stored["item_row"].to_numpy()
        members = np.split(rows, np.cumsum(list(curated.splits.values()))[:-1])
        splits = {name: count(items, own) for name, own in zip(curated.splits, members, strict=True)}
        emptied = {"emptied_classes": curated.emptied_classes} if curated.emptied_classes else {}
        digest = _rows_digest(sources, items.select(["source_row", *places]), curated.stored)
        pa.default_memory_pool().release_unused()
        ledger = curated.ledger()
        return Output(
            tables={
                "sources": curated.sources,
                "stored": curated.stored,
                "filtered": curated.filtered,
                "ledger": ledger.table,
            },
            facts={
                **history_facts(build, ledger),
                "counts": count(items, rows) | {"unlabelled": curated.unlabelled} | emptied,
                "splits": splits,
                "split_rows": curated.splits,
                "rows": digest,
                "failures": record.facts.get("failures", []),
            },
            local=("history",),
            notes=notes,
            shown={
                "dagster/row_count": len(rows),
                "filtered": len(curated.filtered),
                "without a label": curated.unlabelled,
                "splits": excerpt(
                    pa.Table.from_pylist([{"split": name} | own for name, own in splits.items()])
                ),
            },
        )

    settings = (
        (_VERSION, search.VERSION, recordings.VERSION),
        config.model_dump(mode="json", include={"seed", "filter", "duplicates"}),
        list(config.splits.items()),
    )
    uses = ("splits", "seed", "filter", "duplicates", "classes")
    description = (
        "What is stored, and in which split: after the filter, near-duplicates and earlier versions' splits."
    )
    return Step("splits", description, run, (decoded,), settings, uses, reads=READS_HISTORY, plans=False)


def split_slices(record: Record) -> Mapping[str, slice]:
    """The rows of `stored` that each split has."""
    ends = np.cumsum(list(record.facts["split_rows"].values())).tolist()
    return {
        name: slice(end - count, end)
        for (name, count), end in zip(record.facts["split_rows"].items(), ends, strict=True)
    }


def write_filtered(folder: Path, decoded: Record, curated: Record, shown: Sequence[str]) -> None:
    """List what the filter dropped, if anything. `shown` names `reason`, and columns of `items`."""
    if len(filtered := curated["filtered"]):
        own = [name for name in shown if name != "reason"]
        items = decoded["items"].select(["source_row", *own]).take(filtered["item_row"])
        table = columns.with_columns(
            items,
            source=curated["sources"]["source"].take(items["source_row"]),
            reason=filtered["reason"],
            reason_code=pa.repeat(str(Reason.FILTERED), len(filtered)),
            signal=filtered["signal"],
        )
        pq.write_table(table.select(["source", *shown, "reason_code", "signal"]), folder / FILTERED)


def _rows_digest(sources: pa.Table, items: pa.Table, stored: pa.Table) -> str:
    """Of each stored item's content, place in it and class number. It is the same on any machine."""
    items = items.take(stored["item_row"])
    content = prefixes(sources["sha256"])[items["source_row"].to_numpy()]
    return columns.digest(
        columns.with_columns(items.drop_columns("source_row"), content=content, label=stored["label"])
    )


def _near_duplicates(sources: pa.Table) -> list[str]:
    rows = np.flatnonzero(is_stored(sources) & columns.mask(sources["duplicate_of"].is_valid()))
    originals = sources["duplicate_of"].take(rows).to_pylist()
    copies = [f"{copy} of {original}" for copy, original in zip(names(sources, rows), originals, strict=True)]
    return [f"near-duplicates are kept in one split: {some(copies, 2)}"] if copies else []


def _replacements(sources: pa.Table, history: Ledger) -> list[str]:
    """Excluded files are not read, so it is the ledger that knows what they held."""
    excluded = sources["source"].filter(pc.equal(sources["reason_code"], Reason.EXCLUDED))
    if not len(excluded):
        return []
    content = np.append(prefixes(history.table["sha256"]), np.uint64(0))[
        find_values(excluded, history.table["source"])
    ]
    stored = np.flatnonzero(is_stored(sources))
    copies = find_keys(content, prefixes(sources["sha256"])[stored])
    pairs = zip(
        names(sources, stored[copies[copies >= 0]]), excluded.filter(copies >= 0).to_pylist(), strict=True
    )
    taken_over = [f"{copy} in place of {name}" for copy, name in pairs]
    return [
        f"byte-identical copies of excluded files are stored: {some(taken_over, 5)}. Exclude them too to leave that out."
    ] * bool(taken_over)
