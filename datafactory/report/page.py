"""The card as one HTML page, which has no script and loads nothing."""

import base64
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from datafactory.formatting import counted
from datafactory.report.description import BLANK_CHECKSUM, Card, Table, text


def render(card: Card) -> str:
    return _template().render(card=card, mark=BLANK_CHECKSUM)


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("datafactory.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
    )
    environment.filters.update(text=text, counted=counted, address=_address, numeric=_numeric)
    return environment.get_template("card.html")


def _address(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def _numeric(table: Table) -> list[bool]:
    """Which columns are set to the right."""
    return [
        any(type(cell) in (int, float) for cell in column)
        or all(str(cell).endswith(("%", " kB", " MB", " GB")) for cell in column)
        for column in zip(*table.rows, strict=True)
    ]
