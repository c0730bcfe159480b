"""What workers do: each function gives one piece of one modality of one video."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datafactory.engine.functions import UserFunction
from datafactory.errors import BadInput
from datafactory.kinds.sequences.extraction.acoustic import acoustic_rows
from datafactory.kinds.sequences.extraction.models.pretrained import Pretrained
from datafactory.kinds.sequences.extraction.models.speech import transcribe
from datafactory.kinds.sequences.extraction.models.visual import visual_rows
from datafactory.kinds.sequences.extraction.pieces import Piece, Rows
from datafactory.kinds.sequences.extraction.vectors import vector_rows
from datafactory.media.captions import Word, read_captions
from datafactory.media.video.clip import Clip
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


def _word_rows(words: Sequence[Word], shift_seconds: float = 0) -> Rows:
    intervals = (
        np.reshape([(word.start_seconds, word.end_seconds) for word in words], (-1, 2)) + shift_seconds
    )
    texts = np.array([word.text.encode(errors="replace") for word in words], "S").reshape(-1, 1)
    estimated = np.array([word.estimated for word in words], bool)
    return Rows(intervals.round(6), texts, np.ones(len(words), bool), estimated)


def custom(clip: Clip, function: UserFunction, options: Mapping[str, Any]) -> tuple[Rows, str]:
    """The user's function returns or yields `(start_seconds, end_seconds, value)`, with numbers or text as the value."""
    spans, values = [], list[np.ndarray]()
    try:
        for row in function(clip, **options):
            if not isinstance(row, tuple | list) or len(row) != 3:
                raise BadInput(
                    f"{function.reference} must give (start, end, value) for each row, not {row!r:.80}"
                )
            spans.append((float(row[0]), float(row[1])))
            values.append(_value(function, row[2], values))
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(f"{function.reference} raised {type(error).__name__}: {error}") from error
    return Rows.of(
        np.reshape(spans, (-1, 2)), np.stack(values) if values else np.zeros((0, 0), np.float32)
    ), ""


def _value(function: UserFunction, given: Any, earlier: list[np.ndarray]) -> np.ndarray:
    value = np.array(given.encode() if isinstance(given, str) else given, ndmin=1)
    where = f"{function.reference}, row {len(earlier)}"
    if value.dtype.kind not in "fiubS" or not value.size:
        raise BadInput(f"{where}: the value must be numbers or one text, not {given!r:.80}")
    if earlier and (value.shape, value.dtype.kind == "S") != (earlier[0].shape, earlier[0].dtype.kind == "S"):
        raise BadInput(
            f"{where}: the value is {value.dtype} {value.shape}, after {earlier[0].dtype} {earlier[0].shape}"
        )
    return value
