"""The audits of aligned sequences, from the files alone."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import msgspec
import pyarrow.compute as pc
import pyarrow.parquet as pq

from datafactory.formats.checks import AuditFailed, run_check
from datafactory.formats.csd.entries import split_key
from datafactory.formats.csd.file import CsdFile
from datafactory.formats.segments.format import audit_table
from datafactory.formats.segments.schema import Description
from datafactory.kinds.sequences.extraction.tracing import audit_follows
from datafactory.kinds.sequences.published import DESCRIPTION, DROPPED, SEGMENTS
from datafactory.storage.receipt import Check, Receipt
from datafactory.storage.tables import open_table


def read_description(folder: Path) -> Description:
    return msgspec.json.decode((folder / DESCRIPTION).read_bytes(), type=Description)


def audit_dataset(folder: Path, receipt: Receipt) -> list[Check]:
    return [
        run_check("rows_in_step", lambda: _rows_in_step(folder, receipt.settings["formats"])),
        run_check("splits_disjoint", lambda: _splits_disjoint(folder, receipt)),
    ]


def _rows_in_step(folder: Path, formats: list[str]) -> str:
    listed, description = pq.ParquetFile(folder / SEGMENTS).read(), read_description(folder)
    if not len(listed):
        reasons = Counter(pq.ParquetFile(folder / DROPPED).read()["reason"].to_pylist()).most_common(3)
        why = "; ".join(f"{reason} ({count:,})" for reason, count in reasons) or "the inputs hold no videos"
        raise AuditFailed(f"no segment is left: {why}")
    for split in listed["split"].unique().to_pylist() if "lance" in formats else ():
        own = listed.filter(pc.equal(listed["split"], split))
        found = audit_table(folder / f"{split}.lance")
        if found != list(zip(own["id"].to_pylist(), own["rows"].to_pylist(), strict=True)):
            raise AuditFailed(f"the segments in {split}.lance are not those that {SEGMENTS} lists")
    if "csd" in formats:
        _audit_export(
            folder / "csd",
            description,
            dict(zip(*listed.select(["id", "rows"]).to_pydict().values(), strict=True)),
        )
    rows = pc.sum(listed["rows"]).as_py()
    return f"{len(description.modalities)} modalities agree on {rows:,} rows in {len(listed):,} segments"


def _audit_export(folder: Path, description: Description, rows: Mapping[str, int]) -> None:
    """With labels, a key is a segment. Without, it is a pivot row, which a modality may lack."""
    expected = dict(rows)
    if description.label is None:
        with CsdFile(folder / f"{description.pivot}.csd") as pivot:
            expected = dict.fromkeys(pivot, 1)
        exported = Counter(split_key(key)[0] for key in expected)
        if odd := [video for video in {*exported, *rows} if exported[video] != rows.get(video)]:
            raise AuditFailed(
                f"csd/{description.pivot}.csd has not the rows that {SEGMENTS} lists for {min(odd)}"
            )
    names = {name: layout.in_step for name, layout in description.modalities.items()}
    for name, in_step in (names | ({"labels": False} if description.label else {})).items():
        with CsdFile(folder / f"{name}.csd") as file:
            for key in file:
                count = file.count_rows(key)
                if key not in expected or (in_step and count != expected[key]):
                    raise AuditFailed(
                        f"csd/{name}.csd, {key}: it has {count} rows, not {expected.get(key, 0)}"
                    )
            if description.label and len(file) != len(expected):
                raise AuditFailed(f"csd/{name}.csd lacks {next(key for key in expected if key not in file)}")


def _splits_disjoint(folder: Path, receipt: Receipt) -> str:
    listed = pq.ParquetFile(folder / SEGMENTS).read(["video_id", "split"]).to_pydict()
    placements = list(zip(listed["video_id"], listed["split"], strict=True))
    for path in sorted(folder.glob("*.lance")):
        videos = open_table(path).to_table(["video_id"])["video_id"].unique().to_pylist()
        placements += [(video, path.stem) for video in videos]
    first: dict[str, str] = {}
    for video, split in placements:
        if first.setdefault(video, split) != split:
            raise AuditFailed(f"video {video} is in both '{first[video]}' and '{split}'")
    return f"each of {len(first):,} videos is in one split{audit_follows(folder, receipt, first)}"
