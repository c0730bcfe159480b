"""A function that the config names as `module:function` or `file.py:function`."""

import runpy
import sys
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from datafactory.errors import ConfigError
from datafactory.store.files import sha256_of


@dataclass(frozen=True)
class UserFunction:
    """Loads the function in whichever process calls it. Its repr changes when its file does."""

    reference: str
    sha256: str
    base: Path = field(repr=False)

    @classmethod
    def find(cls, reference: str, base: Path, setting: str) -> "UserFunction":
        """Load it once, to report a mistake under the name of the `setting`."""
        try:
            file = _local_file(reference, base) or _namespace(reference, base, "").get("__file__")
            function = cls(reference, sha256_of(file) if file else "", base)
            found = _namespace(reference, base, function.sha256).get(function.__name__)
        except Exception as error:
            raise ConfigError(
                f"{setting}: cannot load {reference}: {type(error).__name__}: {error}"
            ) from error
        if not callable(found):
            raise ConfigError(f"{setting}: {file} has no function named {function.__name__}.")
        return function

    @property
    def __name__(self) -> str:
        return self.reference.rpartition(":")[2]

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        return _namespace(self.reference, self.base, self.sha256)[self.__name__](*arguments, **options)


def _local_file(reference: str, base: Path) -> Path | None:
    module = reference.rpartition(":")[0]
    if module.endswith(".py"):
        return base / module
    file = base / f"{module.replace('.', '/')}.py"
    return file if file.is_file() else None


@cache
def _namespace(reference: str, base: Path, sha256: str) -> dict[str, Any]:
    """A file beside the config is run afresh for each content that it has. Other modules are imported."""
    if str(base) not in sys.path:
        sys.path.append(str(base))
    file = _local_file(reference, base)
    if file and sha256 and sha256_of(file) != sha256:  # It was edited, or a cluster's node has another copy.
        raise ConfigError(f"{file} is not as it was when the build began.")
    return runpy.run_path(str(file)) if file else vars(import_module(reference.rpartition(":")[0]))
