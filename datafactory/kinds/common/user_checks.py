"""The user's own checks: the functions that a dataset lists under `checks`."""

import traceback
from pathlib import Path
from textwrap import shorten

import numpy as np
import pyarrow as pa

from datafactory.config import DatasetConfig, Project
from datafactory.dataset import Dataset, checks_of
from datafactory.engine.functions import UserFunction
from datafactory.errors import ConfigError
from datafactory.storage.bucket.errors import without_secrets
from datafactory.storage.receipt import Check


def all_checks(config: DatasetConfig) -> dict[str, str]:
    """The name and description of each blocking check of a dataset: its kind's, and then the user's."""
    described = checks_of(config.kind)
    for reference in config.checks:
        name = reference.rpartition(":")[2]
        if name in described:
            raise ConfigError(f"checks: another check is named {name}. Rename the function {reference}.")
        described[name] = f"The function `{reference}` returns True."
    return described


def find_checks(project: Project, name: str) -> list[UserFunction]:
    return [UserFunction.find(each, project.base, "checks") for each in project.datasets[name].checks]


def run_user_checks(project: Project, name: str, dataset: Dataset) -> list[Check]:
    """The results of the checks that the config lists for `name`, on a staged or a published version."""
    return [_run(function, dataset) for function in find_checks(project, name)]


def _run(function: UserFunction, dataset: Dataset) -> Check:
    try:
        answer = function(dataset)
    except (Exception, SystemExit) as error:
        return Check(function.__name__, False, _describe(error))
    answer = answer.as_py() if isinstance(answer, pa.BooleanScalar) else answer
    if not isinstance(answer, bool | np.bool_):
        return Check(function.__name__, False, f"returned {type(answer).__name__}, not True or False")
    return Check(function.__name__, bool(answer), f"returned {bool(answer)}")


def _describe(error: BaseException) -> str:
    """The exception, and the line of the check that it came from."""
    frames = traceback.extract_tb(error.__traceback__)[2:3]
    place = "".join(f" ({Path(frame.filename).name}, line {frame.lineno})" for frame in frames)
    return f"raised {type(error).__name__}: {shorten(without_secrets(error), 500)}".removesuffix(": ") + place
