"""Serves each dataset's card and its picture, and nothing else: browsers follow no link from the UI to a file."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from datafactory.config import load_project
from datafactory.errors import DataFactoryError
from datafactory.storage.layout import CARD_PAGE, PREVIEW, published_folder

_LOCAL_NAMES = ("127.0.0.1", "localhost")
_FILES = {"": (CARD_PAGE, "text/html; charset=utf-8"), PREVIEW: (PREVIEW, "image/jpeg")}
"""What may follow a dataset's name in an address: the file that is sent, and its type."""
_ERROR_PAGE = """<!doctype html>
<meta name="color-scheme" content="light dark">
<title>No card</title>
<body style="font: 16px/1.5 system-ui, sans-serif; max-width: 50rem; margin: 3rem auto; padding: 0 1rem">
<h1>This card cannot be shown</h1>
<p style="white-space: pre-wrap">%(explain)s</p>
"""


def start(listener: socket.socket, environment: Mapping[str, str]) -> int:
    """Serve in another process, until the returned descriptor closes. It stays open across `exec`."""
    reading, lifeline = os.pipe()
    command = [sys.executable, "-m", __name__, str(listener.fileno())]
    subprocess.Popen(command, stdin=reading, pass_fds=[listener.fileno()], env=environment, process_group=0)
    os.close(reading)
    os.set_inheritable(lifeline, True)
    return lifeline


class _Cards(BaseHTTPRequestHandler):
    error_message_format = _ERROR_PAGE

    def do_GET(self) -> None:
        # Another site can point its own name at this machine, but cannot make a browser send these.
        if self.headers.get("Host", "").partition(":")[0] not in _LOCAL_NAMES:
            self.send_error(HTTPStatus.FORBIDDEN, explain="Cards are served at 127.0.0.1 only.")
            return
        try:
            project, (name, _, rest) = load_project(), unquote(self.path[1:]).partition("/")
            if name not in project.datasets or rest not in _FILES:
                self.send_error(HTTPStatus.NOT_FOUND, explain="No dataset's card has this address.")
                return
            file, content_type = _FILES[rest]
            content = (published_folder(project, name) / file).read_bytes()
        except FileNotFoundError:
            self.send_error(
                HTTPStatus.NOT_FOUND, explain="This dataset has no card yet. Materialize it first."
            )
        except (DataFactoryError, OSError) as error:
            self.send_error(HTTPStatus.INTERNAL_SERVER_ERROR, explain=str(error))
        else:
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, format: str, *args: object) -> None:
        """The terminal is the UI's."""


def _serve(descriptor: int) -> None:
    listener = socket.socket(fileno=descriptor)
    server = ThreadingHTTPServer(listener.getsockname(), _Cards, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
