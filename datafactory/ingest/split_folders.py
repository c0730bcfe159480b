"""Tell which folders of a tree are ready-made splits, such as `train/` and `val/`, and which are classes."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from datafactory.errors import ConfigError
from datafactory.formatting import some

_TRAINING = frozenset({"train", "training", "trainval"})
SPLIT_NAMES = _TRAINING | frozenset(
    "val valid validate validation dev devel development test testing eval evaluation holdout heldout".split()  # noqa: SIM905
)
_FILLER = "sets?|data|splits?|images?|imgs?|videos?|clips|files"
"""Words that say nothing beside a split's name, as in `train_images` and `testset`."""
_SPLIT_WORD = re.compile(rf"(?<![a-z])(?:{'|'.join(sorted(SPLIT_NAMES))})(?=(?:{_FILLER})*(?![a-z]))")
_ONLY_FILLER = re.compile(rf"(?:{_FILLER}|[*_. -])+")
_TWO_WORDS = re.compile(r"(train)[_ -](val)(?![a-z])|(h[eo]ld)[_ -](out)")
MEDIA_FOLDERS = frozenset({"images", "imgs", "img", "jpegimages", "videos"})
"""Folders that are named for what their files are. They are never classes."""

_Node = tuple[str, ...]
"""A listed folder's path, and then the names that lead from it to a folder. `()` is the parent of those listed."""


class Folder(NamedTuple):
    """A folder that holds sources."""

    listed: str
    """The path of the folder that was listed, or of this one if its files were listed by name."""
    below: tuple[str, ...]
    """The names that lead from `listed` to this folder."""
    label: str | None = None
    """A manifest's label for these sources. A folder of that name is their class, so it is no split."""
    has_split: bool = False
    """Whether a manifest gives these sources their split, which settles any doubt."""

    @property
    def node(self) -> _Node:
        return (self.listed, *self.below)


def read_layout(folders: Sequence[Folder]) -> list[tuple[str | None, str | None]]:
    """The class and the split of each folder's sources. Raises `ConfigError` rather than guess.

    Folders are splits when two or more are named like splits. The class is the first folder below the listed
    one, or below the split. A listed folder with no subfolders is a class itself. `MEDIA_FOLDERS` do not count.
    """
    folders = [_without_media_folders(folder) for folder in folders]
    tree = _Tree(folders)
    depths = [tree.split_depth(folder) for folder in folders]
    names = [
        None if at is None else tree.split_name(each.node[: at + 1])
        for each, at in zip(folders, depths, strict=True)
    ]
    unassigned = [at for each, at in zip(folders, depths, strict=True) if not each.has_split]
    # `train/` alone is no split, unless it is listed beside a table that gives the others.
    has_splits = len(set(names) - {None}) > 1 or (set(unassigned) == {0} and len(unassigned) < len(folders))
    tree.refuse_doubts(depths, has_splits)
    if not has_splits and any(
        at is None and tree.is_class(each) for each, at in zip(folders, depths, strict=True)
    ):
        # `train/` beside `bus/` is a vehicle, unless there are class folders in it.
        depths = [
            at if at is not None and (each.has_split or tree.has_subfolders(each.node[: at + 1])) else None
            for each, at in zip(folders, depths, strict=True)
        ]
    return [
        (tree.class_name(folder, at), name if has_splits else None)
        for folder, at, name in zip(folders, depths, names, strict=True)
    ]


def split_word(name: str) -> str | None:
    """The name of a split that a file's or a folder's name holds, as `val` in `kinetics400_val.csv`."""
    return word[0] if (word := _SPLIT_WORD.search(_words(name))) else None


def named_split(folder: str) -> str | None:
    """As `split_word`, for a name that says nothing else: `videos_val` and `val2017`, but not `test_tube`."""
    word = split_word(folder)
    return word if word and _ONLY_FILLER.fullmatch(re.sub(rf"{word}|\d", "*", _words(folder))) else None


def _without_media_folders(folder: Folder) -> Folder:
    parent, name = posixpath.split(folder.listed)
    in_split = name.lower() in MEDIA_FOLDERS and _lower(parent) in SPLIT_NAMES
    return folder._replace(
        listed=parent if in_split else folder.listed,
        below=tuple(each for each in folder.below if each.lower() not in MEDIA_FOLDERS),
    )


