"""The audits of video tables, of JPEGs or of MP4 files: staged, published, or made elsewhere."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from io import BytesIO
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import simplejpeg
from numpy.typing import NDArray

from datafactory.formats.checks import SAMPLED, AuditFailed, audit_disjoint, evenly_spaced, run_check
from datafactory.formats.frames.schema import EPISODES, SCHEMAS
from datafactory.storage.receipt import Check
from datafactory.storage.tables import open_table

_SAMPLED_MP4_FRAMES = 8192


class _Table:
    def __init__(self, path: Path, storage: str) -> None:
        self.path, self.name, self.storage = path, path.name, storage

    @cached_property
    def dataset(self) -> lance.LanceDataset:
        return open_table(self.path)

    @cached_property
    def indices(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Each row's episode and step. An MP4's row is at step 0."""
        if self.storage == "mp4":
            episodes = self.dataset.to_table(columns=["episode_idx"])["episode_idx"].to_numpy()
            return episodes, np.zeros_like(episodes)
        columns = self.dataset.to_table(columns=["episode_idx", "step_idx"])
        return columns["episode_idx"].to_numpy(), columns["step_idx"].to_numpy()

    def lengths(self) -> np.ndarray:
        if self.storage == "mp4":
            return self.dataset.to_table(columns=["frames"])["frames"].to_numpy()
        return np.bincount(self.indices[0])


def audit_tables(
    paths: Sequence[Path], storage: str, lengths: Mapping[str, NDArray[np.int32]] | None = None
) -> list[Check]:
    """The checks that need only the tables. `lengths` are the frames that each one's episodes should have."""
    tables = [_Table(path, storage) for path in paths if path.exists()]
    absent = [path.stem for path in paths if not path.exists()]
    return [
        run_check("multiple_episodes", lambda: _multiple_episodes(tables, absent)),
        run_check("six_column_schema", lambda: _six_column_schema(tables, SCHEMAS[storage])),
        run_check("rows_in_order", lambda: _rows_in_order(tables, lengths)),
        run_check("frames_decode", lambda: (_videos_decode if storage == "mp4" else _frames_decode)(tables)),
    ]


def audit_dataset(folder: Path, splits: Sequence[str], storage: str) -> list[Check]:
    paths = [folder / f"{split}.lance" for split in splits]
    try:
        episodes = pq.ParquetFile(folder / EPISODES).read(["split", "frames"])
    except (OSError, ValueError):
        return [*audit_tables(paths, storage), Check("splits_disjoint", False, f"{EPISODES} cannot be read")]
    lengths = {
        path.name: episodes["frames"].filter(pc.equal(episodes["split"], path.stem)).to_numpy()
        for path in paths
    }
    return [
        *audit_tables(paths, storage, lengths),
        run_check("splits_disjoint", lambda: audit_disjoint(folder, EPISODES)),
    ]


def _multiple_episodes(tables: list[_Table], absent: list[str]) -> str:
    counts = {table.path.stem: len(np.unique(table.indices[0])) for table in tables} | dict.fromkeys(
        absent, 0
    )
    if sum(counts.values()) < 2:
        raise AuditFailed(
            f"a dataset needs at least 2 episodes, and this has {sum(counts.values())}. "
            "Add videos, or lower `min_episode_frames` to keep short clips and tails."
        )
    if empty := [split for split, count in counts.items() if not count]:
        raise AuditFailed(
            f"the split '{empty[0]}' has no episodes. A source goes whole into one split, with its near-duplicates, "
            "and stays there. Add sources, or change `splits`, `seed` or `duplicates`."
        )
    return ", ".join(f"{count:,} in {split}" for split, count in counts.items())


def _six_column_schema(tables: list[_Table], schema: pa.Schema) -> str:
    wanted = {field.name: field.type for field in schema}
    for table in tables:
        found = {field.name: field.type for field in table.dataset.schema}
        problems = [f"lacks {name}" for name in wanted if name not in found]
        problems += [f"has the extra column {name}" for name in found if name not in wanted]
        problems += [
            f"has {name} as {found[name]}, not {kind}"
            for name, kind in wanted.items()
            if found.get(name, kind) != kind
        ]
        if not problems and list(found) != list(wanted):
            problems = [f"has its columns in the order {', '.join(found)}"]
        if problems:
            raise AuditFailed(f"{table.name} {'; '.join(problems)}")
    return ", ".join(f"{name}:{kind}" for name, kind in wanted.items())


def _rows_in_order(tables: list[_Table], lengths: Mapping[str, NDArray[np.int32]] | None) -> str:
    for table in tables:
        episode, step = table.indices
        episode_rise, step_rise = np.diff(episode, prepend=-1), np.diff(step, prepend=-1)
        in_order = ((episode_rise == 0) & (step_rise == 1)) | ((episode_rise == 1) & (step == 0))
        in_order[:1] &= episode[:1] == 0
        if not in_order.all():
            row = int(np.argmin(in_order))
            before = f"follows episode {episode[row - 1]}, step {step[row - 1]}" if row else "comes first"
            raise AuditFailed(f"{table.name}, row {row}: episode {episode[row]}, step {step[row]} {before}")
        if lengths is not None and not np.array_equal(table.lengths(), lengths[table.name]):
            raise AuditFailed(f"the episodes in {table.name} are not those that {EPISODES} lists")
    return f"{sum(len(table.indices[0]) for table in tables):,} rows run from 0 with no gap"


def _frames_decode(tables: list[_Table]) -> str:
    sampled = 0
    for table in tables:
        rows = evenly_spaced(table.dataset.count_rows(), SAMPLED)
        for row in rows:
            stored = table.dataset.take([row], columns=["frame", "h", "w"]).to_pylist()[0]
            try:
                height, width, _ = simplejpeg.decode_jpeg(stored["frame"] or b"\0", colorspace="GRAY").shape
            except (ValueError, TypeError) as error:
                raise AuditFailed(
                    f"{table.name}, row {row}: the frame is not a whole JPEG ({error})"
                ) from None
            if (height, width) != (stored["h"], stored["w"]):
                raise AuditFailed(
                    f"{table.name}, row {row}: the frame is {width}x{height}, but w and h say {stored['w']}x{stored['h']}"
                )
        sampled += len(rows)
    return f"{sampled} sampled frames open and match h and w"


def _videos_decode(tables: list[_Table]) -> str:
    """With a demuxer, as any other reader would. Long episodes are sampled less, since each is read whole."""
    import av

    sampled = 0
    for table in tables:
        lengths = table.lengths()
        most = int(np.clip(_SAMPLED_MP4_FRAMES * len(lengths) // max(lengths.sum(), 1), 1, SAMPLED // 4))
        for row in evenly_spaced(len(lengths), most):
            stored = table.dataset.take([row], columns=["video", "frames", "h", "w"]).to_pylist()[0]
            try:
                with av.open(BytesIO(stored["video"] or b""), "r", "mp4") as file:
                    count, first = file.streams.video[0].frames, next(file.decode(video=0))
            except (av.FFmpegError, IndexError, StopIteration) as error:
                raise AuditFailed(
                    f"{table.name}, row {row}: the video is not a whole MP4 ({error})"
                ) from None
            height, width = (stored[side] + stored[side] % 2 for side in "hw")
            if first.is_corrupt or (count, first.height, first.width) != (stored["frames"], height, width):
                raise AuditFailed(
                    f"{table.name}, row {row}: the video is damaged, or its {count} frames of "
                    f"{first.width}x{first.height} are not what frames, w and h say"
                )
            sampled += 1
    return f"{sampled} sampled videos open and match frames, h and w"
