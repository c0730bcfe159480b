"""From a cue's text to its spoken words, each with a time that is given or estimated."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

LONGEST_WORD_SECONDS = 2.0
"""Automatic captions say only when a word starts. What is left before the next is a pause."""
SHORTEST_WORD_SECONDS = 0.01

_NOT_SPEECH = re.compile(
    r"\[[^\[\]]*\]"  # [Music], [SPEAKER_02]
    r"|\([^a-z()]*[A-Z][^a-z()]*\)|^[\s>-]*\([^()]*\)[ \t]*$"  # (SIGHS), or (sighs) on a line of its own
    r"|^[ \t>-]*[A-Z][A-Z_.'-]+(?: [A-Z0-9_.'-]+){0,2}\d*:(?!\d)"  # ALICE:
    r"|\N{EM DASH}|\N{HORIZONTAL ELLIPSIS}|--+|\.\.+",
    re.MULTILINE,
)
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # kana and Han
_TOKEN = re.compile(r"\S+")
_CHARACTER = re.compile(f"[{_UNSPACED}]|[^{_UNSPACED}]+")
_HAS_UNSPACED = re.compile(f"[{_UNSPACED}]")

Run = tuple[float | None, str]
"""Text, and when it starts if the file says so."""


class Word(NamedTuple):
    text: str
    start_seconds: float
    end_seconds: float
    estimated: bool
    """Its times are its share, by letters, of a span that holds other words or may do so."""


@dataclass(frozen=True)
class Cue:
    """`timed` says that the file gives words their own starts, so the cue's start is its first word's."""

    start_seconds: float
    end_seconds: float
    runs: Sequence[Run]
    timed: bool = False


def bare(token: str) -> str:
    """The token without the punctuation around it. `$5`, `10%` and `C++` stay whole."""
    if not token.isalnum():
        inner = [at for at, letter in enumerate(token) if unicodedata.category(letter)[0] in "LMN"]
        if not inner:
            return ""
        first, stop = inner[0], inner[-1] + 1
        first -= first > 0 and unicodedata.category(token[first - 1]) == "Sc"
        token = token[first : len(token) - len(token[stop:].lstrip("%+#"))]
    return unicodedata.normalize("NFC", token)


def cue_words(cue: Cue) -> Iterator[Word]:
    """Words that start together share the time up to the next stamp, or to the cue's end."""
    offsets, times = [0], [cue.start_seconds]
    for offset, (seconds, _) in zip(accumulate((len(run[1]) for run in cue.runs), initial=0), cue.runs):  # noqa: B905
        if seconds is not None and seconds > times[-1]:
            offsets.append(offset)
            times.append(seconds)
    times.append(cue.end_seconds)
    text = _NOT_SPEECH.sub(lambda found: " " * len(found[0]), "".join(run[1] for run in cue.runs))
    tokens = _tokens(text, offsets if cue.timed else None)
    for stamp, members in groupby(tokens, lambda token: bisect_right(offsets, token[0]) - 1):
        together = list(members)
        texts, start = [token[2] for token in together], times[stamp]
        end = times[bisect_left(offsets, together[-1][1])]
        if cue.timed:
            end = min(end, start + LONGEST_WORD_SECONDS * len(texts))
        yield from share(texts, start, end, estimated=len(texts) > 1 or not cue.timed)


def share(texts: Sequence[str], start: float, end: float, estimated: bool) -> Iterator[Word]:
    """Deal a span out to words, by their letters and a space each."""
    seconds = max(end - start, SHORTEST_WORD_SECONDS * len(texts))
    letters = list(accumulate((len(text) + 1 for text in texts), initial=0))
    edges = [round(start + seconds * count / (letters[-1] or 1), 6) for count in letters]
    return (Word(text, *span, estimated) for text, span in zip(texts, pairwise(edges), strict=True))


def end_at_next(words: list[Word]) -> list[Word]:
    """For one voice: no word lasts into the next, and the words keep their order."""
    return [
        word._replace(end_seconds=following.start_seconds)
        if word.start_seconds < following.start_seconds < word.end_seconds
        else word
        for word, following in pairwise(words)
    ] + words[-1:]


def _tokens(text: str, stamps: list[int] | None) -> Iterator[tuple[int, int, str]]:
    """Each word's span in the text, and the word. Scripts with no spaces are cut at stamps, or by character."""
    for token in _TOKEN.finditer(text):
        edges = list(token.span())
        if _HAS_UNSPACED.search(token[0]):
            cuts = stamps or [part.start() for part in _CHARACTER.finditer(text, *edges)]
            edges[1:1] = [cut for cut in cuts if token.start() < cut < token.end()]
        for first, stop in pairwise(edges):
            if word := bare(text[first:stop]):
                yield first, stop, word
