"""The sound between two times on a container's clock."""

from collections.abc import Iterator
from itertools import chain

import av
import numpy as np
from av.container import InputContainer

from datafactory.errors import BadInput
from datafactory.media.video.container import Source, open_container

_WARM_UP_SECONDS = 0.5  # A decoder's first output after a seek lacks its overlap with what came before.
_SEEK_MARGINS_SECONDS = (_WARM_UP_SECONDS, 5, 60)
_CLOCK_JITTER_SECONDS = 0.01


def has_audio(source: Source) -> bool:
    with open_container(source) as container:
        return bool(container.streams.audio)


def read_audio(
    source: Source, start_seconds: float, end_seconds: float, sample_rate: int | None, mono: bool
) -> tuple[np.ndarray, int]:
    """The first audio track as float32 (channels, samples), silent where it has nothing, and its rate."""
    with open_container(source) as container:
        if not container.streams.audio or container.streams.audio[0].codec_context is None:
            raise BadInput("has no audio track that can be decoded")
        context = container.streams.audio[0].codec_context
        rate, layout = sample_rate or context.sample_rate, context.layout
        samples = np.zeros((layout.nb_channels, round((end_seconds - start_seconds) * rate)), np.float32)
        try:
            frames = _frames_from(source, container, start_seconds)
            at = None
            for frame in _resampled(frames, av.AudioResampler("fltp", layout, rate)):
                # Timestamps are often rounded to milliseconds, so count samples unless there is a real gap.
                stamped = round((frame.time - start_seconds) * rate) if frame.time is not None else at or 0
                at = stamped if at is None or abs(stamped - at) > _CLOCK_JITTER_SECONDS * rate else at
                if at >= samples.shape[1]:
                    break
                part = frame.to_ndarray()[:, max(0, -at) : samples.shape[1] - at]
                samples[:, max(0, at) : max(0, at) + part.shape[1]] = part
                at += frame.samples
        except (av.FFmpegError, ValueError) as error:
            raise BadInput(
                f"has audio that cannot be decoded near {start_seconds:.2f} s ({error})"
            ) from error
    return (samples.mean(axis=0, keepdims=True) if mono else samples), rate


def _frames_from(source: Source, container: InputContainer, seconds: float) -> Iterator[av.AudioFrame]:
    """Decoded frames that begin before `seconds`. A seek can land late, so go back further if it does."""
    for margin in _SEEK_MARGINS_SECONDS:
        if seconds - margin <= (container.start_time or 0) / av.time_base:
            break
        try:
            container.seek(round((seconds - margin) * av.time_base))
            frames = container.decode(audio=0)
            first = next(frames, None)
        except av.FFmpegError:
            continue
        if first is not None and first.time is not None and first.time <= seconds - _WARM_UP_SECONDS / 2:
            yield from chain([first], frames)
            return
        if first is None and margin == _SEEK_MARGINS_SECONDS[-1]:
            return  # The sound has ended before the picture.
    with open_container(source) as from_start:
        yield from from_start.decode(audio=0)


def _resampled(frames: Iterator[av.AudioFrame], resampler: av.AudioResampler) -> Iterator[av.AudioFrame]:
    for frame in chain(frames, [None]):
        yield from resampler.resample(frame)
