"""Add the rows of manifests to a listing, each with its label, span, split, group and other columns."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml

from datafactory import archives
from datafactory.catalog.columns import Column, equals, mask, update, with_columns
from datafactory.catalog.reasons import Reason
from datafactory.config.sources import Join, LabelNames, TableSource
from datafactory.errors import BadInput, ConfigError
from datafactory.formatting import printable, some
from datafactory.ingest.collector import Collector
from datafactory.ingest.folders import FolderId
from datafactory.ingest.globs import Glob, absolute, has_wildcard
from datafactory.ingest.manifests import bare, labels
from datafactory.ingest.manifests.doubts import refuse_doubts
from datafactory.ingest.manifests.entry import Entry
from datafactory.ingest.manifests.files import Finder, Start, files_under
from datafactory.ingest.manifests.roles import (
    LOCATIONS,
    Roles,
    expected_columns,
    find_roles,
)
from datafactory.ingest.manifests.spans import read_spans
from datafactory.ingest.objects import Lookups
from datafactory.ingest.spelling import address_of
from datafactory.ingest.tables.headers import Unsettled
from datafactory.ingest.tables.reading import read_rows
from datafactory.ingest.tables.reshaping import required_column
from datafactory.ingest.tables.table import Table
from datafactory.media.suffixes import LIST_SUFFIXES, VIDEO_SUFFIXES, split_suffix
from datafactory.storage.bucket.address import is_bucket_url
from datafactory.storage.bucket.path import locate
from datafactory.urls import public_url, scheme_of

_ABSENT = "No such file or directory|no such object"


class Manifests:
    """Reads the tables among `entries` into `found`, with a note on how each was read."""

    def __init__(
        self,
        entries: Sequence[str | TableSource],
        base: str,
        suffixes: frozenset[str],
        found: Collector,
        lookups: Lookups,
        closed: frozenset[FolderId],
    ) -> None:
        self._project, self._suffixes, self._found = Start(base, True), suffixes, found
        self._finder = Finder(found, suffixes, lookups, closed)
        self._has_spans = bool(suffixes & VIDEO_SUFFIXES)
        named = [
            each
            for each in entries
            if isinstance(each, str) and split_suffix(each)[1] in LIST_SUFFIXES - suffixes
        ]
        self._splits = bare.splits_by_name(path for each in named for path in self._paths(each))
        self._second_tables: dict[Join | LabelNames, Table] = {}

    def add_bare(self, path: str, start: Start) -> bool:
        """Read a table that has no settings. Returns False, and does nothing, for a plain list of entries."""
        file, split = locate(path), self._splits.get(path)
        shown = self._found.name(path, start.moves_with_project)
        settings: dict[str, Any] = {"table": {split: shown} if split else shown}
        with _explained(settings):
            is_list = file.suffix.lower() == ".txt" and not bare.is_table(file, start.folder)
            if is_list and not (split and bare.lists_only_files(file)):
                return False
            table, found_settings = bare.read_bare(file)
            settings |= found_settings
            source = TableSource.model_validate(settings | {"table": shown})
            roles = find_roles(table, source, self._has_spans)
            if "split" in roles:
                settings["table"], split = shown, None
            self._require_locations(roles, start)
            refuse_doubts(roles, self._has_spans)
            rows = self._rows(roles, source, start, split, is_bare=True)
            if "path" in roles and _are_absent(rows).all():
                self._offer_template(roles, [roles.of["path"]], start, "none of its files is there")
            self._found.add_table(rows)
        self._found.notes.append(_note([shown], _summary(roles, source, split)))
        return True

    def add(self, source: TableSource) -> None:
        if not self._has_spans and (source.start or source.end or source.duration or source.fps):
            raise ConfigError("sources: pictures have no spans. Remove `start`, `end`, `duration` and `fps`.")
        entry, summaries, missing = Entry(source), defaultdict(list), []
        with _explained(None):
            for split, written in source.files:
                for path in self._existing(written):
                    start = Start(os.path.dirname(path), self._project.is_relative(written))
                    table = entry.reshape(
                        read_rows(locate(path), expected_columns(source), source), self._second
                    )
                    if len(table):
                        roles = entry.roles(table, self._has_spans)
                        self._require_locations(roles, start)
                        rows = self._rows(roles, source, start, split)
                        missing.append(rows["source"][0].as_py() if _are_absent(rows).all() else None)
                        self._found.add_table(_skip_absent(rows) if source.missing == "skip" else rows)
                        summaries[_summary(roles, source, split)].append(
                            self._found.name(path, start.moves_with_project)
                        )
            entry.require_columns()
        name = public_url(source.files[0][1])
        if not missing:
            raise ConfigError(f"sources: `only` leaves no row of {name}.")
        if all(missing) and source.missing == "fail":
            raise ConfigError(
                f"sources: none of the files of {name} is there, such as {missing[0]}. Correct `path`, or connect "
                "their drive. A template starts at the config file, and a plain column at its table."
            )
        self._found.notes += [
            *(_note(files, summary) for summary, files in summaries.items()),
            *entry.notes(name),
        ]

    def _paths(self, written: str) -> list[str]:
        """The file, or the matches of a glob."""
        path = address_of(written, self._project.folder) or absolute(written, self._project.folder)
        if not has_wildcard(written) or (not is_bucket_url(path) and archives.exists(path)):
            return [path]
        glob = Glob(written, self._project.folder)
        depth = None if "**" in written else path[len(glob.folder) + 1 :].count("/")
        return [f"{glob.folder}/{file}" for file in files_under(glob.folder, depth) if glob.matches(file)]

    def _existing(self, written: str) -> list[str]:
        if scheme_of(written) and not is_bucket_url(written):
            raise ConfigError(
                f"sources: the table {public_url(written)} is not on a disk. Download it first."
            )
        paths = self._paths(written)
        if not paths or not (locate(paths[0]).is_file() or archives.is_file(paths[0])):
            where = printable(absolute(written, self._project.folder))
            raise ConfigError(f"sources: there is no table {where}. Correct the path, or connect its drive.")
        return paths

    def _second(self, other: Join | LabelNames) -> Table:
        if other not in self._second_tables:
            path, *more = self._existing(other.table)
            if more:
                raise ConfigError(f"sources: {other.table} matches {len(more) + 1} tables. Name one.")
            names = [other.key, other.name] if isinstance(other, LabelNames) else [other.key]
            self._second_tables[other] = read_rows(locate(path), dict.fromkeys(names, ()), other)
        return self._second_tables[other]

    def _require_locations(self, roles: Roles, start: Start) -> None:
        if not any(role in roles for role in LOCATIONS):
            doubt = "there is no `path` or `url` column"
            if column := bare.location_column(roles.table):
                raise Unsettled(f"{roles.table.path}: {doubt}. Say which it is", path=column)
            bare.refuse_nested_locations(roles.table)
            self._offer_template(roles, roles.table.others, start, doubt)
            example = f"videos/{{{roles.table.others[0]}}}.*" if roles.table.others else "videos/{id}.*"
            raise Unsettled(
                f"{roles.table.path}: {doubt}. If it has no header line, give `header`. Say where its files are",
                path=example,
            )

    def _offer_template(self, roles: Roles, columns: list[str], start: Start, doubt: str) -> None:
        """Raise `Unsettled` if the first row's file can be found near the table."""
        for folder in dict.fromkeys([start.folder, self._project.folder]):
            if found := bare.where_files_are(roles.table, columns, folder, self._suffixes):
                shown = self._found.name(os.path.join(found[0], "_"), start.moves_with_project)[:-1]
                template = shown.replace("{", "{{").replace("}", "}}") + found[1]
                raise Unsettled(f"{roles.table.path}: {doubt}. Say where the files are", path=template)

    def _rows(
        self, roles: Roles, source: TableSource, start: Start, split: str | None, is_bare: bool = False
    ) -> pa.Table:
        """A listing's rows for the table's."""
        table, names = roles.table, None
        if source.label_names:
            second, key = required_column(
                self._second(source.label_names), source.label_names.key, "label_names"
            )
            second, name = required_column(second, source.label_names.name, "label_names")
            names = labels.names_by_key(second, key, name)
        details: dict[str, Column] = {}
        if "label" in roles:
            details["label"] = labels.labels(roles, None if roles.multi_label else names)
        if "group" in roles:
            details["group"] = labels.groups(roles)
        if split or "split" in roles:
            details["given_split"] = pa.repeat(split, len(table)) if split else labels.splits(roles)
        starts, ends = read_spans(roles, source)
        lengths = ends - np.nan_to_num(starts)
        if is_bare and "end" in roles:
            problem = "is not after the start. Correct it, or leave it empty for the whole rest"
            table.refuse(roles.of["end"], lengths <= 0, problem)
        details |= {
            "start_seconds": pa.array(starts, from_pandas=True),
            "end_seconds": pa.array(ends, from_pandas=True),
        }
        if roles.multi_label:
            details["labels"] = labels.multi_labels(roles, source, names)
        rows = with_columns(self._located(roles, start), **details)
        for name, cells in roles.kept().items():
            rows = rows.append_column(name, cells)
        is_stored = equals(rows["status"], "stored") if (lengths <= 0).any() else False
        rows = _leave_out(
            rows, is_stored & (lengths == 0), "skipped", Reason.ZERO_LENGTH, "its span has no length"
        )
        status = "skipped" if source.missing == "skip" else "failed"
        return _leave_out(
            rows, is_stored & (lengths < 0), status, Reason.BAD_ANNOTATION, "its span ends before it starts"
        )

    def _located(self, roles: Roles, start: Start) -> pa.Table:
        template = roles.of.get("path", "")
        if template in roles.table.others or "{" not in template:
            return self._finder.rows(roles.table, roles.locations(), start)
        return self._finder.rows(roles.table, roles.locations(), self._project, template)


