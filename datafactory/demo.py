"""A small project with sample inputs of every kind, made without a network."""

import os
from pathlib import Path

from filelock import FileLock

from datafactory.config import KINDS, Project, find_config, load_project
from datafactory.config.project import FILE_NAME
from datafactory.engine.steps import kind_of
from datafactory.errors import ConfigError
from datafactory.storage.files import write_atomically
from datafactory.storage.layout import STATE, Layout
from datafactory.storage.ownership import refuse_other_config
from datafactory.storage.receipt import read_receipt

_HEAD = "# The datafactory demo. Change a setting or add a file, then run `datafactory build`.\n"


def make_demo(folder: Path) -> Path:
    """Write the inputs and the config into a new or empty folder, unless it has them. Returns the config."""
    config, started = folder / FILE_NAME, folder / STATE / "demo.lock"
    if folder.exists() and not started.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} is not empty and is not a demo. Name a new folder: datafactory demo DIR")
    started.parent.mkdir(parents=True, exist_ok=True)
    started.touch()
    with FileLock(started.with_name("making.lock")):
        if not config.exists():
            demos = [demo for model in KINDS.values() for demo in kind_of(model).demos]
            for demo in demos:
                demo.make_inputs(folder)
            write_atomically(config, f"{_HEAD}datasets:\n{''.join(demo.CONFIG for demo in demos)}".encode())
    return config


def load_demo(folder: Path) -> Project:
    """The demo in a folder. Under `DATAFACTORY_ROOT`, it stops before it builds beside another project."""
    project = load_project(make_demo(folder))
    for name in project.datasets:
        published = Layout(project.root).published(name)
        if receipt := read_receipt(published):
            refuse_other_config(project.file, published, receipt)
    return project


def project_or_demo() -> Project:
    """The project that the CLI would find. Where there is none, the demo in `./demo`."""
    if os.environ.get("DATAFACTORY_CONFIG") or find_config().exists():
        return load_project()
    return load_demo(Path("demo"))
