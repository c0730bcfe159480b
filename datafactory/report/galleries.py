"""The card's contact sheets: typical items, extreme ones, and near-duplicates."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from datafactory.formatting import counted
from datafactory.report import choosing
from datafactory.report.contents import Contents, Item
from datafactory.report.description import MOST_ROWS, Gallery, Section, Strip, Table, Tile, text
from datafactory.report.sheets import jpeg_bytes
from datafactory.storage.layout import SOURCES

_MOST_GROUPS = 8
_GALLERY_BYTES = 450_000
"""For the pictures of each of the three galleries, which keeps the page small whatever they show."""


def typical(contents: Contents) -> Section:
    if not contents.has_pictures:
        cover = contents.cover()
        strip = Strip("", "", [Tile(jpeg_bytes(cover), f"One {contents.UNIT}")])
        return Section("A look inside", galleries=[Gallery("", "", [strip], cover.size, 1)])
    room = _GALLERY_BYTES // sum(len(shown) for _, _, shown in contents.typical)
    strips = [
        Strip(
            title, note, [Tile(_small(contents, each, room), contents.caption(item)) for item, each in shown]
        )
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


def duplicates(contents: Contents, sources: pa.Table) -> Section | None:
    """None for a kind that has no such thing."""
    if "duplicates" not in contents.receipt.settings:
        return None
    if contents.receipt.settings["duplicates"] == "ignore":
        return Section("Near-duplicates", "They were not looked for, so some may be in different splits.")
    copies = sources.filter(pc.is_valid(sources["duplicate_of"]))
    if not len(copies):
        return Section("Near-duplicates", "No source is a near-duplicate of another.")
    sizes = pc.value_counts(copies["duplicate_of"])
    largest = np.argsort(-sizes.field("counts").to_numpy(), kind="stable")[:_MOST_GROUPS]
    columns, groups = _half(contents), []
    for first, count in (each.values() for each in sizes.take(largest).to_pylist()):
        members = [
            *sources.filter(pc.equal(sources["source"], first))[:1].to_pylist(),
            *copies.filter(pc.equal(copies["duplicate_of"], first))[: columns - 1].to_pylist(),
        ]
        groups.append((first, count + 1, [(each, _middle(contents, each)) for each in members]))
    pictured = _pictured(contents, [at for _, _, members in groups for _, at in members if at is not None])

    def tile(source: Item, position: int | None) -> Tile:
        about = ": ".join(filter(None, [source["source"], source["reason"]]))
        jpeg = None if position is None else pictured[position][1]
        return Tile(jpeg, about, source["split"] or source["status"], [_file_name(source["source"])])

    strips = [
        Strip(counted(count, "source"), first, [tile(*each) for each in members])
        for first, count, members in groups
    ]
    grouped = pa.concat_tables([copies, sources.filter(pc.is_in(sources["source"], sizes.field("values")))])
    left_out = pc.sum(pc.not_equal(grouped["status"], "stored")).as_py()
    fate = f", of which {left_out:,} left out" if left_out else ""
    lead = (
        f"{counted(len(sizes), 'group')} of sources that look alike: {len(grouped):,} sources{fate}. "
        "A group shares a split."
    )
    rows = copies[:MOST_ROWS].select(["source", "duplicate_of", "status", "split"]).to_pylist()
    table = Table(
        "List of near-duplicates",
        ["source", "near-duplicate of", "status", "split"],
        [list(row.values()) for row in rows],
        f"The first {MOST_ROWS}. {SOURCES} has them all." if len(copies) > MOST_ROWS else "",
        folded=True,
    )
    title = f"The {_MOST_GROUPS} largest groups" if len(sizes) > _MOST_GROUPS else ""
    gallery = Gallery(title, "", strips, contents.CELL, columns, abreast=2)
    return Section("Near-duplicates", lead, galleries=[gallery], tables=[table])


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
