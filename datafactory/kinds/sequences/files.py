"""The sources of a dataset of sequences: the files that its config names, and the videos that it is made from.

The column `roles` says what each is used as: modalities, `LABELS`, `FOLDS` or `VIDEO`, joined by commas.
"""

from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog.columns import Rows, mask, to_hex
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import fail, is_stored
from datafactory.config import Project
from datafactory.config.extraction import WordVectors
from datafactory.config.recipes import HOST, RECIPES, STANDARD_FOLDS
from datafactory.config.sequences import SequenceFile, SequencesConfig
from datafactory.engine.build import Build
from datafactory.errors import ConfigError
from datafactory.ingest.gather import gather
from datafactory.ingest.hashing import source_files
from datafactory.ingest.inputs import list_inputs
from datafactory.ingest.listed import Listed, Listing
from datafactory.kinds.sequences.segments import LABELS
from datafactory.media.suffixes import JSON_SUFFIXES, LIST_SUFFIXES, split_suffix
from datafactory.urls import scheme_of

FOLDS, VIDEO = "(folds)", "(video)"
TABLE_SUFFIXES = LIST_SUFFIXES
SUFFIXES = TABLE_SUFFIXES - JSON_SUFFIXES | {".csd"}
"""Of the files to take from a folder, where JSON is more often a sidecar."""


def file_settings(config: SequencesConfig) -> dict[str, SequenceFile]:
    """The file of each role, as the config has it."""
    settings = {name: each for name, each in config.modalities.items() if isinstance(each, SequenceFile)}
    for name, each in config.modalities.items():
        if isinstance(each, WordVectors):
            settings[name] = SequenceFile(path=each.vectors)
    if config.labels:
        settings[LABELS] = config.labels
    if config.folds:
        settings[FOLDS] = SequenceFile(path=config.folds)
    return settings


def list_files(project: Project, name: str) -> pa.Table:
    """A listing's table, with `roles`. A file that has several is listed once."""
    config = cast(SequencesConfig, project.datasets[name])
    roles, skipped = defaultdict[Listed, list[str]](list), dict[str, Listed]()
    for role, file in file_settings(config).items():
        try:
            path = _from_recipe(project, config, file).path
            also = {".json", ".py"} if role == FOLDS else set()
            found = list_inputs(
                project, name, [path], SUFFIXES | also | JSON_SUFFIXES & {split_suffix(path)[1]}
            )
        except ConfigError as error:
            raise ConfigError(f"{name}, {role.strip('()')}: {str(error).removeprefix('sources: ')}") from None
        if (role == FOLDS or role in config.extracted) and len(found.sources) > 1:
            raise ConfigError(f"{name}, {role.strip('()')}: {path} is {len(found.sources)} files. Name one.")
        for listed in found.sources:
            roles[listed].append(role)
        skipped |= {row.name: row for row in found.rows if row.skipped}
    names = {listed.name for listed in roles}
    left_out = [row for row in skipped.values() if row.name not in names]
    joined = pa.array([*map(",".join, roles.values()), *[""] * len(left_out)], pa.string())
    return Listing.of([*roles, *left_out]).table.append_column("roles", joined)


def gather_files(build: Build, listing: pa.Table) -> tuple[pa.Table, pa.Table]:
    """As `gather`. A file fails if it has not the hash that the config gives."""
    sources, files = gather(build, build.config, listing)
    for role, file in file_settings(build.config).items():
        if expected := _from_recipe(build.project, build.config, file).sha256:
            rows = stored_rows(sources, role)
            rows = rows[mask(pc.not_equal(to_hex(sources["sha256"].take(rows)), expected))]
            reasons = [
                f"its sha256 is {(each.sha256 or b'').hex()}, not {expected}. Replace or delete {each.path}"
                for each in source_files(files, rows, sources["sha256"])
            ]
            sources = fail(sources, rows, Reason.CHANGED, reasons)
    return sources, files


def role_rows(sources: pa.Table, role: str) -> Rows:
    return np.flatnonzero([role in roles.split(",") for roles in sources["roles"].to_pylist()])


def stored_rows(sources: pa.Table, role: str) -> Rows:
    rows = role_rows(sources, role)
    return rows[is_stored(sources)[rows]]


def without_path(reason: str, path: str, name: str) -> str:
    """A reader's message, for a place that already names the source."""
    rest = reason.removeprefix(path)
    return (f"it{rest}" if rest.startswith(" ") else rest.lstrip(",: ")).replace(path, name)


def _from_recipe(project: Project, config: SequencesConfig, file: SequenceFile) -> SequenceFile:
    if config.recipe is None:
        return file
    recipe, mirror = RECIPES[config.recipe], config.mirror or HOST
    folder = None if scheme_of(mirror) else project.path(mirror)
    if file.path == STANDARD_FOLDS:
        own = folder and _find(folder, PurePosixPath(recipe.folds_url).name)
        return (
            SequenceFile(path=str(own))
            if own
            else SequenceFile(path=recipe.folds_url, sha256=recipe.folds_sha256)
        )
    if file.path not in recipe.files:
        return file
    path = recipe.files[file.path]
    if folder is None:
        location, mark, query = mirror.partition("?")
        return file.model_copy(update={"path": f"{location.rstrip('/')}/{path}{mark}{query}"})
    name = PurePosixPath(path).name
    if (own := _find(folder, name)) is None:
        raise ConfigError(
            f"{folder} has no {name}. Put it there, name another file, or go without by writing null."
        )
    return file.model_copy(update={"path": str(own)})


def _find(folder: Path, name: str) -> Path | None:
    """The least deep file of this name. The SDK's examples keep them in several folders."""
    return next((path for depth in range(4) for path in sorted(folder.glob("*/" * depth + name))), None)
