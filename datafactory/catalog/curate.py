"""From decoded episodes or samples to those of each split: filtering, near-duplicates, classes and dealing."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog import columns
from datafactory.catalog.annotations import LABELS, class_names, label_pairs
from datafactory.catalog.classes import FixedClasses
from datafactory.catalog.columns import Column, Mask, Rows, distinct, mask, numbered, take
from datafactory.catalog.filters import account_for, filter_items
from datafactory.catalog.groups import connected
from datafactory.catalog.ledger import SCHEMA, Ledger, not_covered
from datafactory.catalog.pins import follow_into_training
from datafactory.catalog.placement import NO_LINKS, find_units
from datafactory.catalog.reasons import Reason
from datafactory.catalog.sources import conform, is_stored, names, skip
from datafactory.catalog.splits import is_training
from datafactory.config.curation import CuratedConfig

_OUR_CHOICE = pa.array(
    [Reason.FILTERED, Reason.NEAR_DUPLICATE, Reason.IDENTICAL, Reason.WOULD_LEAK], pa.string()
)


class _Labelled(NamedTuple):
    """Class numbers, the source that has each, and whether what has it there passed the filter."""

    numbers: np.ndarray
    owners: Rows
    passed: Mask


@dataclass(frozen=True)
class Curated:
    sources: pa.Table
    """Each has its split, or the reason why it is left out."""
    stored: pa.Table
    """The items to store, split by split and then in order: `item_row`, and `label`, the class number or -1."""
    splits: dict[str, int]
    """How many rows of `stored` each split has, also the empty ones that were asked for."""
    filtered: pa.Table
    unlabelled: int
    """How many of the stored items have no class."""
    emptied_classes: list[str]
    """Those that have nothing in training because of what we dropped."""
    classes: list[str]
    pins: pa.Table
    """A row of the ledger for each source, with no split if it is not pinned."""
    departed: pa.Table
    """The rows of the earlier ledger that still count."""

    def ledger(self) -> Ledger:
        """Stored sources come first. This copies most of the catalog, so let go of the earlier ledger before."""
        rows = [
            mask(pc.and_(self.pins["split"].is_valid(), each))
            for each in (self.sources["split"].is_valid(), self.sources["split"].is_null())
        ]
        merged = [
            pa.concat_arrays([*(columns.whole(new.filter(each)) for each in rows), *old.chunks])
            for new, old in zip(self.pins.columns, self.departed.columns, strict=True)
        ]
        return Ledger(pa.table(merged, schema=self.pins.schema), self.classes)


def curate(
    sources: pa.Table,
    items: pa.Table,
    config: CuratedConfig,
    ledger: Ledger,
    links: Rows = NO_LINKS,
    hashes: Column | None = None,
    noun: str = "items",
    fixed: FixedClasses | None = None,
) -> Curated:
    """Decide what is stored and where.

    `items` has `source_row` and the signals. It has `frames` if that is an item's weight, and `class_name` if an
    item's class is not its source's label. A link `(a, b)` says that most of source `a` is also in `b`.
    """
    left_out = None
    while True:
        curated = _curate_once(sources, items, config, ledger, links, hashes, noun, fixed)
        # What would have leaked may no longer, now that others have moved. The next build must find the same.
        before, left_out = (
            left_out,
            np.flatnonzero(columns.equals(curated.sources["reason_code"], Reason.WOULD_LEAK)),
        )
        if not len(left_out) or (before is not None and len(left_out) >= len(before)):
            return curated
        ledger = curated.ledger()


def _curate_once(
    sources: pa.Table,
    items: pa.Table,
    config: CuratedConfig,
    ledger: Ledger,
    links: Rows,
    hashes: Column | None,
    noun: str,
    fixed: FixedClasses | None,
) -> Curated:
    owners = items["source_row"].to_numpy()
    filtered = filter_items(config.filter, items)
    sources = account_for(filtered, items, sources, noun)
    passed = np.ones(len(items), bool)
    passed[filtered["item_row"].to_numpy()] = False
    frames = items["frames"].to_numpy() if "frames" in items.column_names else None
    weights = np.bincount(owners[passed], None if frames is None else frames[passed], len(sources))

    searches = config.duplicates != "ignore"
    units = find_units(sources, ledger, config.splits, links, hashes if searches else None)
    # A file that only describes others, such as a VOC file, has no items and is in no split.
    sources, placed = units.sources, is_stored(units.sources) & (weights > 0)
    links = links[placed[links].all(axis=1)]
    if config.duplicates == "drop":
        sources = _drop_copies(sources, links, np.zeros_like(weights) if frames is None else weights)
    is_kept = placed & is_stored(sources)
    sources = _name_originals(sources, links[is_kept[links].all(axis=1)])

    own_classes = "class_name" in items.column_names
    classes = ledger.number(
        [*class_names(sources), *(distinct(items["class_name"]) if own_classes else ())], fixed
    )
    numbers = (
        numbered(items["class_name"], classes) if own_classes else numbered(sources["label"], classes)[owners]
    )
    kept = np.flatnonzero(passed & is_kept[owners])
    every = _every_class(sources, classes, numbers, owners, passed)
    strata = sources["label"]
    if own_classes or LABELS in sources.column_names:
        strata = _rarest(classes, every, is_kept)
    splits = units.deal(is_kept, weights, strata, config.splits, config.seed)
    split_names = pa.array(units.names, pa.string())
    sources = columns.with_columns(sources, split=take(split_names, np.where(is_kept, splits, -1)))

    given = distinct(sources["given_split"])
    is_dealt = not given or (is_kept & mask(sources["given_split"].is_null())).any()
    asked = list(dict.fromkeys([*(config.splits if is_dealt else ()), *sorted(given)]))
    order = numbered(split_names, asked)[splits[owners[kept]]]
    kept = kept[np.argsort(order, kind="stable")]
    counts = dict(zip(asked, np.bincount(order, minlength=len(asked)).tolist(), strict=True))

    trains = np.array([*(is_training(name, config.splits) for name in units.names), False])[splits] & is_kept
    emptied = _emptied(sources, config, classes, every, trains)
    stored = pa.table({"item_row": kept, "label": numbers[kept]})
    has_labels = np.bincount(label_pairs(sources)[0], minlength=len(sources)) > 0
    unlabelled = int(np.count_nonzero((numbers[kept] < 0) & ~has_labels[owners[kept]]))
    del units, weights, numbers, order, every

    # A dropped copy is pinned too, so that it takes its original's split if that one goes.
    pinned = (
        sources["split"]
        if np.array_equal(placed, is_kept)
        else take(split_names, np.where(placed, splits, -1))
    )
    pins = columns.with_columns(
        sources, split=pinned, **({} if hashes is None else {"perceptual_hashes": hashes})
    )
    pins = conform(pins, SCHEMA)
    departed = not_covered(ledger.table, pins, np.flatnonzero(placed))
    if searches:
        departed = follow_into_training(departed, ledger, pins, np.flatnonzero(trains), config.splits)
    return Curated(sources, stored, counts, filtered, unlabelled, emptied, classes, pins, departed)


def _drop_copies(sources: pa.Table, links: Rows, lengths: np.ndarray) -> pa.Table:
    """Keep the longest or else largest sources, and skip all that they hold most of, directly or through others."""
    held: dict[int, list[int]] = defaultdict(list)
    for row, holder in links.tolist():
        held[holder].append(row)
    linked = np.unique(links)
    named = dict(zip(linked.tolist(), names(sources, linked), strict=True))
    sizes, kept, originals = sources["bytes"].to_numpy(), set(), dict[int, str]()
    for original in sorted(named, key=lambda row: (-lengths[row], -sizes[row], named[row])):
        kept.add(original)
        waiting = [] if original in originals else list(held[original])
        while waiting:
            if (copy := waiting.pop()) not in originals and copy not in kept:
                originals[copy] = named[original]
                waiting += held[copy]
    reasons = [f"a near-duplicate of {name}" for name in originals.values()]
    return skip(
        sources, list(originals), Reason.NEAR_DUPLICATE, reasons, duplicate_of=list(originals.values())
    )


def _name_originals(sources: pa.Table, links: Rows) -> pa.Table:
    """Point each near-duplicate at the first of those that it is linked with."""
    first = connected(len(sources), links)
    copies = np.flatnonzero(first != np.arange(len(sources)))
    return columns.update(sources, copies, duplicate_of=sources["source"].take(first[copies]))


def _every_class(
    sources: pa.Table, classes: list[str], numbers: np.ndarray, owners: Rows, passed: Mask
) -> _Labelled:
    """The class of each item, and then those in its source's `labels`."""
    rows, labels = label_pairs(sources)
    if not len(rows):
        return _Labelled(numbers, owners, passed)
    # A source that gave no items, and that we did not drop, has emptied no class.
    counts = (np.bincount(owners, minlength=len(sources)) > 0) | mask(
        pc.is_in(sources["reason_code"], _OUR_CHOICE)
    )
    rows, labels = rows[counts[rows]], labels.filter(counts[rows])
    more = (numbered(labels, classes), rows, np.bincount(owners[passed], minlength=len(sources))[rows] > 0)
    return _Labelled._make(map(np.concatenate, zip((numbers, owners, passed), more, strict=True)))


