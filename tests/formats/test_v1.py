"""What format 1 stored must open in every later release. Never change or remake the files in `v1/`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from datafactory.config import load_project
from datafactory.dataset import run_checks
from datafactory.engine.session import Session
from datafactory.errors import DataFactoryError
from datafactory.images import read_examples
from datafactory.sequences import read_csd
from datafactory.storage.receipt import read_receipt
from datafactory.storage.repair import files_intact
from tests.video.clips import read_number

NAMES = ("walks", "colours", "talks")


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("v1"), tmp_path / "v1")


@pytest.mark.parametrize("name", NAMES)
def test_every_check_passes(stored, name):
    folder = stored / "published" / name
    receipt = read_receipt(folder)
    checks = [*run_checks(folder, receipt), files_intact(folder, deep=True)]
    assert [check for check in checks if not check.passed] == []


def test_the_loaders_give_what_went_in(stored):
    from datafactory.loaders import ClipDataset, ImageDataset, SequenceDataset, collate_sequences

    root = stored / "published"
    clip = ClipDataset(root / "walks/train.lance", num_frames=4, frame_stride=1, clips_per_video=1)[1]
    assert [read_number(frame.permute(1, 2, 0).numpy()) for frame in clip["frame"]] == [8, 10, 12, 14]

    images = ImageDataset(root / "colours/8x8/train.zarr")
    assert [(image[:, 0, 0].tolist(), images.classes[label]) for image, label in (images[0], images[1])] == [
        ([0, 0, 255], "blue"),
        ([255, 0, 0], "red"),
    ]
    assert [example["label"] for example in read_examples(root / "colours/8x8/train.tfrecords")] == [[0], [1]]

    batch = collate_sequences([SequenceDataset(root / "talks/train.lance")[0]])
    assert (batch["ids"], batch["text"]["words"]) == (["a[0]"], [["good", "film"]])
    assert batch["features"]["pitch"].ravel().tolist() == [150, 300]
    assert np.ravel(read_csd(root / "talks/csd/pitch.csd")["a[0]"].features).tolist() == [150, 300]


@pytest.mark.parametrize("locked", [True, False])
def test_a_build_goes_on_from_the_lock_file_or_from_what_is_published(stored, pool, locked):
    before = {name: read_receipt(stored / "published" / name) for name in NAMES}
    shutil.rmtree(stored / "published") if locked else (stored / "datafactory.lock").unlink()
    session = Session(load_project(stored), pool=pool, locked=locked)
    after = {name: session.build(name) for name in NAMES}
    session.release()
    for name in NAMES:
        assert after[name].published
        assert (after[name].receipt.splits, after[name].receipt.classes) == (
            before[name].splits,
            before[name].classes,
        )


def test_a_format_from_the_future_is_refused(stored):
    path = stored / "published/walks/receipt.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"datafactory_format": 99}))
    with pytest.raises(DataFactoryError, match="newer datafactory"):
        read_receipt(path.parent)
