"""A project's checked settings, and finding and loading `datafactory.yaml`."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator

from datafactory.config.cluster import LOCAL, Address
from datafactory.config.dataset import DatasetConfig, Model, Text, nearest
from datafactory.config.document import Document, Settings
from datafactory.config.images import ImagesConfig
from datafactory.config.sequences import SequencesConfig
from datafactory.config.video import VideoConfig
from datafactory.errors import ConfigError
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.storage.bucket.path import locate

FILE_NAME = "datafactory.yaml"
PYTHON_LOCK_FILE = "datafactory.python.lock"
KINDS: dict[str, type[DatasetConfig]] = {
    "video": VideoConfig,
    "images": ImagesConfig,
    "sequences": SequencesConfig,
}
"""Each kind of dataset, by its config model. A new kind is added here, and nowhere else outside its folder."""


def _unless_checked(dataset: Any, check: ValidatorFunctionWrapHandler) -> Any:
    return dataset if isinstance(dataset, DatasetConfig) else check(dataset)


class ProjectFile(Model):
    root: Text = "data"
    """The folder, or the `s3://`, `gs://` or `az://` address, that datasets are published under."""
    workdir: Text = ".datafactory-work"
    """With a root in a bucket, the local folder for the cache and the run history."""
    cluster: Address | None = None
    """The address of a Ray cluster to run the tasks on."""
    datasets: Annotated[
        dict[Text, Annotated[dict[Any, Any], WrapValidator(_unless_checked)]], Field(min_length=1)
    ]


@dataclass(frozen=True)
class Project:
    """Checked settings. Its paths are absolute."""

    file: Path
    """The config file. A project that is defined in Python has none, and is known by its lock file."""
    root: Path
    datasets: dict[str, DatasetConfig]
    """Each comes after the one that it is made from."""
    cluster: str = LOCAL
    """The address of the Ray cluster that runs the tasks."""
    bucket: str | None = None
    """The address in a bucket, when datasets are published there. `root` is then the local working folder."""

    @property
    def base(self) -> Path:
        """Where relative paths start."""
        return self.file.parent

    @property
    def has_config(self) -> bool:
        return self.file.suffix != ".lock"

    def path(self, text: str) -> Path:
        """A path as written in the config."""
        return absolute(self.base, text)

    def select(self, names: Sequence[str]) -> list[str]:
        """The named datasets, or all of them when none is named."""
        for name in names:
            if name not in self.datasets:
                origin = self.file if self.has_config else "The project"
                raise ConfigError(f"{origin} has no dataset '{name}'. {nearest(name, list(self.datasets))}")
        return [name for name in self.datasets if name in names or not names]

    def with_upstream(self, names: Sequence[str]) -> list[str]:
        """What `select` gives, and the datasets that those are made from, in the order to build them."""
        chosen = self.select(names)
        needed = {*chosen, *(self.datasets[name].upstream for name in chosen)}
        return [name for name in self.datasets if name in needed]


def find_config(file: str | Path | None = None) -> Path:
    """`file`, else the one that `DATAFACTORY_CONFIG` names, else `datafactory.yaml` in the current folder."""
    path = absolute(Path.cwd(), file or os.environ.get("DATAFACTORY_CONFIG") or FILE_NAME)
    return path / FILE_NAME if path.is_dir() else path


def load_project(file: str | Path | None = None) -> Project:
    """Read and check the config that `find_config` finds."""
    path = find_config(file)
    if not path.exists():
        raise ConfigError(f"There is no {path}. Write one with `datafactory init PATH`, or name one with -c.")
    return read_project(Document(path), path, os.environ)


def read_project(document: Settings, file: Path, overrides: Mapping[str, str]) -> Project:
    """`overrides` may have the variables `DATAFACTORY_ROOT` and `DATAFACTORY_WORKDIR`."""
    top = document.validate(ProjectFile, {} if document.data is None else document.data)
    root = overrides.get("DATAFACTORY_ROOT") or top.root
    bucket = str(locate(root)) if is_bucket_url(root) else None
    key, written = ("workdir", top.workdir) if bucket else ("root", top.root)
    override = overrides.get(f"DATAFACTORY_{key.upper()}")
    if "://" in (override or written):
        raise document.error(
            [key], f"must be a folder{'' if bucket else ', or an s3://, gs:// or az:// address'}."
        )
    datasets = {name: _dataset(document, name, settings) for name, settings in top.datasets.items()}
    for name, dataset in datasets.items():
        if fault := dataset.reference_fault(datasets):
            raise document.error(["datasets", name, *fault[0]], fault[1])
    in_order = [each for name, dataset in datasets.items() for each in (dataset.upstream, name) if each]
    return Project(
        file=file,
        root=absolute(Path.cwd(), override) if override else absolute(file.parent, written),
        datasets={name: datasets[name] for name in in_order},
        cluster=top.cluster or LOCAL,
        bucket=bucket,
    )


def dataset_name(text: str) -> str:
    """The nearest thing to `text` that can name a dataset, which is also a folder and a Dagster group."""
    return re.sub(r"[^A-Za-z0-9_]+", "_", text).strip("_")[:100] or "dataset"


def _dataset(document: Settings, name: str, settings: dict[str, Any] | DatasetConfig) -> DatasetConfig:
    place = ["datasets", name]
    if name != dataset_name(name):
        raise document.error(place, f"a name is letters, digits and _. Did you mean '{dataset_name(name)}'?")
    if isinstance(settings, DatasetConfig):
        return settings
    kind = settings.get("kind")
    if not isinstance(kind, str) or kind not in KINDS:
        problem = "the key 'kind' is missing." if kind is None else f"{kind!r:.80} is not a kind."
        raise document.error([*place, "kind"], f"{problem} {nearest(kind or '', list(KINDS))}")
    return document.validate(KINDS[kind], settings, place)


def absolute(base: Path, path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(base / os.path.expanduser(path)))
