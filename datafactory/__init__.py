"""Raw media to verified, versioned training sets. Names load on first use, so importing this is quick."""

from typing import TYPE_CHECKING

from datafactory.lazy import lazy_exports

if TYPE_CHECKING:
    from datafactory.dataset import Dataset, open

__all__ = ["Dataset", "open"]
__getattr__ = lazy_exports(__name__, dict.fromkeys(__all__, "dataset"))
