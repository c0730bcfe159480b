"""A published version, opened."""

from importlib import import_module
from pathlib import Path
from typing import Any

from datafactory.formats.checks import NO_FAILURES, no_failures
from datafactory.storage.receipt import Check, Receipt


def kind_reader(kind: str) -> Any:
    return import_module(f"datafactory.kinds.{kind}.published")


def checks_of(kind: str) -> dict[str, str]:
    """The name and description of each blocking check of a kind."""
    return {"no_failures": NO_FAILURES, **kind_reader(kind).CHECKS}


def run_checks(folder: Path, receipt: Receipt) -> list[Check]:
    """The results of `checks_of` on a staged or a published folder."""
    return [no_failures(receipt), *kind_reader(receipt.kind).audit(folder, receipt)]
