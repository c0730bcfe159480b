"""Praat TextGrids, read by Praat itself."""

import re
from collections.abc import Iterator
from typing import Any

from datafactory.archives import as_file
from datafactory.errors import BadInput
from datafactory.heartbeat import beat
from datafactory.media.captions.words import Cue, Word, cue_words

_WORD_TIER = re.compile(r"(?<![a-z])(words?|wrd|ort|mots?|wort|wörter)(?![a-z])", re.IGNORECASE)
_SOUND_TIER = re.compile(r"(?<![a-z])(phon\w*|phn|mau|kan|syl\w*|segments?|tones?)(?![a-z])", re.IGNORECASE)
_PAUSE = re.compile(r"sp|sil|spn|<[^<>]*>|\{[^{}]*\}")  # as forced aligners write pauses and noises


def read_textgrid(path: str, tier: str | None) -> list[Word]:
    """The tier of this name; else those named as words, one for each speaker; else the only one of text."""
    import parselmouth
    from parselmouth.praat import call

    try:
        with as_file(path) as file:
            grid = parselmouth.read(file)
    except parselmouth.PraatError as error:
        raise BadInput(f"{path} cannot be read as a TextGrid: {str(error).splitlines()[0]}") from None
    if not isinstance(grid, parselmouth.TextGrid):
        raise BadInput(f"{path} holds a Praat {grid.class_name}, not a TextGrid.")
    names = {
        number: call(grid, "Get tier name", number)
        for number in range(1, call(grid, "Get number of tiers") + 1)
        if call(grid, "Is interval tier", number)
    }
    of_words = [number for number, name in names.items() if _WORD_TIER.search(name)]
    of_text = [number for number, name in names.items() if not _SOUND_TIER.search(name)]
    if tier is None:
        chosen = of_words or (of_text if len(of_text) == 1 else [])
    else:
        chosen = [number for number, name in names.items() if name == tier]
    if not chosen:
        raise BadInput(
            f"{path} has no tier {'of words' if tier is None else f'named {tier!r}'}. Its interval tiers are: "
            f"{', '.join(map(repr, names.values())) or 'none'}. Name the one to read with `tier`."
        )
    return [word for number in chosen for word in _words(call, grid, number, number in of_words)]


def _words(call: Any, grid: Any, tier: int, of_words: bool) -> Iterator[Word]:
    for interval in range(1, call(grid, "Get number of intervals", tier) + 1):
        beat()
        label = call(grid, "Get label of interval", tier, interval).strip()
        if label and not _PAUSE.fullmatch(label):
            start, end = (
                call(grid, f"Get {edge} time of interval", tier, interval) for edge in ("start", "end")
            )
            # Under a word, further lines are notes on it.
            words = list(cue_words(Cue(start, end, [(None, label.split("\n")[0] if of_words else label)])))
            yield from (word._replace(estimated=len(words) > 1) for word in words)
