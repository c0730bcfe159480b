"""Which sources must share a split, and which split they are bound to.

Content that was ever in a training split never enters a held-out one. Sources with the same content or group, and
near-duplicates, form one unit. A held-out unit that becomes tied to trained content moves to training, or is left
out if the user chose its split. A new source that would join two splits is left out.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog import columns
from datafactory.catalog.columns import Column, Mask, Rows, first_equal, numbered, prefixes
from datafactory.catalog.groups import connected
from datafactory.catalog.ledger import Ledger
from datafactory.catalog.pins import Pins, Splits
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import is_stored, names, skip
from datafactory.catalog.splits import deal
from datafactory.errors import ConfigError
from datafactory.formatting import counted, some

NO_LINKS = np.zeros((0, 2), np.intp)
_START_AFRESH = "change `seed` to deal the splits afresh, and evaluate no earlier model on them"


@dataclass(frozen=True)
class Units:
    """Sources in units, some of which are bound to a split."""

    sources: pa.Table
    """Without those that would leak."""
    first: Rows
    """For each source, the first row of its unit."""
    splits: Splits
    """At the first row of each unit, its place in `names`, or -1 while it is free."""
    names: list[str]

    def deal(
        self, stored: Mask, weights: np.ndarray, strata: Column, shares: Mapping[str, float], seed: int
    ) -> Splits:
        """The split of each source's unit, or -1 if none of that unit is `stored`. Only those are weighed."""
        units, leading, lowest, totals = self._summary(np.flatnonzero(stored), weights)
        stratum_names = columns.distinct(strata)
        numbers = numbered(strata, stratum_names)[leading]
        identities = _hex_hashes(self.sources["sha256"], lowest[self.splits[units] < 0])
        splits = np.full(len(stored), -1, np.int16)
        splits[units] = deal(self.splits[units], identities, totals, numbers, stratum_names, shares, seed)
        return splits[self.first]

    def _summary(self, rows: Rows, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """Of the units that have some of these rows: each one's number, first row, row of lowest hash, and weight.

        A unit is known by its lowest hash, so that neither names nor order decide its split.
        """
        rows = rows[np.argsort(self.first[rows], kind="stable")].astype(np.int32)
        starts = np.flatnonzero(np.diff(self.first[rows], prepend=-1))
        content = prefixes(self.sources["sha256"])[rows]
        is_lowest = content == np.repeat(
            np.minimum.reduceat(content, starts), np.diff(starts, append=len(rows))
        )
        lowest = np.maximum.reduceat(np.where(is_lowest, rows, 0), starts)
        return self.first[rows[starts]], rows[starts], lowest, np.add.reduceat(weights[rows], starts)


def find_units(
    sources: pa.Table,
    ledger: Ledger,
    shares: Mapping[str, float],
    links: Rows = NO_LINKS,
    hashes: Column | None = None,
) -> Units:
    """`links` are pairs of rows that are near-duplicates, and `hashes` each source's perceptual hashes."""
    pins = Pins(ledger, shares, columns.distinct(sources["given_split"]))
    stored, trains = is_stored(sources), pins.is_training
    given = np.where(stored, numbered(sources["given_split"], pins.names), -1).astype(np.int16)
    by_content, by_group = pins.by_content(sources["sha256"]), pins.by_group(sources["group"])
    is_held_out = (given >= 0) & ~trains[given]
    refuse_trained(names(sources, np.flatnonzero(is_held_out & trains[by_content])))

    # A new name for known content, in a group that is in another split.
    torn = np.flatnonzero((given < 0) & (by_content >= 0) & (by_group >= 0) & (by_content != by_group))
    torn = torn[pins.by_name(sources["source"].take(torn)) < 0]
    first = _tied(sources, untied=torn)
    leaking = {
        row: f"its content is in '{pins.names[by_content[row]]}' and its group in '{pins.names[by_group[row]]}'"
        for row in torn[stored[torn]].tolist()
    }
    stored[torn] = False
    present = prefixes(sources["sha256"])[stored] if len(ledger.table) else None
    pinned = np.where((by_content < 0) | (trains[by_group] & ~trains[by_content]), by_group, by_content)
    pinned[torn] = -1
    bound = np.where(given >= 0, given, pinned)
    if (
        present is not None
        and hashes
        and len(new := np.flatnonzero(stored & (by_content < 0) & (bound >= 0) & ~trains[bound]))
    ):
        replacing = new[pins.replace_trained(hashes.take(new), present)].tolist()
        leaking |= dict.fromkeys(
            replacing, "it belongs to a held-out split, but looks just like a source that was trained on"
        )
    stored[list(leaking)] = False
    if present is not None and len(new := np.flatnonzero(stored & (given < 0) & (pinned < 0))):
        pinned[new] = pins.by_predecessor(sources["source"].take(new), hashes and hashes.take(new), present)
    splits = _unit_splits(first, pinned, trains)

    tied = np.flatnonzero(is_held_out & stored & trains[splits[first]]).tolist()
    leaking |= dict.fromkeys(tied, "it is listed for a held-out split, but its group has been trained on")
    sources = skip(
        sources, list(leaking), Reason.WOULD_LEAK, [f"{each}, so it would leak" for each in leaking.values()]
    )
    stored[list(leaking)], given[list(leaking)] = False, -1
    chosen = _given_splits(sources, first, given, pins.names)
    splits = np.where(chosen >= 0, chosen, splits)

    units = Units(sources, first, splits, pins.names)
    links = links[stored[links].all(axis=1)]
    if not len(links):
        return units
    own, is_old = np.where(given >= 0, given, pinned), by_content >= 0
    turns = np.select([is_old & trains[own], is_old, (own >= 0) & ~trains[own], own >= 0], [0, 1, 2, 3], 4)
    return _join_near_duplicates(units, links, turns, may_move=is_old, is_given=chosen >= 0, trains=trains)


def place_ids(
    ledger: Ledger,
    weights: Mapping[str, float],
    strata: Mapping[str, str],
    shares: Mapping[str, float],
    seed: int,
    given: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Splits for units that are known by an id and are not files. `given` has the user's choice for all, if any."""
    ids, pins = list(weights), Pins(ledger, shares)
    splits = pins.by_name(pa.array(ids, pa.string()))
    if given is not None:
        trains = Pins(Ledger(), shares, set(given.values()))
        held_out = {
            name for name, training in zip(trains.names, trains.is_training, strict=False) if not training
        }
        trained = zip(ids, pins.is_training[splits], strict=True)
        refuse_trained([each for each, was in trained if was and given[each] in held_out])
        return {each: given[each] for each in ids}
    stratum_names = sorted(set(strata.values()))
    chosen = deal(
        splits,
        (each for each, split in zip(ids, splits, strict=True) if split < 0),
        np.array(list(weights.values()), float),
        numbered(pa.array(map(strata.get, ids), pa.string()), stratum_names),
        stratum_names,
        shares,
        seed,
    )
    return {each: pins.names[split] for each, split in zip(ids, chosen.tolist(), strict=True)}


def refuse_trained(listed: Sequence[str]) -> None:
    if listed:
        raise ConfigError(
            f"An earlier version had the content of {counted(len(listed), 'source')} in its training split, now "
            f"listed for a held-out one: {some(listed)}. Move that back or `exclude` it, or {_START_AFRESH}."
        )


def _hex_hashes(sha256: Column, rows: Rows) -> Iterator[str]:
    sha256 = columns.whole(sha256)
    for start in range(0, len(rows), columns.BATCH_ROWS):
        yield from columns.to_hex(sha256.take(rows[start : start + columns.BATCH_ROWS])).to_pylist()


def _tied(sources: pa.Table, untied: Rows) -> Rows:
    """Units by content and group. A skipped copy ties too, since it tells that its original is in its group."""
    pairs = []
    groups = columns.whole(pc.dictionary_encode(sources["group"])).indices.fill_null(-1).to_numpy() + 1
    for keys in (prefixes(sources["sha256"]), groups):
        keys[untied] = 0
        rows = np.flatnonzero(keys)
        first = rows[first_equal(keys[rows])]
        pairs.append(np.column_stack([each[first != rows] for each in (first, rows)]))
    return connected(len(sources), np.concatenate(pairs))


def _unit_splits(first: Rows, pinned: Splits, trains: Mask) -> Splits:
    """The split of a unit's first pinned source, or of its first trained one."""
    splits = np.full(len(first), -1, np.int16)
    for rows in (np.flatnonzero(pinned >= 0), np.flatnonzero(trains[pinned])):
        rows = rows[first_equal(first[rows]) == np.arange(len(rows))]
        splits[first[rows]] = pinned[rows]
    return splits


def _given_splits(sources: pa.Table, first: Rows, given: Splits, split_names: Sequence[str]) -> Splits:
    """The split that the user chose for each unit that has one."""
    rows = np.flatnonzero(given >= 0)
    leaders = rows[first_equal(first[rows])]
    for at in np.flatnonzero(given[rows] != given[leaders])[:1]:
        one, other = names(sources, [leaders[at], rows[at]])
        raise ConfigError(
            f"{one} is listed for '{split_names[given[leaders[at]]]}' and {other} for "
            f"'{split_names[given[rows[at]]]}', but they share their content or their group, and would leak from "
            "one split to the other. Give them one split."
        )
    chosen = np.full(len(first), -1, np.int16)
    chosen[first[rows]] = given[rows]
    return chosen


def _join_near_duplicates(
    units: Units, links: Rows, turns: np.ndarray, may_move: Mask, is_given: Mask, trains: Mask
) -> Units:
    """Join each source in turn to its neighbours before it, and skip one that would join two splits."""
    neighbours: dict[int, list[int]] = defaultdict(list)
    for one, other in links.tolist():
        neighbours[one].append(other)
        neighbours[other].append(one)
    first, splits = units.first.copy(), units.splits.copy()

    def unit_of(row: int) -> int:
        while first[row] != row:
            first[row] = row = first[first[row]]
        return row

    placed: set[int] = set()
    conflicts: dict[int, tuple[int, dict[int, int]]] = {}
    for row in sorted(neighbours, key=lambda row: (turns[row], row)):
        before = sorted(placed.intersection(neighbours[row]))
        own = unit_of(row)
        held = {split: each for each in reversed(before) if (split := splits[unit_of(each)]) >= 0}
        split = next(iter(held), splits[own])
        agrees = splits[own] in (-1, split) or (trains[split] and may_move[row] and not is_given[own])
        if len(held) > 1 or not agrees:
            conflicts[row] = (splits[own], held)
            continue
        joined = [own, *map(unit_of, before)]
        first[joined], splits[joined], is_given[joined] = min(joined), split, is_given[joined].any()
        placed.add(row)

    reasons, originals = [], []
    for own, held in conflicts.values():
        others = {split: each for split, each in sorted(held.items()) if split != own}
        named = names(units.sources, list(others.values()))
        where = " and of ".join(
            f"{name} in '{units.names[split]}'" for name, split in zip(named, others, strict=True)
        )
        subject = f"it belongs to '{units.names[own]}' but is" if own >= 0 else "it is"
        reasons.append(f"{subject} a near-duplicate of {where}, so it would leak between those splits")
        originals += names(units.sources, [min(held.values())])
    sources = skip(units.sources, list(conflicts), Reason.WOULD_LEAK, reasons, duplicate_of=originals)
    return Units(
        sources, connected(len(first), np.column_stack([first, np.arange(len(first))])), splits, units.names
    )
