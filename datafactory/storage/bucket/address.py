"""`s3://bucket/key` addresses. A key is plain text: `%`, `?` and `#` mean nothing special in it."""

import re

from datafactory.errors import ConfigError

SCHEME = "s3://"
_BUCKET = re.compile(r"[\w.-]{1,255}", re.ASCII)
_SECRET_QUERY = re.compile(r"\?(?:.*&)?(?:x-amz-|aws_?|access_?key|secret)[\w-]*=", re.IGNORECASE)


def is_s3(location: object) -> bool:
    return str(location)[: len(SCHEME)].lower() == SCHEME


def split_address(url: str) -> tuple[str, str]:
    """The bucket and the key. An address that may hold a secret is refused without being repeated."""
    bucket, _, key = url[len(SCHEME) :].partition("/")
    if ":" in bucket or "@" in bucket or _SECRET_QUERY.search(key):
        raise ConfigError(
            "An s3:// address holds a login or a port. Write it as s3://bucket/prefix, and put the "
            "rest in AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL, or in a profile."
        )
    if not _BUCKET.fullmatch(bucket):
        raise ConfigError(f"{SCHEME}{bucket} does not name a bucket. Write it as s3://bucket/prefix.")
    return bucket, key
