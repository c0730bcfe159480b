"""Many small reads at once, as a loader makes them."""

from collections.abc import Iterable
from typing import NamedTuple

from datafactory.errors import BadInput
from datafactory.storage.bucket import objects
from datafactory.storage.threads import for_each

_LONGEST_REQUEST_BYTES = 8 << 20


class Span(NamedTuple):
    url: str
    offset: int
    target: memoryview
    """The bytes to fill."""


def read_spans(spans: Iterable[Span]) -> None:
    """Requests run concurrently, and spans that touch share one."""
    runs: list[list[Span]] = []
    for span in sorted(spans, key=lambda span: span[:2]):
        if runs and _continues(runs[-1], span):
            runs[-1].append(span)
        else:
            runs.append([span])
    for_each(_read_run, runs)


def _continues(run: list[Span], span: Span) -> bool:
    touches = span.url == run[-1].url and span.offset <= run[-1].offset + len(run[-1].target)
    return touches and span.offset - run[0].offset < _LONGEST_REQUEST_BYTES


def _read_run(run: list[Span]) -> None:
    url, start, _ = run[0]
    stop = max(span.offset + len(span.target) for span in run)
    try:
        content = objects.read(url, (start, stop))
    except FileNotFoundError:
        raise BadInput(f"{url} is gone. Was this version deleted, or freed by `datafactory gc`?") from None
    if len(content) != stop - start:
        raise BadInput(f"{url} is truncated")
    for span in run:
        span.target[:] = content[span.offset - start :][: len(span.target)]
