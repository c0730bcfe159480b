"""Contact sheets."""

from collections.abc import Sequence
from functools import cache, lru_cache
from io import BytesIO

from PIL import Image, ImageDraw, ImageFont

_BACKGROUND, _INK = (24, 26, 32), (226, 229, 236)
_GAP, _CAPTION_HEIGHT = 4, 22


def contact_sheet(rows: Sequence[tuple[str, Sequence[Image.Image]]], cell: tuple[int, int]) -> Image.Image:
    """Captioned rows of pictures, each fitted into a cell of `(width, height)`."""
    columns = max((len(pictures) for _, pictures in rows), default=1)
    step_x, step_y = cell[0] + _GAP, cell[1] + _CAPTION_HEIGHT + _GAP
    sheet = Image.new("RGB", (columns * step_x + _GAP, len(rows) * step_y + _GAP), _BACKGROUND)
    for row, (caption, pictures) in enumerate(rows):
        sheet.paste(_caption(caption, sheet.width - 2 * _GAP), (_GAP, row * step_y + _GAP))
        for column, picture in enumerate(pictures):
            sheet.paste(
                _fitted(picture, cell), (_GAP + column * step_x, row * step_y + _GAP + _CAPTION_HEIGHT)
            )
    return sheet


def captioned(caption: str, picture: Image.Image, cell: tuple[int, int]) -> Image.Image:
    """One picture, fitted into a cell, under its caption."""
    framed = Image.new("RGB", (cell[0], cell[1] + _CAPTION_HEIGHT))
    framed.paste(_caption(caption, cell[0]))
    framed.paste(_fitted(picture, cell), (0, _CAPTION_HEIGHT))
    return framed


def grid(pictures: Sequence[Image.Image], columns: int) -> Image.Image:
    """Pictures of one size, in rows."""
    step_x, step_y = (side + _GAP for side in pictures[0].size)
    columns, rows = min(columns, len(pictures)), -(-len(pictures) // columns)
    sheet = Image.new("RGB", (columns * step_x + _GAP, rows * step_y + _GAP), _BACKGROUND)
    for number, picture in enumerate(pictures):
        sheet.paste(picture, (_GAP + number % columns * step_x, _GAP + number // columns * step_y))
    return sheet


def jpeg_bytes(picture: Image.Image, comment: str = "") -> bytes:
    buffer = BytesIO()
    picture.convert("RGB").save(buffer, "JPEG", quality=85, comment=comment)
    return buffer.getvalue()


def _fitted(picture: Image.Image, cell: tuple[int, int]) -> Image.Image:
    scale = min(cell[0] / picture.width, cell[1] / picture.height)
    width, height = (max(round(side * scale), 1) for side in picture.size)
    fitted = Image.new("RGB", cell, _BACKGROUND)
    fitted.paste(picture.resize((width, height)), ((cell[0] - width) // 2, (cell[1] - height) // 2))
    return fitted


@lru_cache(maxsize=1)  # A clip asks for the same one with every frame.
def _caption(caption: str, width: int) -> Image.Image:
    line = Image.new("RGB", (width, _CAPTION_HEIGHT), _BACKGROUND)
    ImageDraw.Draw(line).text((2, 3), " ".join(caption.split())[: width // 4], _INK, _font())
    return line


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(13)
