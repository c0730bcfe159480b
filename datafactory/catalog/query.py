"""Selecting rows with a user's SQL condition, on DuckDB."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from datafactory.catalog.columns import Mask, mask
from datafactory.errors import ConfigError

_ISOLATED: dict[str, str | bool | int | float | list[str]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
}


def mentioned(where: str, names: Iterable[str]) -> list[str]:
    """The columns that a condition may use, so that the others need not be read."""
    return [name for name in names if name.replace('"', '""').lower() in where.lower()]


def matching(table: pa.Table, where: str, names: Iterable[str] = ()) -> Mask:
    """Whether each row meets the condition, which can read no file. `names` are the columns to offer in an error."""
    import duckdb

    with duckdb.connect(config=_ISOLATED) as connection:
        connection.execute("SELECT setseed(0)").fetchall()  # So that `random()` is the same on every rank.
        rows = table if table.num_columns else pa.table({"_": np.zeros(len(table), bool)})
        try:
            found = connection.from_arrow(rows).select(duckdb.SQLExpression(where)).to_arrow_table()
        except duckdb.Error as error:
            cause = str(error).partition("\n")[0].partition("Error: ")[2].rstrip("!.")
            raise ConfigError(
                f"where={where!r} cannot be used: {cause}. Put text in 'single quotes'. "
                f"The columns are {', '.join(names or table.column_names)}."
            ) from None
    if found.schema.types != [pa.bool_()] or len(found) != len(table):
        raise ConfigError(
            f"where={where!r} is not true or false for each item. Compare it, as in `frames > 32`."
        )
    return mask(found[0])
