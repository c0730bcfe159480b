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
JSON_SUFFIXES = _suffixes("json jsonl ndjson")
PARQUET_SUFFIXES = _suffixes("parquet pq")
LIST_SUFFIXES = _suffixes("txt csv tsv") | JSON_SUFFIXES | PARQUET_SUFFIXES
"""Lists of sources, and manifests."""
ANNOTATION_SUFFIXES = _suffixes("csv tsv txt json jsonl parquet xml")
"""Files that may hold the labels, spans, boxes or splits of the media near them."""
CAPTION_SUFFIXES = (".textgrid", ".json3", ".vtt", ".srt")
"""Those with the best word times first."""

_SIDECARS = _suffixes(
    "cls json jsonl json3 xml xmp aae thm lrv lrf nfo txt md csv tsv yaml yml toml ini lock log url description "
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
    """The files of one folder that need no account: sidecars, system files and partial downloads.

    A file with one of `suffixes` is never among them, unless it is macOS's `._` companion of one.
    """
    found, companions = set(), {}
    for name in names:
        stem, suffix = split_suffix(name)
        if suffix in suffixes and not name.startswith("._"):
            continue
        if suffix in _SIDECARS or suffix in _PARTIAL or suffix.startswith(".part-frag") or is_hidden(name):
            found.add(name)
        elif suffix in _COMPANIONS:
            step = _YT_DLP_STEP.fullmatch(stem)
            companions[name] = {stem, step[1] if step and suffix not in IMAGE_SUFFIXES else stem}
    if companions:  # a thumbnail, a Live Photo's movie, or the sound that yt-dlp has merged
        sources = _source_stems(names, suffixes, set().union(*companions.values()))
        found.update(name for name, stems in companions.items() if stems & sources)
    return found


def leftovers(names: Collection[str], suffixes: frozenset[str]) -> dict[str, str]:
    """The files of one folder that have one of `suffixes` and look like a downloader's, each with the reason."""
    found, steps = {}, {}
    for name in names:
        if name.count(".") > 1:
            stem, suffix = split_suffix(name)
            if suffix == ".aria2":  # aria2 writes under the final name, and keeps this file until it is done
                found[stem] = f"still being downloaded, going by {name}"
            elif (
                suffix in suffixes and suffix not in IMAGE_SUFFIXES and (step := _YT_DLP_STEP.fullmatch(stem))
            ):
                steps[name] = step
    if steps:
        merged = _source_stems(names, suffixes, {step[1] for step in steps.values()})
        being_merged = {step[1] for step in steps.values() if step[2] != "temp"}
        for name, step in steps.items():
            if step[1] in merged or (step[2] == "temp" and step[1] in being_merged):
                found[name] = f"named like a temporary file that yt-dlp makes for '{step[1]}'"
    return found


def _source_stems(names: Collection[str], suffixes: frozenset[str], wanted: set[str]) -> set[str]:
    return {stem for stem, suffix in map(split_suffix, names) if stem in wanted and suffix in suffixes}
