"""What an archive's name says about classes and splits: `train.zip` is a split, and `shard-0001.tar` is nothing."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from datafactory.archives.names import archive_stem, is_archive_name
from datafactory.ingest.archived.webdataset import is_shard
from datafactory.ingest.split_folders import MEDIA_FOLDERS, Folder, split_word
from datafactory.storage.bucket.address import is_bucket_url

_NUMBERED = re.compile(r"(.*?)[-_. ]*([0-9]+)(?:[-_]of[-_][0-9]+)?")
_PART = re.compile(r"(?:.*[^a-z])?(?:part|shard|chunk|batch|vol|volume|data|images?|videos?)", re.IGNORECASE)
_CLASS = re.compile(r"n[0-9]{8}|(?:class|label|category)[-_. ]*[0-9]+", re.IGNORECASE)


def as_unpacked(folders: Sequence[Folder]) -> Sequence[Folder]:
    """The same folders, named as they would be once their archives were unpacked.

    An archive of files counts as a folder of its name, and an archive of folders as those folders. A numbered part
    counts only for the split in its name. The one folder that wraps a listed archive counts as the listed folder.
    """
    if not any(is_archive_name(name) for folder in folders for name in folder.node):
        return folders
    children: dict[tuple[str, ...], set[str]] = defaultdict(set)  # "" stands for the sources in a folder
    for folder in folders:
        for depth, name in enumerate((*folder.below, ""), 1):
            children[folder.node[:depth]].add(name)

    def only_child(node: tuple[str, ...]) -> str:
        return next(iter(children[node])) if len(children[node]) == 1 else ""

    @cache
    def names_for(node: tuple[str, ...]) -> tuple[str, ...]:
        """What stands for a node's last name."""
        name = posixpath.basename(node[-1])
        if not _is_archive(path := "/".join(node)):
            return (name,)
        stem, child = _without_number(archive_stem(name), path), only_child(node)
        if split_word(stem):
            return () if split_word(child) else (stem,)
        has_files = "" in children[node] or (child.lower() in MEDIA_FOLDERS and "" in children[*node, child])
        return (stem,) if stem and has_files else ()

    def unpacked(folder: Folder) -> Folder:
        node, top = folder.node, 1
        if is_bucket_url(folder.listed):
            return folder
        while _is_archive("/".join((*node[:top], only_child(node[:top])))):
            top += 1
        if _is_archive("/".join(node[:top])) and (wrapper := only_child(node[:top])):
            is_class = bool(names_for(node[:top])) and "" in children[*node[:top], wrapper]
            top += not (is_class or wrapper.lower() in MEDIA_FOLDERS)
        names = [names_for(node[:depth]) for depth in range(1, len(node) + 1)]
        if top > 1 and names[top - 2] and _is_archive("/".join(node[: top - 1])):
            names[top - 1] = ()  # `train.zip/pets/` is `train/`.
        listed = posixpath.join(posixpath.dirname(node[0]), *(each for own in names[:top] for each in own))
        return folder._replace(listed=listed, below=tuple(each for own in names[top:] for each in own))

    return list(map(unpacked, folders))


def _is_archive(path: str) -> bool:
    return is_archive_name(path) and not os.path.isdir(path)


def _without_number(stem: str, path: str) -> str:
    """For one of several numbered parts, the rest of its name if that has a split, and else nothing."""
    if not (match := _NUMBERED.fullmatch(stem)) or _CLASS.fullmatch(stem):
        return stem
    if split_word(match[1]):
        return match[1]
    return "" if len(match[2]) > 2 or _PART.fullmatch(match[1]) or is_shard(path) else stem
