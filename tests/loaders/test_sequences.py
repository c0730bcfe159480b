import pickle
import shutil

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from datafactory.config import load_project
from datafactory.engine.session import Session
from datafactory.errors import ConfigError
from datafactory.kinds.sequences import demo
from datafactory.loaders import MixtureDataset, ResumableSampler, SequenceDataset, collate_sequences
from datafactory.sequences import load_folds
from examples.train_sequences import train
from tests.sequences.project import LABELS, build, write_inputs

TRAINING_FACES = np.array([[2, 10], [6, 30], [6, 30], [6, 30], [4, 20], [8, 40]])


@pytest.fixture(scope="module")
def talks(tmp_path_factory):
    folder = write_inputs(tmp_path_factory.mktemp("talks"))
    modalities = {"words": "words.csd", "face": "face.csd", "frames": "face.csd"}
    build(folder, modalities=modalities, collapse={"frames": []})
    return folder / "data/talks"


def test_a_batch_is_time_first_with_lengths_masks_labels_and_ids(talks):
    data = SequenceDataset(talks / "train.lance")
    samples = data.__getitems__([2, 0, -1])
    batch = collate_sequences(samples)
    assert batch["ids"] == ["b[0]", "a[0]", "b[0]"]
    assert (batch["lengths"].tolist(), batch["labels"].tolist()) == ([2, 3, 2], [[3], [1], [3]])
    assert batch["features"]["face"].dtype == torch.float32
    assert batch["features"]["face"][:, 0].tolist() == [[4, 20], [8, 40], [0, 0]]
    assert batch["masks"]["face"].T.tolist() == [
        [True, True, False],
        [True, False, True],
        [True, True, False],
    ]
    assert batch["text"]["words"][1] == ["the", "film", "was"]
    assert batch["features"]["frames"][:, 1].tolist() == [[1, 10], [3, 0], [6, 30]]
    assert batch["spans"]["frames"][:, 1].tolist() == [[0, 2], [0, 0], [2, 3]]
    other_way = collate_sequences(samples, batch_first=True)
    for name, rows in batch["features"].items():
        assert torch.equal(other_way["features"][name], rows.transpose(0, 1))


def test_vocabulary_and_statistics_come_from_the_training_fold_even_in_a_copied_table(talks, tmp_path):
    test = SequenceDataset(shutil.copytree(talks / "test.lance", tmp_path / "test.lance"), normalize=True)
    assert list(test.vocabularies["words"]) == ["<pad>", "<unk>", "was", "bad", "film", "good", "the"]
    assert test[0]["features"]["words"].tolist() == [6, 1]
    expected = ([100, 200] - TRAINING_FACES.mean(axis=0)) / TRAINING_FACES.std(axis=0)
    np.testing.assert_allclose(test[0]["features"]["face"], [expected] * 2, rtol=1e-6)
    assert SequenceDataset(talks / "train.lance", normalize=True)[0]["features"]["face"][1].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("pad", "length", "first", "cut"),
    [
        ("left", 2, [0, 6], 1),
        ("right", 2, [2, 0], 1),
        ("left", 4, [0, 2, 0, 6], 0),
        ("right", 4, [2, 0, 6, 0], 0),
    ],
)
def test_whole_folds_are_padded_and_cut_on_the_chosen_side(talks, pad, length, first, cut):
    folds = load_folds(talks, length, pad=pad)
    train = folds["train"]
    assert (folds["test"].ids, train.labels.tolist()) == (["c[0]"], [[1], [2], [3]])
    assert (train.features["face"].shape, train.features["words"].shape) == ((3, length, 2), (3, length))
    assert train.features["face"][0, :, 0].tolist() == first
    assert train.masks["face"][0].tolist() == [value != 0 for value in first]
    assert (train.cut["face"].tolist(), train.lengths["face"].tolist()) == ([cut, 0, 0], [3 - cut, 2, 2])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_it_works_in_workers_with_the_mixture_and_the_sampler(talks):
    mixed = MixtureDataset([SequenceDataset(talks / f"{fold}.lance", ["face"]) for fold in ("train", "test")])
    mixed = pickle.loads(pickle.dumps(mixed))
    loader = DataLoader(
        mixed, 3, sampler=ResumableSampler(mixed), num_workers=1, collate_fn=collate_sequences
    )
    batches = list(loader)
    assert sorted(key for batch in batches for key in batch["ids"]) == ["a[0]", "a[2]", "b[0]", "c[0]"]
    assert list(batches[0]["features"]) == ["face"]


def test_a_dataset_stays_on_its_version_and_an_unchanged_fold_gets_the_new_vocabulary(tmp_path):
    build(write_inputs(tmp_path))
    train, test = tmp_path / "data/talks/train.lance", tmp_path / "data/talks/test.lance"
    opened = SequenceDataset(train)
    (tmp_path / "labels.csv").write_text(LABELS.replace("a,0,3,1", "a,1,3,5"))
    build(tmp_path)
    versions = (opened, SequenceDataset(train, version=1), SequenceDataset(train))
    assert [each[0]["label"].item() for each in versions] == [1, 1, 5]
    assert "the" in load_folds(train.parent, 2, version=1)["test"].vocabularies["words"]
    assert "the" not in SequenceDataset(shutil.copytree(test, tmp_path / "copy.lance")).vocabularies["words"]


def test_text_labels_are_class_numbers_and_a_blank_one_is_left_out(tmp_path):
    (write_inputs(tmp_path) / "labels.csv").write_text(
        "id,start,end,mood\na,0,1,sad\na,1,2,\nb,0,1,glad\nc,0,1,sad\n"
    )
    build(tmp_path)
    data = SequenceDataset(tmp_path / "data/talks/train.lance")
    labels = collate_sequences(list(data))["labels"]
    assert (data.classes, labels.tolist(), labels.dtype) == (["glad", "sad"], [1, 0], torch.int64)


def test_wrong_arguments_are_explained(talks):
    with pytest.raises(ConfigError, match=r"Name a fold's: test\.lance, train\.lance"):
        SequenceDataset(talks)
    with pytest.raises(ConfigError, match="modalities names 'fac'"):
        SequenceDataset(talks / "train.lance", ["fac"])


@pytest.mark.exhaustive
def test_the_example_learns_the_demo(tmp_path):
    demo.make_inputs(tmp_path)
    (tmp_path / "datafactory.yaml").write_text(f"datasets:\n{demo.CONFIG}")
    with Session(load_project(tmp_path), 1) as session:
        assert session.build("talks").published
    error, baseline = train(tmp_path / "data/talks", epochs=15)
    assert error < baseline / 3


def test_segments_that_meet_a_condition_come_with_their_columns(talks):
    data = SequenceDataset(talks / "train.lance", columns=["id", "split", "index"], where="id <> 'a[0]'")
    batch = collate_sequences(data.__getitems__(range(len(data))))
    assert (batch["ids"], batch["split"], batch["index"].tolist()) == (
        ["a[2]", "b[0]"],
        ["train"] * 2,
        [1, 2],
    )
    assert batch["labels"][1].tolist() == [3]
