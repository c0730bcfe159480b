"""Printing. Names and reasons are users' text, so nothing here reads them as markup or control codes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn
from rich.table import Table
from rich.text import Text

from datafactory.engine.progress import Activity, Listener, ProgressLines

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

_PIPE_WIDTH = 100_000


def plain(value: object) -> str:
    return "".join(char if char.isprintable() or char == "\n" else "?" for char in str(value))


def say(message: str, style: str | None = None, console: Console = err) -> None:
    console.print(plain(message), style=style)


def short_path(path: Path) -> str:
    """Relative to the current folder when it is inside it."""
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], console: Console = out, most: int = 20
) -> None:
    rows = list(rows)
    table = Table(box=None, padding=(0, 0, 0, 2), header_style="dim", show_header=any(header))
    for position, title in enumerate(header):
        numeric = any(type(row[position]) in (int, float) for row in rows[:most])
        table.add_column(Text(title), justify="right" if numeric else "left", overflow="fold")
    for row in rows[:most]:
        table.add_row(*(Text(_cell(value)) for value in row))
    options = console.options if console.is_terminal else console.options.update_width(_PIPE_WIDTH)
    for line in console.render_lines(table, options, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text)
    if len(rows) > most:
        console.print(f"  and {len(rows) - most:,} more")


def _cell(value: object) -> str:
    if type(value) is int:
        return f"{value:,}"
    return "" if value is None else f"{value:.5g}" if type(value) is float else plain(value)


@contextmanager
def progress_display() -> Iterator[Listener]:
    """Progress bars on a terminal, and a line now and then in a log."""
    if not err.is_terminal:
        yield ProgressLines(say)
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(24),
        TextColumn("{task.fields[state]}"),
    )
    tasks: dict[str, TaskID] = {}
    with Progress(*columns, console=err, transient=True, redirect_stdout=False, refresh_per_second=5) as bars:

        def show(event: Activity | str) -> None:
            if isinstance(event, str):
                say(event)
                return
            if event.title not in tasks:
                tasks[event.title] = bars.add_task(event.title, state="")
            bars.update(tasks[event.title], total=event.total, completed=event.done, state=event.describe())
            if event.finished:
                bars.remove_task(tasks.pop(event.title))

        yield show
