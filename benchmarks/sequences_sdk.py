"""The peer: CMU-MultimodalSDK's standard pipeline. Run as a command, it goes from files to files."""

import sys
from pathlib import Path

import numpy as np
from mmsdk import mmdatasdk

MODALITIES = ("words", "word_vectors", "visual", "acoustic")


def mean(intervals, features):
    return features if features.dtype.kind == "S" else np.average(features, axis=0)


def in_memory(modalities: dict) -> mmdatasdk.mmdataset:
    dataset = mmdatasdk.mmdataset({name: name for name in modalities})
    for name, entries in modalities.items():
        dataset[name].set_data(dict(entries))
    return dataset


def pipeline(inputs: Path, output: Path) -> None:
    dataset = mmdatasdk.mmdataset({name: str(inputs / f"{name}.csd") for name in MODALITIES})
    dataset.align("words", collapse_functions=[mean])
    dataset.impute("words")
    dataset.add_computational_sequences({"labels": str(inputs / "labels.csd")}, None)
    dataset.align("labels")
    dataset.deploy(str(output), {name: name for name in dataset.computational_sequences})


if __name__ == "__main__":
    pipeline(Path(sys.argv[1]), Path(sys.argv[2]))
