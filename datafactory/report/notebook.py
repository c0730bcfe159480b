"""What a notebook shows of a project, a dataset and a running build. All text is escaped."""

import base64
import time
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, Self

from datafactory.config import Project
from datafactory.dataset import Dataset, kind_reader
from datafactory.engine.progress import Activity
from datafactory.formatting import counted, some
from datafactory.report.sheets import jpeg_bytes
from datafactory.storage.layout import published_folder
from datafactory.storage.receipt import read_receipt

_REFRESH_SECONDS = 0.2


def dataset_html(dataset: Dataset) -> str:
    """A summary, the splits, and the card's picture."""
    contents = kind_reader(dataset.kind).contents(dataset)
    lines = [f"{counted(len(contents.table), contents.UNIT)} {contents.summary()}."]
    lines += [f"Classes: {some(dataset.classes, 10)}"] if dataset.classes else []
    picture = base64.b64encode(jpeg_bytes(contents.cover())).decode()
    return _block(
        _title(dataset.name, f"{dataset.kind}, version {dataset.version}, in {dataset.published}"),
        *(f"<div>{escape(line)}</div>" for line in lines),
        _table(*dataset.receipt.splits_table()),
        f'<img alt="Samples" style="max-width: 100%" src="data:image/jpeg;base64,{picture}">',
    )


def project_html(project: Project) -> str:
    rows = []
    for name, config in project.datasets.items():
        receipt = read_receipt(published_folder(project, name))
        rows.append([name, config.kind, f"version {receipt.version}" if receipt else "not yet"])
    title = _title("Project", f"in {project.bucket or project.root}")
    return _block(title, _table(["dataset", "kind", "published"], rows))


class CellProgress:
    """A listener that prints messages, and shows activities as bars in one output. It needs no widgets."""

    def __init__(self) -> None:
        from IPython.display import display

        self._running: dict[str, Activity] = {}
        self._shown_at = 0.0
        self._output: Any = display(self, display_id=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._running.clear()
        self._output.update(self)

    def __call__(self, event: Activity | str) -> None:
        if isinstance(event, str):
            print(event, flush=True)
            return
        is_new = event.title not in self._running
        self._running[event.title] = event
        if event.finished:
            del self._running[event.title]
        if is_new or event.finished or time.monotonic() - self._shown_at > _REFRESH_SECONDS:
            self._output.update(self)
            self._shown_at = time.monotonic()

    def __repr__(self) -> str:
        return "\n".join(f"{each.title}: {each.describe()}" for each in list(self._running.values()))

    def _repr_html_(self) -> str:
        return _block(
            *(
                f'<div>{escape(each.title)} <progress value="{each.done:.0f}" max="{each.total:.0f}"></progress> '
                f"{escape(each.describe())}</div>"
                for each in list(self._running.values())
            )
        )


def _block(*parts: str) -> str:
    """The classes keep MathJax from reading what is between two dollar signs as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _title(name: str, note: str) -> str:
    return f"<div><strong>{escape(name)}</strong> {escape(note)}</div>"


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        texts = (f"{cell:,}" if isinstance(cell, int) else escape(str(cell)) for cell in cells)
        return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in texts)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return f'<table style="margin: 0.5em 0"><thead>{line("th", header)}</thead><tbody>{body}</tbody></table>'
