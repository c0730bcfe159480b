"""Labels, and ready-made splits, from the folders that sources are in."""

import os
from collections.abc import Sequence

from datafactory.engine.source import Source

_SPLIT_FOLDERS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}


def label_by_folders(sources: Sequence[Source]) -> None:
    """Give each listed file without a label the name of its class folder.

    That is the first folder below the one that was listed, or the listed one if it has no subfolders.
    Folders named like splits (`train/`, `val/`) are splits and not classes, when there are two or more.
    """
    places = {(os.path.dirname(each.location), each.folders) for each in sources if each.location}
    tops = {place: place[0].rsplit(os.sep, len(place[1]))[0] for place in places}
    with_subfolders = {top for (_, folders), top in tops.items() if folders}
    names = {place: (os.path.basename(top), *place[1]) for place, top in tops.items()}
    split_at = {
        place: next((at for at, name in enumerate(parts[:2]) if name.lower() in _SPLIT_FOLDERS), None)
        for place, parts in names.items()
    }
    found = {names[place][at].lower() for place, at in split_at.items() if at is not None}
    all_in_splits = all(at is not None for place, at in split_at.items() if place[1])

    meaning: dict[tuple[str, tuple[str, ...]], tuple[str | None, str | None]] = {}
    for place, parts in names.items():
        at = split_at[place] if all_in_splits else None
        first = at + 1 if at is not None else int(tops[place] in with_subfolders)
        split = parts[at].lower() if at is not None and len(found) > 1 else None
        meaning[place] = (parts[first] if first < len(parts) else None, split)
    for source in sources:
        label, split = meaning.get((os.path.dirname(source.location), source.folders), (None, None))
        source.label, source.given_split = source.label or label, source.given_split or split
