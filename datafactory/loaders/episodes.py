"""Where each episode lies in a video table, as a build listed it or as its small columns show."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.errors import BadInput
from datafactory.formats.frames.schema import EPISODES
from datafactory.loaders.crops import Box
from datafactory.storage.layout import RECEIPT

SMALL_COLUMNS = ["episode_idx", "step_idx", "h", "w", "label"]
MP4_COLUMNS = ["episode_idx", "frames", "h", "w", "label"]

Decode = Callable[[np.ndarray, Box], None]
"""Fills (T, height, width, 3) with that box of a clip whose bytes have been read."""


@dataclass(frozen=True)
class Episodes:
    """One array element for each episode. Arrays, unlike lists, stay shared between forked workers."""

    episode_idx: np.ndarray
    first_row: np.ndarray
    frames: np.ndarray
    height: np.ndarray
    width: np.ndarray
    label: np.ndarray


def listed_episodes(kept_table: Path, columns: list[str]) -> pa.Table | None:
    """From the `episodes.parquet` of a kept version, which spares opening a file for every fragment.

    The table was audited before it was published. None if the list is gone or has been changed since.
    """
    listing = kept_table.with_name(EPISODES)
    if not listing.exists() or listing.stat().st_mtime_ns > kept_table.with_name(RECEIPT).stat().st_mtime_ns:
        return None
    return pq.read_table(listing, columns=columns, filters=[("split", "=", kept_table.stem)]).combine_chunks()


def episodes_of(table: pa.Table, name: str) -> Episodes:
    """From a table with a row for each episode, and `MP4_COLUMNS`."""
    if not len(table) or any(table[column].null_count for column in MP4_COLUMNS):
        raise BadInput(f"{name} is empty, or lacks some of its {', '.join(MP4_COLUMNS)}.")
    episode_idx, frames, *rest = (table[column].to_numpy().astype(np.int64) for column in MP4_COLUMNS)
    return Episodes(episode_idx, np.cumsum(frames) - frames, frames, *rest)


def find_episodes(batches: Iterable[pa.RecordBatch], name: str) -> Episodes:
    """`batches` hold the `SMALL_COLUMNS` of the table called `name`, in row order."""
    pieces, rows_seen = [], 0
    for batch in batches:
        pieces.append(_run_starts(_describe_rows(batch, rows_seen, name)))
        rows_seen += len(batch)
    if not rows_seen:
        raise BadInput(f"{name} is empty: it has no frames to make clips from.")
    first_row, episode_idx, step_zero_row, height, width, label = _run_starts(np.hstack(pieces))
    _check_order(first_row, episode_idx, first_row - step_zero_row, name)
    return Episodes(episode_idx, first_row, np.diff(first_row, append=rows_seen), height, width, label)


def _describe_rows(batch: pa.RecordBatch, first_row: int, name: str) -> np.ndarray:
    """For each row its number, then five values that are constant through a well-formed episode."""
    for column in SMALL_COLUMNS:
        if batch[column].null_count:
            row = first_row + batch[column].to_pylist().index(None)
            raise BadInput(f"{name} has no {column} in row {row}. Rebuild the table.")
    episode_idx, step_idx, height, width, label = (batch[column].to_numpy() for column in SMALL_COLUMNS)
    row = np.arange(first_row, first_row + len(batch))
    return np.array([row, episode_idx, row - step_idx.astype(np.int64), height, width, label], dtype=np.int64)


def _run_starts(described: np.ndarray) -> np.ndarray:
    changed = np.ones(described.shape[1], dtype=bool)
    changed[1:] = (described[1:, 1:] != described[1:, :-1]).any(axis=0)
    return described[:, changed]


def _check_order(first_row: np.ndarray, episode_idx: np.ndarray, step_idx: np.ndarray, name: str) -> None:
    """Every run must be a whole episode: it starts at step 0, and its number is higher than the last."""
    wrong = step_idx != 0
    wrong[1:] |= episode_idx[1:] <= episode_idx[:-1]
    if not wrong.any():
        return
    run = int(wrong.argmax())
    row, episode, step = first_row[run], episode_idx[run], step_idx[run]
    before = "comes first"
    if run:
        last_episode, last_step = episode_idx[run - 1], row - first_row[run - 1] - 1
        if (last_episode, last_step + 1) == (episode, step):
            raise BadInput(f"{name}: h, w or label changes inside episode {episode}, at row {row}.")
        before = f"follows episode {last_episode}, step {last_step}"
    raise BadInput(
        f"{name} is out of order: row {row} (episode {episode}, step {step}) {before}. Rows must be sorted "
        "by episode_idx, with step_idx counting from 0 in each episode. Sort the table or rebuild it."
    )
