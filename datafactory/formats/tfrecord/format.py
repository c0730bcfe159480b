"""The format of a TFRecord file of images."""

from collections import Counter
from pathlib import Path

import numpy as np

from datafactory.errors import BadInput
from datafactory.formats import Item
from datafactory.formats.checks import SAMPLED, AuditFailed, Foreign, evenly_spaced, run_check
from datafactory.formats.tfrecord.records import (
    NAME,
    Example,
    as_text,
    example_pixels,
    read_examples,
    record_offsets,
    write_examples,
)
from datafactory.media.image.decode import Picture
from datafactory.media.image.geometry import Rect, Size, fit_to
from datafactory.storage.receipt import Check

_MOST_CLASSES = 20
_TYPE_NAMES = {int: "int64", float: "float32", bytes: "bytes"}

write = write_examples


class RecordReader:
    """Opening it checks the header of every record, and raises `BadInput` on damage."""

    def __init__(self, path: Path) -> None:
        self._path, self._offsets = path, np.fromiter(record_offsets(path), np.int64)

    def __len__(self) -> int:
        return len(self._offsets)

    def example(self, index: int) -> Example:
        (example,) = read_examples(self._path, [int(self._offsets[index])])
        return example

    def read(self, item: Item) -> np.ndarray:
        """uint8 (H, W, 3)."""
        return example_pixels(self.example(item["index"])).copy()

    def label(self, item: Item) -> int:
        return self.example(item["index"])["label"][0]


def open(path: Path, version: int | None = None) -> RecordReader:
    return RecordReader(path)


def audit(path: Path) -> list[Check]:
    return [
        run_check("checksums", lambda: _checksums(path)),
        run_check("images_decode", lambda: _images_decode(open(path))),
    ]


def foreign(path: Path) -> Foreign | None:
    if not (NAME.search(path.name) and path.is_file()):
        return None
    facts: dict[str, object] = {"records": 0, "bytes": path.stat().st_size}
    schema: dict[str, str] = {}
    classes: Counter[str] = Counter()
    try:
        for count, example in enumerate(read_examples(path), 1):
            facts["records"] = count
            for key, values in example.items():
                if values and not schema.get(key, "").startswith("list"):
                    kind = _TYPE_NAMES[type(values[0])]
                    schema[key] = kind if len(values) == 1 else f"list of {kind}"
            classes.update(map(as_text, example.get("image/object/class/text", example.get("label", ()))))
    except BadInput as error:
        facts["damage"] = str(error)
    if classes:
        commonest = classes.most_common(_MOST_CLASSES)
        facts["labels"] = ", ".join(f"{name} ({count:,})" for name, count in commonest)
    return Foreign(facts, dict(sorted(schema.items())), lambda: audit(path))


def _checksums(path: Path) -> str:
    if count := sum(1 for _ in read_examples(path)):
        return f"all {count:,} records pass"
    raise AuditFailed("the file has no records")


def _images_decode(records: RecordReader) -> str:
    chosen = evenly_spaced(len(records), SAMPLED)
    for index in chosen:
        example = records.example(index)
        try:
            if example.get("image/encoded"):
                picture = Picture(example["image/encoded"][0])
                next(picture.render([fit_to(Rect.whole(picture.size), Size(8, 8), "crop")]))
            else:
                example_pixels(example)
        except (BadInput, TypeError) as error:
            raise AuditFailed(f"record {index}: {error}") from None
    return f"{len(chosen)} sampled images open"
