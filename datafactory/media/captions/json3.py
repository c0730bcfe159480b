"""YouTube's json3 captions."""

import msgspec

from datafactory.errors import BadInput
from datafactory.media.captions.words import LONGEST_WORD_SECONDS, Cue, Word, cue_words, end_at_next


class _Segment(msgspec.Struct):
    utf8: str = ""
    offset_ms: float = msgspec.field(default=0, name="tOffsetMs")


class _Event(msgspec.Struct):
    start_ms: float = msgspec.field(default=0, name="tStartMs")
    duration_ms: float | None = msgspec.field(default=None, name="dDurationMs")
    segs: list[_Segment] = []


class _File(msgspec.Struct):
    events: list[_Event]


def read_json3(path: str, text: str) -> list[Word]:
    """In automatic captions, words have offsets, and an event stays on screen while the next is spoken."""
    try:
        events = msgspec.json.decode(text, type=_File, strict=False).events
    except msgspec.DecodeError as error:
        raise BadInput(f"{path} is not json3 captions: {error}.") from None
    timed = any(segment.offset_ms for event in events for segment in event.segs)
    words: list[Word] = []
    for event in events:
        start = event.start_ms / 1000
        runs = [(start + segment.offset_ms / 1000, segment.utf8) for segment in event.segs]
        end = start + (event.duration_ms or 0) / 1000
        if runs and end <= runs[-1][0]:
            end = runs[-1][0] + LONGEST_WORD_SECONDS
        words += cue_words(Cue(start, end, runs, timed))
    return end_at_next(words) if timed else words
