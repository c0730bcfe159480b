"""Codes for why a source or an item is left out. Programs read these; the `reason` beside one is for people."""

from enum import StrEnum


class Reason(StrEnum):
    """The values of a `reason_code` column."""

    # Skipped
    EXCLUDED = "excluded"
    UNKNOWN_TYPE = "unknown_type"
    TEMPORARY_FILE = "temporary_file"
    HIDDEN = "hidden"
    OWN_OUTPUT = "own_output"
    LISTED_ALREADY = "listed_already"
    """A link to a folder whose files are sources under another path."""
    NOT_DOWNLOADED = "not_downloaded"
    IDENTICAL = "identical"
    NEAR_DUPLICATE = "near_duplicate"
    WOULD_LEAK = "would_leak"
    TOO_SHORT = "too_short"
    FILTERED = "filtered"
    NOT_ANNOTATED = "not_annotated"
    EMPTY_BOX = "empty_box"
    # Failed
    UNREADABLE = "unreadable"
    DOWNLOAD_FAILED = "download_failed"
    CHANGED = "changed"
    UNDECODABLE = "undecodable"
    DAMAGED = "damaged"
    BAD_ANNOTATION = "bad_annotation"
    CRASHED = "crashed"
    NOT_COMPUTED = "not_computed"
    """Only in a plan, which does not do the work."""
    # Stored, with a remark
    DECODER_WARNING = "decoder_warning"
