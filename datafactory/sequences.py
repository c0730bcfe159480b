"""Multimodal sequences: .csd files, alignment and folds. Names load on first use, so workers stay light."""

from typing import TYPE_CHECKING

from datafactory.lazy import lazy_exports

if TYPE_CHECKING:
    from datafactory.formats.csd.entries import Entry, Sequence
    from datafactory.formats.csd.file import read_csd, write_csd
    from datafactory.kinds.sequences.alignment import Alignment, align
    from datafactory.kinds.sequences.arrays import load_folds
    from datafactory.kinds.sequences.extraction.tracing import read_frames
    from datafactory.kinds.sequences.folds import read_folds
    from datafactory.kinds.sequences.timed_table import read_timed_table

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
    "Alignment": "kinds.sequences.alignment",
    "Entry": "formats.csd.entries",
    "Sequence": "formats.csd.entries",
    "align": "kinds.sequences.alignment",
    "load_folds": "kinds.sequences.arrays",
    "read_csd": "formats.csd.file",
    "read_folds": "kinds.sequences.folds",
    "read_frames": "kinds.sequences.extraction.tracing",
    "read_timed_table": "kinds.sequences.timed_table",
    "write_csd": "formats.csd.file",
}
__getattr__ = lazy_exports(__name__, _MODULES)
