"""TFRecord files and Zarr groups that have no receipt, for `inspect` and `verify`."""

from collections import Counter
from pathlib import Path

from datafactory.errors import BadInput
from datafactory.formats.checks import AuditFailed, Foreign, run_check
from datafactory.formats.tfrecord import records as tfrecord
from datafactory.formats.zarr.store import ZarrSplit
from datafactory.media.image.decode import Picture
from datafactory.media.image.geometry import Rect, Size, fit_to
from datafactory.report.choosing import spread

_SAMPLED = 64
_MOST_CLASSES = 20
_TYPE_NAMES = {int: "int64", float: "float32", bytes: "bytes"}


def describe(path: Path) -> Foreign | None:
    if path.is_file() and tfrecord.NAME.search(path.name):
        return _records(path)
    if any((path / "images" / name).is_file() for name in ("zarr.json", ".zarray")):
        return _group(ZarrSplit(path))
    return None


def _records(path: Path) -> Foreign:
    facts: dict[str, object] = {"records": 0, "bytes": path.stat().st_size}
    schema: dict[str, str] = {}
    classes: Counter[str] = Counter()
    damage = None
    try:
        for count, example in enumerate(tfrecord.read_examples(path), 1):
            facts["records"] = count
            for key, values in example.items():
                if values and not schema.get(key, "").startswith("list"):
                    kind = _TYPE_NAMES[type(values[0])]
                    schema[key] = kind if len(values) == 1 else f"list of {kind}"
            classes.update(
                map(tfrecord.as_text, example.get("image/object/class/text", example.get("label", ())))
            )
    except BadInput as error:
        facts["damage"] = damage = str(error)
    if classes:
        facts["labels"] = ", ".join(
            f"{name} ({count:,})" for name, count in classes.most_common(_MOST_CLASSES)
        )

    def checksums() -> str:
        if damage or not facts["records"]:
            raise AuditFailed(damage or "the file has no records")
        return f"all {facts['records']:,} records pass"

    def images_decode() -> str:
        offsets = list(tfrecord.record_offsets(path))
        chosen = spread(len(offsets), _SAMPLED)
        for number, example in zip(
            chosen, tfrecord.read_examples(path, [offsets[at] for at in chosen]), strict=True
        ):
            try:
                _decode(example)
            except (BadInput, TypeError) as error:
                raise AuditFailed(f"record {number}: {error}") from None
        return f"{len(chosen)} sampled images open"

    return Foreign(
        facts,
        dict(sorted(schema.items())),
        lambda: [run_check("checksums", checksums), run_check("images_decode", images_decode)],
    )


def _decode(example: tfrecord.Example) -> None:
    if example.get("image/encoded"):
        picture = Picture(example["image/encoded"][0])
        next(picture.render([fit_to(Rect.whole(picture.size), Size(8, 8), "crop")]))
    else:
        tfrecord.example_pixels(example)


def _group(split: ZarrSplit) -> Foreign:
    def counts_match() -> str:
        split.check_shards()
        if split.classes and len(split) and split.labels.max() >= len(split.classes):
            raise AuditFailed(f"there is a label {split.labels.max()}, and only {len(split.classes)} classes")
        return f"{len(split):,} images, each with a label"

    def images_decode() -> str:
        return f"{len(split.read(spread(len(split), _SAMPLED)))} sampled images open"

    return Foreign(
        {"samples": len(split), "classes": len(split.classes) or len(set(split.labels.tolist()) - {-1})},
        {"images": f"uint8 {(len(split), *split.image_shape)}", "labels": f"integer ({len(split)},)"},
        lambda: [run_check("counts_match", counts_match), run_check("images_decode", images_decode)],
    )
