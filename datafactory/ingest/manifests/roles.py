"""Which column of a manifest is its path, its label, its start and so on, and what the other columns become."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog.columns import Column, mask, whole
from datafactory.config.sources import TableSource
from datafactory.errors import BadInput
from datafactory.formatting import some
from datafactory.ingest.split_folders import SPLIT_NAMES
from datafactory.ingest.tables.column_types import NO_TEXT, all_match, blank_as_null, is_list
from datafactory.ingest.tables.headers import Aliases, Unsettled, Wanted
from datafactory.ingest.tables.reshaping import columns_in, heading_of, no_such_column, select, with_elements
from datafactory.ingest.tables.table import Table
from datafactory.urls import MAY_HOLD_SECRETS, SCHEME, public_url, redact

LOCATIONS = {
    "path": ("file_path", "video_path", "image_path", "file", "file_name", "video", "image"),
    "url": ("video_url", "image_url", "content_url", "link"),
    "youtube_id": ("ytid",),
}
SPAN = {
    "start": ("time_start", "start_time", "start_timestamp", "begin", "begin_time"),
    "end": ("time_end", "end_time", "end_timestamp", "stop", "stop_time", "stop_timestamp"),
}
DETAILS = {
    "label": ("class", "label_name", "class_name", "category", "labels", "label_id", "class_id"),
    "split": ("subset",),
    "group": ("group_id",),
}
USUAL = LOCATIONS | SPAN | DETAILS
_CONTROL = r"[\x00-\x08\n-\x1f]"


def references(source: TableSource) -> dict[str, str]:
    """The column or template that the config gives for each role."""
    roles = ("path", "url", "label", "text", "split", "group", "start", "end", "duration", "fps")
    return {role: value for role in roles if isinstance(value := getattr(source, role), str)}


def expected_columns(source: TableSource) -> Aliases:
    """The names by which the header line is told from a title."""
    named = [name for reference in references(source).values() for name in columns_in(reference)]
    return USUAL | {name: () for name in named if not Wanted({}, USUAL).locate([name])}


@dataclass
class Roles:
    """A table, and the name there of the column that has each role."""

    table: Table
    of: dict[str, str] = field(default_factory=dict)
    multi_label: list[str] = field(default_factory=list)

    def __contains__(self, role: str) -> bool:
        return role in self.of

    @property
    def unused(self) -> list[str]:
        used = {*self.of.values(), *self.multi_label}
        return [name for name in self.table.others if name not in used]

    def cells(self, role: str) -> Any:
        """The role's column as text, with null for empty cells."""
        cells = blank_as_null(self.table.strings(self.of[role]))
        wrong = pc.match_substring_regex(cells, _CONTROL)
        self.table.refuse(self.of[role], wrong, "holds a control character. Remove it")
        return cells

    def locations(self) -> Any:
        """Each row's path, or else its URL, or else the URL of its YouTube id."""
        table, found = self.table, None
        for role in (role for role in LOCATIONS if role in self):
            if found is not None and not found.null_count:
                break
            cells = (
                self.cells(role) if found is None else pc.if_else(found.is_valid(), NO_TEXT, self.cells(role))
            )
            if role != "path":
                is_url = pc.match_substring_regex(cells, f"^{SCHEME.pattern}", ignore_case=True)
            if role == "url":
                problem = "is not a URL. Start it with https://, or put it under `path`"
                table.refuse(self.of[role], pc.invert(is_url), problem)
            if role == "youtube_id":
                usable = pc.or_(is_url, pc.match_substring_regex(cells, r"^[\w-]{11}$"))
                problem = "is not a YouTube id, which has 11 characters. Restore it"
                table.refuse(self.of[role], pc.invert(usable), problem)
                pages = pc.binary_join_element_wise("https://www.youtube.com/watch?v=", cells, "")
                cells = pc.if_else(is_url, cells, pages)
            found = cells if found is None else pc.coalesce(found, cells)
        assert found is not None
        if found.null_count:
            row = pc.index(found.is_null(), True).as_py()
            raise BadInput(f"{table.where(row)}: the row has no path or URL. Fill it in, or remove it.")
        return found

    def kept(self) -> dict[str, Column]:
        """`text` and the columns with no role, typed and with URLs' secrets masked, by their names in a listing."""
        table, kept = self.table, dict[str, Column]()
        if "text" in self:
            cells = table.columns[self.of["text"]]
            kept["input_text"] = (
                cells if is_list(cells.type) else blank_as_null(table.strings(self.of["text"]))
            )
        passed_over = [
            self.of[role] for role in ("url", "youtube_id") if role in self and self.of[role] in table.others
        ]
        for heading in [*passed_over[("path" not in self and "url" in self) :], *self.unused]:
            if not self._is_secret(heading):
                name = f"input_{heading}"
                kept[f"input_{name}" if name in kept else name] = table.typed(heading)
        return {name: publishable(whole(cells)) for name, cells in kept.items()}

    def _is_secret(self, heading: str) -> bool:
        """Whether a template puts this column in a part of the URL that is masked."""
        template = self.of.get("url", "")
        if "{" not in template or heading not in (
            heading_of(self.table, each) for each in columns_in(template)
        ):
            return False
        pairs = zip(self.table.strings(heading)[:100], self.table.strings(template)[:100], strict=True)
        return any(cell.as_py() not in public_url(url.as_py()) for cell, url in pairs if url.as_py())


