"""Shared memory for a worker's batches, reused once the training process has let go of it.

Fresh shared memory costs the kernel about as much as decoding JPEGs into it does. So on Linux a worker keeps
its memory files and lends them out. A loan is a new opening of the file that holds an `flock`. torch passes
that opening to the training process, and the kernel drops the lock only when no process has it open or
mapped. A batch that anyone still holds, or any view of it, is therefore never written again.
"""

import os
import sys
from collections import deque

import torch
import torch.multiprocessing

from datafactory.loaders.process import PerProcess

SMALLEST_REUSED_BYTES = 1 << 20
MOST_FILES_KEPT = 16
FAULT_AROUND_BYTES = 1 << 16

_kept_files: PerProcess[deque[int]] = PerProcess(deque)


def shared_storage(size_bytes: int) -> torch.UntypedStorage:
    """Unfilled memory that reaches another process without a copy."""
    if size_bytes < SMALLEST_REUSED_BYTES or not _can_lend():
        return torch.UntypedStorage._new_shared(size_bytes)
    loan = _borrow()
    try:
        if os.fstat(loan).st_size < size_bytes:
            os.ftruncate(loan, size_bytes)
        storage = torch.UntypedStorage._new_shared_fd_cpu(loan, size_bytes)
    finally:
        os.close(loan)
    # A read maps the pages around it too, where each write would fault for its own page.
    torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()[::FAULT_AROUND_BYTES].max()
    return storage


def _can_lend() -> bool:
    return (
        sys.platform == "linux"
        and hasattr(os, "memfd_create")
        and torch.multiprocessing.get_sharing_strategy() == "file_descriptor"
    )


def _borrow() -> int:
    files = _kept_files.get()
    for file in files:
        if (loan := _try_loan(file)) is not None:
            return loan
    if len(files) == MOST_FILES_KEPT:
        os.close(files.popleft())
    files.append(os.memfd_create("datafactory-batch"))
    loan = _try_loan(files[-1])
    assert loan is not None, "nobody else can have locked a new file"
    return loan


def _try_loan(file: int) -> int | None:
    import fcntl  # Windows has none.

    loan = os.open(f"/proc/self/fd/{file}", os.O_RDWR)
    try:
        fcntl.flock(loan, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(loan)
        return None
    return loan
