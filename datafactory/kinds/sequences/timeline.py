"""A picture of one aligned segment: a lane for each modality, along a shared clock."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from datafactory.formats.csd.entries import Entry, decode
from datafactory.formats.segments.schema import Description
from datafactory.kinds.sequences.overlap import offsets_of
from datafactory.kinds.sequences.segments import Segments

_WIDTH, _LEFT, _RIGHT, _TOP, _GAP = 960, 130, 20, 44, 8
_TEXT_LANE, _NUMBER_LANE, _MOST_ROWS = 28, 72, 24
_PAPER, _INK, _FAINT, _TOKEN, _MISSING = (
    (24, 26, 32),
    (226, 229, 236),
    (140, 146, 160),
    (58, 66, 88),
    (235, 110, 100),
)
_COLOURS = np.array([(44, 62, 140), (40, 150, 160), (250, 225, 110)])


def draw_timeline(segments: Segments, description: Description) -> Image.Image:
    """The first rows of the video's most telling segment. Colour is a value's rank within its dimension."""
    position = _most_telling(segments)
    steps = segments.steps.intervals[slice(*segments.steps.offsets[position : position + 2])]
    start, end = steps[:_MOST_ROWS].min(), steps[:_MOST_ROWS].max()
    heights = {
        name: _TEXT_LANE if layout.text else _NUMBER_LANE for name, layout in description.modalities.items()
    }
    bottom = _TOP + sum(heights.values()) + _GAP * len(heights)
    picture = Image.new("RGB", (_WIDTH, bottom + 28), _PAPER)
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(13)

    def x(seconds: np.ndarray) -> np.ndarray:
        share = np.clip((seconds - start) / (end - start or 1), 0, 1)
        return (_LEFT + share * (_WIDTH - _LEFT - _RIGHT)).round().astype(int)

    pen.text((12, 12), _title(segments, position, len(steps)), _INK, ImageFont.load_default(15))
    top = _TOP
    for name, layout in description.modalities.items():
        entry, height = segments.entry(name, position, (layout.width,)), heights[name]
        shown = np.flatnonzero((entry.intervals[:, 0] < end) & (entry.intervals[:, 1] > start))
        shown = shown[:: 1 + len(shown) // _WIDTH] if not layout.in_step else shown[:_MOST_ROWS]
        pen.text((12, top + 6), _fit(name, _LEFT - 20, font), _INK, font)
        colours = None if layout.text else _colours(entry.features[shown])
        if colours is not None:
            pen.text(
                (12, top + 24), f"{layout.width}-d" + ("" if layout.in_step else ", own rows"), _FAINT, font
            )
        for number, (left, right) in enumerate(x(entry.intervals[shown]).tolist()):
            box = (
                left,
                top,
                max(right - (2 if layout.in_step or layout.text else 0), left + 1),
                top + height,
            )
            _draw_row(picture, font, box, entry, shown[number], None if colours is None else colours[number])
        top += height + _GAP

    pen.line((_LEFT, bottom, _WIDTH - _RIGHT, bottom), _FAINT)
    ticks = np.linspace(start, end, 7)
    for seconds, at, anchor in zip(ticks, x(ticks).tolist(), "lmmmmmr", strict=True):
        pen.line((at, bottom, at, bottom + 4), _FAINT)
        pen.text((at, bottom + 7), f"{seconds:.2f} s", _FAINT, font, anchor=f"{anchor}a")
    return picture


def _most_telling(segments: Segments) -> int:
    """The one that comes nearest to a comfortable number of rows, if possible with a gap to show."""
    gaps = sum(np.diff(offsets_of(~rows.mask)[rows.offsets]) for rows in segments.modalities.values())
    return int((np.abs(segments.steps.counts - 12) + 4 * np.equal(gaps, 0)).argmin())


def _title(segments: Segments, position: int, rows: int) -> str:
    parts = [
        segments.ids[position],
        f"first {_MOST_ROWS} of {rows} rows" if rows > _MOST_ROWS else f"{rows} row{'s' * (rows > 1)}",
    ]
    if segments.labels is not None:
        label = segments.labels[position][:8]
        parts.append(
            "label " + ", ".join(decode(label) if label.dtype.kind == "S" else (f"{v:.3g}" for v in label))
        )
    return "    ".join(" ".join(part.split()) for part in parts)


def _colours(features: np.ndarray) -> np.ndarray:
    """(rows, dimensions, 3), with at most one dimension for each line of pixels."""
    values = features[:, :: -(-features.shape[1] // _NUMBER_LANE)]
    ranks = np.array([np.searchsorted(np.sort(column), column) for column in values.T]).T / max(
        len(values) - 1, 1
    )
    if len(values) == 1:
        ranks = values.argsort(axis=1).argsort(axis=1) / values.shape[1]
    return np.stack([np.interp(ranks, (0, 0.5, 1), channel) for channel in _COLOURS.T], axis=-1).astype(
        np.uint8
    )


def _draw_row(
    picture: Image.Image,
    font: ImageFont.ImageFont | ImageFont.FreeTypeFont,
    box: tuple[int, int, int, int],
    entry: Entry,
    row: int,
    colours: np.ndarray | None,
) -> None:
    left, top, right, bottom = box
    pen, centre = ImageDraw.Draw(picture), ((left + right) / 2, (top + bottom) / 2)
    if not entry["mask"][row]:
        pen.rectangle((left, top, right - 1, bottom - 1), outline=_MISSING)
        pen.text(centre, _fit("none", right - left - 4, font), _MISSING, font, anchor="mm")
    elif colours is None:
        pen.rectangle((left, top, right - 1, bottom - 1), _TOKEN)
        pen.text(
            centre, _fit(" ".join(decode(entry.features[row])), right - left, font), _INK, font, anchor="mm"
        )
    else:
        strip = Image.fromarray(np.ascontiguousarray(colours[:, None]))
        picture.paste(strip.resize((right - left, bottom - top), Image.Resampling.NEAREST), (left, top))


def _fit(text: str, pixels: int, font: ImageFont.ImageFont | ImageFont.FreeTypeFont) -> str:
    text = " ".join(text.split())[: max(pixels // 4, 0)]
    while text and font.getlength(text) > pixels:
        text = text[:-1]
    return text
