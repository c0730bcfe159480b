"""A test's own part of the bucket, reached without the product, and projects that publish there."""

import io
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import lance
import numpy as np
import pandas as pd
import yaml
import zarr
from PIL import Image

from tests.projects import SMALL_VIDEO, Lab
from tests.s3.server import BUCKET, KEY, REGION, SECRET

IMAGES = {"kind": "images", "sources": ["photos"], "sizes": [16], "splits": {"train": 1.0}}
SEQUENCES = {
    "kind": "sequences",
    "modalities": {"words": "words.csv", "visual": "visual.csv"},
    "pivot": "words",
    "labels": "labels.csv",
}


class Prefix:
    def __init__(self, client, name, bucket=BUCKET):
        self.client, self.name, self.bucket, self.url = client, name, bucket, f"s3://{bucket}/{name}"

    def put(self, files):
        def put(key):
            self.client.put_object(Bucket=self.bucket, Key=f"{self.name}/{key}", Body=files[key])

        with ThreadPoolExecutor(8) as threads:
            list(threads.map(put, files))

    def get(self, key):
        return self.client.get_object(Bucket=self.bucket, Key=f"{self.name}/{key}")["Body"].read()

    def delete(self, key):
        self.client.delete_object(Bucket=self.bucket, Key=f"{self.name}/{key}")

    def etags(self, under=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket, Prefix=f"{self.name}/{under}"
        )
        found = (each for page in pages for each in page.get("Contents", ()))
        return {each["Key"][len(self.name) + 1 :]: each["ETag"] for each in found}


class BucketLab(Lab):
    """The dataset `walks`, published under `<prefix>/out`."""

    def __init__(self, folder, pool, prefix):
        self.prefix, self.url = prefix, f"{prefix.url}/out/walks"
        super().__init__(folder, pool)

    def configure(self, base=SMALL_VIDEO, **settings):
        config = {"root": f"{self.prefix.url}/out", "datasets": {"walks": base | settings}}
        self.file.write_text(yaml.safe_dump(config, sort_keys=False))
        return self

    def elsewhere(self, name="other"):
        """Another machine: the same config and sources, with no working folder and no lock file."""
        other = BucketLab(self.folder.with_name(name), self._pool, self.prefix)
        ignore = shutil.ignore_patterns(".datafactory-work", "*.lock")
        shutil.copytree(self.folder, other.folder, ignore=ignore, dirs_exist_ok=True)
        return other

    def locally(self):
        """The same dataset built into a folder."""
        twin = Lab(self.elsewhere("local").folder, self._pool)
        twin.file.write_text(
            yaml.safe_dump(yaml.safe_load(self.file.read_text()) | {"root": "data"}, sort_keys=False)
        )
        assert twin.build().outcome.published
        return twin

    def write(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content)
        return self

    def table(self, split="train"):
        """As plain Lance reads it, past the gate."""
        options = {"aws_endpoint": self.prefix.client.meta.endpoint_url, "allow_http": "true"}
        return lance.dataset(f"{self.url}/{split}.lance", storage_options=options).to_table()

    def group(self, split="train"):
        """As plain zarr-python reads it through s3fs, past the gate."""
        options = {"endpoint_url": self.prefix.client.meta.endpoint_url, "key": KEY, "secret": SECRET}
        options |= {"client_kwargs": {"region_name": REGION}, "use_listings_cache": False}
        return zarr.open(f"{self.url}/16x16/{split}.zarr", mode="r", storage_options=options)

    def parquet(self, name):
        return pd.read_parquet(io.BytesIO(self.prefix.get(f"out/walks/{name}.parquet")))

    @property
    def receipt(self):
        return json.loads(self.prefix.get("out/walks/receipt.json"))


def photos(*names):
    """PNG files under `photos/`, whose pixels follow from their names."""
    files = {}
    for name in names:
        pixels = np.random.default_rng(list(os.fsencode(name))).integers(0, 256, (16, 16, 3), np.uint8)
        Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
        files[f"photos/{name}.png"] = content.getvalue()
    return files


def timed_tables(videos):
    def table(header, cell, step):
        rows = [
            f"v{v},{t * step},{(t + 1) * step},{cell(v, t)}"
            for v in range(videos)
            for t in range(int(4 / step))
        ]
        return "\n".join([f"video_id,start,end,{header}", *rows]).encode()

    return {
        "words.csv": table("word", lambda v, t: f"w{v}{t}", 1),
        "visual.csv": table("x,y", lambda v, t: f"{v}.5,{t}", 0.5),
        "labels.csv": table("score", lambda v, t: f"{v + t}.25", 2),
    }
