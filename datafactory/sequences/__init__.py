"""Multimodal sequences: read and write CMU-MultimodalSDK's .csd files, and align them."""

from datafactory.sequences.alignment import Alignment, align
from datafactory.sequences.csd import CsdFile, read_csd, write_csd
from datafactory.sequences.entries import Entry, Sequence

__all__ = ["Alignment", "CsdFile", "Entry", "Sequence", "align", "read_csd", "write_csd"]
