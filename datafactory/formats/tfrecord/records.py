"""TFRecord files of `tf.train.Example`, written and read without TensorFlow."""

import os
import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, text_format

from datafactory.errors import BadInput
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.storage.bucket.path import locate

NAME = re.compile(r"\.(tfrec|(tf)?records?)(-\d+-of-\d+)?$", re.IGNORECASE)
CLASSES_FILE = "classes.json"  # Beside the records: the class names, in the order of their numbers.

Example = dict[str, list[Any]]

_HEADER = struct.Struct("<QI")  # A record is its length, that length's checksum, the data, and its checksum.
_CHECKSUM = struct.Struct("<I")

# The wire layout of tf.train.Example. Its map is declared as the list that it is on the wire, which keeps
# the order of features, and so the file's bytes, fixed.
_SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "Floats" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Ints" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type { name: "Feature" field { name: "bytes" number: 1 type_name: "Bytes" }
                               field { name: "floats" number: 2 type_name: "Floats" }
                               field { name: "ints" number: 3 type_name: "Ints" } }
message_type { name: "Entry" field { name: "key" number: 1 type: TYPE_STRING }
                             field { name: "feature" number: 2 type_name: "Feature" } }
message_type { name: "Features" field { name: "entries" number: 1 label: LABEL_REPEATED type_name: "Entry" } }
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""


@cache
def _example_type() -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def _masked_crc(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def image_example(pixels: np.ndarray, label: int) -> dict[str, int | bytes]:
    """The features of one (H, W, 3) image."""
    height, width, depth = pixels.shape
    return {"height": height, "width": width, "depth": depth, "label": label, "image_raw": pixels.tobytes()}


def example_pixels(example: Example) -> np.ndarray:
    """The (H, W, depth) image of an example that holds `image_raw`."""
    try:
        shape = [example[key][0] for key in ("height", "width", "depth")]
        return np.frombuffer(example["image_raw"][0], np.uint8).reshape(shape)
    except (LookupError, TypeError, ValueError) as error:
        raise BadInput(
            f"it needs height, width, depth and that many bytes of image_raw; it has {', '.join(example)}"
        ) from error


def as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def write_examples(path: Path, examples: Iterable[Mapping[str, int | bytes]]) -> None:
    with open(path, "xb", buffering=2**20) as file:
        for features in examples:
            example = _example_type()()
            for key, value in features.items():
                feature = example.features.entries.add(key=key).feature
                (feature.bytes if isinstance(value, bytes) else feature.ints).value.append(value)
            data = example.SerializeToString()
            header = _HEADER.pack(len(data), _masked_crc(len(data).to_bytes(8, "little")))
            file.writelines((header, data, _CHECKSUM.pack(_masked_crc(data))))


def record_offsets(path: Path) -> Iterator[int]:
    """Where each record starts. It reads and checks only the headers."""
    with open(path, "rb", buffering=0) as file:
        offset, end = 0, os.fstat(file.fileno()).st_size
        while offset < end:
            following = offset + _HEADER.size + _length_at(file, offset) + _CHECKSUM.size
            if following > end:
                raise BadInput(f"{path} is truncated inside the record at byte {offset}")
            yield offset
            offset = following


def read_examples(path: str | Path, offsets: Iterable[int] | None = None) -> Iterator[Example]:
    """Each example, or those at `offsets`, as a list of values for each feature. Checksums are checked."""
    path = locate(path) if is_bucket_url(path) else Path(path)
    with open(path, "rb") as file:
        for offset in record_offsets(path) if offsets is None else offsets:
            data = file.read(_length_at(file, offset))
            if file.read(_CHECKSUM.size) != _CHECKSUM.pack(_masked_crc(data)):
                raise BadInput(f"{path} is damaged: the record at byte {offset} fails its checksum")
            try:
                entries = _example_type().FromString(data).features.entries
            except message.DecodeError as error:
                raise BadInput(f"{path}: the record at byte {offset} is not a tf.train.Example") from error
            yield {
                entry.key: [value for _, values in entry.feature.ListFields() for value in values.value]
                for entry in entries
            }


def _length_at(file: BinaryIO, offset: int) -> int:
    file.seek(offset)
    header = file.read(_HEADER.size)
    if len(header) < _HEADER.size:
        raise BadInput(f"{file.name} is truncated inside the record at byte {offset}")
    length, checksum = _HEADER.unpack(header)
    if checksum != _masked_crc(header[:8]):
        if offset == 0:
            raise BadInput(f"{file.name} is not a TFRecord file, or is compressed and needs unpacking first")
        raise BadInput(f"{file.name} is damaged: the record header at byte {offset} fails its checksum")
    return length
