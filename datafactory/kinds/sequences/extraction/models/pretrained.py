"""Finding a model in a folder or on the Hugging Face Hub, and loading it in a worker."""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from datafactory.errors import ConfigError
from datafactory.formatting import how_to_install
from datafactory.heartbeat import beat
from datafactory.storage.files import sha256_of

_EXTRAS = {"speech": ("torch", "transformers"), "visual": ("torch", "torchvision", "transformers")}
SETTINGS = ["*.json", "*.txt"]
WEIGHTS = (["model.safetensors", "model-*.safetensors"], ["pytorch_model.bin", "pytorch_model-*.bin"])

OnBytes = Callable[[float, float], None]
"""Hears how many bytes have arrived, and of how many. It is called from the threads that download."""


@dataclass(frozen=True)
class Pretrained:
    """A folder, or a name on the Hugging Face Hub. `content` is the hash of its files, or its commit."""

    location: str
    content: str
    on_hub: bool

    @property
    def arguments(self) -> dict[str, Any]:
        """For `from_pretrained`. Code that comes with a model is never run."""
        return {"trust_remote_code": False} | ({"revision": self.content} if self.on_hub else {})


def missing_extra(extra: str) -> str | None:
    """What to do about it, if the extra is not installed."""
    if all(find_spec(module) for module in _EXTRAS[extra]):
        return None
    return f"the {extra} extra is not installed: {how_to_install(extra)}"


def find_model(
    name: str, folder: Path, download: bool = True, on_bytes: OnBytes = lambda *_: None
) -> Pretrained | None:
    """The model in `folder` if that exists. Else the Hub's, downloaded once and not updated after that.

    None if it would have to be downloaded, and `download` is false.
    """
    if folder.is_dir():
        files = sorted(
            file for patterns in (SETTINGS, *WEIGHTS) for each in patterns for file in folder.glob(each)
        )
        if folder / "config.json" not in files:
            raise ConfigError(f"{folder} is not a model: it has no config.json.")
        return Pretrained(
            str(folder), " ".join(_sha256(file, file.stat().st_ctime_ns) for file in files), on_hub=False
        )
    try:
        found = _snapshot(name, on_bytes, offline=True)
        if download and not found:
            found = _snapshot(name, on_bytes, offline=False)
    except Exception as error:  # The client raises its HTTP library's errors as well as its own.
        raise ConfigError(
            f"Cannot get the model {name!r}. Give a folder, or a name on the Hugging Face Hub. "
            f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        ) from None
    if download and not found:
        raise ConfigError(f"The model {name!r} has no weights that transformers can load. Choose another.")
    return Pretrained(name, found.name, on_hub=True) if found else None


@lru_cache(64)
def _sha256(file: Path, _ctime_ns: int) -> str:
    """Each later step asks whether the model is still the same, and weights are large."""
    return sha256_of(file)


@lru_cache(2)
def load(pretrained: Pretrained, model_class: str, processor_class: str) -> tuple[Any, Any, list[str]]:
    """The model, on a GPU when there is one, its processor, and the weights that its files lack."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import torch

    beat()
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    processor = getattr(transformers, processor_class).from_pretrained(
        pretrained.location, **pretrained.arguments
    )
    beat()
    model, found = getattr(transformers, model_class).from_pretrained(
        pretrained.location, dtype=torch.float32, output_loading_info=True, **pretrained.arguments
    )
    for layers in (each for each in model.modules() if isinstance(each, torch.nn.ModuleList)):
        for layer in layers:
            layer.register_forward_hook(lambda *_: beat())
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return model.to(device).eval(), processor, sorted(found["missing_keys"])


def _snapshot(name: str, on_bytes: OnBytes, *, offline: bool) -> Path | None:
    """The folder with the model's settings and one form of its weights, if it has any."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    for weights in WEIGHTS:
        with suppress(*([LocalEntryNotFoundError] if offline else [])):
            folder = Path(
                snapshot_download(
                    name,
                    allow_patterns=SETTINGS + weights,
                    local_files_only=offline,
                    tqdm_class=_bar(on_bytes),
                )
            )
            if any(file for pattern in weights for file in folder.glob(pattern)):
                return folder
    return None


def _bar(on_bytes: OnBytes) -> type:
    """A progress bar that reports and draws nothing, since two that draw at once flood the terminal."""
    from huggingface_hub.utils import tqdm

    class Bar(tqdm):
        furthest = 0.0  # Some clients count the same bytes on two bars.

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"file": io.StringIO(), "disable": False})

        def display(self, *_: Any, **__: Any) -> None:
            if self.unit == "B" and self.total:
                Bar.furthest = max(Bar.furthest, self.n)
                on_bytes(Bar.furthest, self.total)

    return Bar
