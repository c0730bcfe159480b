import json
import multiprocessing
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset, DataLoader, Subset, random_split

from datafactory.loaders import ClipDataset, MixtureDataset, ResumableSampler, progress
from tests.loaders.frame_tables import episode_rows, write_table


def drawn(indices):
    return [(int(index), index.seed) for index in indices]


def ranks(size, world_size, state=None, **options):
    samplers = [
        ResumableSampler(range(size), rank=r, world_size=world_size, **options) for r in range(world_size)
    ]
    for sampler in samplers if state else []:
        sampler.load_state_dict(json.loads(json.dumps(state)))
    return samplers


def in_turn(samplers, steps=None):
    shares = [drawn(islice(sampler, steps)) for sampler in samplers]
    return [draw for turn in zip(*shares, strict=True) for draw in turn]


@given(st.integers(8, 200), st.integers(1, 8), st.integers(0, 2**70), st.booleans())
def test_ranks_take_equal_turns_along_one_order_without_overlap(size, world_size, seed, shuffle):
    whole = in_turn(ranks(size, 1, seed=seed, shuffle=shuffle))
    samplers = ranks(size, world_size, seed=seed, shuffle=shuffle, drop_last=True)
    assert sorted(index for index, _ in whole) == list(range(size))
    assert len({seed for _, seed in whole}) == size
    assert in_turn(samplers) == whole[: size - size % world_size] == whole[: len(samplers[0]) * world_size]


@given(st.integers(0, 99), st.lists(st.tuples(st.integers(1, 5), st.integers(1, 6)), min_size=1, max_size=5))
def test_any_chain_of_stops_and_changes_of_world_size_continues_at_the_next_sample(seed, legs):
    seen, state = [], ranks(160, 1, seed=seed)[0].state_dict()
    for world_size, steps in legs:
        samplers = ranks(160, world_size, state)
        seen += in_turn(samplers, steps)
        state = samplers[0].state_dict()
        assert all(sampler.state_dict() == state for sampler in samplers)
    assert seen + in_turn(ranks(160, 1, state)) == in_turn(ranks(160, 1, seed=seed))


def test_each_pass_is_a_new_epoch_and_set_epoch_brings_one_back():
    sampler = ResumableSampler(range(50))
    first, second = drawn(sampler), drawn(sampler)
    assert [index for index, _ in first] != [index for index, _ in second]
    assert not set(first) & set(second)
    assert first != drawn(ResumableSampler(range(50), seed=1))
    for epoch, expected in [(1, second), (1, second), (0, first)]:
        sampler.set_epoch(epoch)
        assert drawn(sampler) == expected


@pytest.mark.parametrize("consumed", [0, 4, 10])
@pytest.mark.parametrize("loop", ["no set_epoch", "from sampler.epoch", "from the saved epoch"])
def test_every_usual_epoch_loop_resumes_without_a_repeat_or_a_gap(consumed, loop):
    (unbroken,), (stopped,) = ranks(10, 1), ranks(10, 1)
    expected = drawn(unbroken) + drawn(unbroken)
    seen = drawn(islice(stopped, consumed))
    (sampler,) = ranks(10, 1, stopped.state_dict())
    for epoch in range(0 if loop == "from the saved epoch" else sampler.epoch, 2):
        if loop != "no set_epoch":
            sampler.set_epoch(epoch)
        seen += drawn(sampler)
    assert seen == expected


def test_consumed_overrides_the_count_for_code_that_reads_ahead():
    sampler = ResumableSampler(range(10))
    order = drawn(sampler)
    assert in_turn(ranks(10, 1, sampler.state_dict(consumed=3))) == order[3:]
    with pytest.raises(ValueError, match="consumed=11"):
        sampler.state_dict(consumed=11)


@pytest.mark.parametrize("batch_size", [None, 4])
@pytest.mark.parametrize("persistent", [False, True])
def test_the_state_counts_what_was_delivered_not_what_was_prefetched(batch_size, persistent):
    sampler, step = ResumableSampler(range(18)), batch_size or 1
    loader = DataLoader(range(18), batch_size, sampler=sampler, num_workers=2, persistent_workers=persistent)
    for epoch in range(2):
        states = [sampler.state_dict() for _ in loader]
        assert [state["position"] for state in states] == [*range(step, 18, step), 18]
        assert {state["epoch"] for state in states} == {epoch}


def test_a_loop_that_breaks_stops_its_workers_and_keeps_its_place():
    before = set(multiprocessing.active_children())
    sampler = ResumableSampler(range(99), shuffle=False)
    for _ in DataLoader(range(99), 4, sampler=sampler, num_workers=2):
        break
    assert set(multiprocessing.active_children()) <= before
    assert list(pickle.loads(pickle.dumps(sampler))) == list(range(4, 99))


