"""Gives the sample videos a hummed commentary, captions for it, and a tiny file of word vectors."""

from pathlib import Path

import av
import numpy as np

from datafactory.ingest.download.muxing import join

CONFIG = """\
  spoken:
    kind: sequences
    modalities:
      words: {from: walks, extract: words, transcribe: false}
      glove: {from: walks, extract: word_vectors, vectors: vectors.txt}
      acoustic: {from: walks, extract: acoustic}
    pivot: words
"""
_SAMPLE_RATE, _SECONDS = 16000, 6.4
_LINES = ("look at the shape", "it {} to the {}", "and it keeps going")
_VERBS = ("moves", "drifts", "slides")


def make_inputs(folder: Path) -> None:
    random, vocabulary = np.random.default_rng(0), set[str]()
    for video in sorted(folder.glob("videos/*/*.mp4")):
        samples, cues = np.zeros(round(_SECONDS * _SAMPLE_RATE), np.float32), ["WEBVTT"]
        for number, line in enumerate(_LINES):
            words = line.format(random.choice(_VERBS), video.parent.name).split()
            edges = 2.1 * number + np.cumsum([0.1, *random.uniform(0.25, 0.38, len(words))])
            stamps = [f"00:{seconds:06.3f}" for seconds in edges]
            timed = "".join(f" <{stamp}>{word}" for stamp, word in zip(stamps[1:-1], words[1:], strict=True))
            cues.append(f"{stamps[0]} --> {stamps[-1]}\n{words[0]}{timed}")
            vocabulary.update(words)
            for first, stop in np.lib.stride_tricks.sliding_window_view(
                (edges * _SAMPLE_RATE).astype(int), 2
            ):
                samples[first:stop] = _hum(stop - first, random.uniform(110, 240))
        video.with_suffix(".en.vtt").write_text("\n\n".join(cues) + "\n")
        _add_sound(video, samples)
    known = sorted(vocabulary - {_VERBS[-1]})  # One word is unknown, and so is masked.
    lines = [" ".join([word, *(f"{value:.4f}" for value in random.normal(size=8))]) for word in known]
    (folder / "vectors.txt").write_text("\n".join(lines) + "\n")


def _hum(samples: int, pitch_hz: float) -> np.ndarray:
    phase = 2 * np.pi * pitch_hz * np.arange(samples) / _SAMPLE_RATE
    return 0.2 * np.hanning(samples) * sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 6))


def _add_sound(video: Path, samples: np.ndarray) -> None:
    sound, joined = video.with_suffix(".m4a"), video.with_suffix(".part")
    with av.open(sound, "w") as container:
        stream = container.add_stream("aac", _SAMPLE_RATE, {"aac_coder": "fast"}, layout="mono")
        assert isinstance(stream, av.AudioStream)
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate, frame.pts = _SAMPLE_RATE, 0
        container.mux([*stream.encode(frame), *stream.encode()])
    join(str(video), str(sound), str(joined), lambda: None)
    joined.replace(video)
    sound.unlink()
