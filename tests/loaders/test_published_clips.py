"""ClipDataset on what a build publishes, and the training example on the demo."""

import re
from dataclasses import asdict

import lance
import numpy as np
import pytest
from torch.utils.data import DataLoader

from datafactory.errors import ConfigError
from datafactory.kinds.video import demo
from datafactory.loaders import ClipDataset
from examples.train_video import train
from tests.loaders.frame_tables import assert_holds_its_frames
from tests.projects import Lab


def assert_reads(dataset, rows):
    batch = next(iter(DataLoader(dataset, batch_size=len(dataset), num_workers=1)))
    assert batch["episode_idx"].tolist() == sorted({row["episode_idx"] for row in rows})
    assert_holds_its_frames(batch, rows, [0, 2])


def test_a_rebuild_changes_nothing_for_an_open_dataset_and_versions_can_be_reopened(tmp_path):
    lab = Lab(tmp_path)
    first = lab.add("b.mp4")
    lab.build(workers=1)
    path, before = lab.out / "train.lance", lab.table().to_pylist()
    opened = ClipDataset(path, 2, 2, 1)
    first.unlink()
    lab.add("a.mp4", frames=48)
    lab.build(workers=1)
    current = ClipDataset(path, 2, 2, 1)
    assert (opened.version, current.version) == (1, 2)
    assert_reads(opened, before)
    assert_reads(ClipDataset(path, 2, 2, 1, version=1), before)
    assert_reads(current, lab.table().to_pylist())
    with pytest.raises(ConfigError, match="no version 3"):
        ClipDataset(path, version=3)

    listing = lab.parquet("episodes")
    listing.assign(label=7).to_parquet(lab.out / "episodes.parquet")
    assert ClipDataset(path, 2)[0]["label"] == -1
    lance.dataset(path).delete("episode_idx = 0")
    assert_reads(ClipDataset(path, 2, 2, 1), lab.table().to_pylist())


@pytest.fixture(scope="module")
def walks(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("demo"))
    demo.make_inputs(lab.folder)
    lab.file.write_text("datasets:\n" + demo.CONFIG)
    lab.build(workers=1)
    return lab.out


@pytest.mark.parametrize("table", ["train.lance", "val.lance"])
def test_a_published_table_opens_without_a_scan_and_with_the_episodes_a_scan_finds(walks, table, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("datafactory.loaders.frame_table.listed_episodes", lambda *_: None)
        scanned = ClipDataset(walks / table).episodes
    monkeypatch.delattr("datafactory.loaders.frame_table.find_episodes")
    np.testing.assert_equal(asdict(ClipDataset(walks / table).episodes), asdict(scanned))


def losses(output):
    return [float(loss) for loss in re.findall(r"loss (\S+)", output)]


def test_the_example_learns_which_way_the_demos_shapes_move(walks, capsys):
    train(walks, steps=60, workers=1, checkpoint=None)
    output = capsys.readouterr().out
    assert np.mean(losses(output)[-10:]) < np.mean(losses(output)[:10]) / 2
    assert float(output.split("validation accuracy")[1]) >= 0.8


def test_the_example_resumes_with_the_losses_of_an_unbroken_run(walks, tmp_path, capsys):
    train(walks, steps=6, workers=0, checkpoint=None)
    unbroken = losses(capsys.readouterr().out)
    train(walks, steps=3, workers=2, checkpoint=tmp_path / "run.pt")
    train(walks, steps=6, workers=1, checkpoint=tmp_path / "run.pt")
    assert losses(capsys.readouterr().out) == pytest.approx(unbroken, abs=2e-4)
    assert len(unbroken) == 6
