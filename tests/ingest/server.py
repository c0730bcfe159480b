"""A loopback HTTP server with ranges and validators, which misbehaves on request.

with Server() as server:
    url = server.add("/a.mp4", data)
    server.script("/a.mp4", Status(429), Drop(after=1000))   # the next two requests; then it is healthy
"""

import base64
import hashlib
import mimetypes
import re
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TYPES = {
    ".m3u8": "application/vnd.apple.mpegurl",
    ".mpd": "application/dash+xml",
    ".rss": "application/rss+xml",
    ".ts": "video/mp2t",
}


@dataclass
class Status:
    """Answer with an error."""

    code: int
    headers: dict = field(default_factory=dict)


@dataclass
class Drop:
    """Promise the whole body, and hang up after some bytes."""

    after: int


@dataclass
class Stall:
    """Send some bytes, and the rest once `server.release` is set."""

    after: int


@dataclass
class Short:
    """Answer with a well-formed range that ends early."""

    length: int


@dataclass
class Request:
    path: str
    headers: dict
    at: float
    sent: int = 0


class Server:
    def __init__(self):
        self.files = {}
        self.requests = []
        self.broken = {}  # path: the fault of every request
        self.required_headers = {}
        self.ranges = True
        self.delay_seconds = 0
        self.most_at_once = 0
        self.release = threading.Event()
        self._scripts = defaultdict(deque)
        self._waiting = 0
        self._lock = threading.Lock()
        self._http = _QuietServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.release.set()
        self.files.clear()
        self._http.shutdown()
        self._http.server_close()

    def url(self, path):
        return f"http://127.0.0.1:{self._http.server_port}{path}"

    def add(self, path, data):
        self.files[path] = data.encode() if isinstance(data, str) else data
        return self.url(path)

    def add_folder(self, prefix, folder):
        for file in folder.iterdir():
            self.add(f"{prefix}/{file.name}", file.read_bytes())

    def add_playlist(self, path, urls):
        """An RSS feed, which yt-dlp reads as a playlist."""
        items = "".join(
            f'<item><title>../../{number}</title><enclosure url="{url}" type="video/mp4"/></item>'
            for number, url in enumerate(urls)
        )
        return self.add(path, f'<?xml version="1.0"?><rss><channel><title>t</title>{items}</channel></rss>')

    def require_login(self, user, password):
        self.required_headers["Authorization"] = (
            "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
        )

    def script(self, path, *faults):
        """Give the next requests for the path one fault each. None is a healthy answer."""
        self._scripts[path].extend(faults)

    def asked(self, path):
        return [request for request in self.requests if request.path == path]

    def _admit(self, path, headers):
        request = Request(path, dict(headers), time.monotonic())
        with self._lock:
            self.requests.append(request)
            fault = self._scripts[path].popleft() if self._scripts[path] else self.broken.get(path)
            self._waiting += 1
            self.most_at_once = max(self.most_at_once, self._waiting)
        time.sleep(self.delay_seconds)
        with self._lock:
            self._waiting -= 1
        if any(headers.get(name) != value for name, value in self.required_headers.items()):
            fault = Status(403)
        return request, fault or (None if path in self.files else Status(404))


class _QuietServer(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server.owner
        path = self.path if self.path in self.server.owner.files else unquote(urlsplit(self.path).path)
        request, fault = server._admit(path, self.headers)
        if isinstance(fault, Status):
            return self._head(fault.code, 0, fault.headers)
        data = server.files[path]
        kind = (
            TYPES.get(path[path.rfind(".") :]) or mimetypes.guess_type(path)[0] or "application/octet-stream"
        )
        headers = {"Content-Type": kind, "ETag": f'"{hashlib.sha1(data).hexdigest()}"'}
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")) if server.ranges else None
        start, stop = (
            (int(asked[1]), min(int(asked[2] or len(data)) + 1, len(data))) if asked else (0, len(data))
        )
        if asked and start >= len(data):
            return self._head(416, 0, {"Content-Range": f"bytes */{len(data)}"})
        if isinstance(fault, Short):
            stop = min(stop, start + fault.length)
        if partial := asked or isinstance(fault, Short):
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(data)}"
        self._head(206 if partial else 200, stop - start, headers)
        if self.command == "HEAD":
            return None
        body = data[start:stop]
        request.sent = len(first := body[: getattr(fault, "after", None)])
        self.wfile.write(first)
        self.close_connection = isinstance(fault, Drop)
        if isinstance(fault, Stall):
            server.release.wait()
            self.wfile.write(body[fault.after :])
        return None

    do_HEAD = do_GET

    def _head(self, code, length, headers):
        self.send_response(code)
        for name, value in {"Content-Length": str(length), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
