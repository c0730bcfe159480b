"""A published version, opened. Loaders, cards and commands all read through this module.

Every training job imports it, so Arrow, Lance and pandas are imported only where they are used.
"""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

from datafactory import formats
from datafactory.errors import ConfigError
from datafactory.storage.bucket.path import locate
from datafactory.storage.layout import RECEIPT
from datafactory.storage.receipt import Check, Receipt, read_receipt
from datafactory.storage.versions import Hold, owner, pin

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from datafactory.report.contents import Contents


class Checks(list[Check]):
    """The results of `Dataset.verify`. As a condition, it is true only when every check passed."""

    def __bool__(self) -> bool:
        return all(check.passed for check in self)


class Dataset:
    """One version of a dataset. Later builds do not change it, and on a disk `gc` keeps it while it is open.

    Get one from `datafactory.open` or `Project.build`.

    Attributes:
        path: A folder with this version's files, which later builds leave as it is.
        published: The folder that it was opened from, which always holds the newest version.
        receipt: How it was made: settings, counts, checks and library versions.
    """

    def __init__(self, path: Path, receipt: Receipt, published: Path | None = None) -> None:
        self.path, self.receipt, self.published = path, receipt, published or path
        self.name, self.kind, self.version = receipt.name, receipt.kind, receipt.version
        self.splits, self.classes = list(receipt.splits), receipt.classes
        self.own_checks: Callable[[Dataset], list[Check]] = _recorded_checks
        """Gives the results of the user's checks. Whoever has the project sets one that runs them."""
        self._hold = Hold(path)
        self._readers: dict[tuple[int, str], formats.Reader] = {}

    def __repr__(self) -> str:
        return f"<Dataset {self.name}: {self.kind}, version {self.version}, in {self.published}>"

    def _repr_html_(self) -> str:
        return import_module("datafactory.report.notebook").dataset_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self.path, self.receipt, self.published)

    @cached_property
    def items(self) -> "pa.Table":
        """A row for each episode, sample or segment, split by split. `id` is what `read` takes."""
        return kind_reader(self.kind).items(self)

    def is_newest(self) -> bool:
        """Whether `published` still holds this version."""
        return self.receipt.is_same_version(read_receipt(self.published))

    def to_pandas(self) -> "pd.DataFrame":
        """`items` as a DataFrame."""
        return self.items.to_pandas()

    def read(self, id: str, size: str | None = None) -> Any:
        """An episode as uint8 (T, H, W, 3), an image as uint8 (H, W, 3), or a segment as a dict of arrays.

        Args:
            id: A value of the `id` column of `items`. Finding it scans that column, so train with a loader.
            size: For images, the folder of one of the stored sizes, such as "96x96". By default the first.
        """
        import pyarrow.compute as pc

        row = pc.index(self.items["id"], id).as_py() if isinstance(id, str) else -1
        if row < 0:
            raise ConfigError(
                f"Version {self.version} of {self.name} has no item with the id {id!r}. "
                'Ids are text: `items["id"].to_pylist()` lists them.'
            )
        if size is not None and self.kind != "images":
            raise ConfigError(f"Only images are stored at several sizes, and {self.name} holds {self.kind}.")
        return kind_reader(self.kind).read(self, self.items.slice(row, 1).to_pylist()[0], size)

    def verify(self, deep: bool = False) -> Checks:
        """Run the build's checks again, and compare the files with their recorded sizes.

        While this is the newest version, the files in `published` are compared as well as those in `path`.
        Your own checks run again on a dataset that `Project.build` gave. Any other shows their recorded results.

        Args:
            deep: Also hash every file, and every source. That reads them all.
        """
        from datafactory.storage.repair import files_intact
        from datafactory.verify import sources_intact

        folder = self.published if self.is_newest() else self.path
        own = self.own_checks(Dataset(self.path, self.receipt, self.published))  # They may call `verify`.
        checks = Checks([*run_checks(folder, self.receipt), *own, files_intact(folder, deep)])
        if deep:
            checks.append(sources_intact(folder, self.receipt.base_folder(folder)))
        return checks

    def table(self, name: str, columns: Sequence[str] | None = None) -> "pa.Table":
        """One of the version's Parquet files, such as "sources.parquet", or those of `columns` that it has."""
        import pyarrow.parquet as pq

        with pq.ParquetFile(self.path / name) as file:
            names = file.schema_arrow.names
            return file.read(columns and [each for each in columns if each in names], use_threads=False)

    def reader(self, format: str, name: str) -> Any:
        """The `formats.Reader` of one split, such as "train.lance". Each process opens it once."""
        key = (os.getpid(), name)
        if key not in self._readers:
            if self.path != self.published:
                pin(self.published / name, self.version)  # It refuses kept files that were written to.
            self._readers[key] = formats.get(format).open(self.path / name, self.lance_version(name))
        return self._readers[key]

    def lance_version(self, name: str) -> int | None:
        """The Lance version that `items` describes, if the user has since committed another to that table."""
        if name not in self.receipt.tables or self.path != self.published:
            return None
        from datafactory.storage.tables import changed_by_others

        return self.receipt.tables[name] if changed_by_others(self.path / name) else None


