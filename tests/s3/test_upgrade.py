"""A bucket that release 0.2.0 wrote.

The archive has its config and objects, each with the hash that was noted on it as its comment. `walks` has two
drawn videos, in train and val and then both in train. `pets` has two pictures, and then three.
"""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import datafactory
from datafactory.loaders import ImageDataset
from tests.s3.bucket import Prefix, photos
from tests.s3.test_loaders import clips, frames, pixels
from tests.s3.test_stored_data import run

pytestmark = pytest.mark.s3


def test_what_the_last_release_stored_opens_and_is_built_on(lab, gate):
    old = Prefix(lab.prefix.client, "old")
    with zipfile.ZipFile(Path(__file__).with_name("stored-by-0.2.0.zip")) as archive:
        lab.file.write_bytes(archive.read("datafactory.yaml"))
        for entry in archive.infolist()[1:]:
            key, noted = entry.filename.replace("objects/", "old/"), {"sha256": entry.comment.decode()}
            body, metadata = archive.read(entry), noted if entry.comment else {}
            old.client.put_object(Bucket=old.bucket, Key=key, Body=body, Metadata=metadata)
    walks, pets = f"{old.url}/out/walks", f"{old.url}/out/pets"

    def episodes(split, version):
        return {each.numpy().tobytes() for each in frames(clips(f"{walks}/{split}.lance", version=version))}

    both = episodes("train", 2)
    assert len(both) == 4 and both == episodes("train", 1) | episodes("val", 1)
    assert len(episodes("val", 1)) == 2
    drawn = [Image.open(io.BytesIO(content)) for content in photos("cat/1", "dog/1", "dog/2").values()]
    for version, count in ((1, 2), (2, 3)):
        found = pixels(ImageDataset(f"{pets}/16x16/train.zarr", version=version)).permute(0, 2, 3, 1)
        assert sorted(each.tobytes() for each in found.numpy()) == sorted(
            np.asarray(each).tobytes() for each in drawn[:count]
        )
        assert all(
            check.passed for each in (walks, pets) for check in datafactory.open(each, version).verify()
        )

    old.put({f"in/{key}": content for key, content in photos("cat/2").items()})
    with lab.session(pool=lab._pool) as session:
        assert session.build("walks").published and session.build("pets").receipt.version == 3
    run(lab, "gc --yes")
    run(lab, "verify pets --deep")
    assert episodes("train", None) == both and len(ImageDataset(f"{pets}/16x16/train.zarr")) == 4
