"""Running the user's own extractor, and checking what it gives."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from datafactory.engine.functions import UserFunction
from datafactory.errors import BadInput
from datafactory.kinds.sequences.extraction.clip import Clip
from datafactory.kinds.sequences.extraction.rows import Rows


def custom_rows(clip: Clip, function: UserFunction, options: Mapping[str, Any]) -> Rows:
    """The function returns or yields `(start_seconds, end_seconds, value)`, with numbers or text as the value."""
    spans, values = [], list[np.ndarray]()
    try:
        for row in function(clip, **options):
            if not isinstance(row, tuple | list) or len(row) != 3:
                raise BadInput(
                    f"{function.reference} must give (start, end, value) for each row, not {row!r:.80}"
                )
            spans.append((float(row[0]), float(row[1])))
            values.append(_value(function, row[2], values))
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(f"{function.reference} raised {type(error).__name__}: {error}") from error
    return Rows.of(np.reshape(spans, (-1, 2)), np.stack(values) if values else np.zeros((0, 0), np.float32))


def _value(function: UserFunction, given: Any, earlier: list[np.ndarray]) -> np.ndarray:
    value = np.array(given.encode() if isinstance(given, str) else given, ndmin=1)
    where = f"{function.reference}, row {len(earlier)}"
    if value.dtype.kind not in "fiubS" or not value.size:
        raise BadInput(f"{where}: the value must be numbers or one text, not {given!r:.80}")
    if earlier and (value.shape, value.dtype.kind == "S") != (earlier[0].shape, earlier[0].dtype.kind == "S"):
        raise BadInput(
            f"{where}: the value is {value.dtype} {value.shape}, after {earlier[0].dtype} {earlier[0].shape}"
        )
    return value
