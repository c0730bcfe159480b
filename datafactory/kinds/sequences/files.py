"""The files that a config names, with a recipe's names turned into paths or URLs."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import cast

from datafactory.config import Project
from datafactory.config.extraction import WordVectors
from datafactory.config.recipes import HOST, RECIPES, STANDARD_FOLDS
from datafactory.config.sequences import SequenceFile, SequencesConfig
from datafactory.errors import ConfigError
from datafactory.ingest.inputs import list_inputs
from datafactory.ingest.listed import Listed, Listing
from datafactory.ingest.urls import scheme_of
from datafactory.kinds.sequences.segments import LABELS

FOLDS = "(folds)"
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".parquet", ".pq"})
SUFFIXES = TABLE_SUFFIXES | {".csd"}


@dataclass(frozen=True)
class Files:
    """`places` gives the positions in the listing of each role's files: a modality, `LABELS` or `FOLDS`."""

    listing: Listing
    settings: dict[str, SequenceFile]
    places: dict[str, list[int]]


def find_files(project: Project, name: str) -> Files:
    config = cast(SequencesConfig, project.datasets[name])
    settings = {name: each for name, each in config.modalities.items() if isinstance(each, SequenceFile)}
    vectors = {
        name: each.vectors for name, each in config.modalities.items() if isinstance(each, WordVectors)
    }
    settings |= {name: SequenceFile(path=path) for name, path in vectors.items()}
    if config.labels:
        settings[LABELS] = config.labels
    if config.folds:
        settings[FOLDS] = SequenceFile(path=config.folds)

    known: dict[Listed, int] = {}
    places, skipped = {}, dict[str, Listed]()
    for role, file in settings.items():
        try:
            settings[role] = file = _from_recipe(project, config, file)
            suffixes = SUFFIXES | {".json", ".py"} if role == FOLDS else SUFFIXES
            found = list_inputs(project, name, [file.path], suffixes)
        except ConfigError as error:
            raise ConfigError(f"{name}, {role.strip('()')}: {str(error).removeprefix('sources: ')}") from None
        if (role == FOLDS or role in vectors) and len(found.sources) > 1:
            raise ConfigError(
                f"{name}, {role.strip('()')}: {file.path} is {len(found.sources)} files. Name one."
            )
        places[role] = [known.setdefault(listed, len(known)) for listed in found.sources]
        skipped |= {row.name: row for row in found.rows if row.skipped}
    names = {listed.name for listed in known}
    left_out = [row for row in skipped.values() if row.name not in names]
    return Files(Listing.of([*known, *left_out]), settings, places)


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
