"""What `inspect`, `verify` and the card say of sequences: ours, a copied table, or anyone's .csd file."""

from contextlib import suppress
from pathlib import Path

from datafactory.errors import BadInput
from datafactory.formats.checks import AuditFailed, Foreign, run_check
from datafactory.formatting import some
from datafactory.kinds.sequences.arrow import Description
from datafactory.kinds.sequences.audit import audit_table
from datafactory.kinds.sequences.csd import CsdFile
from datafactory.kinds.sequences.entries import keys_by_video, load_video
from datafactory.kinds.sequences.layout import Layout, odd_videos
from datafactory.kinds.sequences.output import DROPPED
from datafactory.kinds.sequences.report import Coverage
from datafactory.kinds.sequences.tracks import Rule, make_track
from datafactory.report.contents import Details
from datafactory.storage.parquet import parquet_rows
from datafactory.storage.receipt import Receipt
from datafactory.storage.tables import is_table, open_table

DROPPED_TITLE = "Dropped"


def column_types(description: Description) -> dict[str, str]:
    def kind(layout: Layout, *axes: str) -> str:
        shape = [*axes, *(() if layout.text and layout.width == 1 else map(str, layout.shape))]
        return f"{layout.dtype} ({', '.join(shape)})".removesuffix(" ()")

    columns = {
        "id, video_id": "str",
        "segment": "int32",
        "start, end": "float64",
        "intervals": "float64 (T, 2)",
    }
    if description.label:
        columns["label"] = f"{kind(description.label)}: {some(description.label.dimensions, 8)}"
    for name, layout in description.modalities.items():
        rows = "T" if layout.in_step else "N"
        columns |= {name: kind(layout, rows), f"{name}_mask": f"bool ({rows})"}
        if not layout.in_step:
            columns |= {f"{name}_intervals": "float64 (N, 2)", f"{name}_spans": "int32 (T, 2)"}
    return columns


def details(folder: Path, receipt: Receipt) -> Details:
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
        tables[DROPPED_TITLE] = (["what", "reason", "count", "which"], dropped)
    return tables


def usage(folder: Path, receipt: Receipt) -> str:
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


def foreign(path: Path) -> Foreign | None:
    if path.suffix.lower() == ".csd" and path.is_file():
        return _csd_file(path)
    if not is_table(path):
        return None
    table = open_table(path)
    try:
        description = Description.of(table.schema, path)
    except BadInput:
        return None
    return Foreign(
        {"segments": table.count_rows(), "version": table.version},
        column_types(description),
        lambda: [run_check("rows_in_step", lambda: f"{len(audit_table(path)):,} segments are in step")],
    )


def _csd_file(path: Path) -> Foreign:
    with CsdFile(path) as file:
        videos = keys_by_video(file)
        facts = {"root name": file.metadata["root name"], "videos": len(videos), "entries": len(file)}
        columns = {}
        for key in list(file)[:1]:
            with suppress(BadInput):  # the audit says what is wrong with it
                arrays = {name: file.unchecked(key)[name] for name in ("intervals", "features")}
                columns = {
                    name: f"{a.dtype} (n, {', '.join(map(str, a.shape[1:]))})" for name, a in arrays.items()
                }
    return Foreign(facts, columns, lambda: [run_check("entries_valid", lambda: _audit_csd(path, videos))])


def _audit_csd(path: Path, videos: dict[str, list[str]]) -> str:
    faults, facts = {}, {}
    with CsdFile(path) as file:
        for video, keys in videos.items():
            try:
                entry = load_video(file, keys)
                facts[video] = make_track(entry, entry.intervals, Rule(non_finite="propagate")).facts
            except BadInput as error:
                faults[video] = str(error)
    if faults := faults | odd_videos(facts):
        raise AuditFailed(
            some([f"video {video}: {fault}" for video, fault in faults.items()], separator="; ")
        )
    rows, non_finite = (
        sum(each.rows for each in facts.values()),
        sum(each.non_finite for each in facts.values()),
    )
    return f"{rows:,} rows have valid times and one width; {non_finite:,} values are not finite"
