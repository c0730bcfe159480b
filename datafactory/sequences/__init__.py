"""Multimodal sequences: .csd files, alignment and folds. Names load on first use, so workers stay light."""

from typing import TYPE_CHECKING

from datafactory.lazy import lazy_exports

if TYPE_CHECKING:
    from datafactory.sequences.alignment import Alignment, align
    from datafactory.sequences.arrays import load_folds
    from datafactory.sequences.csd import read_csd, write_csd
    from datafactory.sequences.entries import Entry, Sequence
    from datafactory.sequences.folds import read_folds
    from datafactory.sequences.timed_table import read_timed_table
    from datafactory.sequences.traced import read_frames

__all__ = [
    "Alignment",
    "Entry",
    "Sequence",
    "align",
    "load_folds",
    "read_csd",
    "read_folds",
    "read_frames",
    "read_timed_table",
    "write_csd",
]

_MODULES = {
    "Alignment": "alignment",
    "Entry": "entries",
    "Sequence": "entries",
    "align": "alignment",
    "load_folds": "arrays",
    "read_csd": "csd",
    "read_folds": "folds",
    "read_frames": "traced",
    "read_timed_table": "timed_table",
    "write_csd": "csd",
}
__getattr__ = lazy_exports(__name__, _MODULES)
