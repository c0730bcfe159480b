"""Videos: reading their frames, and building Lance frame tables from them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from datafactory.video.loader import VideoLoader
    from datafactory.video.reader import VideoReader

__all__ = ["VideoLoader", "VideoReader"]
_MODULES = {"VideoLoader": "loader", "VideoReader": "reader"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
