"""`datafactory plan`."""

import shutil
from collections import Counter
from collections.abc import Sequence
from typing import Any

from datafactory.catalog.filters import thresholds
from datafactory.cli.terminal import out, print_table, progress_display, say
from datafactory.config import load_project
from datafactory.engine.build import NOT_COMPUTED
from datafactory.engine.builder import Builder
from datafactory.engine.estimate import Estimate
from datafactory.engine.session import Session
from datafactory.engine.source import NOT_DOWNLOADED, Source
from datafactory.formatting import clock, counted, size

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
            print_table(["", ""], _work(Counter(actions), needs, session) + _filtering(builder))
            left_out = zip(actions, builder.sources, strict=True)
            rows = [
                (action, each.name, each.reason) for action, each in left_out if action in ("skip", "fail")
            ]
            print_table(["", "", ""], rows)


def _work(counts: Counter[str], needs: Estimate, session: Session) -> list[tuple[str, str]]:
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


def _filtering(builder: Builder[Any]) -> list[tuple[str, str]]:
    """What each threshold would drop of the items that are decoded already."""
    measures = builder.measured()
    if measures is None:
        return []
    return [
        (
            "filter",
            f"{signal} {wording} drops {drops.sum():,} of the {len(drops):,} {measures.noun} decoded so far",
        )
        for signal, wording, drops in thresholds(builder.config.filter, measures.signals)
    ]


def _action(source: Source) -> str:
    if source.reason == NOT_DOWNLOADED:
        return "download"
    if source.usable or source.reason == NOT_COMPUTED.reason:
        return "compute" if source.work == "computed" else "reuse"
    return "skip" if source.status == "skipped" else "fail"
