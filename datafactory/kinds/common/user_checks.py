"""The user's own checks: the functions that a dataset lists under `checks`."""

import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from textwrap import shorten
from typing import Any

import numpy as np
import pyarrow as pa

import datafactory
from datafactory.config import DatasetConfig, Project
from datafactory.config.dataset import check_name
from datafactory.dataset import Dataset, checks_of
from datafactory.engine.functions import UserFunction, code_hash
from datafactory.errors import ConfigError
from datafactory.storage.bucket.errors import without_secrets
from datafactory.storage.files import walk_files
from datafactory.storage.layout import RECEIPT, published_folder
from datafactory.storage.publish import outputs_of
from datafactory.storage.receipt import Check, Receipt

_ONLY_IN_VERIFY = ("files_intact", "sources_intact")


def all_checks(config: DatasetConfig) -> dict[str, str]:
    """The name and description of each blocking check of a dataset: its kind's, and then the user's."""
    described = checks_of(config.kind)
    for check in config.checks:
        name = check_name(check)
        if name in described or name in _ONLY_IN_VERIFY:
            raise ConfigError(f"checks: two checks are named {name}. Rename your function.")
        described[name] = f"The function `{name}` returns True."
    return described


def checks_code(project: Project, name: str) -> dict[str, str]:
    """The hash of each check that is given by name. One that is given as an object has none."""
    checks = project.datasets[name].checks
    return {each: code_hash(each, project.base) for each in checks if isinstance(each, str)}


def load_checks(project: Project, name: str) -> None:
    """Raise `ConfigError` for a check that does not load, or whose name is taken."""
    all_checks(project.datasets[name])
    for check in project.datasets[name].checks:
        _function(check, project)


def run_user_checks(project: Project, name: str, dataset: Dataset) -> list[Check]:
    """The results of the checks that the config lists for `name`."""
    return [
        _run(check_name(each), _function(each, project), dataset) for each in project.datasets[name].checks
    ]


def check_staged(project: Project, name: str, staged: Path, receipt: Receipt) -> list[Check]:
    """The same before publishing. The files have been audited, so a check that writes to them fails."""
    if not (checks := project.datasets[name].checks):
        return []
    receipt.outputs = outputs_of(staged)
    receipt.write(staged)  # Loaders that are given a path under it look for this.
    dataset, results, before = Dataset(staged, receipt), [], _stamps(staged)
    for check in checks:
        result, after = _run(check_name(check), _function(check, project), dataset), _stamps(staged)
        if changed := before ^ after:
            result = Check(
                result.name, False, f"changed {min(changed)[0]}. A check may only read the dataset."
            )
        results.append(result)
        before = after
    (staged / RECEIPT).unlink(missing_ok=True)
    return results


def open_in(project: Project, name: str, version: int | None = None) -> Dataset:
    """A project's published dataset, whose `verify` runs that project's checks."""
    dataset = datafactory.open(published_folder(project, name), version)
    dataset.own_checks = partial(run_user_checks, project, name)
    return dataset


def _function(check: str | Callable[..., Any], project: Project) -> Callable[..., Any]:
    return UserFunction.find(check, project.base, "checks") if isinstance(check, str) else check


def _stamps(folder: Path) -> set[tuple[str, int, int]]:
    return {(name, stat.st_size, stat.st_mtime_ns) for name, stat in walk_files(folder)}


def _run(name: str, function: Callable[..., Any], dataset: Dataset) -> Check:
    try:
        answer = function(dataset)
    except (Exception, SystemExit) as error:
        # After this function's frame comes that of the check, or first that of the object which loads it.
        frames = traceback.extract_tb(error.__traceback__)[1 + isinstance(function, UserFunction) :][:1]
        place = "".join(f" ({Path(frame.filename).name}, line {frame.lineno})" for frame in frames)
        message = shorten(without_secrets(error), 500)
        return Check(name, False, f"raised {type(error).__name__}{': ' if message else ''}{message}{place}")
    answer = answer.as_py() if isinstance(answer, pa.BooleanScalar) else answer
    if not isinstance(answer, bool | np.bool_):
        return Check(name, False, f"returned {type(answer).__name__}, not True or False")
    return Check(name, bool(answer), f"returned {bool(answer)}")
