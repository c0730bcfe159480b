"""Writing the card of what is published."""

from pathlib import Path
from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq

from datafactory.cards import markdown
from datafactory.cards.sheets import jpeg_bytes
from datafactory.errors import DataFactoryError
from datafactory.pipeline.builder import Builder
from datafactory.store.files import write_atomically
from datafactory.store.layout import CARD, PREVIEW, SOURCES
from datafactory.store.receipt import Receipt


def write_card(builder: Builder[Any]) -> Receipt:
    """Write the card and its picture, unless those of the published version are there. Returns its receipt."""
    folder, receipt = builder.publisher.folder, builder.publisher.current()
    if receipt is None:
        raise DataFactoryError(
            f"{builder.build.name} is not published yet, so it has no card. Build it first."
        )
    old = (folder / CARD).read_bytes() if (folder / CARD).exists() else None
    if old is not None and not old.startswith(markdown.MARK.encode()):
        raise DataFactoryError(f"{folder / CARD} was not written by datafactory. Move it away to get a card.")
    text = markdown.card(
        receipt, builder.schema(folder, receipt), _left_out(folder), builder.usage(folder, receipt)
    )
    for title, table in builder.details(folder, receipt).items():
        text += f"\n## {title}\n\n{markdown.table(*table)}\n"
    if old != text.encode() or not (folder / PREVIEW).exists():
        write_atomically(folder / PREVIEW, jpeg_bytes(builder.preview(folder, receipt)))
        write_atomically(folder / CARD, text.encode())
    return receipt


def _left_out(folder: Path) -> list[tuple[str, ...]]:
    sources = pq.ParquetFile(folder / SOURCES).read(["source", "status", "reason"])
    return list(zip(*sources.filter(pc.is_valid(sources["reason"])).to_pydict().values(), strict=True))
