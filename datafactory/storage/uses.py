"""Which cache entries a dataset needs: those of its published version, and of unfinished builds since."""

from collections.abc import Iterable

from datafactory.storage.cache import KEY_BYTES, Key
from datafactory.storage.files import write_atomically
from datafactory.storage.layout import Layout


class Uses:
    """A file of keys. A build adds to it before it computes, and trims it once it has published."""

    def __init__(self, layout: Layout, name: str) -> None:
        self._path = layout.uses(name)
        self._added: list[bytes] = []

    def add(self, keys: Iterable[Key]) -> None:
        self._added.append(b"".join(keys))
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab") as file:
            file.truncate(file.tell() - file.tell() % KEY_BYTES)  # A full disk can leave part of a key.
            file.write(self._added[-1])

    def take_added(self) -> list[bytes]:
        """The keys that were added since the last call, in runs."""
        added, self._added = self._added, []
        return added

    def replace(self, runs: Iterable[bytes]) -> None:
        """Keep only these keys."""
        write_atomically(self._path, runs)

    def read(self) -> set[Key]:
        content = self._path.read_bytes() if self._path.exists() else b""
        return {content[at : at + KEY_BYTES] for at in range(0, len(content), KEY_BYTES)}
