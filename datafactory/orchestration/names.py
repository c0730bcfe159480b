"""What a project's assets, groups, jobs, schedules and sensors are called in Dagster."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import dagster as dg

from datafactory.config.project import dataset_name
from datafactory.errors import ConfigError


@dataclass(frozen=True)
class Names:
    """A prefix keeps apart the datasets of projects that share a code location."""

    prefix: tuple[str, ...] = ()

    @classmethod
    def of(cls, key_prefix: str | Sequence[str] | None) -> Self:
        """From "vision", "team/vision" or ["team", "vision"]."""
        parts = tuple(
            key_prefix.split("/") if key_prefix and isinstance(key_prefix, str) else key_prefix or ()
        )
        for part in parts:
            if not re.fullmatch(r"[A-Za-z0-9_]+", part):
                raise ConfigError(
                    f"key_prefix: a name is letters, digits and _, unlike '{part}'. Did you mean '{dataset_name(part)}'?"
                )
        return cls(parts)

    def key(self, dataset: str, asset: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, dataset, asset])

    def prefixed(self, name: str) -> str:
        """The name of a group, an op, a job, a schedule or a sensor."""
        return "__".join([*self.prefix, name])

    def job(self, dataset: str) -> str:
        return self.prefixed(f"build_{dataset}")


UNPREFIXED = Names()
