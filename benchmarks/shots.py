"""The cuts of `episodes: shots` beside those of PySceneDetect's adaptive detector, on a folder of edited videos."""

import argparse
from pathlib import Path

import numpy as np
from scenedetect import AdaptiveDetector, detect

from benchmarks.harness import report
from datafactory.kinds.video.survey import find_cuts
from datafactory.media.video.index import index_video


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path)
    both = ours_alone = theirs_alone = 0
    for path in sorted(parser.parse_args().footage.iterdir()):
        index = index_video(path)
        ours = np.array(find_cuts((str(path), index.to_bytes(), 1, len(index)), None))
        theirs = np.array([start.frame_num for start, _ in detect(str(path), AdaptiveDetector())[1:]])
        agree = np.abs(ours[:, None] - theirs) <= 1
        print(f"{path.name}: {ours.tolist()} against {theirs.tolist()}")
        both += agree.any(axis=1).sum()
        ours_alone, theirs_alone = (
            ours_alone + (~agree.any(axis=1)).sum(),
            theirs_alone + (~agree.any(axis=0)).sum(),
        )
    report("found by both, within a frame", both, "cuts")
    report("found by us alone", ours_alone, "cuts")
    report("found by PySceneDetect alone", theirs_alone, "cuts")


if __name__ == "__main__":
    main()
