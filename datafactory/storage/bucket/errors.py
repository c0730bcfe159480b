"""What a server's refusals mean. obstore and Lance word them alike, since both wrap Rust's object_store."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import shorten
from typing import NamedTuple

from datafactory.errors import ConfigError, DataFactoryError, Outage

_STATUS = re.compile(r"non-2xx status code: (\d{3})")
_CODE = re.compile(r"<Code>(\w+)</Code>")
_INVALID_KEY = re.compile(r'(?:Path|parsing Path) "(.*?)"(?::| contained)', re.DOTALL)
_SECRET_NAME = re.compile(r"(AWS|AZURE|GOOGLE)_.*(KEY|KEY_ID|SECRET|TOKEN)")
_secrets: set[str] = set()


class Settings(NamedTuple):
    """The environment variables that messages point to."""

    credentials: str
    endpoint: str


SETTINGS = {
    "s3://": Settings("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE", "AWS_ENDPOINT_URL"),
    "gs://": Settings("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_BASE_URL"),
    "az://": Settings("AZURE_STORAGE_ACCOUNT_NAME, and its key or token", "AZURE_STORAGE_ENDPOINT"),
}


class BucketError(DataFactoryError):
    """The server is away or refuses. This is no `OSError`, so that nobody takes it for a missing file."""


class Unavailable(BucketError, Outage):
    """The server is away, or throttles requests."""


class Conflict(BucketError):
    """The object is not in the state that a conditional request asked for."""


@contextmanager
def explained(url: str) -> Iterator[None]:
    """Turn the errors of a request into ours. A missing object is a `FileNotFoundError`."""
    from obstore import exceptions

    try:
        yield
    except (exceptions.AlreadyExistsError, exceptions.PreconditionError) as error:
        # obstore takes every 409 for a conflict, which is also how Azure refuses an archived object.
        raise refusal(url, 412, "BlobArchived" if "BlobArchived" in str(error) else None) from None
    except (exceptions.BaseError, OSError, ValueError) as error:
        if found := diagnose(url, error):
            raise found from None
        if isinstance(error, FileNotFoundError) or "Not found: " in str(error):  # The latter is Lance's.
            raise refusal(url, 404, None) from None
        raise BucketError(f"Cannot use {url}: {quoted(error)}") from None


def diagnose(url: str, error: Exception) -> Exception | None:
    """Our error for a failed request, from the client's words. None if they tell of no failed request."""
    text = str(error)
    if status := _STATUS.search(text):
        code = _CODE.search(text)
        return refusal(url, int(status[1]), code[1] if code else None)
    if "UnknownIssuer" in text:
        return untrusted(url)
    if "HTTP error" in text:
        return unreachable(url, "no answer in time" if "TimedOut" in text else "the connection failed")
    if key := _INVALID_KEY.search(text):
        return ConfigError(
            f"Cannot use {url}: the key {key[1]!r} has a control character, `//`, or `.` or `..` as a "
            "folder. Rename that object."
        )
    return None


def refusal(url: str, status: int, code: str | None) -> Exception:
    """Our error for an HTTP status and the server's error code. The server's own words may hold secrets."""
    settings, cause = SETTINGS[url[:5].lower()], code or f"HTTP {status}"
    if code in ("NoSuchBucket", "ContainerNotFound"):
        return ConfigError(
            f"The bucket of {url} does not exist. Create it, or check its name and {settings.endpoint}."
        )
    if code in ("InvalidObjectState", "BlobArchived"):
        return BucketError(f"{url} is archived ({code}), so it cannot be read. Restore it, then try again.")
    if status == 404:
        return FileNotFoundError(2, "No such object", url)
    if status == 412 or code == "ConditionalRequestConflict":
        return Conflict(f"{url} was changed by someone else meanwhile.")
    if status in (401, 403) or code in ("ExpiredToken", "InvalidToken"):
        return BucketError(
            f"Access to {url} is denied ({cause}): the credentials are wrong or have expired, or lack "
            f"this permission. Check {settings.credentials}."
        )
    if status == 429 or (status == 503 and code != "ServiceUnavailable"):
        return Unavailable(
            f"The server is throttling requests for {url} ({cause}). Run fewer jobs on this bucket at once, "
            "or try again later. Finished work is kept, and so is the published version."
        )
    if status >= 500:
        return unreachable(url, cause)
    return BucketError(f"The server refused a request for {url} ({cause}).")


def unreachable(url: str, cause: str) -> Unavailable:
    return Unavailable(
        f"Cannot reach {url} ({cause}). Check the network and {SETTINGS[url[:5].lower()].endpoint}, then "
        "try again. Finished work is kept, and so is the published version."
    )


def untrusted(url: str) -> BucketError:
    setting = "AWS_CA_BUNDLE" if url.startswith("s3://") else "SSL_CERT_FILE"
    return BucketError(
        f"The certificate of the server of {url} is not trusted. Name its authority's PEM file in {setting}."
    )


def keep_secret(*values: str | None) -> None:
    """Have `without_secrets` hide these from now on."""
    _secrets.update(filter(None, values))


def without_secrets(text: object) -> str:
    """A client's message, which quotes the server, which may quote the credentials."""
    message = str(text)
    keep_secret(*(value for name, value in os.environ.items() if _SECRET_NAME.fullmatch(name)))
    for secret in sorted(_secrets, key=len, reverse=True):
        message = message.replace(secret, "***")
    return message


def quoted(error: Exception) -> str:
    return shorten(without_secrets(error).partition("\n\nDebug source")[0], 600)
