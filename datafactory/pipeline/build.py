"""What one dataset's build works with: its folders, the cache, the workers and the listeners."""

import shutil
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from datafactory.config import Project
from datafactory.errors import DataFactoryError
from datafactory.pipeline.dispatch import Dispatcher, Result
from datafactory.pipeline.estimate import Estimate, estimate
from datafactory.pipeline.items import Failure, Item, Stage, encode
from datafactory.pipeline.progress import Activity, Listener
from datafactory.store.blobs import Blob, blob_sha256
from datafactory.store.cache import Cache, Key
from datafactory.store.files import link_or_copy, remove
from datafactory.store.layout import Layout
from datafactory.store.remote.lease import Lease
from datafactory.store.uses import Uses

NOT_COMPUTED = Failure("not computed yet")
"""What `compute` gives for missing results while a build is only planned."""

_SAVE_SECONDS = 0.25


class Build:
    """Lives while the dataset's lock is held."""

    def __init__(self, project: Project, name: str, dispatcher: Dispatcher, tell: Listener) -> None:
        self.project, self.name, self.tell = project, name, tell
        self.layout = Layout(project.root)
        self.scratch = self.layout.scratch(name)
        remove(self.scratch)
        (self.scratch / "drafts").mkdir(parents=True)
        self.cache = Cache(self.layout.cache, self.scratch / "drafts")
        self.blobs = self.cache.blobs
        self.uses = Uses(self.layout, name)
        self.planned: Estimate | None = None
        """Set this to have `compute` add up estimates in place of working."""
        self.lease: Lease | None = None
        """The right to write to the bucket, when the root is one."""
        self.linked_sha256: dict[str, str] = {}
        self.workers = dispatcher.pool
        self._dispatcher = dispatcher
        self._computed: set[Key] = set()
        self._failures: dict[Key, Failure] = {}

    def close(self) -> None:
        self.cache.close()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def compute(self, stage: Stage, items: Sequence[Item]) -> list[Any]:
        """Each item's record, or a `Failure`. What the cache lacks is run on the workers and cached."""
        keys = [item.key for item in items]
        self.uses.add(keys)
        decode = msgspec.msgpack.Decoder(stage.record).decode
        found: dict[Key, Any] = {key: decode(record) for key, record in self.cache.get(keys)}
        found.update(self._failures)
        missing = list({item.key: item for item in items if item.key not in found}.values())
        if missing and self.planned and not stage.preparatory:
            expected = estimate(self._dispatcher, stage, missing, self.blobs)
            self.planned.seconds += expected.seconds
            self.planned.disk_bytes += expected.disk_bytes
            self._computed.update(item.key for item in missing)
        elif missing:
            self._require_room(stage, missing)
            found.update((key, decode(record)) for key, record in self._run(stage, missing))
            found.update(self._failures)
        for item in items if stage.counts else ():
            if item.source and item.source.work != "computed":
                item.source.work = "computed" if item.key in self._computed else "reused"
        return [found.get(key, NOT_COMPUTED) for key in keys]

    def revise(self, records: Iterable[tuple[Key, Any]]) -> None:
        """Replace cached records, after their data has been moved to other blobs."""
        self.cache.put([(key, *encode(record)) for key, record in records])

    def link(self, blob: Blob, target: Path) -> None:
        """Put a blob into the staged folder without copying it."""
        if str(target) not in self.linked_sha256:
            link_or_copy(self.blobs.path(blob), target)
            self.linked_sha256[str(target)] = blob_sha256(blob)

    def _run(self, stage: Stage, items: list[Item]) -> Iterable[tuple[Key, bytes]]:
        activity = Activity(f"{self.name}: {stage.title}", sum(item.units for item in items), stage.unit)
        self.tell(activity)
        unsaved: list[Result] = []
        saved_at = 0.0
        try:
            for results in self._dispatcher.run(stage, items, self.blobs):
                unsaved += results
                activity.done += sum(item.units for item, _, _ in results)
                if unsaved and time.monotonic() - saved_at > _SAVE_SECONDS:
                    ready, unsaved, saved_at = unsaved, [], time.monotonic()
                    yield from self._save(stage, ready)
                self.tell(activity)
        finally:
            rest = self._save(stage, unsaved)
        yield from rest
        activity.finished = True
        self.tell(activity)

    def _save(self, stage: Stage, results: list[Result]) -> list[tuple[Key, bytes]]:
        entries = []
        for item, outcome, _ in results:
            if item.source and (change := item.source.change()):
                self._failures[item.key] = Failure(change)
            elif isinstance(outcome, Failure):
                self._failures[item.key] = outcome
            else:
                entries.append((item.key, *outcome))
                if stage.counts:
                    self._computed.add(item.key)
        self.cache.put(entries)
        return [(key, record) for key, record, _ in entries]

    def _require_room(self, stage: Stage, items: list[Item]) -> None:
        """Refuse work that cannot fit. Only when the generous guess does not is a sample run to know better."""
        free_bytes = shutil.disk_usage(self.scratch).free
        if sum(item.disk_bytes for item in items) > free_bytes:
            needed_bytes = estimate(self._dispatcher, stage, items, self.blobs).disk_bytes
            if needed_bytes > free_bytes:
                raise DataFactoryError(
                    f"{self.name} needs about {needed_bytes / 1e6:,.0f} MB, and {self.layout.root} has "
                    f"{free_bytes / 1e6:,.0f} MB free. Make room, run `datafactory gc`, or choose another `root`."
                )
