"""The card's account of the sources: what went in, and why anything was left out."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.formatting import counted, size
from datafactory.report.choosing import numbered
from datafactory.report.contents import Contents
from datafactory.report.description import MOST_ROWS, Reason, Section, Table, text
from datafactory.storage.layout import FILTERED, RECEIPT, SOURCES

STATUSES = ("stored", "skipped", "failed")
_MOST_REASONS, _MOST_TYPES = 12, 12
_LISTED_CHARACTERS, _ROW_CHARACTERS = 200_000, 20
_SOURCE_COLUMNS = ("source", "used_as", "bytes", "status", "split", "label", "codec", "rate", "episodes")
# What differs between reasons of one kind: quoted names, addresses, paths, file names and numbers.
_PARTICULARS = (
    r"\B'[^']*'\B|\w+://\S+|\S*/[^,;:]*?\.[[:alnum:]]{2,5}\b|\S+\.[[:alpha:]]\w{1,4}\b|\b\d[\d,.:x-]*\b"
)


def went_in(sources: pa.Table) -> Section:
    suffix = pc.struct_field(pc.extract_regex(sources["source"], r"(?P<suffix>\.[[:alnum:]]{1,9})$"), 0)
    typed = sources.append_column("type", pc.utf8_lower(pc.fill_null(suffix, "other")))
    rows: list[list[Any]] = []
    for kind in _most_common(typed["type"])[:_MOST_TYPES]:
        own = typed.select(["source", "bytes", "status"]).filter(pc.equal(typed["type"], kind))
        rows.append([kind, len(own), *(_count(own, status) for status in STATUSES), size(_bytes(own))])
    others = len(sources) - sum(row[1] for row in rows)
    note = f"And {counted(others, 'source')} of other types." if others else ""

    shown = [name for name in _SOURCE_COLUMNS if name in sources.column_names]
    shown = [name for name in shown if sources[name].null_count < len(sources)]
    listed = Table(
        "List of sources",
        [name.replace("_", " ") for name in shown],
        [list(row.values()) for row in sources[:MOST_ROWS].select(shown).to_pylist()],
        f"The first {MOST_ROWS}. {SOURCES} has them all." if len(sources) > MOST_ROWS else "",
        folded=True,
    )
    counts = ", ".join(f"{_count(sources, status):,} {status}" for status in STATUSES)
    lead = f"{counted(len(sources), 'source')} of {size(_bytes(sources))}: {counts}."
    types = Table("By file type", ["type", "sources", *STATUSES, "size"], rows, note)
    return Section("What went in", lead, tables=[types, listed])


def left_out(contents: Contents, sources: pa.Table, filtered: pa.Table | None) -> Section:
    explained = sources.filter(pc.is_valid(sources["reason"]))
    if filtered:
        explained = explained.filter(pc.invert(pc.is_in(_filter_keys(explained), _filter_keys(filtered))))
    named = pa.table({"name": explained["source"], "reason": explained["reason"]})

    def having(status: str) -> pa.Table:
        return named.filter(pc.equal(explained["status"], status))

    failed = set(zip(*having("failed").to_pydict().values(), strict=True))
    parts = [each for each in contents.receipt.failures if (each.source, each.reason) not in failed]
    failed_parts = pa.table([[p.source for p in parts], [p.reason for p in parts]], named.schema)
    groups = [
        *_grouped(having("failed"), "failed", "source", SOURCES),
        *_grouped(failed_parts, "failed", "part", RECEIPT),
        *_grouped(having("skipped"), "skipped", "source", SOURCES),
        *(_grouped(_named(filtered), "filtered", contents.UNIT, FILTERED) if filtered else ()),
    ]
    for file, unit, table in contents.dropped():
        groups += _grouped(table, "dropped", unit, file)
    whole = not groups
    groups += _grouped(having("stored"), "stored", "source", SOURCES)

    lead = "Nothing was left out." if whole else "Each item that is not in the dataset, under its reason."
    if len(having("stored")):
        lead += " Sources marked as stored were used, and have a remark."
    return Section("What was left out", lead, reasons=_with_examples(groups))


def _with_examples(groups: list[tuple[Reason, pa.Table]]) -> list[Reason]:
    """Each reason lists its items up to a fair share of the page. Rare ones leave theirs to the others."""
    examples: list[list[tuple[str, str]]] = [[] for _ in groups]
    room = _LISTED_CHARACTERS
    for done, place in enumerate(sorted(range(len(groups)), key=lambda place: groups[place][0].count)):
        floor = room - room // (len(groups) - done)
        for row in groups[place][1][: (room - floor) // _ROW_CHARACTERS].to_pylist():
            if room > floor:
                examples[place].append((row["name"], row["reason"]))
                room -= _ROW_CHARACTERS + len(text(row["name"])) + len(text(row["reason"]))
    return [replace(reason, examples=own) for (reason, _), own in zip(groups, examples, strict=True)]


def _grouped(table: pa.Table, status: str, unit: str, file: str) -> Iterator[tuple[Reason, pa.Table]]:
    if not len(table):
        return
    patterns = pc.replace_substring_regex(table["reason"], _PARTICULARS, "\0")
    kinds = numbered(patterns)
    by_size = np.argsort(-np.bincount(kinds), kind="stable")
    for kind in by_size[:_MOST_REASONS]:
        own = table.filter(kinds == kind)
        summary = _in_common(own["reason"], patterns.filter(kinds == kind)[0].as_py())
        yield Reason(status, summary, len(own), unit, file, ()), own
    if len(rest := table.filter(np.isin(kinds, by_size[_MOST_REASONS:]))):
        yield Reason(status, "other reasons", len(rest), unit, file, ()), rest


def _in_common(reasons: pa.ChunkedArray, pattern: str) -> str:
    """The pattern with the particulars that all of its reasons share, such as a threshold."""
    first, *rest = pattern.split("\0")
    if len(reasons := reasons.unique()) == 1:
        return reasons[0].as_py()
    gaps = "".join(f"(?P<gap{number}>.*?){re.escape(part)}" for number, part in enumerate(rest))
    found = pc.extract_regex(reasons, f"(?s)^{re.escape(first)}{gaps}$").flatten()
    fillings = (each[0].as_py() if len(each.unique()) == 1 else "…" for each in found)
    return first + "".join(filling + part for filling, part in zip(fillings, rest, strict=True))


def _filter_keys(table: pa.Table) -> pa.ChunkedArray:
    """Equal for a filtered item and for its source's row, when that row only repeats it."""
    reasons = pc.replace_substring_regex(table["reason"], r"^\d+ of \d+ \w+ left out, the first ", "")
    return pc.binary_join_element_wise(table["source"], reasons, "\n")


def _named(filtered: pa.Table) -> pa.Table:
    names = filtered["source"]
    if "start_seconds" in filtered.column_names:
        start, end = (pc.round(filtered[f"{edge}_seconds"], 1).cast(pa.string()) for edge in ("start", "end"))
        names = pc.binary_join_element_wise(names, ", ", start, "-", end, " s", "")
    return pa.table(
        {"name": names, "reason": pc.replace_substring_regex(filtered["reason"], "^filtered: ", "")}
    )


def _most_common(column: pa.ChunkedArray) -> list[str]:
    counts = pc.value_counts(column)
    return (
        counts.field("values").take(np.argsort(-counts.field("counts").to_numpy(), kind="stable")).to_pylist()
    )


def _count(sources: pa.Table, status: str) -> int:
    return pc.sum(pc.equal(sources["status"], status)).as_py() or 0


def _bytes(sources: pa.Table) -> int:
    """A file that several manifest rows name counts once."""
    files = sources.select(["source", "bytes"]).group_by("source", use_threads=False)
    return pc.sum(files.aggregate([("bytes", "max")])["bytes_max"]).as_py() or 0
