"""The card's contact sheets: typical items, extreme ones, identical copies and near-duplicates."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from datafactory.catalog.columns import find_keys, find_values, mask
from datafactory.catalog.reasons import Reason
from datafactory.formatting import counted
from datafactory.report import choosing
from datafactory.report.contents import Contents, Item
from datafactory.report.description import MOST_ROWS, Gallery, Section, Strip, Table, Tile, text
from datafactory.report.sheets import jpeg_bytes
from datafactory.storage.layout import SOURCES

_MOST_GROUPS = 8
_SPAN = ("start_seconds", "end_seconds")
_GALLERY_BYTES = 450_000
"""For the pictures of each of the four galleries, which keeps the page small whatever they show."""


def typical(contents: Contents) -> Section:
    if not contents.has_pictures:
        cover = contents.cover()
        strip = Strip("", "", [Tile(jpeg_bytes(cover), f"One {contents.UNIT}")])
        return Section("A look inside", galleries=[Gallery("", "", [strip], cover.size, 1)])
    room = _GALLERY_BYTES // sum(len(shown) for _, _, shown in contents.typical)

    def tile(item: Item, picture: Image.Image) -> Tile:
        about = " · ".join(filter(None, [contents.caption(item), item["text"]]))
        return Tile(_small(contents, picture, room), about, caption="" if contents.MOVES else item["text"])

    strips = [
        Strip(title, note, [tile(*each) for each in shown], shown[0][0]["text"] if contents.MOVES else "")
        for title, note, shown in contents.typical
    ]
    lead = f"Typical {contents.UNIT}s, as they are stored. {contents.LEGEND}".strip()
    return Section(
        "A look inside", lead, galleries=[Gallery("", "", strips, contents.CELL, contents.COLUMNS)]
    )


def extremes(contents: Contents) -> list[Gallery]:
    columns, ends = _half(contents), []
    for name in contents.extremes if contents.has_pictures else ():
        for word, sign in (("Lowest", 1), ("Highest", -1)):
            if chosen := choosing.extreme(sign * contents.values(name), contents.source_numbers, columns):
                ends.append((f"{word} {name}", name, chosen))
    pictured = _pictured(contents, [position for _, _, chosen in ends for position in chosen])

    def tile(position: int, name: str) -> Tile:
        item, jpeg = pictured[position]
        lines = (contents.name(item), _file_name(item["source"]))
        return Tile(jpeg, contents.caption(item), text(item[name]), lines)

    strips = [Strip(title, "", [tile(each, name) for each in chosen]) for title, name, chosen in ends]
    note = f"The stored {contents.UNIT}s at each end, where faults in the sources usually show."
    abreast = 2 if contents.COLUMNS > 1 else 1
    return [Gallery("Extremes", note, strips, contents.CELL, columns, abreast)] if strips else []


def copies(contents: Contents, sources: pa.Table) -> list[Section]:
    """The identical copies, if there are any, and the near-duplicates. Nothing for a kind that has neither.

    `sha256` is given as its `hex_prefixes`.
    """
    if "duplicates" not in contents.receipt.settings:
        return []
    identical, sections = _identical_to(sources), []
    if (identical >= 0).any():
        lead = "with the same bytes", "Excluding one of a group leaves the others in."
        sections.append(_groups(contents, sources, identical, "Identical copies", "identical to", *lead))
    title = "Near-duplicates"
    if contents.receipt.settings["duplicates"] == "ignore":
        return [*sections, Section(title, "They were not looked for, so some may be in different splits.")]
    alike = find_values(sources["duplicate_of"], sources["source"])
    is_identical = identical >= 0
    if "reason_code" in sources.column_names:  # Also a copy of a source that was itself left out.
        is_identical |= pc.equal(sources["reason_code"], Reason.IDENTICAL.value).fill_null(False).to_numpy()
    alike = np.where(is_identical, -1, alike)
    if not (alike >= 0).any():
        return [*sections, Section(title, "No source is a near-duplicate of another.")]
    lead = "that look alike", "A group shares a split."
    return [*sections, _groups(contents, sources, alike, title, "near-duplicate of", *lead)]


def _identical_to(sources: pa.Table) -> np.ndarray:
    """For each source, the row of the first stored one with the same bytes and span. -1 if that is itself or none."""
    keys = sources["sha256"].to_numpy()
    for name in (name for name in _SPAN if name in sources.column_names):
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + choosing.numbered(sources[name]).astype(np.uint64)
    stored = np.flatnonzero(pc.is_valid(sources["split"]).to_numpy())
    firsts = np.append(stored, -1)[find_keys(keys, keys[stored])]
    # One file may have several rows, as when one of its boxes is empty.
    firsts[firsts == np.arange(len(firsts))] = -1
    rows, names = np.flatnonzero(firsts >= 0), sources["source"]
    firsts[rows[mask(pc.equal(names.take(rows), names.take(firsts[rows])))]] = -1
    return firsts


def _groups(
    contents: Contents,
    sources: pa.Table,
    firsts: np.ndarray,
    title: str,
    relation: str,
    what: str,
    remark: str,
) -> Section:
    """Sources side by side. `firsts` has, for each, the row of the source that it is a copy of, or -1."""
    copy_rows = np.flatnonzero(firsts >= 0)
    first_rows, counts = np.unique(firsts[copy_rows], return_counts=True)
    columns, groups = _half(contents), []
    for group in np.argsort(-counts, kind="stable")[:_MOST_GROUPS]:
        rows = [first_rows[group], *np.flatnonzero(firsts == first_rows[group])[: columns - 1]]
        members = [(each, _middle(contents, each)) for each in sources.take(rows).to_pylist()]
        groups.append((int(counts[group]) + 1, members))
    pictured = _pictured(contents, [at for _, members in groups for _, at in members if at is not None])

    def tile(source: Item, position: int | None) -> Tile:
        about = ": ".join(filter(None, [source["source"], source["reason"]]))
        jpeg = None if position is None else pictured[position][1]
        lines = list(filter(None, [_file_name(source["source"]), source["label"]]))
        return Tile(jpeg, about, source["split"] or source["status"], lines)

    strips = [
        Strip(counted(count, "source"), members[0][0]["source"], [tile(*each) for each in members])
        for count, members in groups
    ]
    statuses = sources["status"].take(np.union1d(copy_rows, first_rows))
    left_out = pc.sum(pc.not_equal(statuses, "stored")).as_py()
    fate = f", of which {left_out:,} left out" if left_out else ""
    lead = f"{counted(len(counts), 'group')} of sources {what}: {len(statuses):,} sources{fate}. {remark}"
    listed = copy_rows[:MOST_ROWS]
    table = Table(
        f"List of {title.lower()}",
        ["source", relation, "label", "status", "split"],
        [
            [each["source"], first, each["label"], each["status"], each["split"]]
            for each, first in zip(
                sources.take(listed).to_pylist(),
                sources["source"].take(firsts[listed]).to_pylist(),
                strict=True,
            )
        ],
        f"The first {MOST_ROWS}. {SOURCES} has them all." if len(copy_rows) > MOST_ROWS else "",
        folded=True,
    )
    heading = f"The {_MOST_GROUPS} largest groups" if len(counts) > _MOST_GROUPS else ""
    gallery = Gallery(heading, "", strips, contents.CELL, columns, abreast=2)
    return Section(title, lead, galleries=[gallery], tables=[table])


def _half(contents: Contents) -> int:
    return max(contents.COLUMNS // 2, 1)


def _file_name(source: str) -> str:
    return source.rstrip("/").rpartition("/")[2]


def _middle(contents: Contents, source: Item) -> int | None:
    own = np.flatnonzero(pc.equal(contents.table["source"], source["source"]).to_numpy())
    return int(own[len(own) // 2]) if len(own) and source["status"] == "stored" else None


def _pictured(contents: Contents, positions: Sequence[int]) -> dict[int, tuple[Item, bytes]]:
    room, distinct = _GALLERY_BYTES // max(len(positions), 1), sorted(set(positions))
    items = contents.items(distinct)
    jpegs = (_small(contents, own[0], room) for own in contents.pictures(items))
    return dict(zip(distinct, zip(items, jpegs, strict=True), strict=True))


def _small(contents: Contents, picture: Image.Image, most_bytes: int) -> bytes:
    picture = picture.copy()
    picture.thumbnail(contents.large_cell)
    while len(jpeg := jpeg_bytes(picture)) > most_bytes and min(picture.size) > 16:
        picture.thumbnail((picture.width * 3 // 4, picture.height * 3 // 4))
    return jpeg
