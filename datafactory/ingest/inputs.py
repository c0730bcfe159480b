"""List the inputs of one dataset of a project."""

from collections.abc import Sequence

from datafactory.config import Project
from datafactory.ingest.listed import Listing
from datafactory.ingest.listing import list_sources
from datafactory.storage.layout import Layout, published_folder
from datafactory.storage.receipt import read_receipt


def list_inputs(project: Project, name: str, entries: Sequence[str], suffixes: frozenset[str]) -> Listing:
    """The files and URLs that a dataset's entries stand for. Our own output is never among them."""
    layout = Layout(project.root)
    ours = [
        layout.state,
        *(folder for folder in map(layout.published, project.datasets) if read_receipt(folder)),
    ]
    if project.bucket:
        ours += [published_folder(project, each) for each in project.datasets]
    exclude = project.datasets[name].exclude
    return list_sources(entries, base=project.base, suffixes=suffixes, exclude=exclude, skip_dirs=ours)
