"""Defining and building datasets from Python."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

from datafactory import config
from datafactory.config.document import Settings
from datafactory.config.project import PYTHON_LOCK_FILE, absolute, read_project
from datafactory.config.python import Block, Location, plain
from datafactory.errors import ConfigError, DataFactoryError
from datafactory.formatting import counted, some

if TYPE_CHECKING:
    from datafactory.dataset import Dataset
    from datafactory.engine.progress import Listener
    from datafactory.engine.session import Result


class Project(config.Project):
    """Datasets, and the root that they are published under. It is what `datafactory.yaml` describes.

    Args:
        datasets: A `Video`, `Images` or `Sequences` for each name.
        root: The folder, or the `s3://`, `gs://` or `az://` address, to publish under.
        base: Where relative paths start. By default the folder that is current now.
        lock_file: The name of the lock file in `base`. Projects that share a root are told apart by this file.
        workdir: With a root in a bucket, the local folder for the cache and the run history.
        cluster: The address of a Ray cluster to run the tasks on.

    Raises:
        ConfigError: A setting is wrong.
    """

    def __init__(
        self,
        *,
        datasets: Mapping[str, config.DatasetConfig | Block],
        root: Location = "data",
        base: Location = ".",
        lock_file: str = PYTHON_LOCK_FILE,
        workdir: Location = ".datafactory-work",
        cluster: str | None = None,
    ) -> None:
        given = {"root": root, "workdir": workdir, "cluster": cluster, "datasets": datasets}
        settings, folder = Settings(plain(given), "Project(...)"), absolute(Path.cwd(), base)
        if not folder.is_dir():
            raise settings.error([], f"base: {folder} is not a folder.")
        if (file := folder / lock_file).parent != folder or file.suffix != ".lock":
            raise settings.error([], f"lock_file: '{lock_file}' should be a file's name that ends in .lock.")
        super().__init__(**vars(read_project(settings, file, overrides={})))

    @classmethod
    def load(cls, file: Location | None = None) -> Self:
        """The project of a config file, or of the folder that it is in. By default the one that the CLI finds."""
        project = object.__new__(cls)
        config.Project.__init__(project, **vars(config.load_project(Path(file) if file else None)))
        return project

    def build(
        self,
        names: str | Sequence[str] = (),
        *,
        workers: int | None = None,
        locked: bool = False,
        cluster: str | None = None,
        progress: bool = True,
    ) -> "dict[str, Dataset]":
        """Build, check and publish, as `datafactory build` does. Each call lists the sources again.

        Args:
            names: The datasets to build, besides those that they are made from. By default all.
            workers: The number of worker processes. By default one for each usable core.
            locked: Build exactly what the lock file pins, or fail.
            cluster: The address of a Ray cluster, or "local", in place of the project's.
            progress: Show progress, and what came of each dataset.

        Returns:
            The published version of each dataset.

        Raises:
            DataFactoryError: A dataset was not published. The others are built first, and finished work is kept.
        """
        from datafactory.arguments import whole_number
        from datafactory.engine.session import Session
        from datafactory.kinds.common.user_checks import open_in

        chosen = self.with_upstream([names] if isinstance(names, str) else names)
        try:
            workers = None if workers is None else whole_number("workers", workers)
        except ValueError as error:
            raise ConfigError(f"{error}.") from None
        published, refused = {}, {}
        with Session(self, workers, locked, cluster=cluster) as session, _display(progress) as tell:
            session.pool.warm_up(self.datasets[chosen[0]].WORKER_MODULE)
            from datafactory.orchestration.launch import run_jobs  # The workers start while Dagster loads.

            session.listeners.append(tell)
            for name, result in run_jobs(session, chosen):
                if result.outcome and result.outcome.published and not result.error:
                    published[name] = open_in(self, name, result.outcome.receipt.version)
                    tell(_summary(name, result))
                else:
                    refused[name] = result
        if refused:
            is_config = all(isinstance(result.error, ConfigError) for result in refused.values())
            message = "\n".join(_refusal(name, result) for name, result in refused.items())
            raise (ConfigError if is_config else DataFactoryError)(message)
        return published

    def __repr__(self) -> str:
        return f"<Project: {some(list(self.datasets), 10)}, in {self.bucket or self.root}>"

    def _repr_html_(self) -> str:
        from datafactory.report.notebook import project_html

        return project_html(self)


@contextmanager
def _display(is_shown: bool) -> "Iterator[Listener]":
    from datafactory.cli.terminal import err, progress_display
    from datafactory.report.notebook import CellProgress

    if not is_shown:
        yield lambda _: None
    else:
        with CellProgress() if err.is_jupyter else progress_display() as listener:
            yield listener


def _summary(name: str, result: "Result") -> str:
    assert result.outcome
    receipt = result.outcome.receipt
    state = "published version {}" if result.outcome.changed else "version {} is up to date"
    lines = [
        f"{name}: {state.format(receipt.version)} ({result.computed:,} computed, {result.reused:,} reused)"
    ]
    failures = [(each.source, each.reason) for each in receipt.failures]
    for status, count, first in (
        ("skipped", result.skipped_count, result.skipped),
        ("failed", receipt.failed, failures),
    ):
        if count:
            lines.append(f"  {counted(count, 'source')} {status}, such as {': '.join(first[0])}")
    return "\n".join(lines)


def _refusal(name: str, result: "Result") -> str:
    if result.error or not result.outcome:
        return f"{name}: {result.error}"
    failed = (check for check in result.outcome.receipt.checks if not check.passed)
    return f"{name} was not published." + "".join(f"\n  {check.name}: {check.detail}" for check in failed)
