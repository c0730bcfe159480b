"""What one dataset's steps work with: its folders, the cache, the workers, the publisher and the listeners."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from datafactory.archives import keep_indexes_in
from datafactory.catalog.reasons import Reason
from datafactory.config import Project
from datafactory.engine.dispatch import Dispatcher, Finished
from datafactory.engine.plan import Estimate, estimate
from datafactory.engine.progress import Activity, Listener
from datafactory.engine.stages import Failure, Positions, SourceFile, Stage, Work, WorkItem, encode
from datafactory.errors import DataFactoryError
from datafactory.storage.blobs import Blob, blob_sha256
from datafactory.storage.cache import Cache, Key
from datafactory.storage.files import link_or_copy, remove, sha256_of
from datafactory.storage.layout import Layout
from datafactory.storage.publish import Publisher
from datafactory.storage.remote.lease import Lease
from datafactory.storage.uses import Uses

NOT_COMPUTED = Failure("not computed yet", Reason.NOT_COMPUTED)
"""What `compute` gives for missing results while a build is only planned."""

_KEYS_AT_ONCE = 50_000
# A commit costs more the larger the cache is, so results wait longer for one when commits turn slow.
_SAVE_SECONDS, _LONGEST_UNSAVED_SECONDS, _SAVING_SHARE = 0.25, 5, 0.05


class Results:
    """A record or a `Failure` for each row of some work. Records are decoded as they are read."""

    def __init__(self, record: Any, count: int) -> None:
        self.encoded: list[bytes | Failure] = [NOT_COMPUTED] * count
        self.computed = np.ones(count, bool)
        """Whether each row was missing from the cache when the build began."""
        self._decode = msgspec.msgpack.Decoder(record).decode

    def __len__(self) -> int:
        return len(self.encoded)

    def __getitem__(self, position: int) -> Any:
        found = self.encoded[position]
        return found if isinstance(found, Failure) else self._decode(found)

    def __iter__(self) -> Iterator[Any]:
        decode = self._decode
        return (each if isinstance(each, Failure) else decode(each) for each in self.encoded)


class Scope:
    """One dataset of a project. It is enough for asking whether a record is out of date, which takes no lock."""

    def __init__(self, project: Project, name: str, locked: bool = False) -> None:
        self.project, self.name = project, name
        self.config: Any = project.datasets[name]
        self.locked = locked
        """Whether to build exactly what the lock file pins, or fail."""


class Build(Scope):
    """Lives while the dataset's lock is held."""

    publisher: Publisher

    def __init__(
        self, project: Project, name: str, dispatcher: Dispatcher, tell: Listener, locked: bool = False
    ) -> None:
        super().__init__(project, name, locked)
        self.tell = tell
        self.layout = Layout(project.root)
        keep_indexes_in(self.layout.archives)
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
        self._rehashed: dict[tuple[object, ...], bytes] = {}

    def close(self) -> None:
        self.cache.close()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def compute(self, stage: Stage, work: Work | Sequence[WorkItem]) -> Results:
        """Each row's record, or a `Failure`. What the cache lacks is run on the workers and cached."""
        work = work if isinstance(work, Work) else Work.of(work)
        self.uses.add(work.keys)
        results = Results(stage.record, len(work.keys))
        missing, repeats = self._look_up(work.keys, results)
        if len(missing) and self.planned and not stage.preparatory:
            self.planned.add(estimate(self._dispatcher, stage, work, missing, self.blobs))
        elif len(missing):
            self._require_room(stage, work, missing)
            self._run(stage, work, missing, results)
        for position, first in repeats:
            results.encoded[position] = results.encoded[first]
        return results

    def revise(self, records: Iterable[tuple[Key, Any]]) -> None:
        """Replace cached records, after their data has been moved to other blobs."""
        self.cache.put([(key, *encode(record)) for key, record in records])

    def link(self, blob: Blob, target: Path) -> None:
        """Put a blob into the staged folder without copying it."""
        if str(target) not in self.linked_sha256:
            link_or_copy(self.blobs.path(blob), target)
            self.linked_sha256[str(target)] = blob_sha256(blob)

    def _look_up(self, keys: Sequence[Key], results: Results) -> tuple[Positions, list[tuple[int, int]]]:
        """Fill in what is known. Returns the first row of each missing key, and later rows with their first."""
        missing: dict[Key, int] = {}
        repeats = []
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            some = keys[start : start + _KEYS_AT_ONCE]
            cached = {key: (record, is_new) for key, record, is_new in self.cache.get(some)}
            for position, key in enumerate(some, start):
                if found := cached.get(key):
                    results.encoded[position], results.computed[position] = found
                elif failure := self._failures.get(key):
                    results.encoded[position] = failure
                elif (first := missing.setdefault(key, position)) != position:
                    repeats.append((position, first))
        return np.fromiter(missing.values(), np.intp, len(missing)), repeats

    def _run(self, stage: Stage, work: Work, positions: Positions, results: Results) -> None:
        activity = Activity(f"{self.name}: {stage.title}", float(work.units[positions].sum()), stage.unit)
        self.tell(activity)
        unsaved: list[Finished] = []
        next_save = 0.0
        try:
            for finished in self._dispatcher.run(stage, work, positions, self.blobs):
                unsaved += finished
                activity.done += float(work.units[[each[0] for each in finished]].sum())
                if unsaved and (began := time.monotonic()) > next_save:
                    ready, unsaved = unsaved, []
                    self._save(ready, work, results)
                    took = time.monotonic() - began
                    next_save = began + min(
                        max(_SAVE_SECONDS, took / _SAVING_SHARE), _LONGEST_UNSAVED_SECONDS
                    )
                self.tell(activity)
        finally:
            self._save(unsaved, work, results)
        activity.finished = True
        self.tell(activity)

    def _save(self, finished: list[Finished], work: Work, results: Results) -> None:
        entries = []
        for position, file, outcome, _ in finished:
            if file and (change := self._change(file)):
                outcome = Failure(change, Reason.CHANGED)
            if isinstance(outcome, Failure):
                results.encoded[position] = self._failures[work.keys[position]] = outcome
            else:
                results.encoded[position] = outcome[0]
                entries.append((work.keys[position], *outcome))
        self.cache.put(entries)

    def _change(self, file: SourceFile) -> str | None:
        """How a file differs from when it was listed. One that was only touched or linked is hashed to tell."""
        file = file.on_disk()
        try:
            stat = os.stat(file.path)
            now = (stat.st_size, stat.st_mtime_ns, stat.st_ino % 2**63, stat.st_ctime_ns)
            listed = (file.size_bytes, file.mtime_ns, file.inode % 2**63, file.ctime_ns)
            if now == listed or (not file.sha256 and now[:2] == listed[:2]):
                return None
            if file.sha256 and stat.st_size == file.size_bytes:
                if now not in self._rehashed:
                    self._rehashed[now] = bytes.fromhex(sha256_of(file.path))
                if self._rehashed[now] == file.sha256:
                    return None
        except OSError:
            return "vanished during the build"
        return "changed during the build; build again when it is complete"

    def _require_room(self, stage: Stage, work: Work, positions: Positions) -> None:
        """Refuse work that cannot fit. Only when the generous guess does not is a sample run to know better."""
        free_bytes = shutil.disk_usage(self.scratch).free
        needed_bytes = float(work.disk_bytes[positions].sum())
        if needed_bytes > free_bytes and not stage.knows_bytes:
            needed_bytes = estimate(self._dispatcher, stage, work, positions, self.blobs).disk_bytes
        if needed_bytes > free_bytes:
            raise DataFactoryError(
                f"{self.name} needs about {needed_bytes / 1e6:,.0f} MB, and {self.layout.root} has "
                f"{free_bytes / 1e6:,.0f} MB free. Make room, run `datafactory gc`, or choose another `root`. "
                "Finished work is kept."
            )
