from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from datafactory.loaders import ClipDataset, MixtureDataset, ResumableSampler
from tests.loaders.frame_tables import count_reads, episode_rows, levels_apart, pillow_clip, write_table


def numbered(*sizes):
    return [[(source, item) for item in range(size)] for source, size in enumerate(sizes)]


@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(1, 9)), min_size=1, max_size=4), st.integers(40, 200)
)
def test_each_source_gets_its_share_to_within_one_sample_and_repeats_evenly(sources, length):
    sizes, weights = zip(*sources, strict=True)
    mixture = MixtureDataset(numbered(*sizes), weights, length=length)
    seen = Counter(mixture.__getitems__(list(ResumableSampler(mixture))))
    assert seen.total() == length
    for source, size in enumerate(sizes):
        times = [seen[source, item] for item in range(size)]
        assert abs(sum(times) - length * weights[source] / sum(weights)) < 1
        assert sum(times) // size <= min(times) <= max(times) <= sum(times) // size + 2


def test_without_weights_every_sample_comes_once_and_unshuffled_batches_are_mixed():
    first, second = numbered(60, 40)
    samples = list(MixtureDataset([first, second]))
    assert sorted(samples) == first + second
    assert all({source for source, _ in samples[k : k + 5]} == {0, 1} for k in range(0, 100, 5))


def test_over_epochs_a_source_larger_than_its_share_gives_all_its_samples_equally():
    torch.manual_seed(0)
    mixture = MixtureDataset(numbered(7, 1), [1, 0], length=5)
    seen = Counter(sample for _ in range(700) for sample in mixture)
    assert len(seen) == 7
    assert all(440 < count < 560 for count in seen.values())


def test_a_batch_is_one_read_for_each_source_with_clips_in_the_order_asked(tmp_path, monkeypatch):
    rows = [episode_rows([32], seed=seed) for seed in (0, 1)]
    sources = [
        ClipDataset(write_table(tmp_path / f"{n}.lance", r), clips_per_video=4) for n, r in enumerate(rows)
    ]
    reads = count_reads(monkeypatch)
    batch = next(iter(DataLoader(MixtureDataset(sources, [3, 1]), batch_size=8)))
    assert len(reads) == 2
    for frames, (source, _) in zip(batch["frame"], MixtureDataset(numbered(4, 4), [3, 1]), strict=True):
        assert levels_apart(frames, pillow_clip(rows[source], 0, range(0, 32, 2))) <= 1


@pytest.mark.parametrize(
    ("datasets", "weights", "message"),
    [
        ([], None, "not empty"),
        (numbered(3, 0), None, "not empty"),
        (numbered(3, 3), [1], "2 datasets but 1 weights"),
        (numbered(3, 3), [1, -1], "not negative"),
        (numbered(3, 3), [1, float("nan")], "finite"),
        (numbered(3, 3), [0, 0], "not all zero"),
        (numbered(3, 3), [1000, 1], "Dataset 1.*none of the 6"),
        ({"walks": [1]}, None, "list of datasets"),
        (["walks.lance"], None, "list of datasets"),
        ([([1], 0.5), ([2], 0.5)], None, "list of datasets"),
    ],
)
def test_a_mixture_that_cannot_be_what_was_meant_is_refused(datasets, weights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MixtureDataset(datasets, weights)
