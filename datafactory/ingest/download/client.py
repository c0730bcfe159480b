"""yt-dlp, set up to be silent, stoppable and strict, with its errors turned into `FetchError`."""

import io
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from yt_dlp import YoutubeDL
from yt_dlp.networking import Response
from yt_dlp.networking.exceptions import CertificateVerifyError, HTTPError, TransportError
from yt_dlp.utils import ContentTooShortError, YoutubeDLError, remove_terminal_sequences, unified_timestamp

from datafactory.ingest.download.hosts import FetchError, Stopped

TIMEOUT_SECONDS = 30

_NOISE = re.compile(
    r"^(?:ERROR: )+|\[download\] Got error: | \(caused by .*|; please report this issue.*", re.S
)
_COOKIE_ADVICE = re.compile(r"Use --cookies.*", re.DOTALL)


class _Silence:
    """yt-dlp's log holds whole URLs, and its errors reach us as exceptions anyway."""

    def debug(self, message: str, **_: object) -> None:
        pass

    info = warning = error = debug


class Client(YoutubeDL):
    """For one thread. The two hooks watch the transfer that is under way."""

    def __init__(self, stop: threading.Event, cookies: str | None, *, extractors: bool) -> None:
        self.stop = stop
        self.on_bytes: Callable[[int, int], None] | None = None
        self.on_response: Callable[[Response], None] | None = None
        self._network_error: Exception | None = None
        options = {
            "logger": _Silence(),
            "quiet": True,
            "noprogress": True,
            "color": "never",
            "cachedir": False,
            "cookiefile": io.StringIO(cookies) if cookies else None,
            "socket_timeout": TIMEOUT_SECONDS,
            "noplaylist": True,  # a video's URL that also names its playlist means the video
            "extract_flat": "in_playlist",
            "format": lambda _: [{}],  # streams.py chooses, from the whole list
            "check_formats": False,
            "retries": 0,  # hosts.py retries, with waits that can be interrupted
            "fragment_retries": 0,
            "extractor_retries": 3,
            "skip_unavailable_fragments": False,
            "keep_fragments": True,  # see transfer.py
            "buffersize": 1 << 14,
            "progress_hooks": [self._report_bytes],
        }
        super().__init__(options, auto_init="no_verbose_header" if extractors else False)

    def checkpoint(self) -> None:
        if self.stop.is_set():
            raise Stopped

    def urlopen(self, req: Any) -> Response:
        self.checkpoint()
        self._network_error = None
        try:
            response = super().urlopen(req)
        except (HTTPError, TransportError) as error:
            self._network_error = error
            if self.on_response and isinstance(error, HTTPError) and error.status == 416:
                self.on_response(error.response)
            raise
        if self.on_response:
            self.on_response(response)
        return response

    def _report_bytes(self, status: dict[str, Any]) -> None:
        self.checkpoint()
        if self.on_bytes:
            done = status.get("downloaded_bytes") or status.get("total_bytes") or 0
            self.on_bytes(done, int(status.get("total_bytes") or status.get("total_bytes_estimate") or done))

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn yt-dlp's errors into a `FetchError` with its reason, and whether another try may help."""
        self._network_error = None
        try:
            yield
        except YoutubeDLError as error:
            text = remove_terminal_sequences(str(error)).replace("\r", "")
            reason = _COOKIE_ADVICE.sub("Set `cookies` to a cookies file.", _NOISE.sub("", text))
            reason = " ".join(reason.split())
            cause = self._network_error
            if isinstance(cause, HTTPError):
                transient = cause.status in (408, 429) or cause.status >= 500
                raise FetchError(
                    reason, transient=transient, wait_seconds=_retry_after(cause.response)
                ) from None
            # yt-dlp reports a transfer that broke off as text, with no exception behind it.
            lost = "Got error: " in text or isinstance(
                cause or _cause(error), TransportError | ContentTooShortError
            )
            raise FetchError(
                reason, transient=lost and not isinstance(cause, CertificateVerifyError)
            ) from None


def _cause(error: BaseException) -> BaseException:
    inner = getattr(error, "cause", None) or (getattr(error, "exc_info", None) or (None, None))[1]
    if isinstance(error, TransportError) or not isinstance(inner, BaseException) or inner is error:
        return error
    return _cause(inner)


def _retry_after(response: Response) -> float:
    value = response.headers.get("Retry-After", "").strip()
    if value.isdecimal():
        return float(value)
    return max(0.0, (unified_timestamp(value) or 0) - time.time())
