"""A read-only Zarr store on our requests.

Zarr's own `ObjectStore` calls obstore directly, so it hangs in a forked DataLoader worker.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable

from zarr.abc.store import ByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype

from datafactory.storage.bucket import objects
from datafactory.storage.bucket.path import BucketPath


class BucketStore(Store):
    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(self, folder: BucketPath) -> None:
        super().__init__(read_only=True)
        self.folder = folder

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BucketStore) and other.folder == self.folder

    def __repr__(self) -> str:
        return str(self.folder)

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        try:
            content = await asyncio.to_thread(_read, self.folder / key, byte_range)
        except FileNotFoundError:
            return None
        return prototype.buffer.from_bytes(content)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return await asyncio.gather(*(self.get(key, prototype, part) for key, part in key_ranges))

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread((self.folder / key).is_file)

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for key in objects.walk(self.folder):
            if key.startswith(prefix):
                yield key

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for entry in (self.folder / prefix).iterdir():
            yield entry.name


def _read(path: BucketPath, part: ByteRequest | None) -> bytes:
    if part is None:
        return path.read_bytes()
    if isinstance(part, SuffixByteRequest):
        return path.read_tail(part.suffix)
    span = (
        (part.start, part.end) if isinstance(part, RangeByteRequest) else (part.offset, path.stat().st_size)
    )
    return bytes(objects.read(str(path), span))
