"""WebVTT and SRT, also as YouTube's automatic captions roll: each line is shown again under the next."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from datafactory.errors import BadInput
from datafactory.media.captions.words import Cue, Run, Word, cue_words, end_at_next

_TIME = r"(?:\d+:)?\d+:\d+(?:[.,]\d+)?"
_TIMING = re.compile(rf"[\s\ufeff]*({_TIME})\s*-->\s*({_TIME})(?:\s.*)?")
_BROKEN_TIMING = re.compile(rf"\s*(?:-?[\d:.,]*\d[:.][\d:.,]*\S*\s*-->|{_TIME}\s*-+\s*>).*")
_STAMP = re.compile(rf"<({_TIME})>")
_BREAK = re.compile(r"<br ?/?>|\\N")
_MARKUP = re.compile(r"<rt>[^<]*|</?[A-Za-z][^<>]*>|\{\s*\\[^{}]*\}")
_NOT_A_CUE = re.compile(r"(?:NOTE|STYLE|REGION|WEBVTT)(?:\s.*)?")
_TOUCHING_SECONDS = 0.05


@dataclass(frozen=True)
class _Line:
    runs: list[Run]
    words: list[str]

    @property
    def stamped(self) -> bool:
        return len(self.runs) > 1


@dataclass(frozen=True)
class _Shown:
    start_seconds: float
    end_seconds: float
    lines: list[_Line]

    @property
    def stamped(self) -> bool:
        return any(line.stamped for line in self.lines)

    def cue(self, first_line: int, end_seconds: float, timed: bool) -> Cue:
        runs = [run for line in self.lines[first_line:] for run in (*line.runs, (None, "\n"))]
        return Cue(self.start_seconds, end_seconds, runs, timed)


def read_subtitles(path: str, text: str) -> list[Word]:
    shown = list(_parse(path, text.split("\n")))
    repeats = [0, *(_repeated_lines(before, after) for before, after in pairwise(shown))]
    if not _rolls(shown, repeats):
        return [word for each in shown for word in cue_words(each.cue(0, each.end_seconds, each.stamped))]
    timed, words = any(each.stamped for each in shown), list[Word]()
    for at, each in enumerate(shown):
        # A line's last word can start as its cue ends, and is spoken while the next cue holds the line.
        held = at + 1 < len(shown) and 0 < repeats[at + 1] == len(shown[at + 1].lines)
        words += cue_words(each.cue(repeats[at], shown[at + held].end_seconds, timed))
    return end_at_next(words)


def _repeated_lines(before: _Shown, after: _Shown) -> int:
    """How many lines at the top of a cue were at the bottom of the one before. After a pause, one is new."""
    paused = after.start_seconds - before.end_seconds > _TOUCHING_SECONDS
    for count in range(min(len(before.lines), len(after.lines) - paused), 0, -1):
        pairs = zip(before.lines[-count:], after.lines[:count], strict=True)
        if all(old.words == new.words and not new.stamped for old, new in pairs):
            return count
    return 0


def _rolls(shown: list[_Shown], repeats: list[int]) -> bool:
    """Most cues repeat lines, and not only as a speaker does who says the same thing again."""
    moves = any(
        count and (before.stamped or count < max(len(before.lines), len(after.lines)))
        for (before, after), count in zip(pairwise(shown), repeats[1:], strict=True)
    )
    return moves and 2 * sum(map(bool, repeats)) >= sum(bool(each.lines) for each in shown) - 1


def _parse(path: str, lines: list[str]) -> Iterator[_Shown]:
    is_vtt = path.lower().endswith(".vtt") or lines[0].startswith("WEBVTT")
    timings = []
    for at, line in enumerate(lines):
        if found := _TIMING.fullmatch(line):
            timings.append((at, _seconds(found[1]), _seconds(found[2])))
            if timings[-1][2] < timings[-1][1]:
                raise BadInput(f"{path}, line {at + 1}: the cue ends before it starts: {line.strip():.80}")
        elif _BROKEN_TIMING.fullmatch(line):
            raise BadInput(
                f"{path}, line {at + 1}: cannot read the times in {line.strip()!r:.80}. "
                "Write them as 00:01:02.500 --> 00:01:04.000."
            )
    if not timings and not lines[0].startswith("WEBVTT") and any(line.strip() for line in lines):
        raise BadInput(f"{path} has no cues: no line holds times such as 00:01:02.500 --> 00:01:04.000.")
    for (at, start, end), (stop, _, _) in pairwise([*timings, (len(lines), 0, 0)]):
        body = lines[at + 1 : stop]
        if stop < len(lines) and _ends_in_identifier(body, is_vtt):
            body.pop()
        parsed = map(_line, _without_notes(body) if is_vtt else body)
        yield _Shown(start, end, [line for line in parsed if line.words])


def _ends_in_identifier(body: list[str], is_vtt: bool) -> bool:
    """Whether the line above the next cue's times is its number or name, and not this cue's text."""
    set_apart = len(body) > 1 and not body[-2].strip()
    if is_vtt:
        return set_apart and (not body[-2] or len(body) > 2)
    return bool(body) and body[-1].strip("\ufeff \t").isdecimal()


def _without_notes(body: list[str]) -> Iterator[str]:
    in_note = False
    for before, line in pairwise(["-->", *body]):
        in_note = bool(line) and (in_note or (not before.strip() and bool(_NOT_A_CUE.fullmatch(line))))
        if not in_note:
            yield line


def _line(source: str) -> _Line:
    parts = _STAMP.split(_MARKUP.sub("", _BREAK.sub(" ", source)))
    texts = [html.unescape(part) for part in parts[::2]]
    return _Line(list(zip([None, *map(_seconds, parts[1::2])], texts, strict=True)), "".join(texts).split())


def _seconds(time: str) -> float:
    fields = reversed(time.replace(",", ".").split(":"))
    return round(sum(float(field) * 60**place for place, field in enumerate(fields)), 6)
