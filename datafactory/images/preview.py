"""A labelled grid of published samples."""

from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from PIL import Image

from datafactory.cards.sheets import contact_sheet
from datafactory.images.samples import SAMPLES, Store, class_balance
from datafactory.images.stored import StoredSplit, spread

_ROWS, _COLUMNS, _CELL = 8, 10, (96, 96)


def labelled_grid(folder: Path, splits: list[str], stores: list[Store]) -> Image.Image:
    """A row of samples for each of a few classes, captioned with how many each split has."""
    store = min(stores, key=lambda store: abs(min(store.size) - _CELL[0]) if store.size else np.inf)
    stored = {split: StoredSplit(folder / store.name(split)) for split in splits}
    samples = pq.ParquetFile(folder / SAMPLES).read(["split", "index", "class_name"], use_threads=False)
    balance = list(class_balance(folder, splits).items())
    rows = []
    for name, counts in (balance[position] for position in spread(len(balance), _ROWS)):
        members = samples.filter(
            pc.field("class_name").is_null() if name is None else pc.field("class_name") == name
        )
        chosen = members.take(spread(len(members), _COLUMNS)).to_pylist()
        pictures = [Image.fromarray(stored[each["split"]].read([each["index"]])[0][0]) for each in chosen]
        shares = ", ".join(f"{count:,} in {split}" for split, count in zip(splits, counts, strict=True))
        rows.append((f"{name or 'No label'}: {shares}", pictures))
    return contact_sheet(rows, _CELL)
