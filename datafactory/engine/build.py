"""What one dataset's build works with: its folders, the cache, the workers and the listeners."""

import shutil
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from datafactory.config import Project
from datafactory.engine.dispatch import Dispatcher, Result
from datafactory.engine.estimate import Estimate, estimate
from datafactory.engine.items import Failure, Item, Stage, encode
from datafactory.engine.progress import Activity, Listener
from datafactory.errors import DataFactoryError
from datafactory.storage.blobs import Blob, blob_sha256
from datafactory.storage.cache import Cache, Key
from datafactory.storage.files import link_or_copy, remove
from datafactory.storage.layout import Layout
from datafactory.storage.remote.lease import Lease
from datafactory.storage.uses import Uses

NOT_COMPUTED = Failure("not computed yet")
"""What `compute` gives for missing results while a build is only planned."""

_ABSENT = object()
# A commit costs more the larger the cache is, so results wait longer for one when commits turn slow.
_SAVE_SECONDS, _LONGEST_UNSAVED_SECONDS, _SAVING_SHARE = 0.25, 5, 0.05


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
        self._failures: dict[Key, Failure] = {}

    def close(self) -> None:
        self.cache.close()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def compute(self, stage: Stage, items: Sequence[Item]) -> list[Any]:
        """Each item's record, or a `Failure`. What the cache lacks is run on the workers and cached."""
        results: dict[Key, Any] = dict.fromkeys((item.key for item in items), _ABSENT)
        self.uses.add(results)
        decode, new = msgspec.msgpack.Decoder(stage.record).decode, set()
        for key, record, is_new in self.cache.get(list(results)):
            results[key] = decode(record)
            if is_new:
                new.add(key)
        results.update((key, failure) for key, failure in self._failures.items() if key in results)
        missing = []
        for item in items:
            if results[item.key] is _ABSENT:
                results[item.key] = NOT_COMPUTED
                missing.append(item)
            if stage.counts and item.source and item.source.work != "computed":
                is_computed = results[item.key] is NOT_COMPUTED or item.key in new
                item.source.work = "computed" if is_computed else "reused"
        if missing and self.planned and not stage.preparatory:
            self.planned.add(estimate(self._dispatcher, stage, missing, self.blobs))
        elif missing:
            self._require_room(stage, missing)
            for key, outcome in self._run(stage, missing):
                results[key] = outcome if isinstance(outcome, Failure) else decode(outcome)
        return [results[item.key] for item in items]

    def revise(self, records: Iterable[tuple[Key, Any]]) -> None:
        """Replace cached records, after their data has been moved to other blobs."""
        self.cache.put([(key, *encode(record)) for key, record in records])

    def link(self, blob: Blob, target: Path) -> None:
        """Put a blob into the staged folder without copying it."""
        if str(target) not in self.linked_sha256:
            link_or_copy(self.blobs.path(blob), target)
            self.linked_sha256[str(target)] = blob_sha256(blob)

    def _run(self, stage: Stage, items: list[Item]) -> Iterable[tuple[Key, bytes | Failure]]:
        activity = Activity(f"{self.name}: {stage.title}", sum(item.units for item in items), stage.unit)
        self.tell(activity)
        unsaved: list[Result] = []
        next_save = 0.0
        try:
            for results in self._dispatcher.run(stage, items, self.blobs):
                unsaved += results
                activity.done += sum(item.units for item, _, _ in results)
                if unsaved and (began := time.monotonic()) > next_save:
                    ready, unsaved = unsaved, []
                    yield from self._save(ready)
                    took = time.monotonic() - began
                    next_save = began + min(
                        max(_SAVE_SECONDS, took / _SAVING_SHARE), _LONGEST_UNSAVED_SECONDS
                    )
                self.tell(activity)
        finally:
            rest = self._save(unsaved)
        yield from rest
        activity.finished = True
        self.tell(activity)

    def _save(self, results: list[Result]) -> list[tuple[Key, bytes | Failure]]:
        entries, outcomes = [], list[tuple[Key, bytes | Failure]]()
        for item, outcome, _ in results:
            if item.source and (change := item.source.change()):
                outcome = Failure(change)
            if isinstance(outcome, Failure):
                self._failures[item.key] = outcome
                outcomes.append((item.key, outcome))
            else:
                entries.append((item.key, *outcome))
                outcomes.append((item.key, outcome[0]))
        self.cache.put(entries)
        return outcomes

    def _require_room(self, stage: Stage, items: list[Item]) -> None:
        """Refuse work that cannot fit. Only when the generous guess does not is a sample run to know better."""
        free_bytes = shutil.disk_usage(self.scratch).free
        needed_bytes: float = sum(item.disk_bytes for item in items)
        if needed_bytes > free_bytes and not stage.knows_bytes:
            needed_bytes = estimate(self._dispatcher, stage, items, self.blobs).disk_bytes
        if needed_bytes > free_bytes:
            raise DataFactoryError(
                f"{self.name} needs about {needed_bytes / 1e6:,.0f} MB, and {self.layout.root} has "
                f"{free_bytes / 1e6:,.0f} MB free. Make room, run `datafactory gc`, or choose another `root`. "
                "Finished work is kept."
            )
