"""`datafactory plan`."""

import shutil
from collections import Counter
from collections.abc import Sequence

from datafactory.cli.terminal import counted, out, print_table, progress_display, say, size
from datafactory.config import load_project
from datafactory.pipeline.build import NOT_COMPUTED
from datafactory.pipeline.estimate import Estimate
from datafactory.pipeline.gather import NOT_DOWNLOADED
from datafactory.pipeline.progress import clock
from datafactory.pipeline.session import Session
from datafactory.pipeline.source import Source

_RUN_SECONDS = 3
"""What a build takes besides its tasks: starting, auditing and publishing."""


def run(names: Sequence[str], workers: int | None, cluster: str | None) -> None:
    project = load_project()
    with Session(project, workers, cluster=cluster) as session:
        session.publishes = False
        for name in project.with_upstream(names):
            with progress_display() as display, session.open(name) as builder:
                session.listeners[:] = [display]
                builder.build.planned = needs = Estimate()
                builder.transform()
            say(name, "bold", out)
            actions = [_action(source) for source in builder.sources]
            counts = Counter(actions)
            rows = [
                (action, counted(counts[action], "source")) for action in ("download", "compute", "reuse")
            ]
            rows += [
                (action, counted(counts[action], "source")) for action in ("skip", "fail") if counts[action]
            ]
            more = ", plus what the downloads need" if counts["download"] else ""
            free = shutil.disk_usage(project.root).free
            rows += [
                (
                    "time",
                    f"about {clock(needs.seconds + _RUN_SECONDS)} with {counted(session.pool.size, 'worker')}{more}",
                ),
                ("disk", f"about {size(needs.disk_bytes)}{more}; {size(free)} is free"),
            ]
            print_table(["", ""], rows)
            left_out = zip(actions, builder.sources, strict=True)
            print_table(
                ["", "", ""],
                [(act, each.name, each.reason) for act, each in left_out if act in ("skip", "fail")],
            )


def _action(source: Source) -> str:
    if source.reason == NOT_DOWNLOADED:
        return "download"
    if source.usable or source.reason == NOT_COMPUTED.reason:
        return "compute" if source.work == "computed" else "reuse"
    return "skip" if source.status == "skipped" else "fail"
