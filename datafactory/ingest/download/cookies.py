"""Read a cookies file into memory, so that yt-dlp never rewrites it or prints one of its lines."""

import re
from pathlib import Path

from datafactory.errors import BadInput, ConfigError
from datafactory.text import open_text

_COOKIE = re.compile(r"([^\t]+)\t[^\t]*((?:\t[^\t]*){2}\t(?:\d+(?:\.\d+)?)?(?:\t[^\t]*){2})")


def read_cookies(path: Path) -> str:
    """The file in the strict Netscape format. An error names a line, and never shows it."""
    try:
        with open_text(path) as file:
            lines = [line.rstrip("\n").removeprefix("#HttpOnly_") for line in file]
    except BadInput as error:
        raise ConfigError(f"cookies: {error}") from None
    cookies = ["# Netscape HTTP Cookie File\n"]
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.startswith("#"):
            if not (match := _COOKIE.fullmatch(line)):
                raise ConfigError(
                    f"cookies: {path}, line {number} is not a cookie. "
                    "Export the file in the Netscape format, which has seven fields with tabs between them."
                )
            domain, rest = match.groups()
            cookies.append(f"{domain}\t{'TRUE' if domain.startswith('.') else 'FALSE'}{rest}\n")
    return "".join(cookies)
