"""A real S3 server, and a gate in front of it that records requests and can be shut."""

import http.client
import json
import random
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote

import botocore.session
import psutil
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

KEY, SECRET = "AKIATESTWRITER000001", "writer/secret+0123456789abcdefghijklmnop"
READER_KEY, READER_SECRET = "AKIATESTREADER000002", "reader/secret+0123456789abcdefghijklmnop"
REGION, BUCKET = "us-east-1", "lab"
PUBLIC_BUCKET, OPEN_BUCKET = "public", "open"
"""Anyone may read these, and write the second."""


@contextmanager
def seaweedfs(weed, folder):
    """Yields the S3 port and a client of it."""
    identities = [
        {"name": name, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": actions}
        for name, key, secret, actions in (
            ("writer", KEY, SECRET, ["Admin", "Read", "List", "Write"]),
            ("reader", READER_KEY, READER_SECRET, ["Read", "List"]),
        )
    ]
    rights = [f"{right}:{name}" for right in ("Read", "List") for name in (PUBLIC_BUCKET, OPEN_BUCKET)]
    identities.append({"name": "anonymous", "actions": [*rights, f"Write:{OPEN_BUCKET}"]})
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    port = random.randrange(10_000, 20_000, 4)
    options = (
        f"-ip=127.0.0.1 -master.telemetry=false -master.peers=none -master.port={port + 1} "
        f"-volume.port={port + 2} -filer.port={port + 3} -master.volumeSizeLimitMB=512 -volume.max=100 "
        f"-volume.minFreeSpace=0 -s3 -s3.port={port} -s3.port.iceberg=0 -s3.config=s3.json -dir=. "
        "-s3.localSocket=s3.sock -filer.localSocket=filer.sock"
    )
    client = botocore.session.Session().create_client(
        "s3",
        REGION,
        endpoint_url=f"http://127.0.0.1:{port}",
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
        config=Config(retries={"total_max_attempts": 4}, max_pool_connections=16),
    )
    for is_last_try in (False, False, True):
        with open(folder / "log", "wb") as log:
            process = subprocess.Popen([weed, "server", *options.split()], cwd=folder, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 90
            while not _ready(client):
                assert process.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.1)
            if is_last_try or not _is_spinning(process):
                client.create_bucket(Bucket=PUBLIC_BUCKET)
                client.create_bucket(Bucket=OPEN_BUCKET)
                yield port, client
                return
        finally:
            process.kill()
            process.wait()


def _is_spinning(process):
    """After some starts, the master of SeaweedFS 4.18 sends itself empty messages for ever, on every core."""
    before = psutil.Process(process.pid).io_counters().write_chars
    time.sleep(1)
    return psutil.Process(process.pid).io_counters().write_chars - before > 300_000


def _ready(client):
    try:
        if not client.list_buckets()["Buckets"]:
            client.create_bucket(Bucket=BUCKET)
        client.put_object(Bucket=BUCKET, Key="ready", Body=b"x" * 10_000)
    except (BotoCoreError, ClientError):
        return False
    return True


class Request(NamedTuple):
    method: str
    key: str
    query: str
    body: bytes
    is_copy: bool

    @property
    def writes(self):
        return self.method not in ("GET", "HEAD")


class Gate(ThreadingHTTPServer):
    """Passes requests on, over TLS if it is given a certificate and its key.

    `before(request, headers)` may look or wait. It returns True to cut the line, or a status and code to refuse with.
    """

    request_queue_size = 256

    def __init__(self, port, certificate=None):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream, self.url = port, f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.requests, self.before = [], None
        self.answer = lambda name, value: [(name, value)]  # What each header of an answer becomes.
        self.most_bytes = None  # Longer answers break off here.
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    def handle_error(self, request, client_address):
        """Killed clients hang up."""

    def fail_from(self, condition):
        """An outage that begins with the first request that meets the condition."""
        began = []

        def before(request, _):
            if not began and condition(request):
                began.append(request)
            return bool(began)

        self.before = before
        return began

    def uploads(self, part=""):
        """The keys that were written with data from the client."""
        return [
            each.key
            for each in self.requests
            if each.method == "PUT" and not each.is_copy and part in each.key
        ]

    def downloads(self, part=""):
        return [each.key for each in self.requests if each.method == "GET" and each.key and part in each.key]


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    upstream = None

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        key = unquote(path[1:].partition("/")[2])
        request = Request(self.command, key, query, body, "x-amz-copy-source" in self.headers)
        if verdict := self.server.before and self.server.before(request, self.headers):
            self.close_connection = True
            if verdict is not True:
                self.refuse(*verdict)
            return
        self.server.requests.append(request)
        self.upstream = self.upstream or http.client.HTTPConnection("127.0.0.1", self.server.upstream)
        self.upstream.request(self.command, self.path, body or None, dict(self.headers))
        response = self.upstream.getresponse()
        content = response.read()
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() == "transfer-encoding":
                name, value = "Content-Length", len(content)
            for header in self.server.answer(name, value):
                self.send_header(*header)
        self.end_headers()
        self.wfile.write(sent := content[: self.server.most_bytes])
        self.close_connection |= len(sent) < len(content)

    def refuse(self, status, code):
        content = f"<Error><Code>{code}</Code></Error>".encode()
        self.send_response_only(status)
        self.send_header("Content-Length", len(content))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    def finish(self):
        super().finish()
        if self.upstream:
            self.upstream.close()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
