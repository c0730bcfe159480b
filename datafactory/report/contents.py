"""How a kind shows its published items to the card, the UI, `inspect` and `preview`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from PIL.Image import Image

import datafactory
from datafactory.catalog.annotations import LABELS
from datafactory.catalog.columns import list_parts, numbered, whole
from datafactory.dataset import Dataset, kind_reader
from datafactory.formatting import counted
from datafactory.media.signals import SIGNALS
from datafactory.report import choosing
from datafactory.report.description import Table
from datafactory.report.sheets import contact_sheet
from datafactory.report.user_columns import HEADER, UserColumns

Item = dict[str, Any]
Details = dict[str, tuple[Sequence[str], Sequence[Sequence[Any]]]]
"""Tables by title, each a header and rows."""
COLUMNS_TITLE = "Columns"
Origin = tuple[str, str]
"""A step, and a column of its record as `table.column`."""


class Contents(ABC):
    """Draws and describes the items of one published version: its episodes, samples or segments."""

    UNIT: ClassVar[str]
    FILE: ClassVar[str]
    """The Parquet file that has a row for each item."""
    CELL: ClassVar[tuple[int, int]]
    """The width and height of an item's picture on a sheet."""
    COLUMNS: ClassVar[int]
    """Pictures in a row of a sheet."""
    TYPICAL_ROWS: ClassVar[int] = 6
    MOVES: ClassVar[bool] = False
    """Whether an item is frames in time, and so fills a row by itself."""
    STILL_SECONDS: ClassVar[float] = 1.0
    """How long a clip shows an item that does not move."""
    LEGEND: ClassVar[str] = ""
    """How to read a picture, where that is not plain."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.receipt = dataset, dataset.receipt

    @abstractmethod
    def read(self) -> pa.Table:
        """A row for each item, with `split`, `index`, `source`, `class_name` and any measures. See `table`."""

    @abstractmethod
    def pictures(self, items: Sequence[Item], frames: int = 1) -> list[list[Image]]:
        """For each item, up to `frames` pictures of it that are large enough for `large_cell`."""

    @abstractmethod
    def summary(self) -> str:
        """What an item is, to end a sentence that starts "12 episodes"."""

    @abstractmethod
    def schema(self) -> dict[str, str]:
        """The type of each column or array that a reader gets."""

    @abstractmethod
    def origins(self) -> Mapping[str, Sequence[Origin]]:
        """What each column of `schema` is made from, and each `<FILE's stem>.column` that no step has by that name."""

    @abstractmethod
    def usage(self) -> str:
        """A few lines of Python that load it."""

    def details(self) -> Details:
        """Tables for the UI and `inspect`. A kind adds its own."""
        return {COLUMNS_TITLE: (HEADER, self.user_columns.summary())} if self.user_columns.types else {}

    @cached_property
    def user_columns(self) -> UserColumns:
        return UserColumns(self.dataset.path / self.FILE)

    def with_annotations(self, stored: Mapping[str, str]) -> dict[str, str]:
        """A `schema`: what is stored, and then what a loader adds from `FILE` when it is given `columns`."""
        listed = self.user_columns.types
        if self.user_columns.has_labels:
            listed = {LABELS: "list of int32", **listed}
        return {**stored} | {
            f"input_{name}" if name in stored else name: f"{kind}, in {self.FILE}"
            for name, kind in listed.items()
        }

    @cached_property
    def class_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The position of an item and the number of a class, for each class of each item. Its `label` comes last."""
        numbers = numbered(self.table["class_name"], self.receipt.classes)
        positions = np.flatnonzero(numbers >= 0)
        if LABELS not in self.table.column_names:
            return positions, numbers[positions]
        lengths, several = list_parts(whole(self.table[LABELS]))
        owners, several = np.repeat(np.arange(len(lengths)), lengths), several.to_numpy()
        is_new = several != numbers[owners]
        return np.append(owners[is_new], positions), np.append(several[is_new], numbers[positions])

    def class_counts(self) -> np.ndarray:
        """How many items of each class (a row) each split (a column) has. The last row counts those with none."""
        splits, (positions, numbers) = numbered(self.table["split"], self.dataset.splits), self.class_pairs
        counts = np.zeros((len(self.receipt.classes) + 1, len(self.dataset.splits)), int)
        np.add.at(counts, (numbers, splits[positions]), 1)
        counts[-1] = np.bincount(np.delete(splits, positions), minlength=counts.shape[1])
        return counts

    @cached_property
    def table(self) -> pa.Table:
        return self.read().combine_chunks()

    @cached_property
    def measures(self) -> dict[str, str]:
        """The columns that get a histogram, and what each means."""
        return {name: meaning for name, meaning in SIGNALS.items() if name in self.table.column_names}

    @property
    def extremes(self) -> list[str]:
        """The measures whose lowest and highest items are worth a look."""
        return list(self.measures)

    @property
    def has_pictures(self) -> bool:
        return True

    def figures(self) -> Mapping[str, object]:
        """Headline figures, besides the numbers of items, sources and classes."""
        return {}

    def tables(self) -> list[Table]:
        return []

    def dropped(self) -> list[tuple[str, str, pa.Table]]:
        """Other things left out: the file that lists them, their unit, and each one's `name`, `reason` and `code`."""
        return []

    def origin(self, item: Item) -> str:
        return item["source"]

    def name(self, item: Item) -> str:
        """As `datafactory preview` takes it."""
        return f"{item['split']}:{item['index']}"

    def title(self, item: Item) -> str:
        return " · ".join(filter(None, [self.name(item), item["class_name"]]))

    def caption(self, item: Item) -> str:
        return f"{self.title(item)} · {self.origin(item)}"

    @property
    def large_cell(self) -> tuple[int, int]:
        """For a closer look, or a dense screen."""
        return self.CELL[0] * 3 // 2, self.CELL[1] * 3 // 2

    def sizes(self, items: Sequence[Item]) -> list[tuple[int, int]]:
        """The width and height of what `play` gives for each item."""
        return [own[0].size for own in self.pictures(items)]

    def play(self, item: Item) -> Iterator[tuple[Image, float]]:
        """Each picture of an item in a clip, and how many seconds it stays."""
        yield self.pictures([item])[0][0], self.STILL_SECONDS

    def items(self, positions: Sequence[int]) -> list[Item]:
        """Rows of `table`, each with its caption as `text`, and all its classes in `class_name`."""
        items = self.table.take(np.asarray(positions, np.int64)).to_pylist()
        for item, caption in zip(items, self.user_columns.captions(positions), strict=True):
            names = [item["class_name"], *(self.receipt.classes[number] for number in item.get(LABELS) or ())]
            item |= {"text": caption, "class_name": ", ".join(dict.fromkeys(filter(None, names))) or None}
        return items

    def values(self, measure: str) -> np.ndarray:
        return self.table[measure].to_numpy().astype(np.float64)

    @cached_property
    def source_numbers(self) -> np.ndarray:
        return choosing.numbered(self.table["source"])

    @cached_property
    def typical(self) -> list[tuple[str, str, list[tuple[Item, Image]]]]:
        """Rows of ordinary items, each with a title and a note: one that moves, or some of one class."""
        oddness = choosing.oddness([self.values(name) for name in self.extremes], len(self.table))
        (positions, numbers), shown_as = self.class_pairs, np.full(len(self.table), -1)
        shown_as[positions] = numbers
        classes = choosing.numbered(pa.chunked_array([shown_as]))
        by_class = self.COLUMNS > 1 and not self.MOVES
        rows = choosing.typical_rows(
            oddness, classes, self.source_numbers, self.TYPICAL_ROWS, self.COLUMNS if by_class else 1
        )
        items = self.items([position for row in rows for position in row])
        pictured = zip(items, self.pictures(items, self.COLUMNS if self.MOVES else 1), strict=True)
        strips = []
        for row in rows:
            shown = [(item, each) for _, (item, own) in zip(row, pictured, strict=False) for each in own]
            first = shown[0][0]
            if by_class:
                number = shown_as[row[0]]
                count = int(np.count_nonzero(numbers == number if number >= 0 else shown_as < 0))
                strips.append(([*self.receipt.classes, "No label"][number], counted(count, self.UNIT), shown))
            else:
                strips.append((self.title(first), self.origin(first), shown))
        return strips

    def cover(self) -> Image:
        """One picture that stands for the dataset."""
        rows = [(f"{title}   {note}", [each for _, each in shown]) for title, note, shown in self.typical]
        return contact_sheet(rows, self.CELL)

    def _columns(self, *names: str) -> pa.Table:
        """Those columns of `FILE`, its `labels` and its signals. A user's column may be named like a signal."""
        signals = [name for name in SIGNALS if name not in self.user_columns.types]
        return self.dataset.table(self.FILE, [*names, LABELS, *signals])


def contents_of(folder: Path, version: int | None = None) -> Contents:
    """How to show the dataset that is published in `folder`."""
    dataset = datafactory.open(folder, version)
    return kind_reader(dataset.kind).contents(dataset)
