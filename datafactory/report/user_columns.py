"""The user's columns in a published table of items, described without reading any of them whole."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datafactory.catalog.annotations import LABELS, user_fields
from datafactory.report.description import MOST_ROWS, text
from datafactory.urls import redact

HEADER = ("column", "type", "missing", "values")
_CAPTIONS = ("text", "caption", "captions", "sentence", "sentences", "narration", "description", "prompt")
_SAMPLED_ROWS, _EXAMPLES, _EXAMPLE_CHARACTERS = 256, 3, 60


class UserColumns:
    """Those of one file.

    Attributes:
        types: Each column's type, in words.
        has_labels: Whether the file has the `labels` that `multi_label` gives.
        caption: The column to show under pictures, if one is named like a caption and holds text.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with pq.ParquetFile(path) as file:
            self._fields, self.has_labels = user_fields(file.schema_arrow), LABELS in file.schema_arrow.names
        self.types = {field.name: type_name(field.type) for field in self._fields}
        texts = {name.lower(): name for name, kind in self.types.items() if kind in ("text", "list of text")}
        self.caption = next((texts[name] for name in _CAPTIONS if name in texts), None)

    @property
    def suggested(self) -> list[str]:
        """What an example of loading the dataset asks for as `columns`."""
        return [LABELS] * self.has_labels + ([self.caption] if self.caption else [])

    def summary(self) -> list[tuple[str, str, int | None, str]]:
        """A row under `HEADER` for each column: the range of numbers, or else the first few values."""
        with pq.ParquetFile(self._path) as file:
            groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
            places = {file.schema.column(at).path: at for at in range(len(file.schema))}
            rows = []
            for field in self._fields[:MOST_ROWS]:
                # The file's statistics of a list or an object count the values inside it.
                is_flat = not pa.types.is_nested(field.type)
                found = [group.column(places[field.name]).statistics for group in groups] if is_flat else []
                found = found if all(found) else []
                missing = sum(each.null_count for each in found) if found else None
                ranges = [each for each in found if each.has_min_max]
                if ranges and (pa.types.is_integer(field.type) or pa.types.is_floating(field.type)):
                    ends = min(each.min for each in ranges), max(each.max for each in ranges)
                    values = " to ".join(dict.fromkeys(map(_shown, ends)))
                else:
                    first = next((at for at, each in enumerate(found) if each.num_values), 0)
                    values = _examples(file, field.name, first) if groups else ""
                rows.append((field.name, self.types[field.name], missing, values))
        return rows

    def captions(self, positions: Sequence[int]) -> list[str]:
        """The caption at each of these rows, as one line. Of several, the first."""
        if self.caption is None:
            return [""] * len(positions)
        found: dict[int, Any] = {}
        with pq.ParquetFile(self._path) as file:
            sizes = (file.metadata.row_group(number).num_rows for number in range(file.num_row_groups))
            starts = np.cumsum([0, *sizes])
            for group, rows in groupby(sorted(positions), lambda row: starts.searchsorted(row, "right") - 1):
                cells = file.read_row_group(group, [self.caption], use_threads=False)[self.caption]
                found |= {row: cells[row - starts[group]].as_py() for row in rows}
        return [_caption(found[row]) for row in positions]


def type_name(kind: pa.DataType) -> str:
    if pa.types.is_struct(kind):
        return f"object with {', '.join(kind.names)}"
    if hasattr(kind, "value_field"):
        return f"list of {type_name(kind.value_type)}"
    if pa.types.is_floating(kind):
        return f"float{kind.bit_width}"
    return {pa.string(): "text", pa.null(): "empty", pa.date32(): "date"}.get(kind, str(kind))


def _examples(file: pq.ParquetFile, name: str, group: int) -> str:
    examples: dict[str, None] = {}
    for batch in file.iter_batches(_SAMPLED_ROWS, [group], [name], use_threads=False):
        if cells := batch[name].drop_null():
            for cell in cells:
                examples[_shortened(_shown(cell.as_py()))] = None
                if len(examples) == _EXAMPLES:
                    break
            break
    return " · ".join(examples)


def _shown(value: Any) -> str:
    """A value on one line, without the secrets of any URL in it."""
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value[:_EXAMPLE_CHARACTERS]))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_shown(each)}' for key, each in value.items())}}}"
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    return f"{value + 0.0:.6g}" if isinstance(value, float) else text(redact(str(value)))


def _shortened(line: str) -> str:
    return line if len(line) <= _EXAMPLE_CHARACTERS else f"{line[: _EXAMPLE_CHARACTERS - 1]}…"


def _caption(cell: str | list[str | None] | None) -> str:
    given = [each for each in (cell if isinstance(cell, list) else [cell]) if each]
    return _shown(given[0]) + (f" (and {len(given) - 1:,} more)" if given[1:] else "") if given else ""
