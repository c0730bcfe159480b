"""Synthetic .csd files of CMU-MOSI's shape, stored as the SDK stores them (gzip 9, h5py's own chunks)."""

import json
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np

from benchmarks.harness import WORK

MODALITIES = ("words", "word_vectors", "visual", "acoustic")
METADATA_KEYS = (
    "computational sequence description",
    "dimension namescomputational sequence version",
    "alignment compatible",
    "dataset name",
    "dataset version",
    "creator",
    "contact",
    "featureset bib citation",
    "dataset bib citation",
)


def video(rng: np.random.Generator, seconds: float) -> dict:
    """One video: 2.5 words a second, 30 Hz x 47, 100 Hz x 74, and a label every 7 seconds."""

    def spans(edges):
        return np.stack([edges[:-1], edges[1:]], axis=1)

    def noise(intervals, width):
        return intervals, rng.standard_normal((len(intervals), width), dtype=np.float32)

    edges = np.concatenate([[0], np.cumsum(rng.uniform(0.1, 0.7, int(seconds * 2.5)))])
    words = spans(edges * seconds / edges[-1])
    tokens = np.array([b"word%d" % n for n in rng.zipf(1.3, len(words)) % 3000], "S32")
    return {
        "words": (words, tokens[:, None]),
        "word_vectors": noise(words, 300),
        "visual": noise(spans(np.arange(int(seconds * 30) + 1) / 30), 47),
        "acoustic": noise(spans(np.arange(int(seconds * 100) + 1) / 100), 74),
        "labels": noise(spans(np.append(words[::18, 0], seconds)), 1),
    }


def _create(path: Path, stack: ExitStack) -> h5py.Group:
    root = stack.enter_context(h5py.File(path, "w")).create_group(path.stem)
    for key, value in {"root name": path.stem, **dict.fromkeys(METADATA_KEYS, "")}.items():
        root.create_dataset(f"metadata/{key}", data=[json.dumps(value)], dtype=h5py.string_dtype())
    return root.create_group("data")


def mosi(videos: int = 93, seconds: float = 170) -> Path:
    folder = WORK / "sequences" / f"inputs-{videos}x{seconds:g}"
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(0)
        with ExitStack() as stack:
            files = {name: _create(folder / f"{name}.csd", stack) for name in (*MODALITIES, "labels")}
            for number in range(videos):
                for name, arrays in video(rng, seconds * rng.uniform(0.8, 1.2)).items():
                    group = files[name].create_group(f"video{number:04d}")
                    for key, array in zip(("intervals", "features"), arrays, strict=True):
                        group.create_dataset(key, data=array, compression="gzip", compression_opts=9)
        (folder / "done").touch()
    return folder


def repeated(original: Path, times: int) -> Path:
    """Every video stored `times` over under new ids, which spares compressing it again."""
    folder = original.with_name(f"{original.name}-times-{times}")
    if not (folder / "done").exists():
        folder.mkdir(exist_ok=True)
        for path in original.glob("*.csd"):
            with ExitStack() as stack:
                data = _create(folder / path.name, stack)
                for key, group in stack.enter_context(h5py.File(path))[f"{path.stem}/data"].items():
                    for copy in range(times):
                        data.copy(group, f"{key}-{copy}")
        (folder / "done").touch()
    return folder