class _Tree:
    def __init__(self, folders: Sequence[Folder]) -> None:
        self._folders = folders
        self._children: dict[_Node, set[str]] = defaultdict(set)
        self._classes = set[_Node]()
        for folder in folders:
            node = folder.node
            for depth, name in enumerate(node):
                self._children[node[:depth]].add(name)
                if folder.label and _lower(name) == folder.label:
                    self._classes.add(node[: depth + 1])
        self._children = dict(self._children)
        self._splits = {parent: splits for parent in self._children if (splits := self._splits_in(parent))}
        self._split_parents = {
            parent for parent, splits in self._splits.items() if parent and _are_rivals(splits.values())
        }
        self._split_depths = {
            (parent[0], len(parent)) for parent in self._split_parents if self._only_splits(parent)
        }

    def _splits_in(self, parent: _Node) -> dict[str, str]:
        """The split that each subfolder is named after. `train2017` counts only beside the like of `val2017`."""
        by_rest: dict[str, dict[str, str]] = defaultdict(dict)
        for name in self._children[parent]:
            if (word := _SPLIT_WORD.search(words := _words(name))) and (*parent, name) not in self._classes:
                rest = f"{words[: word.start()]}*{words[word.end() :]}"
                by_rest["*" if _ONLY_FILLER.fullmatch(rest) else rest][name] = word[0]
        splits = by_rest.pop("*", {})
        families = [family for family in by_rest.values() if _are_rivals(family.values())]
        if len(families) > 1 and not all(folder.has_split for folder in self._folders):
            raise _doubt(
                parent, [name for family in families for name in family], "could be classes or splits"
            )
        splits |= families[0] if families else {}
        numbered = {
            name: word
            for rest, family in by_rest.items()
            if _ONLY_FILLER.fullmatch(re.sub(r"\d", "", rest))
            for name, word in family.items()
        }
        if _are_rivals((splits | numbered).values()):
            splits |= numbered
        others = [name for family in by_rest.values() for name in family if name not in splits]
        return splits | self._held_out(parent, splits, others)

    def _held_out(self, parent: _Node, splits: dict[str, str], names: list[str]) -> dict[str, str]:
        """Folders such as `test_unseen` are splits of that name, if they have classes that `train` has too."""
        training = [(*parent, name) for name, split in splits.items() if split in _TRAINING]
        classes = {each for node in training for each in self._children.get(node, ())}
        return {
            name: re.sub(r"[^a-z0-9]+", "_", _words(name)).strip("_")[:64]
            for name in names
            if split_word(name) not in _TRAINING and classes & self._children.get((*parent, name), set())
        }

    def _only_splits(self, parent: _Node) -> bool:
        return len(self._splits.get(parent, ())) == len(self._children[parent])

    def split_name(self, node: _Node) -> str | None:
        return self._splits.get(node[:-1], {}).get(node[-1])

    def split_depth(self, folder: Folder) -> int | None:
        """Which part of the folder's node would be its split. The innermost wins, as in `training/val/`."""
        node = folder.node
        named = [depth for depth in range(len(node)) if self.split_name(node[: depth + 1])]
        for depth in reversed(named):
            if (folder.listed, depth) in self._split_depths:
                return depth
        return next(
            (depth for depth in named if depth == 0 or (depth == 1 and self._only_splits(node[:1]))), None
        )

    def has_subfolders(self, node: _Node) -> bool:
        return node in self._children

    def is_class(self, folder: Folder) -> bool:
        """Whether the folder is, or is in, a class if nothing above it is a split."""
        return bool(folder.below) or (folder.listed,) not in self._children

    def class_name(self, folder: Folder, split_depth: int | None) -> str | None:
        node = folder.node
        if split_depth is None:
            depth = int(node[:1] in self._children)
        else:  # `cat/train/` has its class above the split, and `download/train/cat/` below
            above = (depth for depth in range(1, split_depth) if len(self._children[node[:depth]]) > 1)
            depth = next(above, split_depth + 1)
        is_class = depth < len(node) and _lower(node[depth]) not in MEDIA_FOLDERS
        return posixpath.basename(node[depth]) if is_class else None

    def refuse_doubts(self, depths: Sequence[int | None], has_splits: bool) -> None:
        lone = set(filter(self._has_lone_split, self._splits))
        in_splits = {each.listed for each, at in zip(self._folders, depths, strict=True) if at and has_splits}
        for folder, at in zip(self._folders, depths, strict=True):
            if folder.has_split or (at is not None and has_splits):
                continue
            node = folder.node
            for depth in range(1, len(node)):
                parent = node[:depth]
                if not self._only_splits(parent) and (parent in self._split_parents or parent in lone):
                    splits = self._splits[parent]
                    others = some(sorted(self._children[parent].difference(splits)))
                    raise _doubt(parent, splits, f"could be splits, but {others} could not")
            if folder.below and folder.listed in in_splits:
                raise _doubt(node[:1], ["/".join(folder.below)], "is in none of the split folders there")

    def _has_lone_split(self, parent: _Node) -> bool:
        """Whether a would-be class is named like a split, and is the only one with several subfolders."""
        if len(parent) != 1:
            return False
        nested = [name for name in self._children[parent] if len(self._children.get((*parent, name), ())) > 1]
        return len(nested) == 1 and nested[0] in self._splits[parent]


def _lower(name: str) -> str:
    return posixpath.basename(name).lower()


def _words(name: str) -> str:
    """The last part of a path in lower case, with `TrainImages` as `train_images` and `hold-out` as `holdout`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", posixpath.basename(name)).lower()
    return _TWO_WORDS.sub(r"\1\2\3\4", spaced)


def _are_rivals(splits: Iterable[str]) -> bool:
    """Whether there are several splits, of which one is held out."""
    names = set(splits)
    return len(names) > 1 and not names <= _TRAINING


def _doubt(parent: _Node, names: Collection[str], problem: str) -> ConfigError:
    where = f"In {'/'.join(parent)}, " if parent else ""
    return ConfigError(
        f"sources: {where}{some(sorted(names))} {problem}. If there are ready-made splits, list those folders "
        "one by one, or add the others to `exclude`. If they are classes, give their names as `label` in a manifest."
    )
