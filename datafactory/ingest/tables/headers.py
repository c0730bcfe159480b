"""Match a table's header to the columns that a reader wants."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from datafactory.errors import BadInput

Aliases = Mapping[str, Sequence[str]]

_BRACKETED_UNIT = re.compile(r"(.+?)\s*[(\[]\s*(?:in )?([^()\[\]]*?)\s*[)\]]")
_TRAILING_UNIT = re.compile(r"(.+?)(?:[ _-]in)?[ _-](s|secs?|seconds|ms|milliseconds|min|minutes|frames?)")


class Unsettled(BadInput):
    """A table's meaning cannot be known. `settings` are those of a `TableSource` that would settle it."""

    def __init__(self, doubt: str, /, **settings: object) -> None:
        super().__init__(f"{doubt}.")
        self.doubt, self.settings = doubt, settings


def plain(name: str) -> str:
    """The name without case, spaces and punctuation: `Video ID` and `video_id` give the same."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def split_unit(name: str) -> tuple[str, str]:
    """`Start (ms)` and `start_ms` give `start` and `ms`. The unit is empty when there is none."""
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    match = _BRACKETED_UNIT.fullmatch(name) or _TRAILING_UNIT.fullmatch(name)
    return (match[1], match[2]) if match and not match[2].isdigit() else (name, "")


@dataclass(frozen=True)
class Wanted:
    """The columns to look for, each with its other names, best first."""

    required: Aliases
    optional: Aliases

    def locate(self, header: Sequence[str]) -> dict[str, list[int]]:
        """For each wanted column that is there, the positions that bear its best name."""
        exact = [plain(cell) for cell in header]
        unitless = [plain(split_unit(cell)[0]) for cell in header]
        found: dict[str, list[int]] = {}
        taken: set[int] = set()
        for keys in (exact, unitless):
            for column, aliases in {**self.required, **self.optional}.items():
                for name in map(plain, (column, *aliases)):
                    positions = [at for at, key in enumerate(keys) if key == name and at not in taken]
                    if positions and column not in found:
                        found[column] = positions
                        taken.update(positions)
        return found
