"""PyTorch datasets over published data. Names load on first use, so a job imports only what it reads with."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if find_spec("torch") is None:
    raise ModuleNotFoundError(
        'datafactory.loaders needs PyTorch. In your clone of datafactory, run: pip install ".[torch]"',
        name="torch",
    )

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


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