def _recorded_checks(dataset: Dataset) -> list[Check]:
    """A dataset may come from anyone, so no function that its files name is ever run."""
    built_in = checks_of(dataset.kind)
    return [
        Check(check.name, check.passed, f"{check.detail} before publishing; not run again")
        for check in dataset.receipt.checks
        if check.name not in built_in
    ]


def open(path: str | os.PathLike[str], version: int | None = None) -> Dataset:
    """Open a published dataset.

    Args:
        path: Its folder, such as "data/walks" or "s3://bucket/data/walks", or a copy of that folder.
        version: One that `datafactory inspect` lists. By default the newest.
    """
    folder = locate(path)
    found = owner(folder)
    if found is None:
        raise ConfigError(
            f"{folder} is not a published dataset: it has no {RECEIPT} that datafactory wrote. "
            "Name a folder such as data/NAME, after `datafactory build`."
        )
    if found[0] != folder:
        raise ConfigError(f"{folder} is not a dataset's folder. Open {found[0]}, which it lies in.")
    kept = pin(folder, found[1].version if version is None else version)[0]
    receipt = read_receipt(kept)
    if receipt is None:
        raise ConfigError(f"{kept} has lost its {RECEIPT}, so that version of {folder} cannot be opened.")
    return Dataset(kept, receipt, folder)


class Split:
    """One split's table or store, as a loader is given it: part of a dataset, or made elsewhere.

    Attributes:
        path: Where to read it, so that later builds do not change it. `gc` keeps it while this object lives.
        lance_version: The Lance version to ask for there, or None for the latest.
        is_kept: Whether `path` lies in a kept version, and so is exactly what the build audited.
    """

    def __init__(self, path: str | os.PathLike[str], version: int | None = None) -> None:
        self.path, self.lance_version = pin(path, version)
        self.is_kept = self.path != locate(path)
        self._hold = Hold(self.path)

    @cached_property
    def dataset(self) -> Dataset | None:
        """None for data that was made elsewhere."""
        found = owner(self.path)
        return Dataset(*found) if found else None


class KindReader(Protocol):
    """What `kinds/<kind>/published.py` defines. That module is quick to import."""

    CHECKS: dict[str, str]
    """The name and description of each check that `audit` returns."""

    def audit(self, folder: Path, receipt: Receipt) -> list[Check]: ...

    def items(self, dataset: Dataset) -> "pa.Table": ...

    def read(self, dataset: Dataset, item: formats.Item, size: str | None) -> Any: ...

    def contents(self, dataset: Dataset) -> "Contents": ...


def kind_reader(kind: str) -> KindReader:
    return cast(KindReader, import_module(f"datafactory.kinds.{kind}.published"))


def checks_of(kind: str) -> dict[str, str]:
    """The name and description of each blocking check of a kind."""
    from datafactory.formats.checks import NO_FAILURES

    return {"no_failures": NO_FAILURES, **kind_reader(kind).CHECKS}


def run_checks(folder: Path, receipt: Receipt) -> list[Check]:
    """The results of `checks_of` on a staged or a published folder."""
    from datafactory.formats.checks import no_failures
    from datafactory.storage.inventory import missing_outputs

    checks = kind_reader(receipt.kind).audit(folder, receipt)
    if not all(check.passed for check in checks) and (missing := missing_outputs(folder, receipt)):
        # The audits would advise on the config, as for a split that came out empty.
        detail = f"{missing}; `datafactory build` repairs this."
        checks = [each if each.passed else Check(each.name, False, detail) for each in checks]
    return [no_failures(receipt), *checks]
