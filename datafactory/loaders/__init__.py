"""PyTorch datasets over published data. Names load on first use, so a job imports only what it reads with."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from datafactory.formatting import how_to_install
from datafactory.lazy import lazy_exports

if find_spec("torch") is None:
    raise ModuleNotFoundError(f"datafactory.loaders needs PyTorch: {how_to_install('torch')}.", name="torch")

if TYPE_CHECKING:
    from datafactory.loaders.clips import ClipDataset
    from datafactory.loaders.images import ImageDataset
    from datafactory.loaders.mixture import MixtureDataset
    from datafactory.loaders.sampler import ResumableSampler
    from datafactory.loaders.sequences import SequenceDataset, collate_sequences

__all__ = [
    "ClipDataset",
    "ImageDataset",
    "MixtureDataset",
    "ResumableSampler",
    "SequenceDataset",
    "collate_sequences",
]

_MODULES = {
    "ClipDataset": "loaders.clips",
    "ImageDataset": "loaders.images",
    "MixtureDataset": "loaders.mixture",
    "ResumableSampler": "loaders.sampler",
    "SequenceDataset": "loaders.sequences",
    "collate_sequences": "loaders.sequences",
}
__getattr__ = lazy_exports(__name__, _MODULES)
