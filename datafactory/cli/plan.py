"""`datafactory plan`."""

import shutil
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from datafactory.catalog.columns import equals
from datafactory.catalog.reasons import Reason
from datafactory.cli.terminal import out, print_table, progress_display, say
from datafactory.config import load_project
from datafactory.engine.plan import Estimate
from datafactory.engine.session import Session
from datafactory.engine.steps import COMPUTED, kind_of
from datafactory.formatting import clock, counted, size

_RUN_SECONDS = 3
"""What a build takes besides its tasks: starting, auditing and publishing."""


def run(names: Sequence[str], workers: int | None, cluster: str | None) -> None:
    project = load_project()
    with Session(project, workers, cluster=cluster) as session:
        session.publishes = False
        for name in project.with_upstream(names):
            with progress_display() as display, session.open(name) as runner:
                session.listeners[:] = [display]
                runner.build.planned = needs = Estimate()
                sources = runner.run_all()["sources"]
                more = kind_of(runner.build.config).forecast(runner.build, runner.records)
            say(name, "bold", out)
            actions = _actions(sources, runner.work)
            print_table(
                ["", ""],
                _work({action: int(rows.sum()) for action, rows in actions.items()}, needs, session) + more,
            )
            left_out = sources.select(["status", "source", "reason"]).filter(
                actions["skip"] | actions["fail"]
            )
            verbs = {"skipped": "skip", "failed": "fail"}
            rows = zip(*left_out.to_pydict().values(), strict=True)
            print_table(["", "", ""], [(verbs[status], source, reason) for status, source, reason in rows])


def _actions(sources: pa.Table, work: np.ndarray) -> dict[str, np.ndarray]:
    """The sources that a build would download, compute, reuse, skip or fail."""
    missing, unknown = (
        equals(sources["reason_code"], code) for code in (Reason.NOT_DOWNLOADED, Reason.NOT_COMPUTED)
    )
    usable = equals(sources["status"], "stored") | unknown
    computed = np.pad(work, (0, len(sources) - len(work))) == COMPUTED
    return {
        "download": missing,
        "compute": usable & computed,
        "reuse": usable & ~computed,
        "skip": equals(sources["status"], "skipped") & ~missing & ~usable,
        "fail": equals(sources["status"], "failed") & ~missing & ~usable,
    }


def _work(counts: dict[str, int], needs: Estimate, session: Session) -> list[tuple[str, str]]:
    actions = ["download", "compute", "reuse", *(action for action in ("skip", "fail") if counts[action])]
    more = ", plus what the downloads need" if counts["download"] else ""
    free_bytes = shutil.disk_usage(session.project.root).free
    return [
        *((action, counted(counts[action], "source")) for action in actions),
        (
            "time",
            f"about {clock(needs.seconds + _RUN_SECONDS)} with {counted(session.pool.size, 'worker')}{more}",
        ),
        ("disk", f"about {size(needs.disk_bytes)}{more}; {size(free_bytes)} is free"),
    ]
