"""Contact sheets."""

from collections.abc import Sequence
from io import BytesIO

from PIL import Image, ImageDraw, ImageFont, ImageOps

_BACKGROUND, _INK = (24, 26, 32), (226, 229, 236)
_GAP, _CAPTION_HEIGHT = 4, 22


def contact_sheet(rows: Sequence[tuple[str, Sequence[Image.Image]]], cell: tuple[int, int]) -> Image.Image:
    """Captioned rows of pictures, each fitted into a cell of `(width, height)`."""
    columns = max((len(pictures) for _, pictures in rows), default=1)
    step_x, step_y = cell[0] + _GAP, cell[1] + _CAPTION_HEIGHT + _GAP
    sheet = Image.new("RGB", (columns * step_x + _GAP, len(rows) * step_y + _GAP), _BACKGROUND)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for row, (caption, pictures) in enumerate(rows):
        pen.text((_GAP + 1, row * step_y + _GAP + 3), " ".join(caption.split()), _INK, font)
        for column, picture in enumerate(pictures):
            corner = (_GAP + column * step_x, row * step_y + _GAP + _CAPTION_HEIGHT)
            sheet.paste(ImageOps.pad(picture.convert("RGB"), cell, color=_BACKGROUND), corner)
    return sheet


def jpeg_bytes(picture: Image.Image) -> bytes:
    buffer = BytesIO()
    picture.convert("RGB").save(buffer, "JPEG", quality=85)
    return buffer.getvalue()
