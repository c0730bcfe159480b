"""Numbers and times as people write them in a table's cells."""

import math
import re
import unicodedata

SECONDS_PER_UNIT = {
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("hh:mm:ss", "h:mm:ss", "mm:ss", "m:ss"), 1.0),
    **dict.fromkeys(("ms", "msec", "milliseconds"), 0.001),
    **dict.fromkeys(("min", "mins", "minutes"), 60.0),
}

# These patterns are also run by Arrow, so they keep to what RE2 knows.
GROUPED = {
    ",": r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$",
    ".": r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$",
}
"""A number in which the mark can be separating thousands."""
EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
"""A number such as 1,234, which does not tell what its mark means."""
FRACTION = {",": r"^[-+]?[\d.]*,\d+([eE][-+]?\d+)?$", ".": r"^[-+]?[\d,]*\.\d+([eE][-+]?\d+)?$"}
"""A number in which the mark can be the decimal one."""

_MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "null", "none", "-"})
_SPACED_THOUSANDS = re.compile(r"[-+]?\d{1,3}([ '\u2019]\d{3})+([.,]\d*)?")
_CLOCK = re.compile(r"(-?)(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d*)?)")
_WITH_UNIT = re.compile(r"(.*\d)\s*([a-z]+)")


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("\u2212", "-").strip().lower()


def parse_number(cell: str, decimal_mark: str | None) -> float:
    """The cell's number, or NaN for none. `decimal_mark` settles `1,234`. A `ValueError` says why not."""
    text = _tidy(cell)
    if text in _MISSING:
        return math.nan
    if _SPACED_THOUSANDS.fullmatch(text):
        text = re.sub(r"[ '\u2019]", "", text)
    if re.match(EITHER_WAY, text):
        whole, fraction = re.split("[.,]", text)
        if decimal_mark is None:
            raise ValueError(f"could be {whole}.{fraction} or {whole}{fraction}. Write numbers like 1234.5")
        text = f"{whole}.{fraction}" if decimal_mark in text else whole + fraction
    for mark, pattern in GROUPED.items():
        if re.match(pattern, text) and not re.match(EITHER_WAY, text):
            text = text.replace(mark, "")
    try:
        return float(text.replace(",", ".").replace("_", "?"))
    except ValueError:
        raise ValueError("is not a number. Write it like 12.5") from None


def parse_seconds(cell: str, decimal_mark: str | None, seconds_per_unit: float = 1.0) -> float:
    """Like `parse_number`, and also `1:02.5`, `0:01:02,5` and `250 ms`."""
    text = _tidy(cell)
    if clock := _CLOCK.fullmatch(text):
        sign, hours, minutes, seconds = clock.groups()
        whole, _, fraction = seconds.replace(",", ".").partition(".")
        return float(f"{sign}{int(hours or 0) * 3600 + int(minutes) * 60 + int(whole)}.{fraction}")
    if (match := _WITH_UNIT.fullmatch(text)) and match[2] in SECONDS_PER_UNIT:
        text, seconds_per_unit = match[1], SECONDS_PER_UNIT[match[2]]
    try:
        number = parse_number(text, decimal_mark)
    except ValueError:
        if re.match(EITHER_WAY, text):
            raise
        raise ValueError("is not a time. Write seconds like 62.5, or a clock time like 1:02.5") from None
    return number / 1000 if seconds_per_unit == 0.001 else number * seconds_per_unit
