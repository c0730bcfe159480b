"""Which datasets are being built. The operating system frees a lock when its holder dies."""

from collections.abc import Callable

from filelock import BaseFileLock, FileLock, Timeout

from datafactory.storage.layout import Layout


def acquire(layout: Layout, name: str, on_wait: Callable[[], None] = lambda: None) -> BaseFileLock:
    """Take a dataset's lock, waiting for as long as another process holds it."""
    layout.locks.mkdir(parents=True, exist_ok=True)
    lock = FileLock(layout.locks / f"{name}.lock", thread_local=False)
    try:
        lock.acquire(timeout=0.3)  # Long enough to outlast `running`, which holds it for an instant.
    except Timeout:
        on_wait()
        lock.acquire()
    with gate(layout):
        return lock


def gate(layout: Layout) -> BaseFileLock:
    """While this is held, no build starts."""
    return FileLock(layout.state / "gate.lock")


def running(layout: Layout) -> list[str]:
    """The datasets whose lock is held now."""
    held = []
    for path in layout.locks.glob("*.lock"):
        try:
            with FileLock(path, blocking=False):
                pass
        except Timeout:
            held.append(path.stem)
    return held
