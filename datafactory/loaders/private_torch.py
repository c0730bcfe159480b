"""The private parts of torch that make batches quicker. Each has a plain fallback, should a release drop it.

docs/loaders.md gives what each gains. `progress.py` reads the only other private names, a DataLoader's counters.
"""

from collections.abc import Callable
from typing import Any

import torch

try:
    # `default_collate` documents this table as its extension point, but it is in a private module.
    from torch.utils.data._utils.collate import default_collate_fn_map
except ImportError:
    default_collate_fn_map = {}  # Nothing reads this one, so batches are stacked as usual.

collate_functions: dict[Any, Callable[..., Any]] = default_collate_fn_map

storage_from_descriptor: Callable[[int, int], torch.UntypedStorage] | None = getattr(
    torch.UntypedStorage, "_new_shared_fd_cpu", None
)
"""Maps an open file of that many bytes as shared memory. Without it, every batch gets new memory."""


def base_of(view: torch.Tensor) -> torch.Tensor | None:
    """The tensor that this is a view of. Without one, the batch is stacked as usual."""
    return getattr(view, "_base", None)
