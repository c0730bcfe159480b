"""Words and their times from Whisper, which hears 30 seconds at a time."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from datafactory.errors import BadInput
from datafactory.kinds.sequences.extraction.acoustic import HOP, ROWS_PER_SECOND, SAMPLE_RATE, pitch
from datafactory.kinds.sequences.extraction.models.pretrained import Pretrained, load
from datafactory.media.captions.words import Cue, Word, cue_words
from datafactory.media.video.clip import Clip

WINDOW_SECONDS = 24
_REACH_SECONDS = 3  # how far a cut may move to find a pause
_PAUSE_HOPS = 20
_FEWEST_VOICED_HOPS = 8
_SILENCE = 0.01  # of a window's loudest hop


def transcribe(
    clip: Clip, stretch: tuple[float, float], pretrained: Pretrained, language: str | None
) -> list[Word]:
    """The words of a clip, which is the part of `stretch` between two multiples of `WINDOW_SECONDS`.

    Windows are cut at the quietest moment near each multiple. Neighbouring clips find the same cut, so a
    word that lies across their border is heard once, and whole.
    """
    first, last = stretch
    numbers = range(
        int(clip.start_seconds // WINDOW_SECONDS), math.ceil(clip.end_seconds / WINDOW_SECONDS) + 1
    )
    marks = [number * WINDOW_SECONDS for number in numbers]
    cuts = [min(max(_pause_near(clip, mark) if first < mark < last else mark, first), last) for mark in marks]
    return [
        word
        for start, end in pairwise(cuts)
        if end > start
        for word in _hear(clip.audio(SAMPLE_RATE, start, end), start, pretrained, language)
    ]


def _pause_near(clip: Clip, seconds: float) -> float:
    first = seconds - _REACH_SECONDS
    levels = _levels(clip.audio(SAMPLE_RATE, first, seconds + _REACH_SECONDS))
    quietest = int(np.convolve(levels, np.ones(_PAUSE_HOPS), "valid").argmin())
    return first + (quietest + _PAUSE_HOPS // 2) / ROWS_PER_SECOND


def _levels(samples: np.ndarray) -> np.ndarray:
    return samples[: len(samples) // HOP * HOP].reshape(-1, HOP).std(axis=1)


def _hear(samples: np.ndarray, start: float, pretrained: Pretrained, language: str | None) -> Iterator[Word]:
    """Whisper makes words up where there is no voice, and counts pauses as part of the words beside them."""
    if np.count_nonzero(pitch(samples)[:, 1]) < _FEWEST_VOICED_HOPS:
        return
    levels = _levels(samples)
    loud = np.flatnonzero(levels > _SILENCE * levels.max())
    first = max(int(loud[0]) - _PAUSE_HOPS // 2, 0)
    heard = samples[first * HOP : (loud[-1] + _PAUSE_HOPS) * HOP]
    chunks = _recognise(heard, pretrained, language)
    length = len(heard) / SAMPLE_RATE
    times = [[length if seconds is None else seconds for seconds in chunk["timestamp"]] for chunk in chunks]
    runs = []
    for chunk, span in zip(chunks, times, strict=True):
        hops = np.round(np.multiply(span, ROWS_PER_SECOND)).astype(int) + first
        sounding = loud[slice(*np.searchsorted(loud, hops))]
        if len(sounding):
            longest = max(np.split(sounding, np.flatnonzero(np.diff(sounding) > _PAUSE_HOPS) + 1), key=len)
            hops = np.array([longest[0], longest[-1] + 1])
        opens, closes = (start + hops / ROWS_PER_SECOND).tolist()
        runs += [(opens, chunk["text"]), (closes, "")]
    yield from cue_words(Cue(start, start + len(samples) / SAMPLE_RATE, runs, timed=True))


def _recognise(samples: np.ndarray, pretrained: Pretrained, language: str | None) -> list[dict[str, Any]]:
    try:
        recogniser = _recogniser(pretrained)
        settings: dict[str, Any] = {"num_beams": 1}
        if getattr(recogniser.model.generation_config, "is_multilingual", False):
            settings |= {"task": "transcribe", "language": language and language.partition("-")[0].lower()}
        return recogniser(samples, return_timestamps="word", generate_kwargs=settings)["chunks"]
    except (OSError, ValueError) as error:
        raise BadInput(
            f"{pretrained.location} cannot transcribe it: {str(error).splitlines()[0]:.200}"
        ) from None


@lru_cache(1)
def _recogniser(pretrained: Pretrained) -> Any:
    model, processor, _ = load(pretrained, "AutoModelForSpeechSeq2Seq", "AutoProcessor")
    from transformers import pipeline

    return pipeline(
        "automatic-speech-recognition",
        model=model,
        tokenizer=processor.tokenizer,
        feature_extractor=processor.feature_extractor,
        device=model.device,
    )
