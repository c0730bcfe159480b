"""What `datafactory init` writes for videos."""

import json
from collections.abc import Sequence
from pathlib import Path

from datafactory.media.suffixes import VIDEO_SUFFIXES
from datafactory.urls import scheme_of

SUFFIXES = VIDEO_SUFFIXES
AFTER_LAYOUT = """\
fps: 15                   # frames stored for each second of video
short_edge: 384           # pixels on the shorter side
min_episode_frames: 1     # keeps short clips and tails
# labels: folders         # a folder for each class, where the table has no label
# splits: {train: 0.9, val: 0.1}   # for the videos that have no ready-made split
"""
"""The settings that follow those of a recognised layout."""


def settings(entries: Sequence[str], base: Path) -> str:
    """The dataset's commented settings, without indentation."""
    cookies = (
        "# cookies: cookies.txt    # for sites that need a login\n" if any(map(scheme_of, entries)) else ""
    )
    return f"""\
# Files, folders, globs, URLs, a .txt of them, or a .csv manifest:
sources: {json.dumps(entries, ensure_ascii=False)}
fps: 15                   # frames stored for each second of video
short_edge: 384           # pixels on the shorter side
episode_frames: 128       # consecutive frames in an episode
# min_episode_frames: 16  # keeps short clips and tails
# labels: folders         # a folder for each class
# splits: {{train: 0.9, val: 0.1}}
# filter: {{drop: [dark, frozen, blurred, cuts]}}
{cookies}"""
