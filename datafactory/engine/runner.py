"""Running one dataset's steps, each from what the steps before it have stored."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from datafactory.engine.build import Build
from datafactory.engine.records import Origin, Record
from datafactory.engine.steps import Step
from datafactory.storage.files import remove

OnInput = Callable[[Step, Record, bool], None]
"""Takes an earlier step, its record, and whether that has just been made."""


class Runner:
    """Only the latest record of each step is kept. The caller holds the dataset's lock."""

    def __init__(self, build: Build, steps: Sequence[Step]) -> None:
        self.build = build
        self.steps = {step.name: step for step in steps}
        self.records: dict[str, Record] = {}
        """Those that are known to follow from the records of their inputs."""
        self.made: set[str] = set()
        """The steps whose function has run."""
        self.work = np.zeros(0, np.uint8)
        """The most that any step has done for each source. See `Output.work`."""

    def run(self, name: str, on_input: OnInput = lambda *_: None) -> Record:
        """Bring one step up to date with its inputs as they are recorded, and with whatever else it reads.

        An input is run first only if its record is missing, or does not follow from the config and from its own
        inputs. `on_input` hears of every earlier step that this one rests on.
        """
        self.records.clear()
        return self._resolve(self.steps[name], on_input, is_target=True)

    def run_all(self) -> Record:
        """Run every step in turn, or while planning those that `plan` runs. Returns the last record."""
        self.records.clear()
        steps = [step for step in self.steps.values() if step.plans or not self.build.planned]
        return [self._resolve(step, lambda *_: None, is_target=True) for step in steps][-1]

    def _resolve(self, step: Step, on_input: OnInput, is_target: bool) -> Record:
        if step.name in self.records:
            return self.records[step.name]
        inputs = [self._resolve(self.steps[name], on_input, is_target=False) for name in step.inputs]
        fingerprints, code = [record.fingerprint for record in inputs], dict(step.code(self.build))
        origin = Origin(step.key(code, fingerprints), dict(zip(step.inputs, fingerprints, strict=True)), code)
        record = Record.read(self.build.layout.steps(self.build.name) / step.name)
        if record and record.summary.key == origin.key and self._serves(step, record, is_target):
            self._count(record.work())
            is_new = False
        else:
            record, is_new = self._make(step, origin, inputs), True
        self.records[step.name] = record
        if is_target or is_new:
            for note in record.summary.notes:
                self.build.tell(f"{self.build.name}: {note}")
        if not is_target:
            on_input(step, record, is_new)
        if step.publishes and not record.summary.has_failures:
            self._forget_unused()
        return record

    def _serves(self, step: Step, record: Record, is_target: bool) -> bool:
        if is_target and record.summary.has_failures:
            return False
        if not all(map(self.build.cache.is_whole, record.summary.blobs)):
            return False
        if not all(is_unchanged(self.build, record) for is_unchanged in step.reads.values()):
            return False
        return (step.observes and not is_target) or step.is_current(self.build, record)

    def _make(self, step: Step, origin: Origin, inputs: list[Record]) -> Record:
        build = self.build
        output = step.function(build, *inputs)
        self.made.add(step.name)
        if output.work is not None:
            self._count(output.work)
        home = build.scratch / "planned" if build.planned else build.layout.steps(build.name)
        record = Record.write(
            home / step.name, build.scratch / "record", origin, output, build.uses.take_added()
        )
        pa.default_memory_pool().release_unused()
        return record

    def _count(self, work: np.ndarray) -> None:
        size = max(len(work), len(self.work))
        self.work = np.maximum(*(np.pad(each, (0, size - len(each))) for each in (self.work, work)))

    def _forget_unused(self) -> None:
        """After publishing, `gc` may free all that these records do not need."""
        self.build.uses.replace(record.cache_keys() for record in self.records.values())
        for folder in self.build.layout.steps(self.build.name).iterdir():
            if folder.name not in self.steps:
                remove(folder)
