"""Which video belongs to which fold, from a table, JSON, or one of the SDK's `*_std_folds.py`."""

import ast
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from datafactory.config.dataset import SPLIT_NAME
from datafactory.errors import BadInput
from datafactory.ingest.tables.reading import read_table
from datafactory.kinds.sequences.timed_table import VIDEO_ID, video_ids
from datafactory.text import open_text

_Assignment = tuple[str, str, str]  # a video, its fold, and where the file says so


def read_folds(path: str | Path) -> dict[str, str]:
    """Each video's fold, in lower case. A video may be listed often, but in one fold only."""
    path = Path(path)
    read = {".json": _from_json, ".py": _from_python}.get(path.suffix.lower(), _from_table)
    folds: dict[str, str] = {}
    for video, name, where in read(path):
        fold = name.strip().lower()
        if not SPLIT_NAME.fullmatch(fold):
            raise BadInput(f"{where}: {name!r} cannot name a fold. Use letters, digits, _ and -.")
        if folds.setdefault(video, fold) != fold:
            raise BadInput(f"{where}: video {video} is in both {folds[video]} and {fold}. Keep it in one.")
    if not folds:
        raise BadInput(f"{path} puts no video in any fold.")
    return folds


def _from_table(path: Path) -> Iterator[_Assignment]:
    table = read_table(path, VIDEO_ID | {"split": ("fold", "mode", "set", "subset", "partition")})
    pairs = zip(video_ids(table).to_pylist(), table.text("split", required=True), strict=True)
    return ((video, fold, table.where(row)) for row, (video, fold) in enumerate(pairs))


def _from_json(path: Path) -> Iterator[_Assignment]:
    """`{"train": [ids]}` or `{id: "train"}`. Objects are read as pairs, so no repeated key is lost."""
    with open_text(path) as file:
        try:
            pairs = json.loads(file.read(), object_pairs_hook=tuple)
        except json.JSONDecodeError as error:
            raise BadInput(f"{path}, line {error.lineno}: this is not JSON ({error.msg}).") from None
    if not isinstance(pairs, tuple):
        raise BadInput(f'{path} must look like {{"train": ["id", ...], "test": [...]}}.')
    for key, value in pairs:
        yield from _listed(path, value, [key]) if isinstance(value, str) else _listed(path, key, value)


def _from_python(path: Path) -> Iterator[_Assignment]:
    """The list literals named `standard_<name>_fold`. The file is parsed and never run."""
    with open_text(path) as file:
        source = file.read()
    try:
        lists = [
            (match[1], ast.literal_eval(node.value))
            for node in ast.parse(source).body
            if isinstance(node, ast.Assign)
            and (match := re.fullmatch(r"standard_(\w+)_fold", ast.unparse(node.targets[0])))
        ]
    except (SyntaxError, ValueError, TypeError):
        raise BadInput(
            f"{path}: each fold must be a plain list, as in standard_train_fold = ['id']."
        ) from None
    for fold, videos in lists:
        yield from _listed(path, fold, videos)


def _listed(path: Path, fold: str, videos: Any) -> Iterator[_Assignment]:
    if not isinstance(videos, list) or not all(type(video) in (str, int) for video in videos):
        raise BadInput(f"{path}: {fold!r} must hold a list of video ids.")
    return ((str(video).strip().partition("[")[0], fold, str(path)) for video in videos)
