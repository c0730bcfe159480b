"""Phrases that messages, tables and cards have in common."""

import os
from collections.abc import Sequence


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def some(texts: Sequence[str], most: int = 3, separator: str = ", ") -> str:
    """The first few of a list, and how many more there are."""
    more = f"{separator}and {len(texts) - most:,} more" if len(texts) > most else ""
    return separator.join(texts[:most]) + more


def size(size_bytes: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6)):
        if size_bytes >= scale:
            return f"{size_bytes / scale:,.1f} {unit}"
    return f"{size_bytes / 1e3:.0f} kB"


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def how_to_install(extra: str) -> str:
    return f'run `pip install ".[{extra}]"` in your clone of datafactory'


def printable(name: str) -> str:
    """The name with any bytes that are not UTF-8 written as `\\xe9`, so that Parquet and JSON take it."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
