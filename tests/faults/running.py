"""Real builds in processes of their own, and what plain readers get from their output."""

import hashlib
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import lance
import psutil
import zarr

from tests.projects import COMMAND

_MARK = "DATAFACTORY_TEST_BUILD"


class Running:
    """`datafactory build` in a folder. Its workers are found by a mark in their environment."""

    def __init__(self, folder, *words, env=None):
        self._mark = f"{folder} {time.monotonic()}"
        self.process = subprocess.Popen(
            [*COMMAND, "build", "--json", *map(str, words)],
            cwd=folder,
            env=os.environ | (env or {}) | {_MARK: self._mark},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(_MARK) == self._mark:
                    found.append(process)
        return found

    def workers(self):
        return [each for each in self.processes() if each.pid != self.process.pid]

    def finish(self):
        """The exit status, standard output and standard error, once no process is left."""
        out, err = self.process.communicate(timeout=200)
        wait_for(lambda: not self.processes(), seconds=5)
        assert "Traceback" not in err, err
        return self.process.returncode, out, err


def wait_for(condition, seconds=120, every=0.01):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(every)
    return value


def contents(root):
    """A digest of what a plain reader gets from each published table, store and file."""
    digests = {}
    for pattern in (
        "[!.]*/*.lance",
        "[!.]*/*/*.zarr",
        "[!.]*/*/*.tfrecords",
        "[!.]*/*/*.csd",
        "[!.]*/[els]*.parquet",
    ):
        for path in Path(root).glob(pattern):
            digests[path.relative_to(root).as_posix()] = hashlib.sha256(_read(path)).hexdigest()
    return digests


def _read(path):
    if path.suffix == ".lance":
        return repr(lance.dataset(path).to_table().to_pylist()).encode()
    if path.suffix == ".zarr":
        store = zarr.open(path, mode="r")
        return store["images"][:].tobytes() + store["labels"][:].tobytes()
    return path.read_bytes()
