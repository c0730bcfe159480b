"""PyTorch datasets over published data. Names load on first use, so a job imports only what it reads with."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from datafactory.lazy import lazy_exports
from datafactory.wording import how_to_install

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
    "ClipDataset": "clips",
    "ImageDataset": "images",
    "MixtureDataset": "mixture",
    "ResumableSampler": "sampler",
    "SequenceDataset": "sequences",
    "collate_sequences": "sequences",
}
__getattr__ = lazy_exports(__name__, _MODULES)