def publishable(cells: pa.Array) -> pa.Array:
    """With the secrets of URLs masked, and without empty objects, which Parquet cannot hold."""
    if pa.types.is_struct(cells.type):
        fields = [publishable(each) for each in cells.flatten()]
        if not fields:
            return pa.nulls(len(cells))
        return pa.StructArray.from_arrays(fields, cells.type.names, mask=cells.is_null())
    if is_list(cells.type):
        return with_elements(cells, publishable(cells.flatten()), keep_nulls=True)
    if cells.type != pa.string() or not (suspect := mask(pc.match_substring(cells, "://"))).any():
        return cells
    suspect &= mask(pc.match_substring_regex(cells, MAY_HOLD_SECRETS))
    masked = [
        public_url(text) if SCHEME.match(text) else redact(text) for text in cells.filter(suspect).to_pylist()
    ]
    return pc.replace_with_mask(cells, pa.array(suspect), pa.array(masked, pa.string()))


def find_roles(table: Table, source: TableSource, has_spans: bool) -> Roles:
    """What the config names, and then columns with the usual names. A role whose column is absent is left out."""
    roles = Roles(table)
    for role, reference in references(source).items():
        if found := select(roles.table, reference):
            roles.table, roles.of[role] = found
        elif role in LOCATIONS:
            raise no_such_column(table, reference, role)
    for reference in source.multi_label.column if source.multi_label else ():
        if found := select(roles.table, reference):
            roles.table = found[0]
            roles.multi_label.append(found[1])

    usual = DETAILS | (SPAN if has_spans and not source.precut else {})
    if not (source.path or source.url):
        usual = LOCATIONS | usual
    settled = {role for role in usual if getattr(source, role.replace("youtube_id", "url")) is not None}
    settled |= {"end"} if source.duration else set()
    settled |= {"split"} if isinstance(source.table, dict) else set()
    unused = roles.unused
    for role, positions in Wanted({}, usual).locate(unused).items():
        if role not in settled:
            if len(positions) > 1:
                raise BadInput(f"{table.path}: two columns are named {role!r}. Rename or remove one.")
            roles.of[role] = unused[positions[0]]
    if "label" in roles and is_list(roles.table.columns[roles.of["label"]].type) and not source.multi_label:
        roles.multi_label = [roles.of.pop("label")]
    if "split" not in settled and "split" not in roles:
        if len(likely := [name for name in roles.unused if _holds_splits(table, name)]) > 1:
            raise Unsettled(
                f"{table.path}: {some(likely, 5, ' and ')} each hold splits. Say which", split=likely[0]
            )
        if likely:
            roles.of["split"] = likely[0]
    if source.path and "start" in roles and not source.start and roles.of["start"] in columns_in(source.path):
        raise Unsettled(
            f"{table.path}: the files are named after {roles.of['start']!r}, as clips that were cut already are. "
            "If they are whole videos, name that column as `start`. Otherwise say so",
            precut=True,
        )
    return roles


def _holds_splits(table: Table, name: str) -> bool:
    cells = table.columns[name]
    pattern = rf"(?i)^\s*({'|'.join(SPLIT_NAMES)})?\s*$"
    return (
        cells.type == pa.string()
        and all_match(cells, pattern)
        and len(set(pc.unique(cells).to_pylist()) - {"", None}) > 1
    )
