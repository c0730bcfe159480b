"""Videos: reading their frames, and building Lance frame tables from them."""

from typing import TYPE_CHECKING

from datafactory.lazy import lazy_exports

if TYPE_CHECKING:
    from datafactory.media.video.loader import VideoLoader
    from datafactory.media.video.reader import VideoReader

__all__ = ["VideoLoader", "VideoReader"]
_MODULES = {"VideoLoader": "media.video.loader", "VideoReader": "media.video.reader"}
__getattr__ = lazy_exports(__name__, _MODULES)
