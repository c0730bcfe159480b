"""URLs without their secrets: for showing, and for telling whether two are the same."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote, unquote_plus

MASK = "***"

SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
# People paste passwords with / or # unescaped, so anything after the colon that is not a port is one.
_USERINFO = re.compile(r"(?<=://)([^/?#:\[\s]*)(?::([^/?#\s]*|(?!\d*[/?#])[^@\s]*))?@")
_PARAMETER = re.compile(r"(?<=[?&;#])([^=&;#?\s]+)=([^&;#\s]*)")
_URL_IN_TEXT = re.compile(r"(?:\bhttps?://|(?<=\s)/)[^\s'\"<>]+", re.IGNORECASE)
_SECRET_KEY = re.compile(
    r"token|secret|passw|credential|signature|auth(?!or(?!i))|session|cookie|hmac|jwt|ticket|policy|hdn[te]"
    r"|accessid|key(?:$|[-_]|id)|(?:^|[-_])(?:l?sig|sign|pass|pwd?|code|sid|hash|md5|h)$",
    re.IGNORECASE,
)
_CREDENTIAL = re.compile(r"[^=]*(?:token|secret|pass|pwd|sig|auth|hmac|jwt|policy)[^=]*=", re.IGNORECASE)
# In a path: a JSON Web Token, a Telegram bot's token, or a long value after a name as CDNs write it.
_PATH_SECRET = re.compile(
    r"(?P<name>/(?=eyJ[\w-]+\.eyJ)|/bot\d+:|[/~](?:\w*_)?(?:token|l?sig|signature|hmac|secret|auth|(?:api)?key)[/=])"
    r"(?P<value>(?=[a-z._-]*\d)[\w.%=+-]{20,})(?=[/~])",
    re.IGNORECASE,
)
# What signing adds to a URL at S3, Google Cloud Storage, CloudFront and Azure. None of it picks the file.
_SIGNED = re.compile(r"[?&](?:(?:x-amz-|x-goog-)?signature=|sv=[^#]*&sig=)", re.IGNORECASE)
_SIGNING_KEY = re.compile(
    r"x-(?:amz|goog)-.*|signature|expires|policy|key-pair-id|awsaccesskeyid|googleaccessid|sig|s[etpv]|sk\w+",
    re.IGNORECASE,
)
MAY_HOLD_SECRETS = r"[@=]|/[eE][yY][jJ]|(?i:/bot|(token|sig|signature|hmac|secret|auth|key)/)|[^\x00-\x7f]"
"""A pattern for Arrow, to pass over most URLs quickly: `public_url` and `without_renewable` change no other."""


def scheme_of(text: str) -> str | None:
    """`https` for a URL of that kind, and None for a path."""
    match = SCHEME.match(text)
    return match[1].lower() if match else None


def host_of(url: str) -> str:
    return re.split(r"[/?#]", _USERINFO.sub("", url).partition("://")[2])[0].lower().removeprefix("www.")


def file_name(url: str) -> str:
    """The last part of the URL's path. It is a stranger's text: never use it as a path."""
    return unquote(re.split(r"[?#]", url)[0].rpartition("/")[2])


def _mask_parameter(match: re.Match[str]) -> str:
    key, value = match.groups()
    holds_url = "://" in unquote(value) and public_url(unquote(value)) != unquote(value)
    return f"{key}={MASK}" if value and (holds_url or _SECRET_KEY.search(unquote(key))) else match[0]


def public_url(url: str) -> str:
    """The URL without its user name and password, and with secret-looking values masked."""
    public = _PARAMETER.sub(_mask_parameter, _USERINFO.sub("", url))
    public = _PATH_SECRET.sub(rf"\g<name>{MASK}", public)
    return public.encode(errors="backslashreplace").decode()


def redact(text: str, *urls: str) -> str:
    """A message with every URL in it made public, and the secrets of `urls` masked wherever they stand."""
    secrets = set()
    for url in urls:
        text = text.replace(url, public_url(url))
        if login := _USERINFO.search(url):
            secrets.add(login[2] or login[1])
        secrets.update(match[2] for match in _PARAMETER.finditer(url) if _mask_parameter(match) != match[0])
        secrets.update(match["value"] for match in _PATH_SECRET.finditer(url))
    text = _URL_IN_TEXT.sub(lambda match: public_url(match[0]), text)
    spellings = {spell(secret) for secret in secrets for spell in (str, unquote, unquote_plus)}
    for secret in sorted(spellings, key=len, reverse=True):
        if len(secret) >= 4:  # masking `1` everywhere would garble the message and hide nothing
            text = text.replace(secret, MASK)
    return text


def url_key(url: str) -> str:
    """A file name for the URL, which stays the same when its password or its signature is renewed."""
    return _digest(without_renewable(url))[:32]


def display_names(urls: Iterable[str]) -> dict[str, str]:
    """The `public_url` of each URL. Different URLs that would look alike end in `#` and a digest of how they differ.

    What they share, such as an API key, is not in the digest: it cannot be guessed from it, and may be renewed.
    Nor are their signatures and passwords, unless nothing else differs.
    """
    alike: dict[str, list[str]] = defaultdict(list)
    for url in urls:
        alike[public_url(url)].append(url)
    names = {}
    for public, group in alike.items():
        pieces = {url: _pieces(url) for url in group}
        count = len(set(pieces.values()))
        lasting = {
            url: frozenset(each for each in own if not _CREDENTIAL.match(each[1]))
            for url, own in pieces.items()
        }
        if len(set(lasting.values())) == count:
            pieces = lasting
        shared = frozenset.intersection(*pieces.values())
        for url, own in pieces.items():
            names[url] = f"{public}#{_digest(str(sorted(own - shared)))[:16]}" if count > 1 else public
    return names


def _pieces(url: str) -> frozenset[tuple[int, str]]:
    return frozenset(enumerate(re.split(r"[/?&;#~@]", without_renewable(url))))


def without_renewable(url: str) -> str:
    """The URL without its password and its signature."""
    url = _USERINFO.sub(r"\1@", url)
    if _SIGNED.search(url):
        address, _, query = url.partition("?")
        kept = [part for part in query.split("&") if not _SIGNING_KEY.fullmatch(part.partition("=")[0])]
        url = f"{address}?{'&'.join(kept)}"
    return url


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
