"""Flatten what yt-dlp says of a playlist into its videos."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from yt_dlp.utils import unsmuggle_url

from datafactory.ingest.download.client import Client

Info = dict[str, Any]
"""yt-dlp's description of a video, a playlist, or a link to either."""

_MAX_DEPTH = 3


@dataclass(frozen=True)
class Entry:
    url: str
    """What tells this video from all others, wherever it stands in the playlist."""
    info: Info


def is_playlist(info: Info) -> bool:
    return info.get("_type") in ("playlist", "multi_video")


def entries(client: Client, playlist: Info, depth: int = 0) -> Iterator[Entry]:
    """The videos in order, also those of playlists inside it, such as a channel's tabs."""
    for info in filter(None, playlist.get("entries") or ()):
        if depth < _MAX_DEPTH and _may_be_playlist(info):
            info = client.process_ie_result(dict(info), download=False) or info
        if is_playlist(info):
            yield from entries(client, info, depth + 1)
        else:
            yield Entry(_address(info), info)


def _is_link(info: Info) -> bool:
    return info.get("_type") in ("url", "url_transparent")


def _may_be_playlist(info: Info) -> bool:
    """Only links that say so are followed now: the rest wait their turn, and may be on disk already."""
    extractor = info.get("ie_key") or ""
    return _is_link(info) and any(word in extractor for word in ("Tab", "Playlist", "Channel", "Album"))


def _address(info: Info) -> str:
    if _is_link(info):
        return unsmuggle_url(info["url"])[0]
    if info.get("extractor_key") in ("Generic", "HTML5MediaEmbed"):
        # On a plain web page, ids only count the videos, and so they shift when one is added.
        stream = (info.get("formats") or [info])[-1]
        return stream.get("manifest_url") or stream["url"]
    return f"{info.get('webpage_url')}#{info.get('id')}"
