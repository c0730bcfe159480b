"""Where one dataset's objects are. It is the layout of a local root, with a few objects more."""

from dataclasses import dataclass, field
from itertools import compress

import msgspec

from datafactory.errors import DataFactoryError
from datafactory.storage.bucket import objects
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.layout import RECEIPT, STATE
from datafactory.storage.threads import concurrently

_FORMAT = 1


@dataclass(frozen=True)
class Places:
    folder: BucketPath
    """Where the dataset is published."""

    @property
    def versions(self) -> BucketPath:
        return self._state("versions")

    @property
    def lease(self) -> BucketPath:
        return self._state("leases")

    @property
    def claims(self) -> BucketPath:
        return self._state("claims")

    def kept(self, version: int) -> BucketPath:
        return self.versions / str(version)

    def kept_numbers(self) -> list[int]:
        """A version exists from the moment that its receipt does."""
        numbers = sorted(int(name) for name in objects.children(str(self.versions)) if name.isdigit())
        exists = concurrently(lambda number: (self.kept(number) / RECEIPT).is_file(), numbers)
        return list(compress(numbers, exists))

    def _state(self, part: str) -> BucketPath:
        return self.folder.parent / STATE / part / self.folder.name


@dataclass
class Claims:
    """Which outputs are ours. It is written before they are, so a killed build leaves nothing that looks foreign."""

    outputs: set[str] = field(default_factory=set)
    unexposed: int | None = None
    """The version that is on its way. Once it has its receipt, any machine can finish publishing it."""
    datafactory_format: int = _FORMAT

    @classmethod
    def read(cls, folder: BucketPath) -> "Claims | None":
        try:
            claims = msgspec.json.decode(Places(folder).claims.read_bytes(), type=cls)
        except FileNotFoundError:
            return None
        if claims.datafactory_format > _FORMAT:
            raise DataFactoryError(f"{folder} was written by a newer datafactory. Upgrade to build it.")
        return claims

    def write(self, folder: BucketPath) -> None:
        Places(folder).claims.write_bytes(msgspec.json.encode(self, order="deterministic"))


def is_table_data(name: str) -> bool:
    return ".lance/data/" in name


def published_of(folder: BucketPath) -> BucketPath:
    """The published folder, given it or one of its kept versions."""
    is_kept = folder.key.parts[-4:-2] == (STATE, "versions")
    return folder.parents[3] / folder.parent.name if is_kept else folder


def data_home(table: BucketPath) -> BucketPath:
    """The table that holds this one's data files. A kept version has only the manifest of each table."""
    for folder in table.parents[:2]:  # A table may lie in a folder of its own, as `steps/train.lance` does.
        if (published := published_of(folder)) != folder:
            return published / table.relative_to(folder).as_posix()
    return table
