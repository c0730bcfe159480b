"""The entries of `sources`: paths and URLs, and tables whose rows name them."""

import re
from string import Formatter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from datafactory.config.dataset import SPLIT_NAME, Model, Number, Text, Texts, as_list

_PADDING = re.compile(r"(0[1-9]\d?d?)?")


def template_parts(template: str) -> list[tuple[str, str | None, int]]:
    """Each stretch of fixed text, the column after it, and how many digits zeros pad that column to."""
    try:
        parts = list(Formatter().parse(template))
    except ValueError:
        raise ValueError("has a brace that is not paired. Write {{ or }} for a brace itself.") from None
    for _, column, padding, conversion in parts:
        if column == "" or conversion or not _PADDING.fullmatch(padding or ""):
            raise ValueError("should name columns as {id}, or as {id:06d} to pad a number with zeros.")
    return [(text, column, int((padding or "0").rstrip("d"))) for text, column, padding, _ in parts]


def _template(text: str) -> str:
    template_parts(text)
    return text


def _expression(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}.") from None
    return text


def _pattern(text: str) -> str:
    compiled = re.compile(_expression(text))
    if not compiled.groups or compiled.groups != len(compiled.groupindex):
        raise ValueError("needs a name for each group, as in (?P<name>...). Write other groups as (?:...).")
    return text


def _short_for(key: str) -> BeforeValidator:
    """Let a text or a list stand for a block with only this key."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str | list | tuple) else value)


Column = Annotated[Text, AfterValidator(_template)]
"""A column's name, or a template with columns in braces."""
Role = Column | Literal[False] | None
"""Left out, a column with one of the usual names is taken. `false` says that there is none."""
Cell = Annotated[
    str,
    BeforeValidator(
        lambda value: str(value).lower() if isinstance(value, int | float) else value,
        json_schema_input_type=str | float | bool,
    ),
]
"""What a table's cell holds, as text."""
Files = Annotated[Texts, Field(min_length=1)]


class TableFormat(Model):
    """How to read a file whose form does not say it all."""

    header: Texts = ()
    """The names of the columns, for a file that has no header line. Rows may leave off their last cells."""
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    """What is between the cells. By default a comma, semicolon, tab, bar or space, whichever fits."""
    records: Text | None = None
    """In JSON, the key that holds the rows, such as `database`. Dots lead further in."""


class Join(TableFormat):
    """A second table that adds columns. A row is repeated for each of its matches, and kept if it has none."""

    table: Text
    key: Text
    """The column that both tables have."""


class LabelNames(TableFormat):
    """A table that gives the name of each class. A JSON map has the columns `id` and `value`."""

    table: Text
    key: Text
    """The column with what `label` or `multi_label` holds."""
    name: Text
    """The column with the class's name."""


class Explode(Model):
    """Columns that hold several segments of one file. Each segment becomes a row."""

    column: Files
    """A column of lists, or several whose lists run side by side. The keys of objects become columns."""
    separator: Annotated[str, Field(min_length=1)] | None = None
    """What is between the segments, where a cell holds them as text."""


class MultiLabel(Model):
    """Any number of classes for each item."""

    column: Files
    """One column of class names, or several columns of 0 and 1 that are named after their classes."""
    separator: Annotated[str, Field(min_length=1)] | None = None
    """What is between the names, where a cell holds several as text."""


