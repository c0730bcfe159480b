"""Turn the records of a TFRecord file back into image files."""

import io
import json
import re
from pathlib import Path, PureWindowsPath

from PIL import Image

from datafactory.errors import BadInput, ConfigError
from datafactory.formats.tfrecord.records import CLASSES_FILE, Example, as_text, example_pixels, read_examples

_UNSAFE_IN_NAME = re.compile(r'[\x00-\x1f/\\:*?"<>|%]|^\.')
_NAME_BYTES = 200


def restore(path: str | Path, folder: str | Path) -> int:
    """Write each record's image into `folder`, which must be new or empty, and return how many there were.

    Raw pixels become `<class>/<record number>.png`. Records of the TensorFlow Object Detection API hold
    whole files, which are written unchanged as `<record number>-<their name>`.
    """
    path, folder = Path(path), Path(folder)
    if not path.is_file():
        raise ConfigError(f"{path} is not a file; name a TFRecord such as data/NAME/96x96/train.tfrecords")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} is not an empty folder; name a new one, so that nothing is overwritten")
    classes = class_names(path)
    count = 0
    for example in read_examples(path):
        try:
            name, data = (
                _encoded(example, count) if example.get("image/encoded") else _raw(example, count, classes)
            )
        except (TypeError, ValueError, OSError) as error:
            raise BadInput(f"{path}: record {count} holds no image: {error}") from error
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
        count += 1
    return count


def class_names(records: Path) -> list[str]:
    """The names that a build left beside the records, or none."""
    listing = records.with_name(CLASSES_FILE)
    try:
        names = json.loads(listing.read_bytes()) if listing.exists() else []
    except ValueError as error:
        raise BadInput(f"{listing} is not JSON: {error}") from error
    return [str(name) for name in names] if isinstance(names, list) else []


def _raw(example: Example, number: int, classes: list[str]) -> tuple[Path, bytes]:
    pixels, png = example_pixels(example), io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(png, "PNG", compress_level=1)
    label = (example.get("label") or [-1])[0]
    if isinstance(label, int) and 0 <= label < len(classes):
        label = classes[label]
    return Path("" if label == -1 else _file_name(label), f"{number:07d}.png"), png.getvalue()


def _encoded(example: Example, number: int) -> tuple[Path, bytes]:
    data = example["image/encoded"][0]
    name = PureWindowsPath(as_text((example.get("image/filename") or ["image"])[0])).name
    if not Path(name).suffix:
        name += "." + as_text((example.get("image/format") or ["jpg"])[0]).lower()
    return Path(f"{number:07d}-{_file_name(name)}"), bytes(memoryview(data))


def _file_name(value: object) -> str:
    """One harmless path component, whatever the record says."""
    name = _UNSAFE_IN_NAME.sub(lambda match: f"%{ord(match[0]):02X}", as_text(value))
    return name.encode()[-_NAME_BYTES:].decode(errors="ignore")
