"""Bring one stream to disk with yt-dlp, closing the gaps in how it resumes.

yt-dlp appends to a partial file without asking whether the server's file is still the same, so we compare
the length and validator of each response with the first. It also notes a segment as done after appending
it, so a kill between the two would repeat the segment. We keep the segments and join them afresh.
"""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from yt_dlp.networking import Response
from yt_dlp.utils import int_or_none

from datafactory.ingest.download.client import Client
from datafactory.ingest.download.hosts import FetchError
from datafactory.ingest.download.streams import Stream

_WEB_PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head|body)\b", re.IGNORECASE)


class Transfer:
    """One stream's way into a folder of its own under `partial`. Call `attempt` again to resume."""

    def __init__(
        self, client: Client, stream: Stream, partial: str, on_bytes: Callable[[int, int], None]
    ) -> None:
        self._client = client
        self._stream = stream
        self._on_bytes = on_bytes
        self._segmented = stream["protocol"] not in ("http", "https")
        which = [stream.get(key) for key in ("format_id", "protocol", "width", "height", "duration")]
        self._folder = Path(partial, hashlib.sha256(repr(which).encode()).hexdigest()[:16])
        self._file = self._folder / "stream"
        self._part = self._folder / "stream.part"
        self._validator = self._folder / "validator"
        self._furthest = 0

    def attempt(self) -> str:
        """The finished file's path, or a `FetchError`."""
        self._folder.mkdir(parents=True, exist_ok=True)
        if self._segmented:
            for leftover in (*self._folder.glob("*.part"), *self._folder.glob("*.ytdl")):
                leftover.unlink()
        elif self._part.exists() and 0 < (size := self._part.stat().st_size) == self._expected_length():
            os.truncate(self._part, size - 1)  # a server refuses a request for no bytes
        before = self._furthest
        self._client.on_bytes = self._count
        self._client.on_response = None if self._segmented else self._check
        try:
            with self._client.explained():
                finished, _ = self._client.dl(str(self._file), self._stream)
            if not finished:
                raise FetchError("yt-dlp could not finish the download", transient=True)
            self._check_length()
            self._refuse_web_page()
        except FetchError as failure:
            failure.advanced = self._furthest > before
            raise
        finally:
            self._client.on_bytes = self._client.on_response = None
        return str(self._file)

    def _count(self, done: int, total: int) -> None:
        self._furthest = max(self._furthest, done)
        self._on_bytes(done, total)

    def _check(self, response: Response) -> None:
        """Refuse a response that does not continue the bytes we have, before any of it is written."""
        headers = response.headers
        if response.status == 416:  # we asked for the bytes past the end
            self._start_again(response)
        length = headers.get("Content-Range", "").rpartition("/")[2] or headers.get("Content-Length")
        encoded = headers.get("Content-Encoding", "identity") != "identity"
        version = headers.get("ETag") or headers.get("Last-Modified")
        validator = f"{None if encoded else int_or_none(length)} {version!a}"
        if self._part.exists() and self._part.stat().st_size:
            if not self._validator.exists() or self._validator.read_text() != validator or encoded:
                self._start_again(response)
        else:
            self._validator.write_text(validator)

    def _start_again(self, response: Response) -> None:
        response.close()
        self._part.unlink(missing_ok=True)
        raise FetchError("the file changed on the server while it was being downloaded", transient=True)

    def _expected_length(self) -> int | None:
        return (
            int_or_none(self._validator.read_text().partition(" ")[0]) if self._validator.exists() else None
        )

    def _check_length(self) -> None:
        """yt-dlp takes a partial response that ends early for the whole file."""
        size, expected = self._file.stat().st_size, self._expected_length()
        if expected is not None and size != expected:
            os.replace(self._file, self._part)
            raise FetchError(f"the server sent {size} of {expected} bytes", transient=True)

    def _refuse_web_page(self) -> None:
        """A login or error page sent with status 200 would otherwise be kept as the file for ever."""
        with self._file.open("rb") as file:
            head = file.read(512)
        if _WEB_PAGE.match(head):
            self._file.unlink()
            raise FetchError(
                "the server sent a web page and not the file. If it wants a login, set `cookies`"
            )
