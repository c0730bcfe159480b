"""Where one dataset's objects are. It is the layout of a local root, with a few objects more."""

from dataclasses import dataclass
from itertools import compress

from datafactory.storage.bucket import objects
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.bucket.threads import concurrently
from datafactory.storage.layout import RECEIPT, STATE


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
        """Which outputs are ours, and which version is being exposed."""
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


def is_table_data(name: str) -> bool:
    return ".lance/data/" in name


def data_home(table: BucketPath) -> BucketPath:
    """The table that holds this one's data files. A kept version has only the manifest of each table."""
    if table.key.parts[-5:-3] == (STATE, "versions"):
        return table.parents[4] / table.parents[1].name / table.name
    return table
