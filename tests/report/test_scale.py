"""The card of 100,000 sources, made by repeating the rows of a small dataset under long, awkward names."""

import shutil
import time

import msgspec
import numpy as np
import pandas as pd

from datafactory.report.writing import write_card
from datafactory.storage.receipt import read_receipt
from tests.images import datasets as images
from tests.report.reading import page, rows, section, words

SOURCES, CLASSES = 100_000, 5_000


def test_the_page_stays_small_and_quick_and_still_counts_everything(tmp_path):
    images.fill(tmp_path / "in/a", range(12), (160, 160))
    folder = shutil.copytree(images.build(tmp_path, sizes=[160]).folder, tmp_path / "copy")
    number, random = np.arange(SOURCES), np.random.default_rng(0)
    names = pd.Series([f"in/{'&' * 250}/{each}.png" for each in number])
    classes = [f"{'&' * 250}{each}" for each in range(CLASSES)]

    sources, samples = (
        pd.read_parquet(folder / f"{name}.parquet").sample(
            SOURCES, replace=True, random_state=0, ignore_index=True
        )
        for name in ("sources", "samples")
    )
    skipped = number % 4 == 3
    sources = sources.assign(
        source=names,
        sha256=[f"{each:016x}".ljust(64, "0") for each in number],
        reason_code=pd.Series("near_duplicate", number).where(skipped),
        label=classes[0],
        status=np.where(skipped, "skipped", "stored"),
        reason=("a near-duplicate of " + names.shift(3)).where(skipped),
        duplicate_of=pd.Series(names.to_numpy()[number // 8 * 8]).where(number % 8 > 0),
    )
    sources.loc[99_999, ["reason", "reason_code"]] = "a rare reason", "too_short"
    sources.to_parquet(folder / "sources.parquet")
    signals = {name: random.random(SOURCES) for name in ("brightness", "sharpness", "borders")}
    samples = samples.assign(
        source=names, class_name=random.choice(np.array(classes, object), SOURCES), **signals
    )
    samples[~skipped].to_parquet(folder / "samples.parquet")
    msgspec.structs.replace(read_receipt(folder), classes=classes).write(folder)

    started = time.process_time()
    write_card(folder, print)
    assert time.process_time() - started < 10
    assert (folder / "card.html").stat().st_size < 5_000_000

    root = page(folder)
    common, rare = section(root, "what-was-left-out").iter("details")
    assert words(common[0]) == "skipped 24,999 sources a near-duplicate of another source"
    assert f"And {24_999 - len(rows(common)):,} more, which sources.parquet lists." in words(common)
    assert rows(rare)[0][0].endswith("/99999.png")
    assert "12,500 groups" in words(section(root, "near-duplicates"))
    assert "smallest of 5,000 classes" in words(section(root, "what-came-out"))
