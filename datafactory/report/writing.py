"""Writing the card of what is published."""

from collections.abc import Callable
from pathlib import Path

from datafactory.errors import DataFactoryError
from datafactory.report import seal
from datafactory.storage.files import write_atomically
from datafactory.storage.layout import CARD, CARD_PAGE, CROISSANT, PREVIEW
from datafactory.storage.receipt import Receipt, read_receipt

VERSION = 1
"""Raise it when the same dataset gives another card."""


def write_card(folder: Path, tell: Callable[[str], None]) -> Receipt:
    """Write the card's files for the published version, unless they are there. Returns its receipt."""
    receipt = read_receipt(folder)
    if receipt is None:
        raise DataFactoryError(f"{folder.name} is not published yet, so it has no card. Build it first.")
    subject = seal.subject(VERSION, str(folder), receipt.version, receipt.created, receipt.fingerprint)
    due = [name for name in (PREVIEW, CROISSANT, CARD, CARD_PAGE) if _due(folder / name, subject, tell)]
    if due:
        files = _render(folder)
        for name in due:
            write_atomically(folder / name, seal.seal(files[name], subject))
    return receipt


def _due(path: Path, subject: str, tell: Callable[[str], None]) -> bool:
    """Whether a file is missing, or is ours and describes something else."""
    if path.is_file():
        written_for = seal.sealed_for(path.read_bytes())
    elif not path.exists():
        return True
    else:
        written_for = None
    if written_for is None:
        tell(
            f"{path} is not as datafactory wrote it, so it is left untouched. Move it away to get a new one."
        )
    return written_for not in (None, subject)


def _render(folder: Path) -> dict[str, bytes]:
    from datafactory.report import (
        croissant,
        markdown,
        page,  # An unchanged build needs none of them.
    )
    from datafactory.report.contents import contents_of
    from datafactory.report.describe import describe
    from datafactory.report.sheets import jpeg_bytes

    contents = contents_of(folder)
    card = describe(contents)
    return {
        PREVIEW: jpeg_bytes(contents.cover(), comment=seal.BLANK),
        CROISSANT: croissant.render(card).encode(),
        CARD: markdown.render(card).encode(),
        CARD_PAGE: page.render(card).encode(),
    }
