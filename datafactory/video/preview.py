"""A contact sheet of published episodes."""

from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from datafactory.cards.sheets import contact_sheet
from datafactory.pipeline.progress import clock
from datafactory.store.tables import open_table
from datafactory.video.table import EPISODES

_ROWS, _COLUMNS, _CELL = 6, 6, (176, 99)


def episode_sheet(folder: Path) -> Image.Image:
    """A row of frames for each of a few episodes, from as many sources as there is room for."""
    episodes = pq.ParquetFile(folder / EPISODES).read()
    _, firsts, counts = np.unique(episodes["sha256"].to_numpy(), return_index=True, return_counts=True)
    middles = np.sort(np.minimum(firsts + counts // 2, len(episodes) - 1))
    chosen = list(dict.fromkeys([*_spread(middles, _ROWS), *_spread(np.arange(len(episodes)), _ROWS)]))
    rows = episodes.take(sorted(chosen[:_ROWS])).to_pylist()
    return contact_sheet([(_caption(episode), _frames(folder, episode)) for episode in rows], _CELL)


def _spread(values: np.ndarray, count: int) -> list[int]:
    return values[np.linspace(0, len(values) - 1, min(count, len(values))).round().astype(int)].tolist()


def _caption(episode: dict[str, Any]) -> str:
    span = f"{clock(episode['start_seconds'])}-{clock(episode['end_seconds'])}"
    parts = [f"{episode['split']} {episode['episode_idx']}", episode["class_name"], span, episode["source"]]
    return "   ".join(filter(None, parts))


def _frames(folder: Path, episode: dict[str, Any]) -> list[Image.Image]:
    rows = _spread(episode["first_row"] + np.arange(episode["frames"]), _COLUMNS)
    jpegs = open_table(folder / f"{episode['split']}.lance").take(rows, columns=["frame"])["frame"]
    pictures = [Image.open(BytesIO(jpeg)) for jpeg in jpegs.to_pylist()]
    for picture in pictures:
        picture.draft("RGB", _CELL)
    return list(pictures)
