"""`datafactory build`."""

import json
import signal
import time
from collections.abc import Sequence
from typing import Any

import click
import msgspec

from datafactory.cli.terminal import err, print_table, progress_display, say, short_path
from datafactory.config import Project, load_project
from datafactory.engine.session import Result, Session
from datafactory.errors import DataFactoryError
from datafactory.formats.checks import no_failures_advice
from datafactory.formatting import clock, counted
from datafactory.storage.layout import SOURCES, published_folder
from datafactory.storage.receipt import Receipt, read_receipt

_MOST_LISTED = 10


def run(names: Sequence[str], as_json: bool, **settings: Any) -> int:
    report: dict[str, Any] = {"datasets": {}}
    try:
        project = load_project()
        report["datasets"] = {name: _json(Result()) for name in project.with_upstream(names)}
        return build(project, report["datasets"], **settings)
    except (DataFactoryError, KeyboardInterrupt) as error:
        report["error"] = str(error) or "stopped"
        raise
    finally:
        if as_json:
            click.echo(json.dumps(report))


def build(project: Project, reports: dict[str, Any], **settings: Any) -> int:
    """Build the datasets that are the keys of `reports`, fill in their values, and return the exit status."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    status, started = 0, time.monotonic()
    with Session(project, **settings) as session, progress_display() as display:
        session.pool.warm_up(project.datasets[next(iter(reports))].WORKER_MODULE)
        from datafactory.orchestration.launch import run_jobs  # The workers start while Dagster loads.

        session.listeners.append(display)
        for name, result in run_jobs(session, list(reports)):
            reports[name] = _json(result)
            _summarise(project, name, result, time.monotonic() - started)
            status = max(
                status, result.error.exit_status if result.error else int(not reports[name]["published"])
            )
            started = time.monotonic()
    return status


def _json(result: Result) -> dict[str, Any]:
    outcome = result.outcome
    report = {
        "published": bool(outcome and outcome.published),
        "failed": outcome.receipt.failed if outcome else 0,
        "computed": result.computed,
        "reused": result.reused,
        "failures": msgspec.to_builtins(outcome.receipt.failures) if outcome else [],
        "skipped": result.skipped_count,
        "unlabelled": outcome.receipt.counts.get("unlabelled") if outcome else None,
        "columns": result.columns,
        "version": outcome.receipt.version if outcome and outcome.published else None,
        "checks": {check.name: check.passed for check in outcome.receipt.checks} if outcome else {},
    }
    return report | ({"error": str(result.error)} if result.error else {})


def _summarise(project: Project, name: str, result: Result, seconds: float) -> None:
    if outcome := result.outcome:
        receipt, folder = outcome.receipt, published_folder(project, name)
        work = f"{result.computed:,} computed, {result.reused:,} reused, {receipt.failed:,} failed, in {clock(seconds)}"
        if outcome.published:
            state = (
                f"published version {receipt.version}"
                if outcome.changed
                else f"version {receipt.version} is up to date"
            )
            say(f"{name}: {state} in {short_path(folder)} ({work})", "bold green")
            print_table(*receipt.splits_table(), console=err)
            _tell_unlabelled(receipt)
        else:
            say(f"{name}: not published ({work})", "bold red")
        rest = f"; {SOURCES} lists them all" if outcome.published else ""
        _list("skipped", result.skipped, result.skipped_count, rest)
        _list("failed", [(each.source, each.reason) for each in receipt.failures], receipt.failed, rest)
        for check in receipt.checks:
            if not check.passed:
                say(
                    f"  {check.name}: {no_failures_advice(receipt) if check.name == 'no_failures' else check.detail}",
                    "red",
                )
        if not outcome.published:
            current = read_receipt(folder)
            served = f" Readers still get version {current.version}." if current else ""
            say(f"  Finished work is cached, so the next build does only what is new.{served}")
    if result.error:
        say(f"Error: {name}: {result.error}", "red")


def _tell_unlabelled(receipt: Receipt) -> None:
    """Release 0.2.0 did not count them."""
    if (count := receipt.counts.get("unlabelled")) is not None:
        unit = next(unit for unit in ("episode", "sample", "segment") if f"{unit}s" in receipt.counts)
        total = receipt.counts[f"{unit}s"]
        if 0 < count < total:
            say(
                f"  {count:,} of {counted(total, unit)} {'has' if count == 1 else 'have'} no label.", "yellow"
            )
        else:
            say(f"  {'No' if count else 'Every'} {unit} has a label.")


def _list(status: str, entries: Sequence[tuple[str, str]], count: int, rest: str) -> None:
    for source, reason in entries[:_MOST_LISTED]:
        say(f"  {status} {source}: {reason}", "red" if status == "failed" else "yellow")
    if count > _MOST_LISTED:
        say(f"  and {count - _MOST_LISTED:,} more {status}{rest}")
