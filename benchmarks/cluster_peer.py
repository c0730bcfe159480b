"""The video build on Ray Data. Run as `python -m benchmarks.cluster_peer recipe|ours VIDEOS OUT ADDRESS`.

It makes the same frames and columns, but does not hash, cache or audit. Each task writes its own fragment, and the driver
commits them, since Ray 2.61's `write_lance` fails with pylance 15.
"""

import pickle
import sys
from pathlib import Path

import lance
import pyarrow as pa
import ray
import simplejpeg

from benchmarks.video_peers import EPISODE_FRAMES, FPS, QUALITY, SHORT_EDGE, decord_reader, recipe_episode
from tests.cluster.nodes import refusal

TYPES = [pa.int32(), pa.int32(), pa.binary(), pa.int16(), pa.int16(), pa.int16()]
SCHEMA = pa.schema(zip(["episode_idx", "step_idx", "frame", "h", "w", "label"], TYPES, strict=True))
EPISODES_IN_A_TASK = 4
"""Consecutive episodes share the decoding that leads up to them, as they do in our own tasks."""


def recipe_positions(path):
    reader = decord_reader(path)
    stride = max(1, round(reader.get_avg_fps() / FPS))
    return range(0, len(reader) // stride * stride, stride), b""


def recipe_jpegs(path, positions, _):
    return recipe_episode((path, positions))[0]


def our_positions(path):
    from datafactory.media.video.index import index_video
    from datafactory.media.video.selection import select_frames

    index = index_video(path)
    return select_frames(index, FPS).positions, index.to_bytes()


def our_jpegs(path, positions, index):
    from datafactory.media.video.index import VideoIndex
    from datafactory.media.video.jpegs import encode_jpegs

    return list(
        encode_jpegs(
            path,
            VideoIndex.from_bytes(index),
            positions,
            short_edge=SHORT_EDGE,
            quality=QUALITY,
            decoder="pyav",
        )
    )


def main(peer, folder, out, address):
    if reason := refusal():
        sys.exit(reason)
    choose, encode = {"recipe": (recipe_positions, recipe_jpegs), "ours": (our_positions, our_jpegs)}[peer]
    tasks, stored, step = [], 0, EPISODES_IN_A_TASK * EPISODE_FRAMES
    for path in map(str, sorted(Path(folder).iterdir())):
        positions, index = choose(path)
        positions = list(map(int, positions[: len(positions) // EPISODE_FRAMES * EPISODE_FRAMES]))
        tasks += [
            {"path": path, "index": index, "positions": positions[at : at + step], "first_row": stored + at}
            for at in range(0, len(positions), step)
        ]
        stored += len(positions)

    target = f"{out}/train.lance"

    def decode(batch):
        for task in batch.to_pylist():
            jpegs = encode(task["path"], task["positions"], task["index"])
            rows = range(task["first_row"], task["first_row"] + len(jpegs))
            places = [[row // EPISODE_FRAMES for row in rows], [row % EPISODE_FRAMES for row in rows]]
            same = ([value] * len(jpegs) for value in (*simplejpeg.decode_jpeg_header(jpegs[0])[:2], -1))
            written = lance.fragment.write_fragments(pa.table([*places, jpegs, *same], schema=SCHEMA), target)
            yield pa.table({"first_row": [rows.start], "fragments": [pickle.dumps(written)]})

    ray.init(address, log_to_driver=False, logging_level="ERROR")
    ray.data.DataContext.get_current().enable_progress_bars = False
    table = ray.data.from_items(tasks, override_num_blocks=len(tasks))
    done = table.map_batches(decode, batch_size=None, batch_format="pyarrow").take_all()
    done.sort(key=lambda row: row["first_row"])
    fragments = [fragment for row in done for fragment in pickle.loads(row["fragments"])]
    lance.LanceDataset.commit(target, lance.LanceOperation.Overwrite(SCHEMA, fragments))


if __name__ == "__main__":
    main(*sys.argv[1:])
