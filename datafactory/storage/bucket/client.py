"""The connection to a bucket, from the usual AWS settings, and what its refusals mean."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from importlib.util import find_spec
from typing import Any

from datafactory.errors import ConfigError, DataFactoryError
from datafactory.formatting import how_to_install
from datafactory.storage.bucket.address import SCHEME

CONNECTIONS = 32
_ATTEMPTS = 6
_CONNECT_SECONDS, _READ_SECONDS = 10, 60
_SETTINGS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"


class BucketError(DataFactoryError):
    """The server is away or refuses. This is no `OSError`, so that nobody takes it for a missing file."""


class Conflict(BucketError):
    """The object is not in the state that a conditional request asked for."""


class Connection:
    """One process's client for one bucket. Threads may share it."""

    def __init__(self, bucket: str) -> None:
        if not find_spec("botocore"):
            raise ConfigError(f"{SCHEME}{bucket} needs the s3 extra: {how_to_install('s3')}.")
        import botocore.session

        self.bucket = bucket
        with explained(SCHEME + bucket):
            self._session = botocore.session.Session()
            # The library's own date parser takes most of the time of a long listing.
            self._session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_time)
            self._attempts = self._session.get_config_variable("max_attempts") or _ATTEMPTS
            self.client = self._client(os.environ.get("AWS_REGION") or None)
            region = self._region()
            if region and region != self.client.meta.region_name and self._is_aws():
                self.client = self._client(region)

    def lance_options(self) -> dict[str, str]:
        """The same endpoint and credentials for Lance, which reads no profiles. Temporary ones are renewed."""
        with explained(SCHEME + self.bucket):
            keys = self._session.get_credentials().get_frozen_credentials()
        _secrets.update(filter(None, (keys.access_key, keys.secret_key, keys.token)))
        meta = self.client.meta
        virtual = (meta.config.s3 or {}).get("addressing_style") == "virtual"
        return {
            "aws_access_key_id": keys.access_key,
            "aws_secret_access_key": keys.secret_key,
            **({"aws_session_token": keys.token} if keys.token else {}),
            "aws_region": "us-east-1" if meta.region_name == "aws-global" else meta.region_name,
            "aws_endpoint": meta.endpoint_url.replace("://", f"://{self.bucket}." if virtual else "://"),
            "aws_virtual_hosted_style_request": str(virtual).lower(),
            "allow_http": str(meta.endpoint_url.startswith("http://")).lower(),
            "client_max_retries": str(self._attempts - 1),
        }

    def _client(self, region: str | None) -> Any:
        from botocore.config import Config

        config = Config(
            max_pool_connections=2 * CONNECTIONS,
            connect_timeout=_CONNECT_SECONDS,
            read_timeout=_READ_SECONDS,
            retries={"mode": "standard", "total_max_attempts": self._attempts},
            parameter_validation=False,
            # Many servers besides AWS refuse the newer checksums. The signature or TLS covers each body.
            request_checksum_calculation="when_required",
        )
        try:
            return self._session.create_client("s3", region, config=config)
        except ValueError:
            raise ConfigError(
                "The S3 endpoint or region is not valid. AWS_ENDPOINT_URL must look like https://host:port."
            ) from None

    def _region(self) -> str | None:
        """Where the bucket is. Credentials that reach only a prefix are refused here, and still told."""
        from botocore.exceptions import ClientError

        try:
            response = self.client.head_bucket(Bucket=self.bucket)
        except ClientError as error:
            response = error.response
            if response["ResponseMetadata"]["HTTPStatusCode"] == 404:
                raise _no_bucket(SCHEME + self.bucket) from None
        return response["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")

    def _is_aws(self) -> bool:
        return self.client.meta.endpoint_url.endswith(".amazonaws.com")


_connections: dict[object, Connection] = {}
_connecting: dict[int, threading.Lock] = {}
_secrets: set[str] = set()


def connect(bucket: str) -> Connection:
    """The connection for the present AWS settings. A forked process gets its own."""
    pid = os.getpid()
    key = (pid, bucket, *((name, os.environ[name]) for name in os.environ if name.startswith("AWS_")))
    with _connecting.setdefault(pid, threading.Lock()):
        if key not in _connections:
            _connections[key] = Connection(bucket)
        return _connections[key]


def without_secrets(text: object) -> str:
    """A message from Lance, which quotes the server, which may quote the credentials."""
    message = str(text)
    for secret in sorted(_secrets, key=len, reverse=True):
        message = message.replace(secret, "***")
    return message


@contextmanager
def explained(url: object) -> Iterator[None]:
    """Turn the client's errors into ours. Neither its words nor the server's are passed on."""
    from botocore import exceptions
    from urllib3.exceptions import HTTPError

    try:
        yield
    except exceptions.ClientError as error:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        raise _refusal(str(url), status, error.response.get("Error", {}).get("Code")) from None
    except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
        raise ConfigError(f"{url} needs credentials, and none were found. Set {_SETTINGS}.") from None
    except exceptions.ProfileNotFound as error:
        raise ConfigError(f"{url}: {error}. Correct AWS_PROFILE.") from None
    except (
        exceptions.ConnectionError,
        exceptions.HTTPClientError,
        exceptions.IncompleteReadError,
        HTTPError,
    ) as error:
        raise _away(url, type(error).__name__) from None
    except exceptions.BotoCoreError as error:
        raise BucketError(f"Cannot use {url} ({type(error).__name__}). Check the AWS settings.") from None


def _refusal(url: str, status: int | None, code: str | None) -> Exception:
    if code == "NoSuchBucket":
        return _no_bucket(url)
    if status == 404:
        return FileNotFoundError(2, "No such object", url)
    if status == 412 or code == "ConditionalRequestConflict":
        return Conflict(f"{url} was changed by someone else meanwhile.")
    if status in (401, 403) or code in ("ExpiredToken", "InvalidToken"):
        return BucketError(
            f"Access to {url} is denied ({code}): the credentials are wrong or have expired, or lack "
            f"this permission. Check {_SETTINGS}."
        )
    if status and status >= 500:
        return _away(url, f"HTTP {status}")
    return BucketError(f"The server refused a request for {url} ({code}).")


def _no_bucket(url: str) -> ConfigError:
    return ConfigError(
        f"The bucket of {url} does not exist. Create it, or check its name and AWS_ENDPOINT_URL."
    )


def _away(url: object, cause: str) -> BucketError:
    return BucketError(
        f"Cannot reach {url} ({cause}). Check the network and AWS_ENDPOINT_URL, then try again. "
        "Finished work is kept, and so is the published version."
    )


def _time(text: str) -> datetime | None:
    for parse in (datetime.fromisoformat, parsedate_to_datetime):  # In listings, and in headers.
        with suppress(ValueError):
            return parse(text)
    return None