def test_what_cannot_resume_or_split_exactly_is_refused(monkeypatch):
    sampler = ResumableSampler(range(10))
    with pytest.raises(ValueError, match="over 10 samples and this dataset has 11"):
        ranks(11, 1, sampler.state_dict())
    with pytest.raises(ValueError, match="Not a ResumableSampler state"):
        sampler.load_state_dict({"epoch": 1})
    with pytest.raises(ValueError, match="2 samples cannot be split across 3 ranks"):
        ranks(2, 3)
    next(iter(DataLoader(range(10), sampler=sampler, num_workers=1, in_order=False)))
    with pytest.raises(ValueError, match="in_order=False"):
        sampler.state_dict()
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(ValueError, match="after init_process_group"):
        list(sampler)


@given(st.integers(8, 60), st.integers(1, 8), st.integers(0, 8))
def test_without_drop_last_every_sample_is_read_once_across_a_stop(size, world_size, steps):
    options = {"shuffle": False, "drop_last": False}
    samplers = ranks(size, world_size, **options)
    assert sum(map(len, samplers)) == size
    seen = [index for sampler in samplers for index in islice(sampler, steps)]
    if not (state := samplers[0].state_dict())["finished"]:
        seen += [index for sampler in ranks(size, 3, state, **options) for index in sampler]
    assert sorted(seen) == list(range(size))


def test_leaving_out_the_same_samples_in_every_epoch_must_be_asked_for():
    with pytest.raises(ValueError, match=r"last 2 would never be read.*drop_last=False"):
        ranks(11, 3, shuffle=False)


def test_a_loop_that_goes_back_before_the_loaded_epoch_is_refused():
    (stopped,) = ranks(10, 1)
    stopped.set_epoch(3)
    (sampler,) = ranks(10, 1, stopped.state_dict())
    sampler.set_epoch(0)
    with pytest.raises(ValueError, match=r"in epoch 3.*Start your loop at sampler.epoch"):
        list(sampler)


def test_a_state_is_refused_by_another_version_of_equal_length(tmp_path):
    def sampler(version=None):
        clips = ClipDataset(tmp_path / "t.lance", 1, 1, version=version)
        return ResumableSampler(Subset(MixtureDataset([clips]), range(9)))

    write_table(tmp_path / "t.lance", episode_rows([2]))
    state = sampler().state_dict()
    write_table(tmp_path / "t.lance", episode_rows([2], seed=1), mode="overwrite")
    with pytest.raises(ValueError, match=r"versions \[1\], and \[2\] are open"):
        sampler().load_state_dict(state)
    sampler(version=1).load_state_dict(state)


def test_a_state_of_release_0_2_continues_at_its_sample():
    state = {
        "format": 1,
        "samples": 10,
        "seed": 7,
        "shuffle": True,
        "epoch": 3,
        "position": 4,
        "finished": False,
    }
    assert list(ranks(10, 1, state)[0]) == [3, 0, 7, 9, 2, 4]


@pytest.mark.parametrize("reader", ["sorted_batches", "another thread", "this release of torch"])
def test_where_reading_ahead_cannot_be_followed_the_user_must_give_the_count(reader, monkeypatch):
    sampler = ResumableSampler(range(12))

    def sorted_batches():
        yield from np.sort(list(sampler)).reshape(-1, 4).tolist()

    if reader == "sorted_batches":
        next(iter(DataLoader(range(12), batch_sampler=sorted_batches())))
    elif reader == "another thread":
        with ThreadPoolExecutor() as pool:
            pool.submit(list, DataLoader(range(12), 4, sampler=sampler)).result()
    else:
        monkeypatch.setattr(progress, "_COUNTERS", {"_a_counter_that_was_renamed"})
        assert len(list(DataLoader(range(12), 4, sampler=sampler, num_workers=1))) == 3
    with pytest.raises(ValueError, match=rf"{reader}.*consumed=n"):
        sampler.state_dict()
    assert sampler.state_dict(consumed=4)["position"] == 4


def add_noise(sample):
    return {**sample, "noise": torch.tensor([torch.rand(()), np.random.rand(), random.random()])}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda clips: clips,
        lambda clips: ConcatDataset([clips, clips]),
        lambda clips: random_split(clips, [20, 4], torch.Generator().manual_seed(0))[0],
        lambda clips: MixtureDataset([clips, clips], [3, 1], length=30),
    ],
)
def test_starts_crops_and_random_transforms_resume_exactly_with_another_number_of_workers(tmp_path, wrap):
    table = write_table(tmp_path / "t.lance", episode_rows([20, 20]))

    def run(workers, batches=None, state=None):
        dataset = wrap(ClipDataset(table, 2, 2, 12, transform=add_noise, size=8, crop="random"))
        sampler = ResumableSampler(dataset, seed=5)
        if state:
            sampler.load_state_dict(state)
        loader = DataLoader(dataset, 3, sampler=sampler, num_workers=workers)
        return list(islice(loader, batches)), sampler.state_dict()

    before, state = run(workers=2, batches=2)
    torch.testing.assert_close(before + run(workers=1, state=state)[0], run(workers=0)[0], rtol=0, atol=0)
    assert len(torch.cat([batch["noise"] for batch in before]).unique()) == 18
