"""Choose among the streams that a site offers for one video."""

from collections.abc import Sequence
from typing import Any

from datafactory.errors import BadInput
from datafactory.ingest.download.copies import Quality

Stream = dict[str, Any]
"""One of yt-dlp's formats."""


def choose_streams(offered: Sequence[Stream], short_edge: int, audio: bool) -> tuple[list[Stream], Quality]:
    """The smallest picture that covers `short_edge`, then a sound stream if one is wanted and it has none.

    `offered` runs from worst to best, as yt-dlp sorts it. 720p60 H.264 is taken over a 480p at half the rate:
    it is what the published recipe decodes, and the smallest size at which YouTube keeps every frame.
    """
    pictures = [stream for stream in offered if stream.get("vcodec") != "none"]
    if not pictures:
        raise BadInput("the site offers no video stream, only sound or still images")
    # yt-dlp marks down streams that are damaged, watermarked or mere previews.
    pictures = [stream for stream in pictures if (stream.get("preference") or 0) >= -1] or pictures
    pictures.reverse()
    largest_edge = max(map(_edge, pictures))
    if largest_edge < short_edge and not _edge(pictures[0]):
        chosen = pictures[0]  # of unknown size and ranked above the rest: usually the uploaded original
    else:
        chosen = min((s for s in pictures if _edge(s) >= min(short_edge, largest_edge)), key=_cost)
    if 360 < _edge(chosen) < 720 and _rate(chosen) < 48:
        smooth = [s for s in pictures if _edge(s) == 720 and _rate(s) >= 48 and _is_h264(s)]
        chosen = min(smooth, key=_cost, default=chosen)

    sounds = [s for s in offered if s.get("vcodec") == "none" and s.get("acodec") != "none"]
    sounds = sounds or [s for s in reversed(offered) if s.get("acodec") not in ("none", None)]
    silent = chosen.get("acodec") == "none" and bool(sounds)
    quality = Quality(_edge(chosen), largest=_edge(chosen) in (0, largest_edge), audio=audio or not silent)
    return [chosen, sounds[-1]] if audio and silent else [chosen], quality


def _edge(stream: Stream) -> int:
    return int(min(filter(None, (stream.get("width"), stream.get("height"))), default=0))


def _rate(stream: Stream) -> int:
    return round(stream.get("fps") or 0)


def _is_h264(stream: Stream) -> bool:
    return (stream.get("vcodec") or "").lower().startswith(("avc", "h264"))


def _cost(stream: Stream) -> tuple[int, ...]:
    return (
        _edge(stream),
        stream.get("dynamic_range") not in (None, "SDR"),
        not _is_h264(stream),  # the quickest to decode
        -_rate(stream),
        stream.get("acodec") != "none",
        stream.get("protocol") not in ("http", "https"),
    )
