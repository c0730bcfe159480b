"""Open a user's text file."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from datafactory.archives import open_file
from datafactory.errors import BadInput
from datafactory.formatting import printable


@contextmanager
def open_text(path: str | Path) -> Iterator[TextIO]:
    """Read UTF-8, with or without a byte-order mark and with any line ends, or raise `BadInput`."""
    try:
        with io.TextIOWrapper(open_file(path), encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        how = ' (in Excel, as "CSV UTF-8")' if str(path).lower().endswith((".csv", ".tsv", ".txt")) else ""
        raise BadInput(f"{printable(str(path))} is not UTF-8 text. Save it as UTF-8{how}.") from None
    except OSError as error:
        raise BadInput(f"Cannot read {printable(str(path))}: {error.strerror}.") from None
