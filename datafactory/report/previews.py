"""Chosen items as a contact sheet or a clip."""

from collections.abc import Sequence
from typing import BinaryIO

from datafactory.report import clips
from datafactory.report.contents import Contents, Item
from datafactory.report.sheets import captioned, contact_sheet, grid

SHEETS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}
SUFFIXES = (*SHEETS, *clips.FORMATS)
_TILE, _TILES_ABREAST, _NARROWEST_CLIP = (160, 160), 8, 480


def write_preview(contents: Contents, items: Sequence[Item], file: BinaryIO, suffix: str) -> None:
    if suffix in clips.FORMATS:
        shots = ((contents.caption(item), *shot) for item in items for shot in contents.play(item))
        width, height = _largest(contents.sizes(items))
        zoom = -(-_NARROWEST_CLIP // max(width, height))
        clips.write_clip(file, suffix, shots, (width * zoom, height * zoom))
        return
    pictures = contents.pictures(items, contents.COLUMNS if contents.MOVES else 1)
    if contents.MOVES:
        sheet = contact_sheet(
            list(zip(map(contents.caption, items), pictures, strict=True)), contents.large_cell
        )
    else:
        small = contents.COLUMNS > 1
        cell = _TILE if small else _largest([own[0].size for own in pictures])
        tiles = [
            captioned(contents.title(item) if small else contents.caption(item), own[0], cell)
            for item, own in zip(items, pictures, strict=True)
        ]
        sheet = grid(tiles, _TILES_ABREAST if small else 1)
    sheet.save(file, SHEETS[suffix], quality=90)


def _largest(sizes: Sequence[tuple[int, int]]) -> tuple[int, int]:
    return max(width for width, _ in sizes), max(height for _, height in sizes)