def _rarest(classes: list[str], every: _Labelled, is_kept: Mask) -> pa.Array:
    """A source that has several classes is dealt with the rarest of them."""
    counted = every.passed & is_kept[every.owners] & (every.numbers >= 0)
    numbers, owners = every.numbers[counted], every.owners[counted]
    totals = np.bincount(numbers, minlength=len(classes))
    by_rarity = np.array(sorted(range(len(classes)), key=lambda at: (totals[at], classes[at])), np.intp)
    rarest = np.full(len(is_kept), len(classes))
    np.minimum.at(rarest, owners, np.argsort(by_rarity)[numbers])
    return take(pa.array(classes, pa.string()), np.append(by_rarity, -1)[rarest])


def _emptied(
    sources: pa.Table, config: CuratedConfig, classes: list[str], every: _Labelled, trains: Mask
) -> list[str]:
    numbers, owners, passed = every
    held_out = [name for name in distinct(sources["given_split"]) if not is_training(name, config.splits)]
    may_train = numbered(sources["given_split"], held_out) < 0
    dropped = may_train & ~is_stored(sources) & mask(pc.is_in(sources["reason_code"], _OUR_CHOICE))
    lost = np.union1d(
        numbers[dropped[owners] | (may_train[owners] & ~passed)],
        numbered(sources["label"].filter(dropped), classes),
    )
    in_training = np.bincount(numbers[passed & trains[owners]] + 1, minlength=len(classes) + 1)
    return [classes[number] for number in lost.tolist() if number >= 0 and not in_training[number + 1]]
