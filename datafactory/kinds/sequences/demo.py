"""Sample talks. An opinion's score is the sum of what its words, the face and the voice each say."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from datafactory.formats.csd.file import write_csd

CONFIG = """\
  talks:
    kind: sequences
    modalities:
      words: talks/words.csd
      visual: talks/face.csd
      acoustic: talks/voice.csd
    pivot: words
    labels: talks/opinions.csv
    splits: {train: 0.7, valid: 0.15, test: 0.15}
    formats: [lance, csd]
"""
_VIDEOS, _OPINIONS = 20, 12
_SUBJECTS = ("the film was", "I found the plot", "her acting is", "honestly the ending felt", "that score is")
_VERDICTS = {"awful": -1.0, "dull": -0.5, "fine": 0.0, "good": 0.5, "wonderful": 1.0}
_DIMENSIONS = {
    "words": ["word"],
    "face": ["smile", "brow", "gaze_x", "gaze_y", "blink", "nod"],
    "voice": ["pitch", "energy", "voicing", "jitter", "shimmer"],
}


def make_inputs(folder: Path) -> None:
    random = np.random.default_rng(0)
    sequences: dict[str, dict] = {name: {} for name in _DIMENSIONS}
    lines = ["video_id,start,end,sentiment"]
    for number in range(_VIDEOS):
        video, tokens, moods = f"talk{number:02d}", [], []
        spans: list[tuple[float, float]] = []
        clock = 0.0
        for _ in range(_OPINIONS):
            verdict, (smile, pitch) = str(random.choice(list(_VERDICTS))), random.uniform(-1, 1, 2)
            said = [*random.choice(_SUBJECTS).split(), *["really"] * random.integers(3), verdict]
            edges = clock + np.cumsum([0.3, *random.uniform(0.2, 0.5, len(said))]).round(2)
            tokens += said
            spans += pairwise(edges)
            moods.append((edges[-1], smile, pitch))
            lines.append(f"{video},{edges[0]:.2f},{edges[-1]:.2f},{_VERDICTS[verdict] + smile + pitch:.2f}")
            clock = edges[-1]
        ends, smiles, pitches = np.transpose(moods)
        face, voice = _frames(random, 30, ends, smiles, "face"), _frames(random, 100, ends, pitches, "voice")
        in_view = (face["intervals"][:, 0] + number) % 9 > 0.9  # the tracker loses the face now and then
        voice["features"][random.random(len(voice["features"])) < 0.02, 3] = -np.inf  # as COVAREP has
        sequences["words"][video] = {"intervals": np.array(spans), "features": np.array(tokens)[:, None]}
        sequences["face"][video] = {name: array[in_view] for name, array in face.items()}
        sequences["voice"][video] = voice
    for name, entries in sequences.items():
        write_csd(folder / "talks" / f"{name}.csd", entries, {"dimension names": _DIMENSIONS[name]})
    (folder / "talks" / "opinions.csv").write_text("\n".join(lines) + "\n")


def _frames(
    random: np.random.Generator, rate: int, ends: np.ndarray, moods: np.ndarray, name: str
) -> dict[str, np.ndarray]:
    """Noise, with each opinion's mood added to the first dimension."""
    starts = np.arange(int(ends[-1] * rate)) / rate
    features = random.normal(0, 0.3, (len(starts), len(_DIMENSIONS[name]))).astype(np.float32)
    features[:, 0] += moods[np.searchsorted(ends, starts)]
    return {"intervals": np.stack([starts, starts + 1 / rate], axis=1), "features": features}
