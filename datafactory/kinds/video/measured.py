"""The signals and fingerprints of decoded episodes, in the forms that filters and the search for copies take."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

import numpy as np

from datafactory.engine.build import Build
from datafactory.engine.curating import Measured
from datafactory.engine.duplicates import Link
from datafactory.engine.source import Source
from datafactory.kinds.video.duplicates import StoredEpisode, find_video_copies
from datafactory.kinds.video.episodes import Episode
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
        fingerprints=lambda: partial(_links, episodes),
        frames=np.array([episode.rows.frames for episode in episodes]),
    )


def _links(episodes: Sequence[Episode], build: Build) -> list[Link]:
    videos = [list(own) for _, own in groupby(episodes, lambda episode: id(episode.video))]
    pairs = find_video_copies(build, [list(map(_stored, own)) for own in videos])
    return [(videos[a][0].video.source, videos[b][0].video.source) for a, b in pairs]


def _stored(episode: Episode) -> StoredEpisode:
    rows, rate = episode.rows, episode.video.survey.stored_rate
    return StoredEpisode(episode.key, episode.piece.blob, rows.first_row, rows.frames, rate, episode.measures)
