"""`--locked`: listing each way in which a build differs from what the lock file pins."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog import columns
from datafactory.catalog.annotations import PREFIX, annotation_names
from datafactory.catalog.columns import mask, same_values
from datafactory.catalog.lock_file import Entry, LockFile, pinned_sources
from datafactory.config import DatasetConfig, Project
from datafactory.errors import ConfigError, DataFactoryError
from datafactory.formatting import some
from datafactory.urls import public_url

_MOST_LISTED = 1000
_PLACE = ["source", "start_seconds", "end_seconds"]
_COMPARED = [*_PLACE, "sha256", "label", "group", "split", "annotations"]


def require_same(
    project: Project,
    name: str,
    sources: pa.Table,
    code: Mapping[str, str] | None = None,
    rows: str | None = None,
    classes: Sequence[str] | None = None,
) -> None:
    """Raise an error that lists the differences.

    Give `code` and `rows`, as in `Entry`, once the splits are dealt. Until then only given splits are compared.
    `classes` are those that the config fixes.
    """
    with LockFile(project) as lock:
        entry = pinned_entry(lock, name)
        differences = list(_setting_differences(entry, project.datasets[name]))
        if not differences and classes is not None and list(classes) != entry.classes:
            differences.append(
                f"classes: {some(entry.classes, 10)} are pinned, their file has {some(classes, 10)}"
            )
        differences += [
            *_column_differences(entry, sources),
            *islice(_source_differences(lock, name, sources, is_dealt=rows is not None), _MOST_LISTED + 1),
        ]
    if code is not None and entry.code is not None:
        differences += [f"edited: {each}" for each in code if entry.code.get(each, code[each]) != code[each]]
    if not differences and rows and entry.rows not in (None, rows):
        differences.append("rows: the sources now give other items, as another release of a decoder can")
    if len(differences) > _MOST_LISTED:
        differences[_MOST_LISTED:] = ["and more"]
    if differences:
        raise DataFactoryError(
            f"{name} differs from {lock.path.name}:\n  " + "\n  ".join(differences) + "\n"
            "Restore these, or build without --locked to pin what is there now."
        )


def pinned_entry(lock: LockFile, name: str) -> Entry:
    if name not in lock.entries:
        raise ConfigError(f"{lock.path} does not pin '{name}'. Build it once without --locked.")
    return lock.entries[name]


def public_settings(config: DatasetConfig, defaults: bool = True) -> dict[str, Any]:
    """The settings that decide the result, without the secrets that URLs may hold."""
    return _redacted(config.settings(defaults))


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_redacted(each) for each in value]
    return public_url(value) if isinstance(value, str) and "://" in value else value


def changed_settings(earlier: Mapping[str, Any], config: DatasetConfig) -> Iterator[tuple[str, Any, Any]]:
    """The dotted name, the earlier value and the config's value of each setting that differs from a receipt's."""

    def changes(prefix: str, before: Any, now: Any, chosen: Any) -> Iterator[tuple[str, Any, Any]]:
        for key in {**before, **now}:
            old, new = before.get(key), now.get(key)
            if key == "splits" and not prefix:
                yield from [(key, old, new)] * (list(old.items()) != list(new.items()))
            elif isinstance(old, dict) and isinstance(new, dict):
                yield from changes(f"{prefix}{key}.", old, new, chosen.get(key) or {})
            elif old != new and (key in before or key in chosen):  # A later release may add a setting.
                yield f"{prefix}{key}", old, new

    return changes("", earlier, public_settings(config), public_settings(config, defaults=False))


def _setting_differences(entry: Entry, config: DatasetConfig) -> Iterator[str]:
    """A setting that a later release added is pinned at its default."""
    chosen = public_settings(config, defaults=False)
    for key, value in public_settings(config).items():
        if key not in entry.settings:
            yield from [f"setting {key}: its default is pinned, the config has {value}"] * (key in chosen)
        elif not _is_same_setting(entry.settings[key], value, chosen.get(key)):
            yield f"setting {key}: {entry.settings[key]} is pinned, the config has {value}"
        elif key == "splits" and list(entry.settings[key]) != list(value):
            yield f"setting {key}: the order {', '.join(entry.settings[key])} is pinned"


def _is_same_setting(pinned: Any, value: Any, chosen: Any) -> bool:
    if not (isinstance(pinned, dict) and isinstance(value, dict) and pinned.keys() <= value.keys()):
        return pinned == value
    chosen = chosen or {}
    return all(
        _is_same_setting(pinned[key], value[key], chosen.get(key)) if key in pinned else key not in chosen
        for key in value
    )


def _column_differences(entry: Entry, sources: pa.Table) -> Iterator[str]:
    if entry.rows is not None:  # Release 0.2.0 passed over the other columns of a manifest.
        found, pinned = annotation_names(sources.column_names), entry.annotations
        for change, names, others in (("new", found, pinned), ("vanished", pinned, found)):
            yield from (
                f"{change} column: {each.removeprefix(PREFIX)}" for each in names if each not in others
            )


def _source_differences(lock: LockFile, name: str, sources: pa.Table, is_dealt: bool) -> Iterator[str]:
    # Where the columns themselves differ, so would the annotations of every row.
    given = annotation_names(sources.column_names)
    given = given if set(given) == set(lock.entries[name].annotations) else []
    sources = pa.concat_tables(
        pinned_sources(sources.select([*_COMPARED[:-1], "given_split", "reason", *given]))
    )
    if not is_dealt:
        sources = columns.with_columns(sources, split=sources["given_split"])
    if not any(_differs_in_place(lock.sources(name), sources, is_dealt)):
        return
    pinned = pa.concat_tables(
        [sources.select(_COMPARED)[:0], *(each.select(_COMPARED) for each in lock.sources(name))]
    )
    if lock.entries[name].rows is None and len(pinned) == len(sources):
        # Release 0.2.0 named files outside the config's folder by their absolute path, and some URLs otherwise.
        renamed = mask(pc.match_substring_regex(pinned["source"], r"^/|://")) & same_values(
            pinned["sha256"], sources["sha256"]
        )
        pinned = columns.with_columns(pinned, source=pc.if_else(renamed, sources["source"], pinned["source"]))
    matches = columns.find_keys(_row_keys(pinned), _row_keys(sources))
    found = sources.combine_chunks().take(pa.array(matches, mask=matches < 0))
    for row in np.flatnonzero(_differing(pinned, found, is_dealt)):
        yield _difference(*(each.slice(row, 1).to_pylist()[0] for each in (pinned, found)))
    for row in np.setdiff1d(np.arange(len(sources)), matches):
        yield f"new: {sources['source'][row]}"
    matches = matches[matches >= 0]
    for at in np.flatnonzero(np.diff(matches) < 0):
        yield f"reordered: {sources['source'][matches[at + 1]]} is pinned after {sources['source'][matches[at]]}"


def _differs_in_place(pinned: Iterable[pa.Table], sources: pa.Table, is_dealt: bool) -> Iterator[bool]:
    """Batch by batch, which takes little memory while all is the same."""
    done = 0
    for batch in pinned:
        found = sources.slice(done, len(batch))
        done += len(batch)
        yield len(found) != len(batch) or bool(_differing(batch, found, is_dealt).any())
    yield done != len(sources)


def _differing(pinned: pa.Table, found: pa.Table, is_dealt: bool) -> columns.Mask:
    same = {name: same_values(pinned[name], found[name]) for name in _COMPARED}
    same["annotations"] |= mask(found["annotations"].is_null())
    if not is_dealt:
        same["split"] |= mask(pinned["split"].is_null()) | mask(found["split"].is_null())
    return ~np.logical_and.reduce(list(same.values()))


def _difference(pinned: dict[str, Any], found: dict[str, Any]) -> str:
    name = pinned["source"]
    if found["source"] is None:
        return f"vanished: {name}"
    if found["sha256"] != pinned["sha256"]:
        return f"changed: {name}"
    if (found["label"], found["group"]) != (pinned["label"], pinned["group"]):
        return f"relabelled: {name}"
    if found["annotations"] not in (None, pinned["annotations"]):
        return f"annotations changed: {name}"
    before = f"in '{pinned['split']}'" if pinned["split"] else "as left out"
    now = f"in '{found['split']}'" if found["split"] else f"left out: {found['reason']}"
    return f"moved: {name} is pinned {before}, and would be {now}"


def _row_keys(table: pa.Table) -> np.ndarray:
    """Equal for rows with the same name and span. A manifest may repeat those, so each repeat has its own."""
    batches = table.select(_PLACE).to_batches(columns.BATCH_ROWS)
    places = (place for batch in batches for place in zip(*batch.to_pydict().values(), strict=True))
    keys = np.fromiter(map(hash, places), np.int64, len(table))
    order = np.argsort(keys, kind="stable")
    keys[order] += np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return keys
