"""What an archive's name says about classes and splits: `train.zip` is a split, and `shard-0001.tar` is nothing."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from datafactory.archives.names import archive_stem, is_archive_name
from datafactory.ingest.archived.webdataset import is_shard
from datafactory.ingest.split_folders import MEDIA_FOLDERS, Folder, split_word
from datafactory.storage.bucket.address import is_bucket_url

_NUMBERED = re.compile(r"(.*?)[-_. ]*([0-9]+)(?:[-_]of[-_][0-9]+)?")
_PART = re.compile(r"(?:.*[^a-z])?(?:part|shard|chunk|batch|vol|volume|data|images?|videos?)", re.IGNORECASE)
_CLASS = re.compile(r"n[0-9]{8}|(?:class|label|category)[-_. ]*[0-9]+", re.IGNORECASE)
_ARCHIVE, _FILES = "\0", ""
"""What ends an archive's name in a node, and what stands for the sources among a folder's children."""

_Node = tuple[str, ...]


def as_unpacked(folders: Sequence[Folder]) -> Sequence[Folder]:
    """The same folders, named as they would be once their archives were unpacked.

    An archive of files counts as a folder of its name, and an archive of folders as those folders. A numbered part
    counts only for the split in its name. The one folder that wraps a listed archive counts as the listed folder.
    """
    if not any(is_archive_name(name) for folder in folders for name in folder.node):
        return folders
    nodes = list(map(_marked, folders))
    children: dict[_Node, set[str]] = defaultdict(set)
    for node in nodes:
        for depth, name in enumerate((*node[1:], _FILES), 1):
            children[node[:depth]].add(name)

    def only_child(node: _Node) -> str:
        return next(iter(children[node])) if len(children[node]) == 1 else _FILES

    def name_of(node: _Node) -> str:
        """What stands for a node's last name. It is empty if nothing does."""
        stem = posixpath.basename(node[-1]).removesuffix(_ARCHIVE)
        if node[-1].endswith(_ARCHIVE):
            if split := split_word(stem):
                return stem if split_word(only_child(node)) in (None, split) else ""
            return stem if _FILES in children[node] else ""
        if node[1:] and node[-2].endswith(_ARCHIVE) and only_child(node[:-1]) and name_of(node[:-1]):
            return stem if _FILES in children[node] and not split_word(stem) else ""  # `train.zip/pets/cat/`
        return stem

    def unpacked(folder: Folder, node: _Node) -> Folder:
        if not any(name.endswith(_ARCHIVE) for name in node):
            return folder
        names, top = [name_of(node[:depth]) for depth in range(1, len(node) + 1)], 1
        while only_child(node[:top]).endswith(_ARCHIVE):
            top += 1
        if node[top - 1].endswith(_ARCHIVE) and only_child(node[:top]) and not names[top - 1]:
            top += 1
        listed = posixpath.join(posixpath.dirname(node[0]), *filter(None, names[:top]))
        return folder._replace(listed=listed, below=tuple(filter(None, names[top:])))

    return list(map(unpacked, folders, nodes))


def _marked(folder: Folder) -> _Node:
    """The node without `MEDIA_FOLDERS`, and with each archive as its stem and `_ARCHIVE`. So numbered parts are one."""
    marked = []
    for depth, name in enumerate(folder.node, 1):
        path = "/".join(folder.node[:depth])
        if is_archive_name(name) and not os.path.isdir(path) and not is_bucket_url(path):
            parent, stem = posixpath.split(archive_stem(name))
            marked.append(posixpath.join(parent, _without_number(stem, path)) + _ARCHIVE)
        elif depth == 1 or name.lower() not in MEDIA_FOLDERS:
            marked.append(name)
    return tuple(marked)


def _without_number(stem: str, path: str) -> str:
    """For one of several numbered parts, the rest of its name if that has a split, and else nothing."""
    if not (match := _NUMBERED.fullmatch(stem)) or _CLASS.fullmatch(stem):
        return stem
    if split_word(match[1]):
        return match[1]
    return "" if len(match[2]) > 2 or _PART.fullmatch(match[1]) or is_shard(path) else stem
