"""What `NAME or PATH` stands for."""

from pathlib import Path

import datafactory
from datafactory import Dataset, formats
from datafactory.config import find_config, load_project
from datafactory.errors import ConfigError, DataFactoryError
from datafactory.formats.checks import Foreign
from datafactory.kinds.common.user_checks import open_in
from datafactory.storage.bucket.path import BucketPath, locate
from datafactory.storage.layout import published_folder
from datafactory.storage.receipt import read_receipt
from datafactory.storage.versions import owner


def resolve(target: str, version: int | None = None) -> tuple[Path, Dataset | Foreign]:
    """A published dataset and its folder, or data that was made elsewhere and its path.

    A dataset's name wins over a folder of that name, which usually holds its sources.
    """
    path = _in_project(locate(target))
    if target.replace("_", "").isalnum() and find_config().exists():
        project = load_project()
        if target in project.datasets or not path.exists():
            folder = published_folder(project, *project.select([target]))
            if read_receipt(folder):
                return folder, open_in(project, target, version)
            raise DataFactoryError(f"{target} is not published yet. Run `datafactory build {target}`.")
    if not path.exists():
        raise ConfigError(f"{target} does not exist, and no config here has a dataset of that name.")
    found = owner(path)
    if found and any((found[0] / output).is_relative_to(path) for output in found[1].outputs):
        return found[0], datafactory.open(found[0], version)
    if foreign := formats.foreign(path):
        return path, foreign
    raise ConfigError(
        f"{target} is not a published dataset, a Lance table, a Zarr store, TFRecords or a .csd file."
    )


def _in_project(path: Path) -> Path:
    """An address under this project's bucket is tied to the project, so that its sources can be found."""
    if isinstance(path, BucketPath) and find_config().exists():
        root = published_folder(load_project(), "")
        if path.is_relative_to(root):
            return root / path.relative_to(root)
    return path
