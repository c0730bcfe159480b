"""Videos: reading their frames, and building Lance frame tables from them."""

from typing import TYPE_CHECKING

from datafactory.lazy import lazy_exports

if TYPE_CHECKING:
    from datafactory.video.loader import VideoLoader
    from datafactory.video.reader import VideoReader

__all__ = ["VideoLoader", "VideoReader"]
_MODULES = {"VideoLoader": "loader", "VideoReader": "reader"}
__getattr__ = lazy_exports(__name__, _MODULES)