@contextmanager
def _explained(settings: Mapping[str, Any] | None) -> Iterator[None]:
    """Stop the build for a bad table. A doubt ends with lines of config: a whole entry, if `settings` begin one."""
    try:
        yield
    except Unsettled as error:
        entry = {**(settings or {}), **error.settings}
        lines = [
            yaml.safe_dump(
                {key: value}, default_flow_style=True, allow_unicode=True, sort_keys=False, width=10**6
            ).strip()[1:-1]
            for key, value in entry.items()
        ]
        lead = "\n  sources:\n    - " if settings else "\n      "
        where = "" if settings else ", in its entry of `sources`"
        raise ConfigError(f"{error.doubt}{where}:{lead}" + "\n      ".join(lines)) from None
    except BadInput as error:
        raise ConfigError(str(error)) from None


def _are_absent(rows: pa.Table) -> np.ndarray:
    return equals(rows["status"], "failed") & mask(pc.match_substring_regex(rows["reason"], _ABSENT))


def _skip_absent(rows: pa.Table) -> pa.Table:
    return _leave_out(rows, _are_absent(rows), "skipped", Reason.MISSING_FILE, "not there")


def _leave_out(rows: pa.Table, which: np.ndarray, status: str, code: Reason, reason: str) -> pa.Table:
    cleared = {"path": None} if status == "skipped" else {}
    return update(
        rows, np.flatnonzero(which), status=status, reason_code=code.value, reason=reason, **cleared
    )


def _summary(roles: Roles, source: TableSource, split: str | None) -> str:
    """Which columns are used as what."""
    used = [role if name == role else f"{role} = {public_url(name)}" for role, name in roles.of.items()]
    used += [f"multi_label = {some(roles.multi_label)}"] * bool(roles.multi_label)
    used += [f"the split {split}"] * bool(split) + ["whole clips"] * source.precut
    parts = [f"uses {', '.join(used)}"]
    if "label" not in roles and not roles.multi_label:
        parts.append("no column is the label")
    if roles.unused:
        parts.append(f"keeps {some(roles.unused, 12)}")
    return "; ".join(parts)


def _note(files: list[str], summary: str) -> str:
    return f"{some(files)}: {summary}."