class TableSource(TableFormat):
    """A table with a row for each file, URL or span.

    The rows pass through `explode`, `extract`, `remove`, `join`, `only` and `replace`, in that order, and then
    the other settings say what their columns mean. Wherever a column is named, `segment[0]` is an element of a
    list and `meta.size` a field of an object. `_file` is the table's file name without its suffix, `_folder` the
    name of its folder, and `_row` the row's number from 1. The keys of a JSON map are the column `id`.
    """

    table: Annotated[
        Annotated[Files, Tag("(files)")] | Annotated[dict[Text, Files], Field(min_length=1), Tag("(splits)")],
        Discriminator(lambda value: "(splits)" if isinstance(value, dict) else "(files)"),
    ]
    """CSV, TSV, text, JSON, JSONL or Parquet: a file, a glob or a list of them, or those for each split."""
    explode: Annotated[Explode, _short_for("column")] | None = None
    extract: dict[Text, Annotated[Text, AfterValidator(_pattern)]] = Field({})
    """For a column, a regular expression whose named groups become new columns."""
    remove: dict[Text, Annotated[Text, AfterValidator(_expression)]] = Field({})
    """For a column, a regular expression whose matches are taken out of its cells."""
    join: Annotated[tuple[Join, ...], BeforeValidator(as_list)] = ()
    only: dict[Text, Annotated[tuple[Cell, ...], BeforeValidator(as_list), Field(min_length=1)]] = Field({})
    """For a column, the values of the rows to use. Other rows are counted and passed over."""
    replace: dict[Text, dict[Cell, Cell | None]] = Field({})
    """For a column, values and what to read in their place, such as {1: train, 2: test}."""

    path: Role = None
    """The file: a column of paths that start at the table, or a template that starts at the config file, such as
    `videos/{id}.*`. `.*` finds the suffix, `*/` one folder, and `**/` any number."""
    missing: Literal["fail", "skip"] = "fail"
    """What becomes of a row whose file is not there, or whose span ends before it starts."""
    url: Role = None
    """The URL, for rows with no path."""
    label: Role = None
    """The class, as a name or a whole number. -1 and an empty cell mean none."""
    multi_label: Annotated[MultiLabel, _short_for("column")] | None = None
    label_names: LabelNames | None = None
    text: Column | None = None
    """A caption, which is published as `text`."""
    split: Role = None
    group: Role = None
    """Rows of one group share a split."""

    start: Role = None
    """Where the span starts, in seconds or as a clock time."""
    end: Role = None
    duration: Annotated[Number, Field(gt=0)] | Column | None = None
    """In place of `end`, the span's length: a column, or a number for every row."""
    fps: Annotated[Number, Field(gt=0)] | Column | None = None
    """Says that spans are in frames, at this rate: a number or a column."""
    first_frame: Literal[0, 1] = 0
    """With `fps`, the number of a video's first frame."""
    end_included: bool = False
    """With `fps`, whether `end` is the span's last frame, and not the one after it."""
    precut: bool = False
    """The files are clips that were cut already, so times in the table are kept as plain columns."""

    @property
    def files(self) -> list[tuple[str | None, str]]:
        """Each file or glob, after the split that it is for."""
        if isinstance(self.table, dict):
            return [(split, file) for split, files in self.table.items() for file in files]
        return [(None, file) for file in self.table]

    @field_validator("table")
    @classmethod
    def _split_names(cls, table: Any) -> Any:
        for name in table if isinstance(table, dict) else ():
            if not SPLIT_NAME.fullmatch(name):
                raise ValueError(f"'{name}' cannot name a split. Use lower-case letters, digits, _ and -.")
        return table

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.split and isinstance(self.table, dict):
            raise ValueError("`table` gives a file for each split already. Remove `split`.")
        if self.end and self.duration:
            raise ValueError("give `end` or `duration`, not both.")
        if self.precut and (self.start or self.end or self.duration or self.fps):
            raise ValueError("`precut` uses each file whole. Remove `start`, `end`, `duration` and `fps`.")
        if not self.fps and (self.first_frame or self.end_included):
            raise ValueError("`first_frame` and `end_included` are for spans in frames. Give `fps` too.")
        return self


Source = Annotated[
    Annotated[Text, Tag("(path)")] | Annotated[TableSource, Tag("(table)")],
    Discriminator(lambda entry: "(table)" if isinstance(entry, dict | TableSource) else "(path)"),
]
Sources = Annotated[tuple[Source, ...], BeforeValidator(as_list), Field(min_length=1)]
