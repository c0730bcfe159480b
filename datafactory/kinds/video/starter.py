"""What `datafactory init` writes for videos."""

import json
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import av

from datafactory.catalog.columns import distinct
from datafactory.catalog.sources import is_stored
from datafactory.errors import BadInput, DataFactoryError
from datafactory.formats.checks import evenly_spaced
from datafactory.ingest.folder_labels import label_videos
from datafactory.ingest.listing import list_sources
from datafactory.media.suffixes import VIDEO_SUFFIXES
from datafactory.media.video.container import open_container
from datafactory.urls import scheme_of

SUFFIXES = VIDEO_SUFFIXES
AFTER_LAYOUT = """\
fps: 15                   # frames stored for each second of video
short_edge: 384           # pixels on the shorter side
episodes: whole           # one for each clip or span; or fixed, or shots
# storage: mp4            # about a fifth of the disk
# labels: folders         # a folder for each class, where the table has no label
# splits: {train: 0.9, val: 0.1}   # for the videos that have no ready-made split
"""
"""The settings that follow those of a recognised layout."""
_FIXED_EPISODES = """\
episode_frames: 128       # consecutive frames in an episode
# min_episode_frames: 16  # keeps short clips and tails
# episodes: shots         # starts again at each cut; or whole, one for each video
# labels: folders         # a folder for each class
"""
_WHOLE_CLIPS = """\
episodes: whole           # one for each clip or span; or fixed, or shots
labels: folders           # a folder for each class, where no table gives a label
"""
_SHORT_SECONDS, _MEASURED_CLIPS = 30, 9


def settings(entries: Sequence[str], base: Path) -> str:
    """The dataset's commented settings, without indentation."""
    cookies = (
        "# cookies: cookies.txt    # for sites that need a login\n" if any(map(scheme_of, entries)) else ""
    )
    episodes = _WHOLE_CLIPS if _are_labelled_clips(entries, base) else _FIXED_EPISODES
    return f"""\
# Files, folders, globs, URLs, a .txt of them, or a .csv manifest:
sources: {json.dumps(entries, ensure_ascii=False)}
fps: 15                   # frames stored for each second of video
short_edge: 384           # pixels on the shorter side
# storage: mp4            # about a fifth of the disk
{episodes}# splits: {{train: 0.9, val: 0.1}}
# filter: {{drop: [dark, frozen, blurred, cuts]}}
{cookies}"""


def _are_labelled_clips(entries: Sequence[str], base: Path) -> bool:
    """Whether the sources have several classes, by folder or by table, and most of a few of them are short."""
    try:
        table = label_videos(list_sources(entries, base=base, suffixes=SUFFIXES).table)
    except DataFactoryError:
        return False
    table = table.filter(is_stored(table))
    if not 2 <= len(distinct(table["label"])) <= len(table) / 2:
        return False
    clips = table.select(["path", "start_seconds", "end_seconds"]).take(
        evenly_spaced(len(table), _MEASURED_CLIPS)
    )
    return 2 * sum(_seconds(*clip.values()) <= _SHORT_SECONDS for clip in clips.to_pylist()) > len(clips)


def _seconds(path: bytes | None, start: float | None, end: float | None) -> float:
    if end is None and path:
        with suppress(BadInput, OSError), open_container(os.fsdecode(path)) as container:
            end = container.duration and container.duration / av.time_base
    return end - (start or 0) if end else math.inf
