"""What workers do: each function gives one piece of one modality of one video."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datafactory.engine.functions import UserFunction
from datafactory.kinds.sequences.extraction.acoustic import acoustic_rows
from datafactory.kinds.sequences.extraction.clip import Clip
from datafactory.kinds.sequences.extraction.custom import custom_rows
from datafactory.kinds.sequences.extraction.models.pretrained import Pretrained
from datafactory.kinds.sequences.extraction.models.speech import transcribe
from datafactory.kinds.sequences.extraction.models.visual import visual_rows
from datafactory.kinds.sequences.extraction.rows import Piece, Rows
from datafactory.kinds.sequences.extraction.vectors import vector_rows
from datafactory.media.captions import Word, read_captions
from datafactory.storage.blobs import Blobs

Task = Callable[[], tuple[Rows, str]]
"""One of the functions below with its arguments. Gives the rows, and a note for the user."""


def run(task: Task, blobs: Blobs) -> Piece:
    rows, note = task()
    return rows.keep(blobs, note)


def captions(
    clip: Clip, stretches: Sequence[tuple[float, float]], path: str, tier: str | None
) -> tuple[Rows, str]:
    """With `stretches`, only the words whose middle is in one of them."""
    rows = _word_rows(read_captions(path, tier), -clip.player_offset_seconds)
    if stretches:
        kept = np.searchsorted(np.ravel(stretches), rows.intervals.mean(axis=1)) % 2 == 1
        rows = Rows(rows.intervals[kept], rows.features[kept], rows.mask[kept], rows.estimated[kept])
    late = (rows.intervals[:, 0] >= clip.end_seconds).any()
    return rows, "its captions go on after its last frame" if late else ""


def speech(
    clip: Clip, stretch: tuple[float, float], model: Pretrained, language: str | None
) -> tuple[Rows, str]:
    if not clip.has_audio:
        return _word_rows([]), "it has no captions and no audio"
    return _word_rows(transcribe(clip, stretch, model, language)), ""


def vectors(words: Path, path: str, index: Path, width: int) -> tuple[Rows, str]:
    return vector_rows(Rows.load(words), path, index, width), ""


def acoustic(clip: Clip, mel_bands: int) -> tuple[Rows, str]:
    return acoustic_rows(clip, mel_bands), "" if clip.has_audio else "it has no audio, so its rows are masked"


def visual(clip: Clip, model: Pretrained, fps: float, short_edge: int) -> tuple[Rows, str]:
    return visual_rows(clip, model, fps, short_edge), ""


def custom(clip: Clip, function: UserFunction, options: Mapping[str, Any]) -> tuple[Rows, str]:
    return custom_rows(clip, function, options), ""


def _word_rows(words: Sequence[Word], shift_seconds: float = 0) -> Rows:
    intervals = (
        np.reshape([(word.start_seconds, word.end_seconds) for word in words], (-1, 2)) + shift_seconds
    )
    texts = np.array([word.text.encode(errors="replace") for word in words], "S").reshape(-1, 1)
    estimated = np.array([word.estimated for word in words], bool)
    return Rows(intervals.round(6), texts, np.ones(len(words), bool), estimated)
