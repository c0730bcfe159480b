"""A function that the config names as `module:function` or `file.py:function`."""

import ast
import os
import runpy
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from datafactory.errors import ConfigError
from datafactory.storage.files import sha256_of

_added_folders: set[str] = set()
_imported_modules: set[str] = set()
"""What loading users' functions has put into `sys.path` and `sys.modules`."""


@dataclass(frozen=True)
class UserFunction:
    """Loads the function in whichever process calls it. Its repr changes when its code does."""

    reference: str
    sha256: str
    base: Path = field(repr=False)

    @classmethod
    def find(cls, reference: str, base: Path, setting: str) -> "UserFunction":
        """Load it once, to report a mistake under the name of the `setting`."""
        try:
            file = _file_of(reference, base)
            function = cls(reference, _code_sha256(file, base) if file else "", base)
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


def code_hash(reference: str, base: Path) -> str:
    """`UserFunction.sha256`, without running the function's file. Empty if there is none that parses."""
    try:
        file = _file_of(reference, base)
        return _code_sha256(file, base) if file else ""
    except Exception:  # Finding a module imports its packages. `UserFunction.find` reports what they raise.
        return ""


def _file_of(reference: str, base: Path) -> Path | None:
    if file := _local_file(reference, base):
        return file
    _add_to_path(base)
    spec = find_spec(reference.rpartition(":")[0])
    return Path(spec.origin) if spec and spec.has_location and spec.origin else None


def _add_to_path(base: Path) -> None:
    """At the end, but before the folders of other projects, whose modules may have the same names."""
    if str(base) not in sys.path:
        _added_folders.add(str(base))
        sys.path.append(str(base))
    # Not sorted in place, since a list looks empty to other threads meanwhile.
    sys.path[:] = sorted(sys.path, key=lambda folder: folder in _added_folders and folder != str(base))


def _forget_imports(file: Path, base: Path) -> None:
    """Have the file import its neighbours anew. This process may hold older ones, or another project's."""
    invalidate_caches()
    for each in _code_files(file, base)[1:]:
        name = ".".join(Path(os.path.relpath(each, base)).parts).removesuffix(".py").removesuffix(".__init__")
        if name in _imported_modules or name not in sys.modules:
            _imported_modules.add(name)
            sys.modules.pop(name, None)


def _local_file(reference: str, base: Path) -> Path | None:
    module = reference.rpartition(":")[0]
    if module.endswith(".py"):
        return base / module
    file = base / f"{module.replace('.', '/')}.py"
    return file if file.is_file() else None


def _code_sha256(file: Path, base: Path) -> str:
    return " ".join(map(sha256_of, _code_files(file, base)))


def _code_files(file: Path, base: Path) -> list[Path]:
    """The file, and those in the config's folder that it imports, directly or through others."""
    files = [file]
    for each in files:
        files += sorted(set(_imported_files(each, base)).difference(files)) if each.suffix == ".py" else []
    return files


def _imported_files(file: Path, base: Path) -> Iterator[Path]:
    for node in ast.walk(ast.parse(file.read_bytes(), file)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package, level = getattr(node, "module", None), getattr(node, "level", 0)
            for alias in node.names:
                place = file.parents[level - 1] if level else base
                for part in filter(None, f"{package or ''}.{alias.name}".split(".")):
                    place /= part
                    yield from filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py"))


@cache
def _namespace(reference: str, base: Path, sha256: str) -> dict[str, Any]:
    """A file beside the config is run afresh for each content that it has. Other modules are imported."""
    _add_to_path(base)
    file = _local_file(reference, base)
    if (
        file and sha256 and _code_sha256(file, base) != sha256
    ):  # It was edited, or a cluster's node has another copy.
        raise ConfigError(f"{file} is not as it was when the build began.")
    if not file:
        return vars(import_module(reference.rpartition(":")[0]))
    _forget_imports(file, base)
    return runpy.run_path(str(file))
