"""Caption files as words with times."""

import os

from datafactory import archives
from datafactory.errors import BadInput
from datafactory.media.captions.json3 import read_json3
from datafactory.media.captions.subtitles import read_subtitles
from datafactory.media.captions.textgrid import read_textgrid
from datafactory.media.captions.words import Word
from datafactory.media.suffixes import CAPTION_SUFFIXES, split_suffix
from datafactory.text import open_text

__all__ = ["Word", "read_captions"]

MAX_BYTES = 200_000_000


def read_captions(path: str | os.PathLike[str], tier: str | None = None) -> list[Word]:
    """The spoken words of a WebVTT, SRT, json3 or TextGrid file, by start. `tier` names a TextGrid's."""
    path = os.fspath(path)
    suffix = split_suffix(os.path.basename(path))[1]
    if suffix not in CAPTION_SUFFIXES:
        raise BadInput(f"{path} is not a caption file. Give one of {', '.join(CAPTION_SUFFIXES)}.")
    if archives.stat(path).st_size > MAX_BYTES:
        raise BadInput(f"{path} is over {MAX_BYTES // 10**6} MB, which is too large to be captions.")
    if suffix == ".textgrid":
        words = read_textgrid(path, tier)
    else:
        with open_text(path) as file:
            words = (read_json3 if suffix == ".json3" else read_subtitles)(path, file.read())
    return sorted(words, key=lambda word: word.start_seconds)
