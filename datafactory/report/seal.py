"""A mark inside each of a card's files, which tells what it describes and that nobody has changed it."""

import hashlib
import re

BLANK = f"datafactory-card-{'0' * 16}-{'0' * 16}"
"""Every file is written with this, ahead of any user's text."""
_MARK = re.compile(rb"datafactory-card-([0-9a-f]{16})-[0-9a-f]{16}")


def subject(*facts: object) -> str:
    """A short name for everything that decides a card."""
    return _digest(ascii(facts).encode())


def seal(content: bytes, subject: str) -> bytes:
    return content.replace(BLANK.encode(), f"datafactory-card-{subject}-{_digest(content)}".encode(), 1)


def sealed_for(content: bytes) -> str | None:
    """The subject of a file that is exactly as we wrote it, and None for any other."""
    mark = _MARK.search(content)
    if mark is None:
        return None
    found = mark[1].decode()
    return found if seal(content.replace(mark[0], BLANK.encode(), 1), found) == content else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
