"""Small six-column tables, written as the recipe's script writes them, and Pillow's view of them."""

import io

import lance
import numpy as np
import pyarrow as pa
import torch
from PIL import Image

TYPES = [pa.int32(), pa.int32(), pa.binary(), pa.int16(), pa.int16(), pa.int16()]
SCHEMA = pa.schema(zip(["episode_idx", "step_idx", "frame", "h", "w", "label"], TYPES, strict=True))


def noise_jpeg(seed, height, width, **options):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90, **options)
    return file.getvalue()


def episode_rows(lengths, sizes=((24, 35),), seed=0):
    """Every frame is different noise. Episode k has label k % 3, and the sizes take turns."""
    rows = []
    for episode, length in enumerate(lengths):
        height, width = sizes[episode % len(sizes)]
        for step in range(length):
            jpeg = noise_jpeg([seed, episode, step], height, width)
            rows.append(
                dict(zip(SCHEMA.names, [episode, step, jpeg, height, width, episode % 3], strict=True))
            )
    return rows


def write_table(path, rows, **options):
    lance.write_dataset(pa.Table.from_pylist(rows, SCHEMA), path, **options)
    return path


def pillow_clip(rows, episode, steps):
    jpegs = {row["step_idx"]: row["frame"] for row in rows if row["episode_idx"] == episode}
    pixels = np.stack([Image.open(io.BytesIO(jpegs[step])).convert("RGB") for step in steps])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2)


def levels_apart(one, other):
    assert one.shape == other.shape
    return int((one.int() - other.int()).abs().max())


def assert_holds_its_frames(batch, rows, offsets=range(0, 32, 2)):
    for frames, episode, start in zip(batch["frame"], batch["episode_idx"], batch["start"], strict=True):
        assert levels_apart(frames, pillow_clip(rows, int(episode), [int(start) + k for k in offsets])) <= 1


def count_reads(monkeypatch):
    """A list that gains the row numbers of each Lance read."""
    reads, take = [], lance.LanceDataset.take

    def counted(self, indices, *arguments):
        reads.append(list(indices))
        return take(self, indices, *arguments)

    monkeypatch.setattr(lance.LanceDataset, "take", counted)
    return reads
