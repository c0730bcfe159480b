"""Apply the settings of one table entry of `sources` to each of its files."""

from collections import defaultdict
from collections.abc import Callable

from datafactory.config.sources import Join, TableSource
from datafactory.errors import BadInput
from datafactory.formatting import counted
from datafactory.ingest.manifests.roles import Roles, find_roles, references
from datafactory.ingest.tables import reshaping
from datafactory.ingest.tables.reshaping import no_such_column, required_column
from datafactory.ingest.tables.table import Table


class Entry:
    """A column that the settings name may be absent from some files, as labels are from a test set, but not all."""

    def __init__(self, source: TableSource) -> None:
        self._source = source
        self._absent: dict[str, BadInput] = {}
        self._present: set[str] = set()
        self._passed_over = 0
        self._unmatched: dict[str, int] = defaultdict(int)

    def _find(self, table: Table, reference: str, setting: str) -> tuple[Table, str] | None:
        if found := reshaping.select(table, reference):
            self._present.add(reference)
        else:
            self._absent.setdefault(reference, no_such_column(table, reference, setting))
        return found

    def require_columns(self) -> None:
        for reference in (each for each in self._absent if each not in self._present):
            raise self._absent[reference]

    def reshape(self, table: Table, second: Callable[[Join], Table]) -> Table:
        source, exploded = self._source, []
        for reference in source.explode.column if source.explode else ():
            if found := self._find(table, reference, "explode"):
                table = found[0]
                exploded.append(found[1])
        if source.explode and exploded:
            table = reshaping.explode(table, exploded, source.explode.separator)
        for setting, change in (("extract", reshaping.extract), ("remove", reshaping.remove)):
            for reference, pattern in getattr(source, setting).items():
                if found := self._find(table, reference, setting):
                    table = change(*found, pattern)
        for join in source.join:
            if found := self._find(table, join.key, "join"):
                table, unmatched = reshaping.join(*found, *required_column(second(join), join.key, "join"))
                self._unmatched[join.table] += unmatched
        for reference, values in source.only.items():
            kept = reshaping.keep_rows(*required_column(table, reference, "only"), values)
            self._passed_over += len(table) - len(kept)
            table = kept
        for reference, replacements in source.replace.items():
            if found := self._find(table, reference, "replace"):
                table = reshaping.replace_values(*found, replacements)
        return table

    def roles(self, table: Table, has_spans: bool) -> Roles:
        roles, source = find_roles(table, self._source, has_spans), self._source
        for role, reference in references(source).items():
            self._find(roles.table, reference, role)
        for reference in source.multi_label.column if source.multi_label else ():
            self._find(roles.table, reference, "multi_label")
        return roles

    def notes(self, name: str) -> list[str]:
        notes = [f"{name}: `only` passes over {counted(self._passed_over, 'row')}."] * bool(self._passed_over)
        return notes + [
            f"{name}: {other} has no match for {counted(count, 'row')}."
            for other, count in self._unmatched.items()
            if count
        ]
