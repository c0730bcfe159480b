"""Looking up, in the ledger, the split that each source is bound to."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from datafactory.catalog import lookalikes
from datafactory.catalog.columns import (
    Column,
    Mask,
    Rows,
    distinct,
    find_keys,
    find_values,
    mask,
    numbered,
    prefixes,
    update,
)
from datafactory.catalog.ledger import Ledger
from datafactory.catalog.splits import by_share, is_training, training_split

Splits = NDArray[np.int16]
"""Places in `Pins.names`, or -1 for none."""

_CLEARLY_NEARER_BITS = 4
_SAME_PICTURE_BITS = 6
_SUFFIX = r"\.[[:alnum:]]{2,5}$"


class Pins:
    """Where rows of the ledger disagree, a training split wins."""

    def __init__(self, ledger: Ledger, shares: Mapping[str, float], given: Iterable[str] = ()) -> None:
        self._table = ledger.table
        self.names = list(dict.fromkeys([*by_share(shares), *sorted(given)]))
        """The splits that are dealt, in the order of `deal`, then those that only the user gives."""
        self.is_training = np.array([*(is_training(name, shares) for name in self.names), False])
        """For each of `names`, and last for -1."""
        # A split that is no longer asked for binds nothing, unless it was trained on.
        stored = distinct(self._table["split"])
        standing_for = [
            self.names.index(name if name in shares else training_split(shares))
            if name in shares or is_training(name, shares)
            else -1
            for name in stored
        ]
        self._splits = np.array([*standing_for, -1], np.int16)[
            np.append(numbered(self._table["split"], stored), -1)
        ]
        self.trained = self.is_training[self._splits[:-1]]
        """For each row of the ledger."""

    def by_content(self, sha256: Column) -> Splits:
        order = self._trained_first("sha256")
        return self._of(order, find_keys(prefixes(sha256), prefixes(self._table["sha256"])[order]))

    def by_group(self, groups: Column) -> Splits:
        order = self._trained_first("group")
        return self._of(order, find_values(groups, self._table["group"].take(order)))

    def by_name(self, names: Column) -> Splits:
        """The split of the latest source with each name."""
        return self._splits[find_values(names, self._table["source"])]

    def by_predecessor(self, names: Column, hashes: Column | None, present: NDArray[np.uint64]) -> Splits:
        """For sources with new content, the split of the source that each is an edit or a new encoding of.

        That is the departed source which it clearly looks like. Failing that, it is the one that had its name,
        with any suffix. When it looks like both a trained and a held-out one, it counts as trained.
        `present` has the `prefixes` of the content that is still in the dataset.
        """
        splits = self.by_name(names)
        departed = self._departed(present)
        if not len(departed):
            return splits
        stems = (
            pc.replace_substring_regex(each, _SUFFIX, "")
            for each in (names, self._table["source"].take(departed))
        )
        splits = np.where(splits < 0, self._of(departed, find_values(*stems)), splits)
        if hashes is None:
            return splits
        (to_trained, trained), (to_held, held) = (
            self.nearest(hashes, departed[self.trained[departed] == side]) for side in (True, False)
        )
        alike = np.minimum(to_trained, to_held) <= lookalikes.ALIKE_BITS
        is_held = to_held + _CLEARLY_NEARER_BITS < to_trained
        is_trained = (to_trained + _CLEARLY_NEARER_BITS < to_held) | ((splits < 0) & (trained >= 0))
        return np.select([alike & is_held, alike & is_trained], [held, trained], splits)

    def replace_trained(self, hashes: Column, present: NDArray[np.uint64]) -> Mask:
        """Which sources with new content look just like a departed trained source, and clearly like no other.

        Pictures from one fixed camera look like many, which tells nothing.
        """
        departed = self._departed(present)
        trained = departed[self.trained[departed]]
        others = np.setdiff1d(np.arange(len(self._table)), trained, assume_unique=True)
        return self.clearly_like(hashes, self.nearest(hashes, trained)[0], others)

    def clearly_like(self, hashes: Column, distances: lookalikes.Distances, others: Rows) -> Mask:
        """Which of these `distances` to some source are small, and clearly less than those to the rows `others`."""
        found = distances <= _SAME_PICTURE_BITS
        if found.any():
            found[found] = (
                distances[found] + _CLEARLY_NEARER_BITS < self.nearest(hashes.filter(found), others)[0]
            )
        return found

    def _of(self, rows: Rows, found: Rows) -> Splits:
        """The splits at these places in `rows`, and none for -1."""
        return np.append(self._splits[rows], np.int16(-1))[found]

    def _trained_first(self, column: str) -> Rows:
        valid = mask(self._table[column].is_valid())
        return np.concatenate([np.flatnonzero(valid & side) for side in (self.trained, ~self.trained)])

    def _departed(self, present: NDArray[np.uint64]) -> Rows:
        return np.flatnonzero(find_keys(prefixes(self._table["sha256"]), present) < 0)

    def nearest(self, hashes: Column, rows: Rows) -> tuple[lookalikes.Distances, Splits]:
        """The distance of each source to these rows of the ledger, and the split of the nearest."""
        distances, found = lookalikes.nearest(hashes, self._table["perceptual_hashes"].take(pa.array(rows)))
        return distances, self._of(rows, found)


def follow_into_training(
    departed: pa.Table, before: Ledger, trained: pa.Table, rows: Rows, shares: Mapping[str, float]
) -> pa.Table:
    """Pin departed held-out sources to training if a source that looks just like them has now entered it.

    `departed` are rows of the ledger `before`. The `rows` of `trained` are the sources that are in training now.
    """
    held = np.flatnonzero(~Pins(Ledger(departed), shares).trained)
    if not len(held):
        return departed
    pins, hashes = Pins(before, shares), departed["perceptual_hashes"].take(held)
    new = rows[~pins.is_training[pins.by_content(trained["sha256"])[rows]]]
    distances = lookalikes.nearest(hashes, trained["perceptual_hashes"].take(new))[0]
    moving = held[pins.clearly_like(hashes, distances, np.flatnonzero(pins.trained))]
    return update(departed, moving, split=training_split(shares), group=None)
