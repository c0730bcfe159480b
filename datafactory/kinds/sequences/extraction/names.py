"""The id by which labels and other files refer to a video."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from urllib.parse import parse_qs, unquote, urlsplit

from datafactory.media.suffixes import split_suffix
from datafactory.urls import scheme_of

_BRACKETS = str.maketrans("[]", "()")


def video_ids(names: Collection[str]) -> dict[str, str]:
    """Each source's file name without its suffix, or a URL's `v`. Where two agree, folders go in front."""
    spellings = {name: possible_ids(name) for name in names}
    ids: dict[str, str] = {}
    taken: set[str] = set()
    depth = 0
    while waiting := sorted(name for name in spellings if name not in ids):
        claims = defaultdict(list)
        for name in waiting:
            own = spellings[name]
            claims[own[min(depth, len(own) - 1)]].append(name)
        for spelling, claimants in claims.items():
            for name in claimants:
                if (len(claimants) == 1 and spelling not in taken) or depth >= len(spellings[name]):
                    ids[name], number = spelling, 1
                    while ids[name] in taken:
                        number += 1
                        ids[name] = f"{spelling}_{number}"
                    taken.add(ids[name])
        depth += 1
    return ids


def possible_ids(name: str) -> list[str]:
    """From the shortest to the fullest."""
    query, path = "", name
    if scheme_of(name):
        _, host, path, query, _ = urlsplit(name)
        path = f"{host}{unquote(path)}"
    *folders, file = path.strip("/").split("/")
    stem = parse_qs(query).get("v", [split_suffix(file)[0]])[0]
    found = ["_".join([*folders[len(folders) - count :], stem]) for count in range(len(folders) + 1)]
    found.append("_".join(filter(None, [*folders, file, query])))
    return [
        re.sub(r"[/\x00-\x1f]|^\.*$", "_", unicodedata.normalize("NFC", each).translate(_BRACKETS))
        for each in found
    ]
