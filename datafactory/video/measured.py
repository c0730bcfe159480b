"""The signals and fingerprints of decoded episodes, in the forms that filters and the search for copies take."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from datafactory.curation.duplicates import MOVING
from datafactory.curation.signals import SIGNALS
from datafactory.pipeline.duplicates import Fingerprints
from datafactory.pipeline.filtering import Measured
from datafactory.video.episodes import Episode
from datafactory.video.meter import PRINT_SIDE


def measured(episodes: Sequence[Episode]) -> Measured:
    signals = {
        name: np.array(
            [getattr(each.measures, name) for each in episodes], np.int32 if name == "cuts" else float
        )
        for name in SIGNALS
    }
    places = {
        "start_seconds": [episode.span_seconds[0] for episode in episodes],
        "end_seconds": [episode.span_seconds[1] for episode in episodes],
    }
    return Measured("episodes", [episode.video.source for episode in episodes], signals, places)


def fingerprints(episodes: Sequence[Episode]) -> Fingerprints:
    videos = [list(own) for _, own in groupby(episodes, lambda episode: id(episode.video))]
    return Fingerprints(
        sources=[own[0].video.source for own in videos],
        identity=[[(episode.key, episode.number) for episode in own] for own in videos],
        side=PRINT_SIDE,
        tolerance=MOVING,
        counts=[sum(len(episode.measures.print_frames) for episode in own) for own in videos],
        durations=[frames for episode in episodes for frames in episode.measures.print_frames],
        read=lambda: (episode.measures.prints for episode in episodes),
    )
