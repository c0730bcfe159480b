"""Writing the card's files. Each holds a checksum, so that one which the user has edited is never replaced."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

from datafactory.errors import DataFactoryError
from datafactory.report.description import BLANK_CHECKSUM
from datafactory.storage.files import write_atomically
from datafactory.storage.layout import CARD, CARD_PAGE, CROISSANT, PREVIEW
from datafactory.storage.receipt import Receipt, read_receipt

VERSION = 3
"""Raise it when the same dataset gives another card."""

# A digest of all that decides the card, which is called its key, and then a digest of the file itself.
_CHECKSUM = re.compile(rb"datafactory-card-([0-9a-f]{16})-[0-9a-f]{16}")


def write_card(folder: Path, tell: Callable[[str], None]) -> Receipt:
    """Write the card's files for the version published in `folder`, unless they are there. Returns its receipt."""
    receipt = read_receipt(folder)
    if receipt is None:
        raise DataFactoryError(f"{folder.name} is not published yet, so it has no card. Build it first.")
    key = _digest(
        ascii((VERSION, str(folder), receipt.version, receipt.created, receipt.fingerprint)).encode()
    )
    if outdated := [
        name for name in (PREVIEW, CROISSANT, CARD, CARD_PAGE) if _is_outdated(folder / name, key, tell)
    ]:
        files = _render(folder, receipt.version)
        for name in outdated:
            write_atomically(folder / name, _with_checksum(files[name], key))
    return receipt


def _is_outdated(path: Path, key: str, tell: Callable[[str], None]) -> bool:
    """Whether a file is missing, or is ours and describes something else."""
    if not path.exists():
        return True
    written_for = _key_of(path.read_bytes()) if path.is_file() else None
    if written_for is None:
        tell(
            f"{path} is not as datafactory wrote it, so it is left untouched. Move it away to get a new one."
        )
    return written_for not in (None, key)


def _render(folder: Path, version: int) -> dict[str, bytes]:
    # An unchanged build needs none of these.
    from datafactory.report import croissant, markdown, page
    from datafactory.report.contents import contents_of
    from datafactory.report.describe import describe
    from datafactory.report.sheets import jpeg_bytes

    contents = contents_of(folder, version)
    card = describe(contents)
    return {
        PREVIEW: jpeg_bytes(contents.cover(), comment=BLANK_CHECKSUM),
        CROISSANT: croissant.render(card).encode(),
        CARD: markdown.render(card).encode(),
        CARD_PAGE: page.render(card).encode(),
    }


def _with_checksum(content: bytes, key: str) -> bytes:
    return content.replace(BLANK_CHECKSUM.encode(), f"datafactory-card-{key}-{_digest(content)}".encode(), 1)


def _key_of(content: bytes) -> str | None:
    """The key in a file that is exactly as we wrote it, and None for any other."""
    checksum = _CHECKSUM.search(content)
    if checksum is None:
        return None
    key, rendered = checksum[1].decode(), content.replace(checksum[0], BLANK_CHECKSUM.encode(), 1)
    return key if _with_checksum(rendered, key) == content else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
