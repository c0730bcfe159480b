"""What the video build is compared with. Run as `python -m benchmarks.video_peers PEER VIDEOS OUT`."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import CORES

FPS, SHORT_EDGE, QUALITY, EPISODE_FRAMES, FRAMES_AT_ONCE = 15, 384, 90, 128, 32


@lru_cache(maxsize=1)
def decord_reader(path):
    import decord

    return decord.VideoReader(str(path), num_threads=1)


def recipe_episode(task):
    from PIL import Image

    path, positions = task
    jpegs = []
    for start in range(0, len(positions), FRAMES_AT_ONCE):
        for frame in decord_reader(path).get_batch(list(positions[start : start + FRAMES_AT_ONCE])).asnumpy():
            height, width = (round(side * SHORT_EDGE / min(frame.shape[:2])) for side in frame.shape[:2])
            jpeg = io.BytesIO()
            Image.fromarray(frame).resize((width, height), Image.BILINEAR).save(jpeg, "JPEG", quality=QUALITY)
            jpegs.append(jpeg.getvalue())
    return jpegs, height, width


def recipe(videos, out):
    """decord, Pillow and Lance, with a process pool over episodes."""
    import lance
    import pyarrow as pa

    tasks = []
    for path in videos:
        reader = decord_reader(path)
        stride = max(1, round(reader.get_avg_fps() / FPS))
        span = stride * EPISODE_FRAMES
        tasks += [(path, range(at, at + span, stride)) for at in range(0, len(reader) - span + 1, span)]
    types = [pa.int32(), pa.int32(), pa.binary(), pa.int16(), pa.int16(), pa.int16()]
    schema = pa.schema(zip(["episode_idx", "step_idx", "frame", "h", "w", "label"], types, strict=True))

    def episodes(pool):
        for number, (jpegs, *size) in enumerate(pool.imap(recipe_episode, tasks)):
            episode, *rest = ([value] * len(jpegs) for value in (number, *size, -1))
            yield pa.record_batch([episode, list(range(len(jpegs))), jpegs, *rest], schema=schema)

    with get_context("spawn").Pool(CORES) as pool:
        lance.write_dataset(episodes(pool), out / "train.lance", schema=schema)


def ffmpeg(videos, out, as_mp4=False):
    """The same frames in JPEG's colours, several videos at once: as JPEG files of about the same size, or as an MP4
    file for each episode, with the same settings of x264."""

    def convert(path):
        import av

        from datafactory.media.video.mp4 import X264

        with av.open(str(path)) as container:
            track = container.streams.video[0]
            stride = round(track.average_rate / FPS)
            frames = track.frames // stride // EPISODE_FRAMES * EPISODE_FRAMES
        scale = f"scale=-{1 + as_mp4}:{SHORT_EDGE}:flags=bilinear:out_color_matrix=bt601:out_range=pc,format=yuvj420p"
        words = ["-threads", CORES if len(videos) <= CORES else 1, "-i", path, "-frames:v", frames]
        words += ["-vf", f"select='not(mod(n,{stride}))',{scale}"]
        if as_mp4:
            edges = ",".join(map(str, range(EPISODE_FRAMES, frames + 1, EPISODE_FRAMES)))
            words += [
                "-r",
                FPS,
                "-c:v",
                "libx264",
                "-crf",
                20,
                *(each for key, value in X264.items() for each in (f"-{key}", value)),
            ]
            words += [
                "-f",
                "segment",
                "-segment_frames",
                edges,
                "-reset_timestamps",
                1,
                out / f"{path.stem}_%06d.mp4",
            ]
        else:
            words += ["-vsync", 0, "-q:v", 2, out / f"{path.stem}_%06d.jpg"]
        subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *map(str, words)], check=True)

    with ThreadPoolExecutor(CORES) as threads:
        list(threads.map(convert, videos))


def decode_share(task):
    import numpy as np

    from datafactory.media.video.frames import FrameDecoder
    from datafactory.media.video.index import index_video
    from datafactory.media.video.selection import select_frames

    path, share, shares = task
    index = index_video(path)
    positions = select_frames(index, FPS).positions
    positions = np.array_split(positions[: len(positions) // EPISODE_FRAMES * EPISODE_FRAMES], shares)[share]
    return sum(1 for _ in FrameDecoder(path, index).frames(positions))


def decoding(videos, out):
    """The floor: decode the stored frames, skipping those that nothing needs, and keep nothing."""
    shares = CORES if len(videos) < 4 * CORES else 1
    with get_context("spawn").Pool(CORES) as pool:
        pool.map(decode_share, [(path, share, shares) for path in videos for share in range(shares)], 1)


if __name__ == "__main__":
    peer, folder, out = sys.argv[1:]
    {"recipe": recipe, "ffmpeg": ffmpeg, "ffmpeg_mp4": partial(ffmpeg, as_mp4=True), "decoding": decoding}[
        peer
    ](sorted(Path(folder).iterdir()), Path(out))
