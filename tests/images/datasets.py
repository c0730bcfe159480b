"""Building an image dataset in a test, and reading it back with plain libraries."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
import yaml
import zarr

from datafactory.config import load_project
from datafactory.engine.session import Result, Session
from tests.images.pictures import noise, save


@dataclass
class Built:
    folder: Path
    result: Result
    messages: list

    @property
    def receipt(self):
        return self.result.outcome.receipt

    @property
    def published(self):
        return self.result.outcome.published

    @property
    def failures(self):
        return {failure.source: failure.reason for failure in self.receipt.failures}

    @property
    def samples(self):
        return pq.read_table(self.folder / "samples.parquet").to_pylist()

    def by_source(self, column):
        return {sample["source"]: sample[column] for sample in self.samples}

    def pixels(self, sample, size="8x8"):
        group = zarr.open(self.folder / size / f"{sample['split']}.zarr", mode="r")
        assert group["labels"][sample["index"]] == sample["label"]
        return group["images"][sample["index"]].transpose(1, 2, 0)

    def content(self):
        """The bytes of every file that does not record when it was made."""
        files = (path for path in self.folder.rglob("*") if path.is_file())
        dated = ("receipt.json", "files.parquet")
        return {path.relative_to(self.folder): path.read_bytes() for path in files if path.name not in dated}


def build(base, workers=1, root="data", **settings):
    dataset = {"kind": "images", "sources": ["in"], "sizes": [8], **settings}
    (base / "datafactory.yaml").write_text(yaml.safe_dump({"root": root, "datasets": {"set": dataset}}))
    events = []
    with Session(load_project(base), workers) as session:
        session.listeners.append(events.append)
        session.build("set")
    return Built(
        base / root / "set", session.results["set"], [each for each in events if isinstance(each, str)]
    )


def fill(folder, seeds, shape=(8, 8)):
    """A PNG of noise for each seed, named after it."""
    for seed in seeds:
        save(folder / f"{seed}.png", noise(*shape, seed))
