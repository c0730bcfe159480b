"""Getting a model's files from the Hugging Face Hub."""

import io
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

SETTINGS = ["*.json", "*.txt"]
WEIGHTS = (["model.safetensors", "model-*.safetensors"], ["pytorch_model.bin", "pytorch_model-*.bin"])

OnBytes = Callable[[float, float], None]
"""Hears how many bytes have arrived, and of how many. It is called from the threads that download."""


def snapshot(name: str, on_bytes: OnBytes, *, offline: bool) -> Path | None:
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
