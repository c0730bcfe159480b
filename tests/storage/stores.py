"""A dataset that goes through the real publisher with no build: tables, Zarr stores and side files of numbers."""

import hashlib
import json
import os
import subprocess
import sys
import time
from itertools import count

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
import zarr

from datafactory.storage import tables
from datafactory.storage.files import link_or_copy, remove
from datafactory.storage.folder import FolderStorage
from datafactory.storage.garbage import find_garbage
from datafactory.storage.inventory import write_inventory
from datafactory.storage.layout import Layout
from datafactory.storage.publish import Publisher
from datafactory.storage.receipt import FORMAT, Receipt
from datafactory.storage.versions import pin

CHUNK = "8x8/train.zarr/images/c/0"
_clock = count()


class Store:
    """The project in `base`, with one dataset `d`. Each number stands for a source and for its pixels."""

    def __init__(self, base, root="data", config="datafactory.yaml", **settings):
        base.mkdir(parents=True, exist_ok=True)
        self.config, self.settings, self.messages = base / config, settings, []
        self.config.write_text(yaml.safe_dump({"root": str(root), "datasets": {"d": settings}}))
        self.layout = Layout(type(base)(os.path.normpath(base / root)))
        self.out = self.layout.published("d")

    def kept(self, version):
        return self.layout.versions("d") / str(version)

    def publisher(self):
        return Publisher(FolderStorage(self.layout, "d", self.messages.append), self.config)

    def build(self, **splits):
        """Call the publisher as a build does. Returns whether that made a new version."""
        splits = splits or {"train": [1, 2], "val": [3]}
        remove(self.layout.scratch("d"))
        publisher, fingerprint = self.publisher(), json.dumps([splits, self.settings])
        publisher.claim()
        if (
            (current := publisher.current())
            and current.fingerprint == fingerprint
            and publisher.is_intact(current)
        ):
            return False
        staged = self.layout.scratch("d") / "staged"
        staged.mkdir(parents=True)
        self._write(staged, splits)
        write_inventory(staged, {})
        receipt = Receipt(
            datafactory_format=FORMAT,
            name="d",
            kind="images",
            version=publisher.next_version(),
            created=str(next(_clock)),
            fingerprint=fingerprint,
            base="",
            settings=self.settings,
            libraries={},
            counts={},
            splits={},
            classes=[],
            failed=0,
            failures=[],
        )
        publisher.publish(staged, receipt)
        remove(self.layout.scratch("d"))
        return True

    def garbage(self, keep=1, configured=("d",)):
        return find_garbage(self.layout, self.config, configured, (), keep)

    def plain(self, split="train"):
        """What Lance and zarr-python read at the published path, which must agree."""
        found = numbers(self.out / f"{split}.lance")
        assert numbers(self.out / f"8x8/{split}.zarr") == found
        return found

    def pinned(self, output, version=None):
        """What a loader reads."""
        return numbers(*pin(self.out / output, version))

    def _write(self, staged, splits):
        rows = [{"sha256": f"{n:064}", "split": split} for split, members in splits.items() for n in members]
        pq.write_table(pa.Table.from_pylist(rows), staged / "sources.parquet")
        for split, members in splits.items():
            table, schema = staged / f"{split}.lance", pa.schema({"n": pa.int64()})
            fragment = lance.fragment.LanceFragment.create(
                table, pa.table({"n": members}, schema), data_storage_version=tables.FILE_VERSION
            )
            (file,) = (table / "data").iterdir()
            fragment.files[0] = tables.data_file(self._share(file, rename=True), [0])
            tables.overwrite(table, schema, [fragment])
            store = staged / f"8x8/{split}.zarr"
            zarr.create_group(store)
            zarr.create_array(store / "images", data=np.array(members, "uint8"), compressors=None)
            self._share(store / "images/c/0")

    def _share(self, file, rename=False):
        """Make the file a link to one in the cache, which is replaced when it is damaged."""
        content = file.read_bytes()
        name = f"{hashlib.sha256(content).hexdigest()}-{len(content)}{file.suffix}"
        blob = self.layout.cache / "blobs" / name[:2] / name
        blob.parent.mkdir(parents=True, exist_ok=True)
        if not blob.exists() or blob.read_bytes() != content:
            file.replace(blob)
        remove(file)
        link_or_copy(blob, file.with_name(name) if rename else file)
        return name


def numbers(path, version=None):
    if path.suffix == ".lance":
        return lance.dataset(path, version=version).to_table()["n"].to_pylist()
    return zarr.open(path, mode="r")["images"][:].tolist()


def overwrite_first_byte(path, keep_time=False):
    """In place. Rot keeps the file's time, and a stray write does not."""
    stat = path.stat()
    with open(path, "r+b") as file:
        file.write(b"\x63")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns if keep_time else time.time_ns()))


def follow_advice(error):
    """Run the commands that an error message gives."""
    commands = [line for line in str(error).splitlines() if line.startswith("  ")]
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    subprocess.run(" && ".join(commands), shell=True, check=True, env=os.environ | {"PATH": path})
