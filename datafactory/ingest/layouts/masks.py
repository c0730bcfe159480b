"""Leave out folders of segmentation masks, which would otherwise be taken for a class of pictures."""

import re
from collections import defaultdict
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from datafactory.catalog.reasons import Reason
from datafactory.ingest.listed import Listing
from datafactory.ingest.split_folders import SPLIT_NAMES
from datafactory.ingest.tables.headers import plain

_SPLIT = f"(?:{'|'.join(sorted(SPLIT_NAMES))}|tr|ts)"
_ALWAYS_MASKS = re.compile(r"segmentation(?:class|object)\w*|gtfine|gtcoarse|trimaps")
_MASKS = re.compile(
    rf"({_SPLIT}?)(?:masks?|labels?|annot|annotations?|anndir|gts?|groundtruths?|segs?|segmentations?)+"
    rf"(?:images|maps)?({_SPLIT}?)\d*"
)
_PICTURES = re.compile(rf"{_SPLIT}?(?:images?|imgs?|imgdir|jpegimages|rgb|frames|videos){_SPLIT}?\d*")
_REASON = "in a folder of masks, which are not supported: list that folder by itself to use them as pictures"


def without_masks(listing: Listing) -> Listing:
    """Skip the files in folders such as `masks/` beside `images/`. Beside `no_mask/`, `mask/` is a class."""
    table = listing.table
    masks = _mask_folders(table["folder"].unique().drop_null().to_pylist())
    if not masks:
        return listing
    is_mask = pc.is_in(table["folder"], pa.array(masks))
    skipped = table.filter(is_mask)
    changes = {"status": "skipped", "reason_code": Reason.MASK.value, "reason": _REASON}
    for name, value in (changes | dict.fromkeys(("path", "etag", "folder"))).items():
        cells = pa.repeat(pa.scalar(value, table[name].type), len(skipped))
        skipped = skipped.set_column(table.schema.get_field_index(name), name, cells)
    return replace(listing, table=pa.concat_tables([table.filter(pc.invert(is_mask)), skipped]))


def _mask_folders(folders: list[str]) -> list[str]:
    children = defaultdict(set)
    for folder in folders:
        parts = folder.split("/")
        for depth, name in enumerate(parts):
            children["/".join(parts[:depth])].add(name)
    found = tuple(
        f"{parent}/{name}/".removeprefix("/")
        for parent, names in children.items()
        if len(names) > 1
        for name in names
        if _holds_masks(plain(name), names)
    )
    return [folder for folder in folders if f"{folder}/".startswith(found)]


def _holds_masks(name: str, siblings: set[str]) -> bool:
    if not (match := _MASKS.fullmatch(name)):
        return _ALWAYS_MASKS.fullmatch(name) is not None
    split = match[1] or match[2]
    return any(_PICTURES.fullmatch(each) or (split and each == split) for each in map(plain, siblings))
