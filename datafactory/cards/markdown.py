"""The dataset card in Markdown."""

import re
from collections.abc import Iterable, Mapping, Sequence

from datafactory.store.layout import PREVIEW
from datafactory.store.receipt import Receipt

MARK = "<!-- Written by datafactory, which replaces this file at each build. -->"
_MOST_ROWS = 50


def escape(value: object) -> str:
    """A value that stays plain text inside Markdown."""
    return re.sub(r"([\\`*_\[\]<>|&~!#$:@])", r"\\\1", " ".join(str(value).split()))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    rows = list(rows)
    lines = [[escape(cell) for cell in header], ["---"] * len(header)]
    lines += [
        [f"{cell:,}" if type(cell) is int else escape(cell) for cell in row] for row in rows[:_MOST_ROWS]
    ]
    more = f"\n\nAnd {len(rows) - _MOST_ROWS:,} more." if len(rows) > _MOST_ROWS else ""
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + more


def splits_table(receipt: Receipt) -> tuple[list[str], list[list[object]]]:
    columns = list(dict.fromkeys(name for counts in receipt.splits.values() for name in counts))
    rows = [[split, *(counts.get(name, 0) for name in columns)] for split, counts in receipt.splits.items()]
    return ["split", *columns], rows


def card(receipt: Receipt, schema: Mapping[str, str], left_out: Sequence[Sequence[str]], usage: str) -> str:
    """`left_out` has the name, status and reason of each source that is not stored whole."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", usage)), default=0))
    sections = {
        "Load it": f"{fence}python\n{usage}\n{fence}",
        "Splits": table(*splits_table(receipt)),
        "Classes": receipt.classes and table(["number", "class"], enumerate(receipt.classes)),
        "Left out": left_out and table(["source", "status", "reason"], left_out),
        "Schema": table(["name", "type"], schema.items()),
        "Checks": table(["check", "found"], [(check.name, check.detail) for check in receipt.checks]),
        "Settings": table(["setting", "value"], receipt.settings.items()),
        "Libraries": table(["library", "version"], receipt.libraries.items()),
    }
    head = (
        f"{MARK}\n# {escape(receipt.name)}\n\nVersion {receipt.version} of a dataset of kind {receipt.kind}, "
    )
    head += f"built {receipt.created}.\n\n![Samples]({PREVIEW})\n"
    return head + "".join(f"\n## {title}\n\n{body}\n" for title, body in sections.items() if body)
