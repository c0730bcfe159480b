"""`datafactory status`."""

import json
from collections.abc import Sequence

import click

from datafactory.cli.terminal import out, say
from datafactory.config import load_project
from datafactory.status import Status, project_status


def run(names: Sequence[str], as_json: bool) -> None:
    found = project_status(load_project(), names)
    if as_json:
        click.echo(json.dumps({"datasets": {name: _json(status) for name, status in found.items()}}))
        return
    for name, status in found.items():
        state = "is up to date" if status.current else "is out of date"
        subject = f"{name}: version {status.version}" if status.version else name
        say(f"{subject} {state}", "bold green" if status.current else "bold yellow", out)
        for reason in status.reasons:
            say(f"  {reason}", console=out)


def _json(status: Status) -> dict[str, object]:
    changes = status.sources
    return {
        "current": status.current,
        "reasons": status.reasons,
        "version": status.version,
        "sources": None if changes is None else {key: len(each) for key, each in changes.names().items()},
    }
