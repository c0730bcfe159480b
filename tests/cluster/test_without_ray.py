"""What needs no cluster: the setting, and what the dispatcher does with the reports of one."""

import sys
from collections import deque

import numpy as np
import pytest

from datafactory.config import load_project
from datafactory.engine.dispatch import Dispatcher
from datafactory.engine.functions import UserFunction
from datafactory.engine.stages import Stage, Work, WorkItem
from datafactory.engine.workers.pool import Pool, Report
from datafactory.errors import ConfigError, DataFactoryError
from datafactory.orchestration.instance import open_instance


def with_cluster(lab, address):
    lab.file.write_text(f"cluster: '{address}'\n{lab.file.read_text()}")
    return lab


@pytest.mark.parametrize("address", ["head:6379", "127.0.0.1:1", "[::1]:6379", "ray-head.lab:65535", "auto"])
def test_the_config_names_a_cluster(lab, address):
    assert load_project(with_cluster(lab, address).file).cluster == address


@pytest.mark.parametrize("address", ["head", "head:0", "head:70000", ":6379", "ray://ada:SECRET@head:10001"])
def test_a_bad_address_is_refused_in_the_config_and_as_an_option(lab, address):
    for attempt in (
        lambda: lab.session(cluster=address),
        lambda: load_project(with_cluster(lab, address).file),
    ):
        with pytest.raises(ConfigError, match=r"cluster.* Give the HOST:PORT") as caught:
            attempt()
        assert "SECRET" not in str(caught.value)


def test_local_overrides_the_config(lab):
    assert isinstance(with_cluster(lab, "auto").session(cluster="local").pool, Pool)


def test_a_missing_extra_says_what_to_install(lab, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ConfigError, match=r'pip install "\.\[ray\]"'):
        lab.session(cluster="auto")


class Losing:
    """Workers whose node is lost some number of times, each time after one item."""

    size = 1

    def __init__(self, losses):
        self.losses, self.given, self._reports = losses, [], deque()

    def submit(self, task):
        self.given.append(payloads := task.arguments[1])
        lost = len(self.given) <= self.losses
        values = [((b"", ()), 0) for _ in (payloads[:1] if lost else payloads)]
        self._reports.append(Report(task, values, True, "the node n was lost" if lost else None, lost))

    def wait(self):
        return self._reports.popleft()


def run(workers, count):
    items = [WorkItem(b"", number, 0.001) for number in range(count)]
    results = Dispatcher(workers, lambda: 1, 60).run(
        Stage("", None, str), Work.of(items), np.arange(count), None
    )
    return [(position, outcome) for some in results for position, _, outcome, _ in some]


def test_what_a_lost_task_had_not_finished_is_run_again_as_one_batch():
    workers = Losing(3)
    assert run(workers, 5) == [(number, (b"", ())) for number in range(5)]
    assert workers.given == [[0, 1, 2, 3, 4], [1, 2, 3, 4], [2, 3, 4], [3, 4]]


def test_a_task_that_takes_down_node_after_node_ends_the_build():
    with pytest.raises(DataFactoryError, match="lost its node 8 times"):
        run(Losing(100), 50)


def test_a_worker_refuses_another_copy_of_a_users_function(tmp_path):
    (tmp_path / "mine.py").write_text("def score(): return 2")
    with pytest.raises(ConfigError, match=r"mine\.py is not as it was"):
        UserFunction("mine.py:score", "0" * 64, tmp_path)()
    assert UserFunction.find("mine.py:score", tmp_path, "score")() == 2


def test_a_shared_instance_that_cannot_be_opened_is_named(lab, tmp_path, monkeypatch):
    (tmp_path / "dagster.yaml").write_text("storage: {postgres: {postgres_url: {env: UNSET_URL}}}\n")
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    with pytest.raises(DataFactoryError, match="Cannot open the Dagster instance in DAGSTER_HOME"):
        open_instance(load_project(lab.file))
