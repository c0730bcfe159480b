"""What the quality signals and thumbnails add to decoding the build benchmark's videos."""

import time

from benchmarks.harness import report
from benchmarks.video_build import H264
from benchmarks.video_inputs import folder_of
from datafactory.kinds.video.meter import Meter
from datafactory.media.video.index import index_video
from datafactory.media.video.jpegs import encode_jpegs
from datafactory.media.video.selection import select_frames


def main() -> None:
    meter, measuring = Meter(), 0.0

    def timed(step, *arguments):
        nonlocal measuring
        before = time.perf_counter()
        step(*arguments)
        measuring += time.perf_counter() - before

    started = time.perf_counter()
    for path in sorted(folder_of("h264", H264, 1).iterdir()):
        index = index_video(path)
        settings = {
            "short_edge": 384,
            "quality": 90,
            "decoder": "pyav",
            "on_grey": lambda grey: timed(meter.add, grey),
        }
        for number, _ in enumerate(
            encode_jpegs(path, index, select_frames(index, 15).positions, **settings), 1
        ):
            if number % 128 == 0:
                timed(meter.finish)
    added = measuring / (time.perf_counter() - started - measuring)
    report("720p H.264: time that signals add to decoding and compressing", 100 * added, "%", at_most=5)


if __name__ == "__main__":
    main()
