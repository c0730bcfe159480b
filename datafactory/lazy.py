"""Package exports that load on first use, so that workers and training jobs import only what they run."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazy_exports(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for the package, which takes each name from the module of datafactory that `modules` gives."""

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"datafactory.{modules[name]}"), name)

    return load
