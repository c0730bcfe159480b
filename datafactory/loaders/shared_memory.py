"""Shared memory for a worker's batches, reused once the training process has let go of it.

Fresh shared memory costs the kernel about as much as decoding JPEGs into it does. So on Linux a worker keeps
its memory files and lends them out. A loan is a new opening of the file that holds an `flock`. torch passes
that opening to the training process, and the kernel drops the lock only when no process has it open or
mapped. A batch that anyone still holds, or any view of it, is therefore never written again.
"""

import ctypes
import mmap
import os
import sys
from collections import deque
from typing import NamedTuple

import torch
import torch.multiprocessing

from datafactory.loaders.private_torch import storage_from_descriptor
from datafactory.loaders.process import PerProcess

SMALLEST_REUSED_BYTES = 1 << 20
MOST_FILES_KEPT = 16
_MFD_CLOEXEC = 1


class Memory(NamedTuple):
    """The same bytes twice. `mapped` has its pages in place from earlier batches, so it fills sooner."""

    storage: torch.UntypedStorage
    mapped: torch.UntypedStorage


class _File:
    def __init__(self) -> None:
        # The builds of Python that conda installs have no `os.memfd_create`.
        self.descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"datafactory-batch", _MFD_CLOEXEC)
        if self.descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self._mapped = torch.UntypedStorage(0, device="cpu")

    def lend(self, size_bytes: int) -> Memory | None:
        """None while the last loan is still held."""
        import fcntl  # Windows has none.

        loan = os.open(f"/proc/self/fd/{self.descriptor}", os.O_RDWR)
        try:
            fcntl.flock(loan, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if self._mapped.nbytes() < size_bytes:
                os.ftruncate(self.descriptor, size_bytes)
                pages = mmap.mmap(self.descriptor, size_bytes)
                self._mapped = torch.frombuffer(pages, dtype=torch.uint8).untyped_storage()
            assert storage_from_descriptor is not None
            return Memory(storage_from_descriptor(loan, size_bytes), self._mapped)
        except BlockingIOError:
            return None
        finally:
            os.close(loan)


_kept_files: PerProcess[deque[_File]] = PerProcess(deque)


def shared_memory(size_bytes: int) -> Memory:
    """Unfilled memory whose `storage` reaches another process without a copy."""
    if size_bytes < SMALLEST_REUSED_BYTES or not _can_lend():
        storage = torch.UntypedStorage(size_bytes, device="cpu").share_memory_()
        return Memory(storage, storage)
    files = _kept_files.get()
    for file in files:
        if memory := file.lend(size_bytes):
            return memory
    if len(files) == MOST_FILES_KEPT:
        os.close(files.popleft().descriptor)
    files.append(_File())
    memory = files[-1].lend(size_bytes)
    assert memory is not None, "nobody else can have locked a new file"
    return memory


def _can_lend() -> bool:
    return (
        storage_from_descriptor is not None
        and sys.platform == "linux"
        and torch.multiprocessing.get_sharing_strategy() == "file_descriptor"
    )
