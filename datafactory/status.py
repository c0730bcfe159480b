"""Whether a published dataset is what a build would now give, and if not, why. Nothing is built or written."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import shorten

import msgspec

from datafactory.catalog.locked import changed_settings
from datafactory.config import Project
from datafactory.engine.build import Scope
from datafactory.engine.records import Record
from datafactory.engine.steps import Step, kind_of
from datafactory.errors import DataFactoryError
from datafactory.formatting import counted, some
from datafactory.ingest.changes import SourceChanges, source_changes
from datafactory.ingest.listed import Listing
from datafactory.storage.inventory import damaged_files, missing_outputs
from datafactory.storage.layout import Layout, published_folder
from datafactory.storage.receipt import Receipt, read_receipt

_MOST_NAMED = 3


@dataclass(frozen=True)
class Status:
    version: int | None
    """The one that is published."""
    reasons: list[str]
    """Why it is out of date."""
    sources: SourceChanges | None
    """None if they cannot be listed."""
    gathered: Record | None
    """What the first step has stored."""

    @property
    def current(self) -> bool:
        return not self.reasons


def project_status(project: Project, names: Sequence[str] = ()) -> dict[str, Status]:
    """Of the named datasets, or of all. One is out of date while the one that it is made from is."""
    found: dict[str, Status] = {}
    for name in project.with_upstream(names):
        found[name] = status = dataset_status(project, name, try_listing(project, name))
        if (upstream := project.datasets[name].upstream) and not found[upstream].current:
            found[name] = replace(
                status, reasons=[*status.reasons, f"it is made from {upstream}, which is out of date"]
            )
    return {name: found[name] for name in project.select(names)}


def try_listing(project: Project, name: str) -> Listing | DataFactoryError:
    try:
        return kind_of(project.datasets[name]).listing(project, name)
    except DataFactoryError as error:
        return error


def dataset_status(project: Project, name: str, listing: Listing | DataFactoryError) -> Status:
    """Compare the config, the user's code and a listing of the sources with what the steps have stored."""
    steps, home = kind_of(project.datasets[name]).steps(project, name), Layout(project.root).steps(name)
    records = {step.name: record for step in steps if (record := Record.read(home / step.name))}
    folder, gathered = published_folder(project, name), records.get(steps[0].name)
    receipt, scope = read_receipt(folder), Scope(project, name)
    sources = source_changes(listing.table, gathered) if isinstance(listing, Listing) else None

    reasons = [*_settings(scope, receipt)] if receipt else ["it is not published yet"]
    reasons += _code(scope, steps, records)
    if sources is None:
        reasons.append(f"its sources cannot be listed: {listing}")
    elif gathered:
        reasons += _sources(sources)
    if refused := refused_receipt(records.get(steps[-1].name)):
        failed = (f"{check.name}: {check.detail}" for check in refused.checks if not check.passed)
        reasons.append(f"the last build was not published. {' '.join(failed)}")
    if receipt:
        reasons += _damage(folder, receipt)
    if receipt and not reasons:
        reasons += filter(None, [_first_outdated(scope, steps, records, receipt)])
    return Status(receipt.version if receipt else None, reasons, sources, gathered)


def refused_receipt(record: Record | None) -> Receipt | None:
    """From the last step's record: the version that it staged, if that failed a check."""
    return (
        msgspec.convert(record.facts["receipt"], Receipt) if record and record.summary.has_failures else None
    )


def _settings(scope: Scope, receipt: Receipt) -> Iterator[str]:
    receipts = {scope.name: receipt}
    if (upstream := scope.config.upstream) and (
        theirs := read_receipt(published_folder(scope.project, upstream))
    ):
        receipts[upstream] = theirs
    for name, published in receipts.items():
        for key, *values in changed_settings(published.settings, scope.project.datasets[name]):
            before, now = (
                shorten(json.dumps(each, ensure_ascii=False), 200, placeholder=" ...") for each in values
            )
            yield f"the setting {key}{'' if name == scope.name else f' of {name}'} was {before}, and is now {now}"


def _code(scope: Scope, steps: Sequence[Step], records: Mapping[str, Record]) -> list[str]:
    reasons = []
    for step in (each for each in steps if each.name in records):
        recorded = records[step.name].summary.code
        for reference, sha256 in step.code(scope).items():
            if reference not in recorded:
                reasons.append(f"{reference} is new")
            elif recorded[reference] != sha256:
                reasons.append(f"{reference} has been edited")
    return list(dict.fromkeys(reasons))


def _sources(changes: SourceChanges) -> Iterator[str]:
    for change, names in changes.names().items():
        if count := len(names):
            more = f", and {count - _MOST_NAMED:,} more" * (count > _MOST_NAMED)
            listed = ", ".join(names[:_MOST_NAMED].to_pylist())
            yield f"{counted(count, 'source')} {'is' if count == 1 else 'are'} {change}: {listed}{more}"
    if changes.is_reordered:
        yield "the sources are listed in another order"
    if changes.skips_others and not any(map(len, changes.names().values())):
        yield "the list of skipped files has changed"


def _damage(folder: Path, receipt: Receipt) -> list[str]:
    if missing := missing_outputs(folder, receipt):
        return [missing]
    problems = [f"{file} {problem}" for file, problem in damaged_files(folder)]
    return [some(problems)] if problems else []


def _first_outdated(
    scope: Scope, steps: Sequence[Step], records: Mapping[str, Record], receipt: Receipt
) -> str | None:
    """What is left when the config and the sources are as recorded: a build that was made only in part."""
    for step in steps:
        if not (record := records.get(step.name)):
            return (
                f"there is no record here of the step {step.name}, so only a build can tell what has changed"
            )
        inputs = {name: records[name].fingerprint for name in step.inputs}
        if newer := [name for name in inputs if record.summary.inputs.get(name) != inputs[name]]:
            return f"{some(newer)} changed after {step.name} last ran"
        if record.summary.key != step.key(step.code(scope), list(inputs.values())):
            return f"{step.name} last ran with other settings, or under another release of datafactory"
        for subject, is_unchanged in step.reads.items():
            if not is_unchanged(scope, record):
                return f"{subject} changed after {step.name} last ran"
    if records[steps[-1].name].facts["fingerprint"] != receipt.fingerprint:
        return f"version {receipt.version} was built elsewhere, and differs from the last one built here"
    return None
