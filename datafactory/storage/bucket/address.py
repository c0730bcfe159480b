"""`s3://`, `gs://` and `az://` addresses. A key is plain text: `%`, `?` and `#` mean nothing special in it."""

import re

from datafactory.errors import ConfigError

SCHEMES = ("s3://", "gs://", "az://")
_BUCKET = re.compile(r"[\w.-]{1,255}", re.ASCII)
_SECRET_QUERY = re.compile(
    r"\?(?:.*&)?(?:(?:x-amz-|x-goog-|aws_?|access_?key|secret)[\w-]*|sig)=", re.IGNORECASE
)


def is_bucket_url(location: object) -> bool:
    return str(location)[:5].lower() in SCHEMES


def split_address(url: str) -> tuple[str, str]:
    """The bucket, such as `s3://lab`, and the key. An address that may hold a secret is refused unrepeated."""
    scheme = url[:5].lower()
    name, _, key = url[5:].partition("/")
    if ":" in name or "@" in name or _SECRET_QUERY.search(key):
        raise ConfigError(
            f"An address holds a login or a port. Write it as {scheme}bucket/prefix, and put the "
            "credentials and the endpoint in environment variables, as docs/object-storage.md describes."
        )
    if not _BUCKET.fullmatch(name):
        raise ConfigError(f"{scheme}{name} does not name a bucket. Write it as {scheme}bucket/prefix.")
    return scheme + name, key
