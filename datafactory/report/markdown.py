"""The card in Markdown."""

import re
from collections.abc import Iterator

from datafactory.formatting import counted
from datafactory.report.description import BLANK_CHECKSUM, Card, Section, Table, text
from datafactory.storage.layout import CARD_PAGE, PREVIEW

_MOST_EXAMPLES = 20


def escape(value: object) -> str:
    """A value that stays plain text inside Markdown."""
    return re.sub(r"([\\`*_\[\]<>|&~!#$:@])", r"\\\1", text(value))


def render(card: Card) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", card.usage)), default=0))
    blocks = [
        f"<!-- {BLANK_CHECKSUM} -->\n# {escape(card.name)}",
        f"{escape(card.summary)} Version {card.version}, built {card.created}.",
        *_table(Table("", list(card.figures), [list(card.figures.values())])),
        f"{fence}python\n{card.usage}\n{fence}",
        f"![Samples]({PREVIEW})",
        f"[{CARD_PAGE}]({CARD_PAGE}) has the histograms and more pictures.",
    ]
    for section in card.sections:
        tables = [table for table in _tables(section) if table.rows]
        if tables or not section.galleries:
            blocks += [f"## {section.title}", section.lead, *(b for table in tables for b in _table(table))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _tables(section: Section) -> Iterator[Table]:
    figures = [(h.name, h.lowest, h.median, h.highest, h.meaning) for h in section.histograms]
    yield Table("", ["signal", "lowest", "median", "highest", "meaning"], figures)
    for reason in section.reasons:
        examples = reason.examples[:_MOST_EXAMPLES]
        more = reason.count - len(examples)
        title = f"{counted(reason.count, reason.unit)} {reason.status}: {reason.summary}"
        note = f"And {more:,} more, which {reason.listed_in} lists." if more else ""
        yield Table(title, [reason.unit, "reason"], examples, note)
    yield from section.tables


def _table(table: Table) -> list[str]:
    lines = [map(escape, table.header), ["---"] * len(table.header), *(map(escape, r) for r in table.rows)]
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return [table.title and f"### {escape(table.title)}", body, table.note]
