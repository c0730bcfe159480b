"""The official splits that come with annotations: VOC's `ImageSets`, Darknet's lists and a YOLO `data.yaml`."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from datafactory.catalog.splits import is_training
from datafactory.errors import ConfigError
from datafactory.formatting import counted, some
from datafactory.kinds.images.boxes.files import split_of_list
from datafactory.kinds.images.boxes.matching import File, Finder, Folders, Mention, parts
from datafactory.kinds.images.boxes.yolo import Metadata


class Official(NamedTuple):
    members: dict[str, set[int]]
    """Each split's images, as rows of `sources`."""
    origins: list[str]
    """The files that say so."""
    notes: list[str]

    @property
    def origin(self) -> str:
        """Their folder, if they are several in one."""
        folders = set(map(posixpath.dirname, self.origins))
        return folders.pop() if len(self.origins) > len(folders) == 1 and any(folders) else some(self.origins)


def from_lists(lists: Mapping[str, list[str]], finder: Finder) -> Official:
    """From lists that are named after their splits. What is only in `trainval.txt` is for training."""
    official = Official(defaultdict(set), [], [])
    for name, lines in lists.items():
        if split := split_of_list(name):
            official.members[split] |= _listed(name, lines, split, finder, official.notes)
            official.origins.append(name)
    both = official.members.pop("trainval", set())
    if rest := both.difference(*(rows for split, rows in official.members.items() if split != "test")):
        official.members["train"] |= rest
    return official


def from_yaml(
    metadata: Sequence[Metadata], lists: Mapping[str, list[str]], images: Sequence[File], finder: Finder
) -> Official:
    """The paths in a `data.yaml` are often those of another machine, so only their last folders count."""
    by_folder = defaultdict(set)
    for image in images:
        by_folder[parts(image.name)[0]].add(image.row)
    official = Official(defaultdict(set), [each.file for each in metadata], [])
    for each in metadata:
        written = {
            path: parts(path.replace("\\", "/") + "/")[0] for paths in each.splits.values() for path in paths
        }
        for split, path in ((split, path) for split, paths in each.splits.items() for path in paths):
            rows: set[int] = set()
            for tail in _tails(written[path], set(written.values())):
                if path.endswith(".txt"):
                    for name in (name for name in lists if f"/{name}".endswith(f"/{posixpath.join(*tail)}")):
                        rows |= _listed(name, lists[name], split, finder, official.notes)
                else:
                    rows = rows.union(*(own for folders, own in by_folder.items() if _passes(folders, tail)))
                if rows:
                    break
            official.members[split] |= rows
            if not rows:
                official.notes.append(
                    f"{each.file} has {path} for '{split}', and no image of `sources` is there"
                )
    return official


def assign(official: Official, shares: Mapping[str, float]) -> dict[int, str | None]:
    """The split of each listed image. One that is in several is held out. With only a training set, all are None."""
    distinct: dict[str, set[int]] = {}
    for split, rows in sorted(official.members.items(), key=lambda each: not is_training(each[0], shares)):
        if same := next((name for name, other in distinct.items() if other == rows), None):
            official.notes.append(
                f"'{split}' lists the same images as '{same}', so it is no split of its own"
            )
        elif rows:
            distinct[split] = rows
    held_out = sorted(
        (name for name in distinct if not is_training(name, shares)), key=lambda name: "test" not in name
    )
    assigned: dict[int, str | None] = {}
    for split in dict.fromkeys([*held_out, *distinct]):
        if repeated := len(assigned.keys() & distinct[split]):
            official.notes.append(
                f"left out of '{split}', since another split has them too: {counted(repeated, 'image')}"
            )
        assigned = dict.fromkeys(distinct[split], split if held_out else None) | assigned
    if held_out:
        official.notes.insert(0, f"the splits are those of {official.origin}")
    return assigned


def _listed(name: str, lines: Sequence[str], split: str, finder: Finder, notes: list[str]) -> set[int]:
    rows, unknown = set[int](), list[str]()
    for line, match in zip(
        lines, finder.find([Mention.of(line, name, split) for line in lines]), strict=True
    ):
        if len(match.files) > 1:
            raise ConfigError(
                f"boxes: '{line}' in {name} could be {match.files[0].name} or {match.files[1].name}. "
                "Add one of them to `exclude`, or write its folder in the list."
            )
        rows.update(file.row for file in match.files)
        unknown += [line] * (not match.files)
    if unknown:
        notes.append(f"{name} lists what is not there: {some(unknown)}")
    return rows


def _tails(path: Folders, paths: set[Folders]) -> Iterator[Folders]:
    """The path, and then its ends for as long as they tell it from the others."""
    yield path
    for start in range(1, len(path)):
        if any(other != path and other[start - len(path) :] == path[start:] for other in paths):
            return
        yield path[start:]


def _passes(folders: Folders, through: Folders) -> bool:
    return any(folders[at : at + len(through)] == through for at in range(len(folders) + 1))
