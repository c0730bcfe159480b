"""Glob patterns, for choosing sources and for excluding them."""

import fnmatch
import os
import re
from collections.abc import Sequence

from datafactory import archives
from datafactory.media.suffixes import split_suffix
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.urls import file_name, public_url

_WILDCARD = re.compile(r"[*?]|\[.+\]")
_TOKEN = re.compile(r"(?<![^/])\*\*/|\*+|\?|\[!?[^/\]]+\]|\.\w+$|.", re.DOTALL)


def has_wildcard(text: str) -> bool:
    return _WILDCARD.search(text) is not None


def posix(path: str) -> str:
    return path if os.sep == "/" else path.replace(os.sep, "/")


def absolute(path: str, start: str) -> str:
    if is_bucket_url(path):
        return path.rstrip("/")
    return os.path.normpath(os.path.join(start, os.path.expanduser(path)))


def _translate_token(match: re.Match[str]) -> str:
    token = match[0]
    if token == "**/":
        return "(?:[^/]+/)*"
    if token[0] == "*":
        return "[^/]*"
    if token == "?":
        return "[^/]"
    if len(token) == 1:
        return re.escape(token)
    if token[0] == "[":
        return fnmatch.translate(token)[:-2]  # without its end anchor
    return f"(?i:{re.escape(token)})"


def translate(pattern: str) -> str:
    """A regular expression for the pattern. Only `**/` crosses folders, and a suffix matches in any case."""
    return _TOKEN.sub(_translate_token, pattern)


class Glob:
    """A pattern, as the folder that it starts from and a test of the paths below that folder."""

    def __init__(self, pattern: str, start: str) -> None:
        parts = posix(os.path.expanduser(pattern)).rstrip("/").split("/")
        fixed = 0
        while fixed < len(parts) - 1 and (
            not has_wildcard(parts[fixed]) or archives.is_dir(absolute("/".join(parts[: fixed + 1]), start))
        ):
            fixed += 1
        self.folder = absolute("".join(f"{part}/" for part in parts[:fixed]), start)
        parts = parts[fixed:]
        suffix = split_suffix(f"_{parts[-1]}")[1]
        self._archives = [re.compile(translate(part)) for part in parts if archives.is_archive_name(part)]
        self.suffix = "" if has_wildcard(suffix) or archives.is_archive_name(parts[-1]) else suffix
        """The suffix that the pattern asks for, if any. Such files are sources whatever it is."""
        self._steps = [re.compile(translate(part)) for part in parts[: (*parts, "**").index("**")]]
        self._whole = re.compile(translate("/".join(parts)) + r"(?:/|\Z)")

    def may_enter(self, depth: int, name: str) -> bool:
        """Whether matches can lie in a folder of this name, `depth` folders below the start."""
        return depth >= len(self._steps) or self._steps[depth].fullmatch(name) is not None

    def asks_for(self, archive_name: str) -> bool | None:
        """Whether the pattern names such an archive, as `*.tar` does. None if it names no archives."""
        return any(each.fullmatch(archive_name) for each in self._archives) if self._archives else None

    def matches(self, relative_path: str) -> bool:
        """Whether the pattern matches the file or a folder above it."""
        return self._whole.match(relative_path) is not None


class Exclusions:
    """The config's `exclude`. A pattern matches a file or folder at any depth, or a whole URL."""

    def __init__(self, patterns: Sequence[str], base: str) -> None:
        self._patterns = list(patterns)
        self._matched: set[str] = set()
        self._paths = []
        for pattern in patterns:
            text = posix(pattern).rstrip("/")
            glob = Glob(text, base)
            literal = posix(absolute(text, base))
            anywhere = re.compile(rf"(?:^|/)(?:{translate(text)}|{re.escape(text)})(?:/|\Z)")
            self._paths.append((pattern, anywhere, posix(os.path.join(glob.folder, "")), glob, literal))

    def reason_for_file(self, path: str, short_path: str) -> str | None:
        """Why the file is left out. `short_path` omits the folders above the project or the listed folder."""
        path = posix(path)
        return self._reason(
            [
                pattern
                for pattern, anywhere, folder, glob, literal in self._paths
                if anywhere.search(short_path)
                or path == literal
                or (path.startswith(folder) and glob.matches(path[len(folder) :]))
            ]
        )

    def reason_for_url(self, url: str, name: str | None = None) -> str | None:
        """Why the URL is left out. A pattern may give it with its secrets, without, or by its display `name`."""
        if not self._patterns:
            return None
        texts = (public := public_url(url), name or public, file_name(url))
        return self._reason(
            [
                pattern
                for pattern in self._patterns
                if pattern in (url, *texts[:2]) or any(fnmatch.fnmatchcase(text, pattern) for text in texts)
            ]
        )

    def unmatched(self) -> list[str]:
        """The patterns that have matched nothing so far, without their secrets."""
        return [public_url(pattern) for pattern in self._patterns if pattern not in self._matched]

    def _reason(self, patterns: list[str]) -> str | None:
        if not patterns:
            return None
        self._matched.update(patterns)
        return f"excluded by {public_url(patterns[0])!r}"
