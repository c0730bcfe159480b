"""Which of a video's captions to take, and our copies of those that a site offers.

Beside a URL's video lies `captions-<language>` with a caption suffix, or `.none` when the site has none,
or `.failed` with the reason, in which case the next build tries again.
"""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from datafactory.errors import BadInput
from datafactory.media.suffixes import CAPTION_SUFFIXES

NONE, FAILED = ".none", ".failed"
_ORIGINAL = "-orig"  # how yt-dlp marks the language that is spoken


def choose_language(tags: Collection[str], wanted: str | None) -> str | None:
    """The tag for the wanted language, or else for the original or only one. A translation is never guessed at."""
    plain = {tag: tag.lower().replace("_", "-") for tag in sorted(tags, key=lambda tag: (len(tag), tag))}
    originals = [tag for tag in plain if plain[tag].endswith(_ORIGINAL)]
    if not wanted:
        languages = sorted({plain[tag].partition("-")[0] for tag in originals or plain})
        if len(languages) > 1:
            raise BadInput(
                f"it has captions in {', '.join(languages[:8])}. Set `language` to the one that is spoken"
            )
        return next(iter(originals or plain), None)
    same = [tag for tag in (*originals, *plain) if plain[tag].partition("-")[0] == wanted.partition("-")[0]]
    return next(
        (tag for tag in same if plain[tag].removesuffix(_ORIGINAL) == wanted), same[0] if same else None
    )


def choose_track(info: Mapping[str, Any], language: str) -> dict[str, Any] | None:
    """Among what yt-dlp found: automatic captions, since they time each word, and else the uploader's."""
    for kind in ("automatic_captions", "subtitles"):
        offered = {
            tag: usable
            for tag, tracks in (info.get(kind) or {}).items()
            if (usable := [track for track in tracks if _is_usable(track)])
        }
        spoken = (info.get("language") or "").lower()
        if tag := choose_language(offered, language or spoken):
            return min(offered[tag], key=lambda track: CAPTION_SUFFIXES.index(f".{track['ext']}"))
    return None


def _is_usable(track: Mapping[str, Any]) -> bool:
    return f".{track.get('ext')}" in CAPTION_SUFFIXES and "tlang=" not in track.get("url", "")  # translated


def copy_path(folder: str, language: str, suffix: str) -> Path:
    return Path(folder, f"captions-{language or 'original'}{suffix}")


def is_settled(folder: str, language: str) -> bool:
    return any(copy_path(folder, language, suffix).exists() for suffix in (*CAPTION_SUFFIXES, NONE))


def downloaded_captions(video_path: str, language: str) -> str | None:
    """The captions that came with a downloaded video, if the site had any. Raises `BadInput` if they failed."""
    folder = os.path.dirname(video_path)
    for suffix in (*CAPTION_SUFFIXES, NONE, FAILED):
        if (path := copy_path(folder, language, suffix)).exists():
            if suffix == FAILED:
                raise BadInput(f"its captions could not be downloaded ({path.read_text('utf-8')})")
            return None if suffix == NONE else str(path)
    return None


def note_failure(folder: str, languages: Collection[str], reason: str) -> None:
    for language in languages:
        copy_path(folder, language, FAILED).write_text(reason, "utf-8")
