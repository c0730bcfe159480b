import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from torch.utils.data import DataLoader

from datafactory.loaders import ResumableSampler
from tests.loaders.distributed_rank import identities, open_clips
from tests.loaders.frame_tables import episode_rows, write_table
from tests.loaders.framework_runs import plain_run

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gloo")
    write_table(folder / "train.lance", episode_rows([30] * 3))
    return folder


@pytest.fixture(scope="module")
def ranks(folder):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, "-m", "tests.loaders.distributed_rank", folder]
    processes = [subprocess.Popen([*command, str(rank)], env=environment, cwd=ROOT) for rank in range(2)]
    try:
        assert [process.wait(200) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return json.loads((folder / "seen.json").read_text())


def alone(folder, state=None):
    sampler = ResumableSampler(clips := open_clips(folder), seed=3)
    if state:
        sampler.load_state_dict(state)
    return identities(DataLoader(clips, 5, sampler=sampler))


def test_two_ranks_that_stop_and_resume_share_out_exactly_the_epoch_of_one(folder, ranks):
    epoch = alone(folder)
    assert [rank["before"] + rank["after"] for rank in ranks] == [epoch[0::2], epoch[1::2]]


def test_one_process_continues_from_the_state_of_two(folder, ranks):
    assert ranks[0]["state"] == ranks[1]["state"]
    assert alone(folder, ranks[0]["state"]) == alone(folder)[12:]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_ranks_with_the_same_manual_seed_and_a_plain_loader_draw_different_clips(ranks, method):
    assert ranks[0][method] != ranks[1][method]
    assert ranks[1][method] == ranks[1]["fork"]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("framework", ["accelerate", "lightning"])
def test_two_ranks_of_a_framework_resume_exactly_and_see_each_sample_once_an_epoch(ranks, framework, workers):
    first, second = (rank[f"{framework}{workers}"] for rank in ranks)
    together = [row for turn in zip(first, second, strict=True) for row in turn]
    assert together == plain_run(40)
    assert sorted(index for index, _ in together[40:80]) == list(range(40))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_second_split_by_accelerate_is_refused_on_every_rank(ranks, workers):
    assert all("out of accelerator.prepare()" in rank[f"prepared{workers}"] for rank in ranks)
