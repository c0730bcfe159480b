"""One process's clients for a bucket: obstore's, and the same settings for Lance."""

import os
import threading
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from datafactory.storage.bucket.aws import Aws
from datafactory.storage.bucket.errors import BucketError, explained

if TYPE_CHECKING:
    from lance.file import LanceFileSession

_ATTEMPTS = 6
_PREFIXES = {"s3://": "AWS_", "gs://": "GOOGLE_", "az://": "AZURE_"}
_connections: dict[object, "Connection"] = {}
_connecting: dict[int, threading.Lock] = {}
_obstore_pid: int | None = None


def connect(bucket: str) -> "Connection":
    """The connection to a bucket such as `s3://lab`, with the present settings. A forked process gets its own."""
    pid, prefix = os.getpid(), _PREFIXES[bucket[:5]]
    settings = {name: os.environ[name] for name in os.environ if name.startswith(prefix)}
    key = (pid, bucket, *settings.items())
    with _connecting.setdefault(pid, threading.Lock()):
        if key not in _connections:
            _connections[key] = Connection(bucket, settings)
        return _connections[key]


def is_forked() -> bool:
    """Whether this process was forked after obstore started its threads, as DataLoader workers are.

    A call to obstore would then hang both processes. Lance starts its threads again, so reads go through it.
    """
    return _obstore_pid not in (None, os.getpid())


class Connection:
    """Threads may share it. The clients of Google and Azure read their environment variables themselves."""

    def __init__(self, bucket: str, settings: dict[str, str]) -> None:
        self.bucket = bucket
        self.aws = Aws(bucket, _ATTEMPTS) if bucket.startswith("s3://") else None
        self._retries = (self.aws.attempts if self.aws else _ATTEMPTS) - 1
        endpoints = [self.aws.endpoint] if self.aws else settings.values()
        self._allow_http = any(each.startswith("http://") for each in endpoints)
        self._stores: dict[bool, Any] = {}
        self._files: tuple[dict[str, str], LanceFileSession] | None = None
        self._lock = threading.Lock()

    def store(self, slow: bool = False) -> Any:
        """obstore's client. `slow` is for uploads and copies, whose answer may take many minutes to begin."""
        global _obstore_pid
        if is_forked():
            raise BucketError(
                f"A forked process can read datasets in {self.bucket}, but cannot build or verify them. "
                'Start it with multiprocessing\'s "spawn" method.'
            )
        with self._lock:
            _obstore_pid = os.getpid()
            if slow not in self._stores:
                self._stores[slow] = self._new_store(slow)
            return self._stores[slow]

    def files(self) -> "LanceFileSession":
        """Lance's client for plain objects, with the present credentials."""
        from lance.file import LanceFileSession

        options = self.lance_options()
        with self._lock:
            if self._files is None or self._files[0] != options:
                self._files = options, LanceFileSession(self.bucket, options)
            return self._files[1]

    def lance_options(self) -> dict[str, str]:
        """Lance's `storage_options`. They change when temporary credentials are renewed."""
        options = {"client_max_retries": str(self._retries)}
        if self._allow_http:
            options["allow_http"] = "true"
        if self.aws is None:
            return options
        options |= self.aws.options
        if not self.aws.anonymous:
            keys = self.aws.credentials()
            options["aws_access_key_id"] = keys["access_key_id"]
            options["aws_secret_access_key"] = keys["secret_access_key"]
            options |= {"aws_session_token": keys["token"]} if keys["token"] else {}
        if self.aws.certificates and not self._allow_http:
            options |= _trusting(self.aws.certificates, self.aws.endpoint)
        return options

    def _new_store(self, slow: bool) -> Any:
        from obstore.store import from_url

        client: dict[str, Any] = {"connect_timeout": "10s"}
        client |= {"timeout": "15m"} if slow else {"timeout": "1d", "read_timeout": "60s"}
        client |= {"allow_http": True} if self._allow_http else {}
        settings: dict[str, Any] = {"client_options": client, "retry_config": {"max_retries": self._retries}}
        if self.aws:
            client |= {"root_certificate": self.aws.certificates} if self.aws.certificates else {}
            settings |= {"config": self.aws.options, "credential_provider": self.aws.credentials}
        with explained(self.bucket):
            return from_url(self.bucket, **settings)


def _trusting(certificates: str, endpoint: str) -> dict[str, str]:
    """Lance takes certificates only with a proxy, and then trusts them for the server too.

    So where the environment names no proxy, the endpoint stands in for one and is exempt from it.
    """
    host = urlsplit(endpoint).hostname or ""
    proxy = None if proxy_bypass(host) else getproxies().get("https")
    route = {"proxy_url": proxy} if proxy else {"proxy_url": endpoint, "proxy_excludes": host}
    return route | {"proxy_ca_certificate": certificates}
