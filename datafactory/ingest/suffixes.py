"""Which files in a folder are media, and which only keep media company."""

import re
from collections.abc import Collection


def _suffixes(words: str) -> frozenset[str]:
    return frozenset(f".{word}" for word in words.split())


VIDEO_SUFFIXES = _suffixes(
    "mp4 m4v mov qt mkv webm avi divx flv f4v wmv asf ts m2ts mts m2t mpg mpeg mpe m1v m2v vob mod tod "
    "3gp 3g2 ogv ogm mxf dv rm rmvb nut wtv y4m ivf obu h264 264 avc h265 265 hevc mjpeg mjpg"
)
IMAGE_SUFFIXES = _suffixes(
    "jpg jpeg jpe jfif mpo png apng webp avif heic heif hif gif bmp dib tif tiff ppm pgm pbm pnm jp2 j2k tga"
)
CAPTION_SUFFIXES = (".textgrid", ".json3", ".vtt", ".srt")
"""Those with the best word times first."""

_SIDECARS = _suffixes(
    "json jsonl json3 xml xmp aae thm lrv lrf nfo txt md csv tsv yaml yml toml ini lock log url description "
    "srt vtt ass ssa sub idx lrc ttml textgrid md5 sha1 sha256"
)
_PARTIAL = _suffixes("part partial crdownload download opdownload ytdl aria2 tmp temp !qb !ut")
_COMPANIONS = VIDEO_SUFFIXES | IMAGE_SUFFIXES | _suffixes("m4a mp3 wav aac opus")
_SYSTEM_NAMES = frozenset(
    {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
    | {"thumbs.db", "ehthumbs.db", "icon\r"}
)
_YT_DLP_STEP = re.compile(r"(.+)\.(f\d+(?:-\w+)?|temp)")


def split_suffix(name: str) -> tuple[str, str]:
    """A file name's stem, and its suffix in lower case."""
    dot = name.rfind(".")
    return (name[:dot], name[dot:].lower()) if dot > 0 else (name, "")


def is_hidden(name: str) -> bool:
    """Whether a file browser would hide this file or folder."""
    return name[0] == "." or name.lower() in _SYSTEM_NAMES


def clutter(names: Collection[str], suffixes: frozenset[str]) -> set[str]:
    """The sidecars and unfinished downloads among the file names of one folder."""
    found = set()
    source_stems = set()
    doubtful = []
    for name in names:
        stem, suffix = split_suffix(name)
        if suffix in suffixes:
            source_stems.add(stem)
            if "." in stem:
                doubtful.append((name, stem, suffix))
        elif suffix in _SIDECARS or suffix.startswith(".part-frag"):
            found.add(name)
        elif suffix in _PARTIAL:
            found.add(name)
            if suffix == ".aria2":  # aria2 writes under the final name, and keeps this file until it is done
                found.add(stem)
        elif suffix in _COMPANIONS:
            doubtful.append((name, stem, suffix))

    steps = {name: step for name, stem, _ in doubtful if (step := _YT_DLP_STEP.fullmatch(stem))}
    being_merged = {step[1] for step in steps.values() if step[2] != "temp"}
    for name, stem, suffix in doubtful:
        if suffix not in suffixes and stem in source_stems:  # a thumbnail, or a Live Photo's movie
            found.add(name)
        elif step := steps.get(name):
            merged = step[1] in source_stems and suffix not in IMAGE_SUFFIXES
            if merged or (step[2] == "temp" and step[1] in being_merged):
                found.add(name)
    return found
