"""The card's sections on the sources: what went in, and why anything was left out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog.reasons import Reason
from datafactory.formatting import counted, size
from datafactory.report.contents import Contents
from datafactory.report.description import MOST_ROWS, LeftOut, Section, Table, text
from datafactory.storage.layout import FILTERED, RECEIPT, SOURCES

STATUSES = ("stored", "skipped", "failed")
_MOST_REASONS, _MOST_TYPES = 12, 12
_LISTED_CHARACTERS, _ROW_CHARACTERS = 200_000, 20
_SOURCE_COLUMNS = ("source", "used_as", "bytes", "status", "split", "label", "codec", "rate", "episodes")
_HEADINGS: dict[str, str] = {
    Reason.EXCLUDED: "listed under `exclude`",
    Reason.UNKNOWN_TYPE: "not a type of file that this kind reads",
    Reason.TEMPORARY_FILE: "a temporary or unfinished file",
    Reason.IDENTICAL: "byte-identical to another source",
    Reason.NEAR_DUPLICATE: "a near-duplicate of another source",
    Reason.WOULD_LEAK: "a copy of a source in another split",
    Reason.UNREADABLE: "the file cannot be read",
    Reason.CHANGED: "the file changed during the build",
    Reason.UNDECODABLE: "the content cannot be decoded",
    Reason.CRASHED: "it crashed or hung a worker",
}
"""The heading of a group whose reasons differ. Any other code reads well with spaces for its underscores."""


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
    codes = _codes(explained, "reason_code")
    repeats = pc.equal(codes, Reason.FILTERED.value)  # `filtered` lists such a source's items one by one.
    if filtered and "reason_code" not in sources.column_names:
        repeats = pc.is_in(explained["reason"], filtered["reason"].combine_chunks())
    named = pa.table({"name": explained["source"], "reason": explained["reason"], "code": codes})

    def having(status: str) -> pa.Table:
        return named.filter(pc.and_not(pc.equal(explained["status"], status), repeats))

    failed = set(zip(*having("failed").select(["name", "reason"]).to_pydict().values(), strict=True))
    parts = [
        {"name": each.source, "reason": each.reason, "code": ""}
        for each in contents.receipt.failures
        if (each.source, each.reason) not in failed
    ]
    groups = [
        *_grouped(having("failed"), "failed", "source", SOURCES),
        *_grouped(pa.Table.from_pylist(parts, named.schema), "failed", "part", RECEIPT),
        *_grouped(having("skipped"), "skipped", "source", SOURCES),
    ]
    if filtered:
        groups += _grouped(_named(filtered), "filtered", contents.UNIT, FILTERED)
    for file, unit, table in contents.dropped():
        groups += _grouped(table, "dropped", unit, file)
    whole = not groups
    groups += _grouped(having("stored"), "stored", "source", SOURCES)

    lead = "Nothing was left out." if whole else "Each item that is not in the dataset, under its reason."
    if len(having("stored")):
        lead += " Sources marked as stored were used, and have a remark."
    return Section("What was left out", lead, reasons=_with_examples(groups))


def _with_examples(groups: list[tuple[LeftOut, pa.Table]]) -> list[LeftOut]:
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


def _grouped(table: pa.Table, status: str, unit: str, file: str) -> Iterator[tuple[LeftOut, pa.Table]]:
    """The rows of `name`, `reason` and `code`, code by code, the commonest first."""
    codes = _most_common(table["code"])
    for code in codes[:_MOST_REASONS]:
        own = table.filter(pc.equal(table["code"], code))
        yield LeftOut(status, _heading(status, code, own["reason"]), len(own), unit, file, ()), own
    if rare := codes[_MOST_REASONS:]:
        rest = table.filter(pc.is_in(table["code"], pa.array(rare)))
        yield LeftOut(status, "other reasons", len(rest), unit, file, ()), rest


def _heading(status: str, code: str, reasons: pa.ChunkedArray) -> str:
    if status == "filtered" and code:  # The code of a filtered item is its signal.
        return f"{code} is outside the filter's range"
    if len(reasons.unique()) == 1:
        return reasons[0].as_py()
    return _HEADINGS.get(code) or code.replace("_", " ") or "various reasons"


def _codes(table: pa.Table, column: str) -> pa.ChunkedArray:
    """Empty where there is none, as in all that release 0.2.0 published."""
    codes = table[column] if column in table.column_names else pa.chunked_array([pa.nulls(len(table))])
    return codes.cast(pa.string()).fill_null("")


def _named(filtered: pa.Table) -> pa.Table:
    names = filtered["source"]
    if "start_seconds" in filtered.column_names:
        start, end = (pc.round(filtered[f"{edge}_seconds"], 1).cast(pa.string()) for edge in ("start", "end"))
        names = pc.binary_join_element_wise(names, ", ", start, "-", end, " s", "")
    return pa.table({"name": names, "reason": filtered["reason"], "code": _codes(filtered, "signal")})


def _most_common(column: pa.ChunkedArray) -> list[str]:
    counts = pc.value_counts(column)
    return (
        counts.field("values").take(np.argsort(-counts.field("counts").to_numpy(), kind="stable")).to_pylist()
    )


def _count(sources: pa.Table, status: str) -> int:
    return pc.sum(pc.equal(sources["status"], status)).as_py() or 0


def _bytes(sources: pa.Table) -> int:
    """A file that several manifest rows name counts once."""
    files = pc.rank(sources["source"], tiebreaker="dense").to_numpy().astype(np.intp)
    sizes = np.zeros(len(files) + 1, np.int64)
    np.maximum.at(sizes, files, sources["bytes"].fill_null(0).to_numpy())
    return int(sizes.sum())
