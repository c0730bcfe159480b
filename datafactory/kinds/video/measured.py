"""The signals and fingerprints of decoded episodes, in the forms that filters and the search for copies take."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from datafactory.catalog.duplicates.neighbours import MOVING
from datafactory.engine.curating import Measured
from datafactory.engine.duplicates import Fingerprints
from datafactory.engine.source import Source
from datafactory.kinds.video.episodes import Episode
from datafactory.kinds.video.meter import THUMBNAIL_SIDE
from datafactory.media.signals import SIGNALS


def signals(episodes: Sequence[Episode]) -> dict[str, np.ndarray]:
    return {
        name: np.array(
            [getattr(each.measures, name) for each in episodes], np.int32 if name == "cuts" else float
        )
        for name in SIGNALS
    }


def measured(sources: Sequence[Source], episodes: Sequence[Episode]) -> Measured:
    positions = {id(source): position for position, source in enumerate(sources)}
    starts, ends = np.reshape([episode.span_seconds for episode in episodes], (-1, 2)).T
    return Measured(
        noun="episodes",
        sources=sources,
        owners=np.array([positions[id(episode.video.source)] for episode in episodes], np.intp),
        signals=signals(episodes),
        places={"start_seconds": starts, "end_seconds": ends},
        fingerprints=lambda: _fingerprints(episodes),
        frames=np.array([episode.rows.frames for episode in episodes]),
    )


def _fingerprints(episodes: Sequence[Episode]) -> Fingerprints:
    videos = [list(own) for _, own in groupby(episodes, lambda episode: id(episode.video))]
    return Fingerprints(
        sources=[own[0].video.source for own in videos],
        identity=[[(episode.key, episode.number) for episode in own] for own in videos],
        side=THUMBNAIL_SIDE,
        tolerance=MOVING,
        counts=[sum(len(episode.measures.print_frames) for episode in own) for own in videos],
        durations=[frames for episode in episodes for frames in episode.measures.print_frames],
        read=lambda: (episode.measures.prints for episode in episodes),
    )
