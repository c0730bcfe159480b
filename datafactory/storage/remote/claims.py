"""Which outputs under a prefix are ours, also when no receipt lists them yet."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import msgspec

from datafactory.errors import DataFactoryError
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.remote.layout import Places

FORMAT = 1


@dataclass
class Claims:
    """It is written before the first object of an output is, so a killed build leaves nothing that looks foreign."""

    outputs: set[str] = field(default_factory=set)
    unexposed: int | None = None
    """The version that is on its way. Once it has its receipt, any machine can finish publishing it."""
    datafactory_format: int = FORMAT

    @classmethod
    def read(cls, folder: BucketPath) -> "Claims":
        try:
            claims = msgspec.json.decode(Places(folder).claims.read_bytes(), type=cls)
        except FileNotFoundError:
            return cls()
        if claims.datafactory_format > FORMAT:
            raise DataFactoryError(f"{folder} was written by a newer datafactory. Upgrade to build it.")
        return claims

    def write(self, folder: BucketPath) -> None:
        Places(folder).claims.write_bytes(msgspec.json.encode(self, order="deterministic"))


def output_of(name: str) -> str:
    """The file, table or store that an object is part of."""
    for suffix in (".lance/", ".zarr/"):
        if suffix in name:
            return name[: name.index(suffix) + len(suffix) - 1]
    return name


def inside(names: Iterable[str], outputs: Collection[str]) -> list[str]:
    return [name for name in names if output_of(name) in outputs]
