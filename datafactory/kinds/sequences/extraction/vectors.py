"""Word vectors from a GloVe or fastText text file, which is indexed once and never loaded whole."""

import codecs
import zlib
from array import array
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from datafactory.errors import BadInput
from datafactory.heartbeat import beat
from datafactory.kinds.sequences.extraction.pieces import Rows
from datafactory.storage.blobs import Blob, Blobs

_LONGEST_LINE_BYTES = 1_000_000
_WHAT_IS_WANTED = "Give a GloVe .txt or fastText .vec file, unpacked."


class VectorIndex(msgspec.Struct, frozen=True):
    """The blob holds two rows: the sorted checksums of the words, and where each one's line starts."""

    width: int
    blobs: list[Blob]


def index_vectors(path: str, blobs: Blobs) -> VectorIndex:
    checksums, offsets = array("q"), array("q")
    with open(path, "rb") as file:
        promised, width = _read_head(path, file)
        offset = file.tell()
        for number, line in enumerate(file, 1 + (promised is not None)):
            if text := line.rstrip():
                spaces = text.count(b" ")
                if spaces < width:
                    raise BadInput(
                        f"{path}, line {number}: it has {spaces} numbers, not {width}. Is it cut short?"
                    )
                # A few of GloVe's words have spaces in them.
                word = text[: text.index(b" ")] if spaces == width else text.rsplit(b" ", width)[0]
                checksums.append(zlib.crc32(word))
                offsets.append(offset)
            offset += len(line)
            if not number % 10_000:
                beat()
    if promised is not None and len(offsets) < promised:
        raise BadInput(
            f"{path} has {len(offsets):,} of the {promised:,} words that line 1 promises. Is it cut short?"
        )
    draft = blobs.draft(".npy")
    np.save(draft, np.array([checksums, offsets])[:, np.argsort(checksums, kind="stable")].copy(order="C"))
    return VectorIndex(width, [blobs.keep(draft)])


def vector_rows(words: Rows, path: str, index_path: Path, width: int) -> Rows:
    """A row for each word: its vector as it is written, else in lower case, else masked."""
    distinct, places = np.unique(words.features.ravel(), return_inverse=True)
    vectors, known = np.zeros((len(distinct), width), np.float32), np.zeros(len(distinct), bool)
    index = np.asarray(np.load(index_path, mmap_mode="r"))
    with open(path, "rb") as file:
        for row, word in enumerate(distinct.tolist()):
            plain = word.decode().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
            for spelling in dict.fromkeys([word, plain.encode(), plain.lower().encode()]):
                if numbers := _look_up(file, index, spelling, width):
                    try:
                        vectors[row], known[row] = [float(number) for number in numbers], True
                    except ValueError:
                        raise BadInput(
                            f"{Path(path).name}: the vector of {plain!r} is not all numbers."
                        ) from None
                    break
            beat()
    return Rows(words.intervals, vectors[places], known[places], words.estimated)


def _look_up(file: BinaryIO, index: np.ndarray, word: bytes, width: int) -> list[bytes]:
    checksums, offsets = index
    checksum = zlib.crc32(word)
    for offset in offsets[checksums.searchsorted(checksum) : checksums.searchsorted(checksum, "right")]:
        file.seek(offset)
        found, *numbers = file.readline().rstrip().rsplit(b" ", width)
        if found == word:
            return numbers
    return []


def _read_head(path: str, file: BinaryIO) -> tuple[int | None, int]:
    """The count of words, which only fastText gives, and the width. Leaves the file at its first word."""
    first = file.readline(_LONGEST_LINE_BYTES)
    start = len(codecs.BOM_UTF8) if first.startswith(codecs.BOM_UTF8) else 0
    fields, promised = first[start:].split(), None
    if len(fields) == 2 and all(field.isdigit() for field in fields):
        promised, start = int(fields[0]), file.tell()
        first = file.readline(_LONGEST_LINE_BYTES)
    try:
        width = len([float(number) for number in first.rstrip().split(b" ")[1:]])
    except ValueError:
        width = 0
    if not width or (promised is not None and width != int(fields[1])):
        raise BadInput(
            f"{path} does not start with a word and its numbers, parted by spaces. {_WHAT_IS_WANTED}"
        )
    file.seek(start)
    return promised, width
