"""Where things are under the root."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from datafactory.storage.bucket.path import BucketPath, Home, locate

if TYPE_CHECKING:
    from datafactory.config import Project

STATE = ".datafactory"
RECEIPT = "receipt.json"
SAMPLES = "samples.parquet"
SOURCES = "sources.parquet"
LEDGER = "ledger.parquet"
FILES = "files.parquet"
FILTERED = "filtered.parquet"
CARD = "card.md"
CARD_PAGE = "card.html"
CROISSANT = "croissant.json"
PREVIEW = "card.jpg"
CARDS_URL = "DATAFACTORY_CARDS_URL"
"""The variable in which `datafactory ui` says where it serves the cards."""


@dataclass(frozen=True)
class Layout:
    """`<root>/<name>/` holds what is published. Everything else is under `<root>/.datafactory/`."""

    root: Path

    @property
    def state(self) -> Path:
        return self.root / STATE

    @property
    def cache(self) -> Path:
        return self.state / "cache"

    @property
    def downloads(self) -> Path:
        return self.state / "downloads"

    @property
    def archives(self) -> Path:
        """An index of each zip or tar file that sources are read from."""
        return self.state / "archives"

    @property
    def locks(self) -> Path:
        return self.state / "locks"

    def published(self, name: str) -> Path:
        return self.root / name

    def versions(self, name: str) -> Path:
        """A numbered folder for each version: hard links to the files that it published."""
        return self.state / "versions" / name

    def scratch(self, name: str) -> Path:
        """Unfinished files of the dataset's build. The next build empties it."""
        return self.state / "scratch" / name

    def steps(self, name: str) -> Path:
        """The tables that each step of the dataset's build has stored."""
        return self.state / "steps" / name

    def damaged(self, name: str) -> Path:
        """What repairs have replaced or withdrawn, in case it holds someone's work. `gc` removes it."""
        return self.state / "damaged" / name

    def damage_mark(self, name: str) -> Path:
        """While this file exists, the next build checks every kept version of the dataset."""
        return self.versions(name) / ".damaged"

    def uses(self, name: str) -> Path:
        """The cache keys that the dataset needs, which `gc` keeps."""
        return self.state / "uses" / name


def published_folder(project: "Project", name: str) -> Path:
    """Where readers find a dataset: under the root, or in the project's bucket."""
    layout = Layout(project.root)
    if project.bucket:
        return locate(project.bucket, Home(project.base, layout.downloads)) / name
    return layout.published(name)


def root_of(folder: Path) -> Path:
    """The root that a published, a kept or a staged folder lies under."""
    return next((each.parent for each in folder.parents if each.name == STATE), folder.parent)


def downloads_of(folder: Path) -> Path:
    """The downloads on this machine that a staged or published folder was built from."""
    if isinstance(folder, BucketPath):
        return folder.downloads
    return Layout(root_of(folder)).downloads
