"""The results of a dataset's asset checks: from a build, or from executing the checks alone."""

from collections.abc import Iterable, Iterator

import dagster as dg

from datafactory.config import Project
from datafactory.dataset import open as open_dataset
from datafactory.dataset import run_checks
from datafactory.engine.records import Record
from datafactory.engine.steps import Step
from datafactory.formats.checks import no_failures
from datafactory.kinds.common.user_checks import all_checks, run_user_checks
from datafactory.orchestration import metadata
from datafactory.status import refused_receipt
from datafactory.storage.inventory import missing_outputs
from datafactory.storage.layout import Layout, published_folder
from datafactory.storage.receipt import Check, Receipt, read_receipt


def results(
    key: dg.AssetKey, receipt: Receipt, checks: Iterable[Check], subject: str
) -> Iterator[dg.AssetCheckResult]:
    """`subject` says which version the checks are of, and `receipt` describes it."""
    for check in checks:
        shown: metadata.Metadata = {"found": check.detail, "checked": subject}
        if check.name == "no_failures" and receipt.failed:
            rows = [(each.source, each.reason) for each in receipt.failures]
            shown |= metadata.tables("failures", ["source", "reason"], rows, receipt.failed)
        yield dg.AssetCheckResult(asset_key=key, check_name=check.name, passed=check.passed, metadata=shown)


def audit(project: Project, name: str, step: Step, key: dg.AssetKey) -> Iterator[dg.AssetCheckResult]:
    """Check what is published, without building. A check that stopped the last build fails until a build passes."""
    folder = published_folder(project, name)
    receipt = read_receipt(folder)
    refused = refused_receipt(Record.read(Layout(project.root).steps(name) / step.name))
    if not (receipt or refused):
        raise dg.Failure(f"{name} is not published yet, so there is nothing to check.", allow_retries=False)
    kept = []
    if refused and not refused.is_same_version(receipt):
        kept = [check for check in refused.checks if not (check.passed and receipt)]
        subject = (
            f"the last build, which was not published. Materialize `{step.name}` and what is before it again."
        )
        yield from results(key, refused, kept, subject)
    if not receipt:
        return
    if problem := missing(project, name, step, receipt):
        others = [each for each in all_checks(project.datasets[name]) if each != "no_failures"]
        checks = [no_failures(receipt), *(Check(each, False, problem) for each in others)]
    else:
        checks = [*run_checks(folder, receipt), *run_user_checks(project, name, open_dataset(folder))]
    done = {check.name for check in kept}
    yield from results(
        key, receipt, (each for each in checks if each.name not in done), f"version {receipt.version}"
    )


def missing(project: Project, name: str, step: Step, receipt: Receipt) -> str | None:
    """What to tell the user if a published output has been deleted."""
    problem = missing_outputs(published_folder(project, name), receipt)
    return problem and f"{problem}; materialize `{step.name}`."
