"""Steps: functions from stored tables to stored tables. Each is one Dagster asset."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from datafactory.config import DatasetConfig, Project
from datafactory.storage.blobs import Blob
from datafactory.storage.cache import cache_key

if TYPE_CHECKING:
    from datafactory.engine.build import Build, Scope
    from datafactory.engine.records import Record
    from datafactory.ingest.listed import Listing

REUSED, COMPUTED = 1, 2
"""The values of `Output.work`. A source that a step did not work on, or that failed, has 0."""

MOST_SHOWN_ROWS = 100


@dataclass
class Output:
    """What a step's function returns. The runner stores it as a `Record`, which is all that later steps see."""

    tables: dict[str, pa.Table] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    """Small values that JSON can hold."""
    local: Collection[str] = ()
    """The tables and facts that describe this machine, such as paths, and so are no part of the fingerprint."""
    blobs: Collection[Blob] = ()
    """The files in the cache that the tables point into. Without them, the step is run again."""
    notes: Sequence[str] = ()
    """What the user is told, also when the record is reused."""
    shown: dict[str, Any] = field(default_factory=dict)
    """What the asset's page shows: numbers, texts, and tables made by `excerpt`."""
    work: np.ndarray | None = None
    """For each row of the dataset's sources, whether its results were `REUSED` or `COMPUTED`."""
    has_failures: bool = False
    """Later steps take the failures as they are, and the next run of this step tries them again."""


@dataclass(frozen=True)
class Step:
    name: str
    description: str
    function: Callable[..., Output]
    """Takes the `Build`, and the `Record` of each of `inputs`."""
    inputs: tuple[str, ...] = ()
    """Earlier steps of the same dataset."""
    settings: object = None
    """The step's version, and the settings that affect its output. Anything that msgspec encodes."""
    uses: Collection[str] = ()
    """The names of the config's settings that its page shows, besides those of its inputs."""
    code: Callable[["Scope"], Mapping[str, str]] = lambda _: {}
    """The hash of each function or file of settings that the config names for it, under that name."""
    validate: Callable[["Build"], object] = lambda _: None
    """Raises before any step runs, for a mistake that would otherwise be found after hours of work."""
    reads: Mapping[str, Callable[["Scope", "Record"], bool]] = field(default_factory=dict)
    """What else it reads, such as "a model", and whether that is as it was when the record was made."""
    is_current: Callable[["Build", "Record"], bool] = lambda *_: True
    """For the first and the last step: whether the sources, or the published files, are as recorded."""
    observes: bool = False
    """Whether it looks at the user's sources. Later steps take its record without asking `is_current`."""
    plans: bool = True
    """Whether `plan` runs it. The last one that it runs has the table `sources`."""
    upstream: tuple[tuple[str, str], ...] = ()
    """The dataset and the name of each step of another dataset that it follows. `reads` must cover them."""
    publishes: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For the last step: each published asset's name, with its description and its technology."""
    technology: str = "python"
    """The label on its asset in the UI."""

    def key(self, code: Mapping[str, str], inputs: Sequence[str]) -> str:
        """Equal for as long as the step would give the same, given the identity of each input."""
        return cache_key(self.name, self.settings, dict(code), list(inputs)).hex()


@dataclass(frozen=True)
class Kind:
    """A kind of dataset. Its config model names the module that has it as `KIND`."""

    steps: Callable[[Project, str], list[Step]]
    """A dataset's steps, each after its inputs. The first gathers the sources, and the last publishes."""
    listing: Callable[[Project, str], "Listing"]
    """Every file and URL that a dataset reads. It does no work, so the sensor calls it too."""
    libraries: tuple[str, ...]
    """The distributions whose versions go in the receipt, and must be the same on a cluster's nodes."""
    forecast: Callable[["Build", Mapping[str, "Record"]], list[tuple[str, str]]]
    """For `plan`, given the planned records: adds what publishing costs, and returns more lines to show."""
    demos: tuple[Any, ...]
    """Modules with `CONFIG`, an entry of the demo's YAML, and `make_inputs(folder)`."""
    starter: Any
    """A module with `SUFFIXES` and `settings(entries, base)`, for `init`."""


def kind_of(config: DatasetConfig | type[DatasetConfig]) -> Kind:
    return import_module(config.KIND_MODULE).KIND


def excerpt(table: pa.Table, total: int | None = None) -> dict[str, Any]:
    """The first rows of a table, for `Output.shown`. `total` is its length, if it is cut short already."""
    rows = table.slice(0, MOST_SHOWN_ROWS).to_pylist()
    return {
        "header": table.column_names,
        "rows": [list(row.values()) for row in rows],
        "total": total or len(table),
    }
